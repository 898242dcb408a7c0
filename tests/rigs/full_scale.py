"""A full-scale storage campaign on four hosts, with made-up timings and the product's rulings."""

from dataclasses import asdict
from datetime import timedelta

from seatrial.core.benchmark import Job, Scope
from seatrial.core.plan import RESULT
from seatrial.core.result import Outcome
from seatrial.suites.storage.checkpoint import metrics
from seatrial.suites.storage.checkpoint.shards import sharding
from seatrial.suites.storage.dataset import datasize
from seatrial.suites.storage.rules import divisions, set_result
from seatrial.suites.storage.settings import StorageSettings
from seatrial.suites.storage.specs import CheckpointRun, DatasetRequest, TrainingRun
from seatrial.suites.storage.suite import plan
from seatrial.suites.storage.table import DATAGEN, DATASIZE
from tests.rigs.showcase import storage
from tests.rigs.showcase.campaign import FINGERPRINT, Campaign

HOSTS, MEMORY_BYTES = storage.CLIENTS, 2**41


def write_campaign(folder, section, before_each=lambda campaign, spec: None):
    """`section` is the campaign's `storage`. Each case takes ten minutes."""
    section = {"rules": "v3.0", "data_dir": "/lustre/seatrial", "host_memory": "2 TiB"} | section
    scope = Scope("full", HOSTS, memory_bytes=dict.fromkeys(HOSTS, MEMORY_BYTES))
    campaign = Campaign(folder, ())
    for case in plan(StorageSettings.model_validate(section), scope):
        needs = tuple(x for x in case.needs if x.startswith("storage/"))
        spec = campaign.include(case.model_copy(update={"needs": needs, "subject": "storage"}))
        before_each(campaign, spec)
        own, started = folder / spec.folder, campaign.clock
        campaign.store(spec, _OUTCOMES[spec.benchmark](campaign, _job(spec, folder)), own, 600)
        campaign.clock = started + timedelta(seconds=605)
        for step in (x for x in (DATASIZE, DATAGEN) if x.name == spec.benchmark):
            (own / RESULT).rename(own / step.output)
    alone = {"racks": {}, "dead": {}, "burn_in_nodes": (), "burn_in_s": 0}
    campaign.write_plan(fingerprints=dict.fromkeys(HOSTS, FINGERPRINT), **alone)
    return folder


def _job(spec, folder):
    return Job(spec=spec, campaign_dir=folder, node=HOSTS[0])


def _described(spec):
    ranks, host = spec.ranks_by_node(), {"memory_bytes": MEMORY_BYTES, "cpus": 224}
    return {
        "hosts": dict.fromkeys(ranks, host),
        "rank_hosts": [name for name, count in ranks.items() for _ in range(count)],
        "cpu_model": "made up",
        "cpuinfo": {},
        "meminfo": {},
    }


def _datagen(_, job):
    request = job.spec.settings_as(DatasetRequest)
    return Outcome(details={"files": datasize.files_requested(request, job.campaign_dir)})


def _training(campaign, job):
    spec, run = job.spec, job.spec.settings_as(TrainingRun)
    outcome = storage.train(campaign, run, spec.ranks)
    memory_bytes, files = len(HOSTS) * MEMORY_BYTES, outcome.details["files"]
    ruling = divisions.training(run, spec.ranks_by_node(), memory_bytes, files)
    au = divisions.utilization(outcome.measurements[0].value, run.workload.floor_percent)
    details = {"rules": ruling.and_also([au]).model_dump(), "au_floor_met": True}
    return outcome.model_copy(update={"details": outcome.details | details | _described(spec)})


def _checkpointing(_, job):
    spec, run = job.spec, job.spec.settings_as(CheckpointRun)
    described = _described(spec)
    size_bytes = sharding(run.model, run.workload, spec.ranks).total.size_bytes
    counts = {"write": run.writes, "read": run.reads}
    passes = {x: [metrics.Pass(0, 10)] * count for x, count in counts.items() if count}
    records = [
        metrics.RankRecord(x, passes, dict.fromkeys(passes, 1)) for x in described["rank_hosts"]
    ]
    ruling = divisions.checkpointing(run, spec.ranks_by_node())
    details = {"rules": ruling.model_dump(), "size_bytes": size_bytes, "changed_parameters": {}}
    details |= {"ranks": [asdict(x)["passes"] for x in records], **described}
    found = metrics.measurements(records, size_bytes, {"size_bytes": size_bytes}, "evicted")
    return Outcome(measurements=tuple(found), details=details)


_OUTCOMES = {
    "datasize": lambda _, job: datasize.measure(job),
    "datagen": _datagen,
    "training": _training,
    "checkpointing": _checkpointing,
    "set": lambda _, job: set_result.measure(job),
}

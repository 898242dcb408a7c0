"""Storage cases as the suite plans them from a campaign's entries, with made-up results."""

from seatrial.core.benchmark import Scope
from seatrial.core.plan import Mount
from seatrial.core.system.mounts import FileSystem
from seatrial.suites.storage.checkpoint.models import checkpoints
from seatrial.suites.storage.rules.set_result import sum_up
from seatrial.suites.storage.settings import StorageSettings
from seatrial.suites.storage.specs import CheckpointRun, TrainingRun
from seatrial.suites.storage.suite import plan
from tests.rigs.showcase import storage
from tests.rigs.showcase.campaign import ALIVE, BEGAN, FILE_SYSTEM, FINGERPRINT, Campaign

LUSTRE, NFS = FILE_SYSTEM["folder"], "/nfs/seatrial"
_OVER_RDMA = "rw,hard,vers=3,proto=rdma,rsize=1048576,wsize=1048576,nconnect="
MOUNTS = {
    LUSTRE: [("lustre", FILE_SYSTEM["source"], FILE_SYSTEM["options"], ALIVE)],
    NFS: [
        ("nfs", "192.0.2.20:/export", f"{_OVER_RDMA}16", (*ALIVE[:3], *ALIVE[4:])),
        ("nfs", "192.0.2.20:/export", f"{_OVER_RDMA}4", ALIVE[3:4]),
    ],
}
_SHOWN = {
    "data_dir": [LUSTRE, NFS],
    "training": {
        "name": "readers", "model": "resnet50", "accelerator": "h200", "accelerators": 4,
        "runs": 1, "params": {"reader.read_threads": [2, 4, 8]},
    },
}  # fmt: skip


def add(campaign):
    def speed(folder, settings):
        """Every point holds its floor."""
        threads = settings["reader.read_threads"]
        return (
            {2: 0.0102, 4: 0.0105, 8: 1}[threads]
            if folder == LUSTRE
            else {2: 0.0099, 8: 0.0103}.get(threads)
        )

    campaign.clock = BEGAN
    add_planned(campaign, _SHOWN, speed)


def write_storage(folder, section, speed=lambda *_: 1, *, criteria=(), mounts=MOUNTS, **changes):
    """A campaign of nothing but this `storage` section."""
    campaign = Campaign(folder, criteria)
    add_planned(campaign, section, speed, mounts)
    fingerprints = dict.fromkeys(ALIVE[:8], FINGERPRINT)
    alone = {"fingerprints": fingerprints, "racks": {}, "dead": {}, "burn_in_nodes": ()}
    campaign.write_plan(**alone, burn_in_s=0, **changes)
    return folder


def add_planned(campaign, section, speed, mounts=MOUNTS):
    """`speed` gives a case's share of the usual speed from its folder and workload, or None."""
    scope = Scope("full", storage.CLIENTS, memory_bytes=dict.fromkeys(storage.CLIENTS, 2**41))
    planned = [x for x in plan(StorageSettings.model_validate(section), scope) if not x.prepares]
    kept, results = {x.spec.folder for x in planned}, {}
    for case in planned:
        needs = tuple(x for x in case.needs if x in kept)
        spec = campaign.include(case.model_copy(update={"needs": needs, "subject": "storage"}))
        if not results.keys() >= set(needs):
            continue
        if spec.is_set:
            runs = [results[x] for x in spec.settings["runs"]]
            outcome = sum_up(results.get(spec.settings["warm_up"]), runs, [])
        elif not (
            share := speed(case.data_folder, spec.settings.get("run", spec.settings)["workload"])
        ):
            campaign.fail(
                spec, f"Rank 3 could not read from {case.data_folder}: Stale file handle."
            )
            continue
        elif spec.benchmark == "search":
            storage.search(campaign, spec, share * 76e9)
            continue
        else:
            outcome = _measure(campaign, spec, share)
        results[spec.folder] = campaign.store(spec, outcome, campaign.folder / spec.folder, 60)
    campaign.mounts = {
        folder: tuple(Mount(file_system=FileSystem.mounted(*x[:3]), nodes=x[3]) for x in own)
        for folder, own in mounts.items()
    }


def _measure(campaign, spec, share):
    if spec.benchmark == "training":
        run = spec.settings_as(TrainingRun)
        return storage.train(campaign, run, spec.ranks, bytes_per_s=share * 76e9)
    run = spec.settings_as(CheckpointRun)
    changed = run.workload.changes(checkpoints(run.model, "full", {}))
    return storage.checkpoints(campaign, 1 / share, changed)

"""Runs on made-up nodes, in which the driver plans and writes, and no job is started."""

import pytest

from seatrial.campaign.run import driver
from seatrial.campaign.run.preflight import Preflight
from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site
from seatrial.core.attempts import Attempt, append_attempt
from seatrial.core.confirmation import SUSPECTED, Suspected
from seatrial.core.execution.launch import Launch
from seatrial.core.plan import LAUNCH, REPORTS, result_digest, spec_digest
from seatrial.core.result import Provenance, Result, now
from seatrial.core.superseded import replace_output
from seatrial.core.system.mounts import FileSystem
from seatrial.core.system.probe import Answer, Sighting

NFS = FileSystem.mounted("nfs4", "server:/data", "rw,vers=4.1")


class Cluster:
    def __init__(self, monkeypatch):
        self.nodes = ("n1", "n2", "n3", "n4")
        self.dead, self.unfit, self.file_systems, self.said = set(), set(), {}, []
        self.facts = {}  # more of each node's fingerprint
        self.details = {}  # more of every result's
        self.health = {}  # the state that each node gives, if any
        monkeypatch.setattr(driver, "preflight", self._findings)
        monkeypatch.setattr(driver.orphans, "take_over", lambda x: x.mkdir(0o777, True, True))
        monkeypatch.setattr(driver.orphans, "supervisors", lambda _: [])

    def _findings(self, site, folders, queue, nodes=()):
        unfit = {node: f"{node} is out." for node in self.dead | self.unfit}
        answers = {x: self._answer(x, folders) for x in self.nodes if x not in unfit}
        health = {x: self.health[x] for x in nodes or answers if x in self.health and x in answers}
        return Preflight(answers, unfit, silent=set(self.dead), health=health)

    def _answer(self, node, folders):
        seen = Sighting(exists=True, file_system=self.file_systems.get(node, NFS))
        known = {"version": "", "fingerprint": {"memory_gib": 1}, "hardware": {}}
        known["fingerprint"] |= self.facts.get(node, {})
        return Answer(hostname=node, folders=dict.fromkeys(folders, seen), **known)

    def site(self, campaign):
        cluster = {"nodes": " ".join(self.nodes)} | campaign.get("cluster", {})
        return Site(parse_campaign(campaign | {"cluster": cluster}), on_slurm=False)

    def start(self, campaign):
        """The driver, once the preflight is over."""
        self.driver = driver.Driver(self.site(campaign), self.said.append)
        self.folder = self.driver.run_plan.folder
        return self.driver.run_plan

    def run(self, campaign):
        """Give an empty result to each case that can run. Gives the names of those cases."""
        run_plan = self.start(campaign)
        ready = run_plan.staleness.pending - run_plan.blocked.keys()
        self.driver.begin({run_plan.output(name) for name in ready})
        for name in filter(ready.__contains__, run_plan.cases):
            self.measure(name)
        return ready

    def measure(self, name):
        run_plan = self.driver.run_plan
        case = run_plan.case(name)
        provenance = Provenance(
            hosts=case.spec.nodes,
            started=now(),
            finished=now(),
            command=(),
            versions={},
            fingerprints={node: run_plan.plan.fingerprints[node] for node in case.spec.nodes},
            file_systems=Launch.load(self.folder / name / LAUNCH).file_systems,
        )
        sources = {x: result_digest(self.folder / x) or "" for x in case.needs if case.spec.is_set}
        details = {"root": "dataset", "layout": {"total": 1, "subfolders": 0, "format": "npz"}}
        details |= self.details
        result = Result(spec=case.spec, provenance=provenance, sources=sources, details=details)
        replace_output(self.folder / name / case.output, result)
        facts = {"started": provenance.started, "hosts": case.spec.nodes, "status": "measured"}
        append_attempt(self.folder / name, Attempt(spec=spec_digest(case.spec), **facts))

    def suspect(self, *names):
        """As the checkpoint does."""
        (self.folder / SUSPECTED).write_text(Suspected(cases=dict.fromkeys(names, "slow")).text())
        self.driver.run_plan.take_in_suspects()

    def report(self):
        for name in REPORTS:
            (self.folder / name).write_text("")


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dataset/train").mkdir(parents=True)
    return Cluster(monkeypatch)

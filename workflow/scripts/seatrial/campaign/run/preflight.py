"""Before a run, check that each node answers, has the expected hardware and sees the folders."""

import secrets
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from seatrial.campaign.run.dead_nodes import down_in_slurm
from seatrial.campaign.run.job_queue import JobQueue
from seatrial.campaign.run.probing import NoAnswer, ask_directly, ask_in_jobs
from seatrial.campaign.site import Site
from seatrial.core.config.hosts import fold
from seatrial.core.errors import SeatrialError
from seatrial.core.files import write_whole
from seatrial.core.groups import grouped
from seatrial.core.system import probe
from seatrial.core.system.hung_mounts import hung_message
from seatrial.core.system.machine import is_this_machine
from seatrial.core.system.probe import Answer

_SCRATCH, _REQUEST = ".preflight-", "request.json"
_MOST_FAULTS_SHOWN = 3


@dataclass
class Preflight:
    answers: dict[str, Answer] = field(default_factory=dict)
    unfit: dict[str, str] = field(default_factory=dict)  # why a node cannot run any case
    lacking: dict[str, str] = field(default_factory=dict)  # how it falls short of cluster.expect
    unshared: set[str] = field(default_factory=set)  # nodes that do not see the results folder
    silent: set[str] = field(default_factory=set)  # unfit nodes that gave no sign of life
    refusals: dict[str, str] = field(default_factory=dict)  # of the scheduler, by the unfit node
    health: dict[str, dict[str, Any]] = field(default_factory=dict)  # each state that was read

    def add(self, node: str, reply: NoAnswer) -> None:
        self.unfit[node] = reply.cause
        if reply.kind == "refused":
            self.refusals[node] = reply.cause
        elif reply.kind == "silent":
            self.silent.add(node)
        elif reply.kind == "unshared":
            self.unshared.add(node)

    def summary(self) -> list[str]:
        """What is wrong, with each refusal said once."""
        faults = [x for node, x in (self.unfit | self.lacking).items() if node not in self.refusals]
        return [*self._refused(self.refusals), *faults]

    def wrong_torch(self, nodes: Iterable[str]) -> str:
        """Why torch cannot use these nodes' GPUs, which is no fault of theirs. Empty if it can."""
        causes = {x: self.answers[x].torch_mismatch for x in nodes if x in self.answers}
        alike = grouped(filter(causes.get, causes), causes.__getitem__)
        return " ".join(f"On {fold(names)}, {cause}" for cause, names in alike.items())

    def _refused(self, nodes: Iterable[str]) -> list[str]:
        by_cause = grouped((x for x in nodes if x in self.refusals), self.refusals.__getitem__)
        return [
            f"The preflight of {fold(names)} could not run. {x}" for x, names in by_cause.items()
        ]

    def fault(
        self, nodes: tuple[str, ...], folder: str | None, advice: str = "add it to cluster.exclude"
    ) -> str:
        """Why a case cannot run on these nodes. Empty if it can."""
        if refused := self._refused(nodes):  # It says nothing of the nodes, so no advice applies.
            return " ".join(refused[:_MOST_FAULTS_SHOWN])
        faults = [fault for x in nodes if (fault := self.unfit.get(x) or self.lacking.get(x))]
        if len(faults) > _MOST_FAULTS_SHOWN:
            rest = [x for x in nodes if x in self.unfit or x in self.lacking][_MOST_FAULTS_SHOWN:]
            faults[_MOST_FAULTS_SHOWN:] = [f"{fold(rest)} failed the preflight too."]
        if faults:
            return " ".join(faults) + f" To go on without a node, {advice}."
        if folder is None or nodes[0] not in self.answers:
            return ""
        if hung := [x for x in nodes if self.answers[x].folders[folder].is_hung]:
            return hung_message(f"The data folder {folder}", fold(hung))
        if absent := [x for x in nodes if not self.answers[x].folders[folder].exists]:
            return (
                f"The data folder {folder} does not exist on {fold(absent)}, or is not a folder. "
                "Mount or create it, or correct the path."
            )
        groups = self._groups[folder]
        ((majority, _),) = Counter(groups[node] for node in nodes).most_common(1)
        if others := [node for node in nodes if groups[node] != majority]:
            return (
                f"The data folder {folder} is not the same on {fold(others)} as on "
                f"{fold(set(nodes) - set(others))}, or only some of them may write to it. "
                "Mount one shared file system there on all of them."
            )
        return ""

    @cached_property
    def _groups(self) -> dict[str, dict[str, str]]:
        """By folder and node, a label that is equal for nodes that see the same file system."""
        folders = next(iter(self.answers.values())).folders
        return {
            folder: sharing({x: a.folders[folder].marks for x, a in self.answers.items()})
            for folder in folders
        }


def sharing(marks: dict[str, tuple[str, ...]]) -> dict[str, str]:
    """Give one label to the nodes that saw each other's marker files in a folder.

    A node that could not write its own gets the empty label, as all do on a read-only file system.
    """
    labels: dict[str, str] = {}
    # The last node to list the folder saw the most files, so it labels its whole group at once.
    for node in sorted(marks, key=lambda x: -len(marks[x])):
        label = next((labels[x] for x in marks[node] if x in labels), node if marks[node] else "")
        labels |= dict.fromkeys((node, *marks[node]), label)
    return labels


def sweep(campaign_dir: Path) -> None:
    """Remove what the preflight of a killed driver left, here and in the data folders."""
    for scratch in campaign_dir.glob(f"{_SCRATCH}*"):
        with suppress(OSError, SeatrialError):
            request = probe.Request.load(scratch / _REQUEST)
            for folder in request.folders:
                probe.remove_marks(Path(folder), request.token)
        shutil.rmtree(scratch, ignore_errors=True)


def preflight(
    site: Site, folders: Collection[str], queue: JobQueue | None, nodes: Sequence[str] = ()
) -> Preflight:
    """Of all the site's nodes, unless `nodes` names some."""
    token, findings, nodes = secrets.token_hex(8), Preflight(), nodes or site.nodes
    request = probe.Request(
        token=token,
        folders=tuple(folders),
        several_nodes=len(nodes) > 1,
        health=site.campaign.health.options(),
    )
    # The request lies in the results folder, so an answer proves that the node sees that folder.
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=site.folder.absolute()) as scratch:
        Path(scratch).chmod(0o755)
        write_whole(path := Path(scratch, _REQUEST), request.text())
        try:
            replies = (
                ask_in_jobs(site, path, nodes, queue) if queue else ask_directly(site, path, nodes)
            )
        finally:
            for folder in folders:
                probe.remove_marks(Path(folder), token)
    version, by_hostname = probe.version(), dict[str, str]()
    for node in nodes:
        if isinstance(reply := replies[node], NoAnswer):
            findings.add(node, reply)
        elif reply.version != version:
            findings.unfit[node] = f"{node} runs Seatrial {reply.version}, the driver {version}."
        elif (twin := by_hostname.setdefault(reply.hostname, node)) != node:
            findings.unfit[node] = f"{node} and {twin} both have the host name {reply.hostname}."
        elif reply.hung_driver:
            findings.health[node] = reply.health or {}
            findings.unfit[node] = f"The {reply.hung_driver} driver of {node} does not answer."
        else:
            findings.answers[node], findings.health[node] = reply, reply.health or {}
            rails = site.rail_names(node)
            if shortfall := site.expect_of(node).shortfall(node, reply.hardware, rails):
                findings.lacking[node] = shortfall
    on_slurm = site.transport == "slurm"
    if on_slurm and findings.unfit:
        findings.silent = down_in_slurm(findings.unfit.keys() - findings.refusals.keys())
    others = [x for x in nodes if on_slurm or not is_this_machine(x)]
    if len(others) > 1 and findings.silent.issuperset(others):
        findings.silent.clear()  # The fault is more likely the network's, or this machine's.
    return findings

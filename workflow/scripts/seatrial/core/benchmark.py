"""What a suite tells the rest of the program about a benchmark, and what it is given back."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from seatrial.core.config.hosts import deal, groups
from seatrial.core.config.units import counted
from seatrial.core.document import digest
from seatrial.core.errors import SeatrialError
from seatrial.core.groups import grouped
from seatrial.core.moves import moved
from seatrial.core.plan import RESULT, Case, Cost
from seatrial.core.result import Result
from seatrial.core.spec import Scale, Spec

USUAL_GPUS = 8
_LINK_EFFICIENCY = 0.9
# Why these nodes cannot run a case on this data folder now; empty if they can.
Fault = Callable[[tuple[str, ...], str | None], str]


def no_fault(nodes: tuple[str, ...], folder: str | None) -> str:
    return ""


class Hardware(NamedTuple):
    """A node's parts, for estimates and never for a spec. None: not probed, and not expected."""

    known_gpus: int | None = None
    rdma_ports: int | None = None
    rdma_rate_gbps: float | None = None

    @property
    def gpus(self) -> int:
        return USUAL_GPUS if self.known_gpus is None else self.known_gpus

    @property
    def ports(self) -> int:
        """Unless the campaign says otherwise, one for each GPU."""
        return self.rdma_ports or max(self.gpus, 1)

    @property
    def port_bytes_per_s(self) -> float:
        usual_gbps = 400 if self.gpus else 100
        return _LINK_EFFICIENCY * (self.rdma_rate_gbps or usual_gbps) * 1e9 / 8


@dataclass(frozen=True)
class Scope:
    """What the whole campaign decides for every suite."""

    scale: Scale
    nodes: tuple[str, ...]
    slots: Mapping[str, int | None] = field(default_factory=dict)
    memory_bytes: Mapping[str, int] = field(default_factory=dict)  # of the nodes that are known
    mpi: str = ""  # the library's name and version
    launcher_flags: tuple[str, ...] = ()
    fault: Fault = no_fault
    on_slurm: bool = False
    data_folder: Path = Path("data")  # for the data of a suite that names no folder of its own
    # Each node's group in `cluster.groups`. No case may span two groups.
    group_of: Mapping[str, str] = field(default_factory=dict)
    # Every group, in the campaign's order, with the suites and benchmarks that it does not run.
    skips: Mapping[str, frozenset[str]] = field(default_factory=dict)
    hardware: Mapping[str, Hardware] = field(default_factory=dict)
    first_working_folder: str = ""  # of the campaign, if it has run
    rails: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # `cluster.rails`, by group
    racks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the nodes of each
    results_folder: str = ""  # the campaign's, as an absolute path
    has_storage: bool = False  # whether the campaign has a `storage` section
    more_data_folders: tuple[str, ...] = ()  # the rest of a list under `storage.data_dir`

    def short_digest(self, content: object) -> str:
        """For a case's name, which stays the same when the working folder moves."""
        if self.first_working_folder:
            content = moved(content, os.getcwd(), self.first_working_folder)
        return digest(content)[:6]

    @property
    def first_node(self) -> Hardware:
        """It stands for all the nodes of a case, which are of one type."""
        return self.hardware.get(self.nodes[0], Hardware())

    @property
    def rail_names(self) -> tuple[str, ...]:
        """Those of the first node's group. Empty if they are to be found."""
        return self.rails.get(self.group_of.get(self.nodes[0], ""), ())

    def each_group(self) -> dict[str, "Scope"]:
        """Those with nodes here, by name. A campaign without groups has one, of an empty name."""
        if not self.group_of:
            return {"": self}
        members = grouped(self.nodes, self.group_of.__getitem__)
        return {x: replace(self, nodes=tuple(members[x])) for x in self.skips if x in members}

    def running(self, name: str) -> "Scope":
        """Without the groups that skip this suite or benchmark. No node may be left."""
        if not (skipping := {group for group, names in self.skips.items() if name in names}):
            return self
        return replace(self, nodes=tuple(x for x in self.nodes if self.group_of[x] not in skipping))

    def holding(self, count: int | None) -> dict[str, "Scope"]:
        """Each group that has `count` nodes or more. It is an error if all have fewer."""
        every = self.each_group()
        large = {name: x for name, x in every.items() if len(x.nodes) >= (count or 0)}
        if every and not large:
            name = max(every, key=lambda name: len(every[name].nodes))
            whole = f"the group {name}" if name else "the campaign"
            raise SeatrialError(
                f"it asks for {count:,} nodes, and {whole} has {len(every[name].nodes):,} that are "
                "not excluded." + (" A case cannot span groups." if name else "")
            )
        return large

    def first(self, count: int | None) -> "Scope":
        """The first `count` nodes of the first group, or all of that group."""
        for group in self.each_group().values():
            group.holding(count)
            return replace(self, nodes=group.nodes[:count])
        return self

    def deal(self, ranks: int) -> list[int]:
        try:
            return deal(ranks, [self.slots.get(node) for node in self.nodes])
        except ValueError as error:
            raise SeatrialError(f"{error}.") from None

    def ranks(self, per_node: int) -> int:
        for node in self.nodes:
            if (slots := self.slots.get(node) or per_node) < per_node:
                raise SeatrialError(
                    f"ranks_per_node is {per_node}; {node} has {counted(slots, 'slot')}."
                )
        return per_node * len(self.nodes)

    def groups(self, sizes: Iterable[int | None]) -> dict[str, "Scope"]:
        """Each group divided into sets of these sizes, by their labels.

        A size of 1 gives each node alone, and None all nodes of a group together.
        """
        found = {}
        for size in sizes:
            for name, group in self.holding(size).items():
                for label, nodes in groups(group.nodes, size or len(group.nodes)).items():
                    prefix = f"{name}-" if name and len(nodes) > 1 else ""
                    found[prefix + label] = replace(self, nodes=nodes)
        return found

    def each_node(self) -> dict[str, "Scope"]:
        return {node: replace(self, nodes=(node,)) for node in self.nodes}


@dataclass(frozen=True)
class Job:
    spec: Spec
    campaign_dir: Path  # where a preparing step finds the outputs of the steps before it
    node: str  # the campaign's name for this machine, which need not be its host name
    verbose: bool = False


@dataclass(frozen=True)
class Benchmark:
    """A row in a suite's table.

    `module` is named, not imported, so that planning loads neither torch nor MPI. It defines
    `measure(job) -> Outcome` or, under MPI, `measure(job, world) -> Outcome | None`, where
    rank 0 returns the outcome. One that runs steps defines `measure(job, steps) -> Outcome`.
    """

    suite: str
    name: str
    module: str
    method: int  # raise it when results before and after a change no longer compare
    mpi: bool = False
    packed: bool = False  # a node's ranks are numbered together, and each is bound to a core
    gpus: bool = False  # whether it has to be given its nodes' GPUs
    on_driver: bool = False  # it measures nothing, and runs where the campaign is driven from
    serves_all_nodes: bool = False  # it runs even if the preflight rules out the nodes of its spec
    runs_steps: bool = False  # it starts other benchmarks on its nodes, as their results suggest
    requires: tuple[str, ...] = ()  # modules without which it is "not run"
    output: str = RESULT  # any other name marks a step that only prepares for a case
    cost_caveat: str = ""  # what the estimate of its cost leaves out, for `seatrial plan`
    scaled: bool = True  # whether the campaign's scale has any bearing on it
    # Variables for its ranks, which MPI reads only as it starts.
    environment: Callable[[Spec], Mapping[str, str]] | None = None
    # For a step that prepares something outside the results folder: is it still there?
    still_holds: Callable[[Result], bool] | None = None
    # The modules that a case needs besides `requires`, each with the extra of Seatrial's that
    # installs it, or else an empty text. `seatrial plan` names those that are missing.
    imports: Callable[[Spec], Mapping[str, str]] | None = None
    # Its case goes on among the nodes that the preflight has not ruled out, one rank on each.
    among_fit_nodes: bool = False
    # Whether its job has no time for a second attempt, and a suspension means a new job.
    fills_its_job: bool = False

    def case(
        self,
        name: str,
        settings: BaseModel | dict[str, Any],
        scope: Scope,
        *,
        cost: Cost | None,
        ranks: int = 1,
        data_folder: str | None = None,
        more_folders: tuple[str, ...] = (),
        needs: tuple[str, ...] = (),
    ) -> Case:
        shares = scope.deal(ranks)
        if isinstance(settings, BaseModel):
            settings = settings.model_dump(mode="json", by_alias=True)
        spec = Spec(
            suite=self.suite,
            benchmark=self.name,
            case=name,
            method=self.method,
            scale=scope.scale if self.scaled else None,
            nodes=scope.nodes,
            ranks=ranks,
            shares=None if shares == deal(ranks, [None] * len(shares)) else tuple(shares),
            settings=settings,
        )
        return Case(
            spec=spec,
            cost=cost,
            data_folder=data_folder,
            more_folders=more_folders,
            output=self.output,
            needs=needs,
        )

"""A campaign on its cluster: which nodes there are, and what each case asks of them."""

import math
import os
import shlex
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from seatrial.campaign import layout
from seatrial.campaign.cluster import SlurmSettings
from seatrial.campaign.criteria import check_criteria
from seatrial.campaign.settings import Campaign
from seatrial.campaign.skips import with_whole_suites
from seatrial.campaign.suites import benchmark_of
from seatrial.core.benchmark import Fault, Scope, no_fault
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import MIB
from seatrial.core.document import digest
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import slurm
from seatrial.core.execution.launch import Launch, Transport
from seatrial.core.groups import grouped
from seatrial.core.plan import Case
from seatrial.core.suite import Suite
from seatrial.core.system import mpi_install
from seatrial.core.system.machine import node_name
from seatrial.core.system.probe import Answer
from seatrial.suites.inventory.settings import Expect

Request = dict[str, int | str]
# Every key that `claims` and `request` can give.
CLAIMED = ("hosts", "fabric_and_storage")
REQUESTED = (
    *("nodes", "tasks", "tasks_per_gpu", "mpi", "gres", "mem_mb", "runtime", "qos", "constraint"),
    *("slurm_partition", "slurm_account", "slurm_extra"),
)

_ALLOWANCE_S, _SLOWDOWN = 15 * 60, 5
_MARGIN_S = 120  # A job outlives its case's limit, so that it can record why it ended.


class Site:
    """SLURM is asked only when needed, so that a dry run of listed nodes needs no cluster."""

    def __init__(self, campaign: Campaign, *, on_slurm: bool, file: Path | None = None) -> None:
        self.campaign, cluster = campaign, campaign.cluster
        self.folder = campaign.folder
        self.slurm = cluster.slurm or SlurmSettings()
        self._partitions: dict[str, slurm.Partition] = {}  # by group
        in_partition = (lambda group: self._partition(group).nodes) if on_slurm else None
        listed, self.groups = layout.nodes_and_groups(cluster, in_partition)
        self._listed = tuple(listed)
        self._group_of = {node: name for name, nodes in self.groups.items() for node in nodes}
        self._expects = {name: cluster.expect_of_group(name) for name in ("", *self.groups)}
        self._racks = None if cluster.racks is None else layout.listed_racks(cluster.racks, listed)
        self.excluded = tuple(cluster.exclude or ())
        layout.check_known("cluster.exclude", self.excluded, listed)
        if unknown := [node for node in campaign.only or () if node not in listed]:
            raise SeatrialError(f"only names {fold(unknown)}, which the campaign's nodes lack.")
        if campaign.only:
            self.excluded = tuple(node for node in listed if node not in campaign.only)
        left_out = set(self.excluded)
        self.slots = {x: slots for x, slots in listed.items() if x not in left_out}
        self.nodes = tuple(self.slots)
        if not self.nodes:
            raise SeatrialError("The campaign has no node to test.")
        self.transport: Transport = "local" if self.nodes == (node_name(),) else "ssh"
        if on_slurm:
            self.transport = "slurm"
        self.mpi = mpi_install.find(
            cluster.mpi, cluster.mpi_library or os.environ.get("MPI4PY_LIBMPI")
        )
        self._container = campaign.storage.container if campaign.storage else None
        if self._container:
            self._container.check_launcher(self.mpi, on_slurm=on_slurm)
        self.run_with: tuple[str, ...] = (os.path.relpath(file),) if file else ()
        if on_slurm != (cluster.slurm is not None):
            self.run_with += ("--profile", "slurm" if on_slurm else "local")
        self.acceptance = campaign.acceptance()

    def group_of(self, node: str) -> str:
        """Empty in a campaign without groups."""
        return self._group_of.get(node, "")

    def expect_of(self, node: str) -> Expect:
        return self._expects[self.group_of(node)]

    def racks(self) -> dict[str, tuple[str, ...]]:
        """With the excluded nodes, as in `groups`."""
        if self._racks is None:
            leaves = slurm.leaves() if self.transport == "slurm" else {}
            self._racks = layout.racks_from(leaves, self._listed)
        return self._racks

    def partition_of(self, node: str) -> slurm.Partition:
        return self._partition(self.group_of(node))

    def _partition(self, group: str) -> slurm.Partition:
        if group not in self._partitions:
            self._partitions[group] = slurm.partition(*self._partition_setting(group))
        return self._partitions[group]

    def _partition_setting(self, group: str) -> tuple[str | None, str]:
        """The name of the group's partition, and the key that gives it."""
        if group and (own := self.campaign.cluster.groups[group].partition):
            return own, f"cluster.groups.{group}.partition"
        return self.slurm.partition, "cluster.slurm.partition"

    def check_partition(self) -> None:
        if self.transport != "slurm":
            return
        for group, nodes in grouped(self.nodes, self.group_of).items():
            partition = self._partition(group)
            held = set(partition.nodes)
            if outside := [node for node in nodes if node not in held]:
                key = f"cluster.groups.{group}.nodes" if group else "cluster.nodes"
                raise SeatrialError(
                    f"The partition {partition.name} does not hold {fold(outside)}; it has "
                    f"{fold(held)}. Correct {key} or {self._partition_setting(group)[1]}."
                )

    def assume_partition(self) -> None:
        """For a dry run without SLURM: no limits, unknown memory, and the expected GPUs."""
        for group, nodes in grouped(self.nodes, self.group_of).items():
            name, _ = self._partition_setting(group)
            self._partitions[group] = slurm.Partition(name or "", tuple(nodes), None, None)
        self.slurm_nodes = {
            node: slurm.Node(memory_mib=0, gpus=self.expect_of(node).gpus or 0, fault="")
            for node in self.nodes
        }

    @cached_property
    def slurm_nodes(self) -> dict[str, slurm.Node]:
        return slurm.nodes()

    @property
    def job_prefix(self) -> str:
        return job_prefix(self.folder)

    def cases(self, memory_bytes: Mapping[str, int], fault: Fault = no_fault) -> list[Case]:
        cases = self.campaign.cases(self.scope(memory_bytes, fault))
        if not self.campaign.only:
            check_criteria(self.campaign, cases)
        return cases

    def on_driver(self, suite: Suite) -> list[str]:
        """The names of the suite's cases that run where the campaign is driven from."""
        local = {(suite.name, x.name) for x in suite.benchmarks if x.on_driver}
        specs = [case.spec for case in self.cases({})] if local else []
        return [spec.case for spec in specs if (spec.suite, spec.benchmark) in local]

    def scope(self, memory_bytes: Mapping[str, int], fault: Fault = no_fault) -> Scope:
        cluster = self.campaign.cluster
        library = f" with {cluster.mpi_library}" if cluster.mpi_library else ""
        return Scope(
            scale=self.campaign.scale,
            nodes=self.nodes,
            slots=self.slots,
            memory_bytes={
                x: memory_bytes.get(x, self.expect_of(x).memory or 0) for x in self.nodes
            },
            mpi=self.mpi.name + library,
            launcher_flags=cluster.launcher_flags,
            fault=fault,
            on_slurm=self.transport == "slurm",
            group_of=self._group_of,
            skips={name: with_whole_suites(x.skip or ()) for name, x in cluster.groups.items()},
        )

    def time_limit_s(self, case: Case) -> float:
        expected_s, node = case.cost.seconds if case.cost else 0, case.spec.nodes[0]
        limit_s = case.time_limit_s or 60 * math.ceil((_ALLOWANCE_S + _SLOWDOWN * expected_s) / 60)
        # A job that asks for more than the partition allows would never start.
        if self.transport == "slurm" and (most_s := self.partition_of(node).max_time_s):
            return min(limit_s, max(most_s - _MARGIN_S, most_s / 2))
        return limit_s

    def launch(self, nodes: tuple[str, ...], limit_s: float, *, gpus: bool) -> Launch:
        cluster = self.campaign.cluster
        launch = Launch(
            transport=self.transport,
            time_limit_s=limit_s,
            mpi=self.mpi,
            launcher_flags=cluster.launcher_flags,
            ssh_user=cluster.ssh_user if self.transport == "ssh" else None,
            ssh_flags=cluster.ssh_flags,
        )
        if self.transport != "slurm":
            return launch
        wanted = self._allocation(nodes, limit_s, gpus=gpus).items()
        flags = [f"--{key}={value}" for key, value in wanted]
        more = {
            "allocation": (*flags, *self._flags()),
            "mpi_plugin": self.slurm.mpi_plugin,
            "slurm_conf": os.environ.get("SLURM_CONF"),
        }
        return launch.model_copy(update=more)

    def launch_of(self, case: Case, answers: Mapping[str, Answer]) -> Launch:
        nodes, benchmark = case.spec.nodes, benchmark_of(case.spec)
        launch = self.launch(nodes, self.time_limit_s(case), gpus=benchmark.gpus or case.gpus)
        names = {answers[x].hostname: x for x in nodes if x in answers and answers[x].hostname != x}
        more: dict[str, object] = {"nodes_by_hostname": names}
        more |= {"mpi": case.mpi or self.mpi, "verbose": case.verbose, "files": case.files}
        if self._container and case.spec.suite == "storage" and not benchmark.on_driver:
            folders = (str(self.folder.absolute()), case.data_folder, *case.more_folders)
            more |= {"container": self._container, "mounts": tuple(filter(None, folders))}
        return launch.model_copy(update=more)

    def claims(self, case: Case) -> Request:
        """The Snakemake resources that this case holds.

        SLURM, or `locks.lock_nodes`, keeps one node's jobs apart. A resource for each node
        would cost Snakemake time in the square of their number.
        """
        on_driver, nodes = benchmark_of(case.spec).on_driver, len(case.spec.nodes)
        shares = not on_driver and (nodes > 1 or case.shared_storage)
        return {"hosts": 1 if on_driver else nodes, "fabric_and_storage": int(shares)}

    def request(self, case: Case) -> Request:
        """What the case's job asks of SLURM, as resources of Snakemake's SLURM executor."""
        spec, benchmark = case.spec, benchmark_of(case.spec)
        if self.transport != "slurm" or benchmark.on_driver:
            return {}
        gpus = benchmark.gpus or case.gpus
        wanted = self._allocation(spec.nodes, self.time_limit_s(case), gpus=gpus)
        names = {"time": "runtime", "mem": "mem_mb"}
        names |= {"partition": "slurm_partition", "account": "slurm_account"}
        listed = fold(spec.nodes) if len(spec.nodes) > 1 else spec.nodes[0]  # Folding is slow.
        # After a node's failure the executor excludes every node of that job from all later
        # ones. The empty --exclude takes that back.
        extra = [f"--nodelist={listed}", "--exclude=", "--overcommit", *self._flags()]
        return {names.get(key, key): value for key, value in wanted.items()} | {
            "nodes": len(spec.nodes),
            "tasks": spec.ranks,
            "tasks_per_gpu": 0,
            "slurm_extra": " ".join(_quoted(flag) for flag in extra),
            **({"mpi": "srun"} if spec.ranks > 1 else {}),
        }

    def _allocation(self, nodes: tuple[str, ...], limit_s: float, *, gpus: bool) -> Request:
        """Asks for all of a node's memory, as a lower limit would shrink the page cache too."""
        known, partition = [self.slurm_nodes[node] for node in nodes], self.partition_of(nodes[0])
        memory_mib = min(partition.max_memory_mib or 2**40, *(node.memory_mib for node in known))
        minutes = min(limit_s + _MARGIN_S, partition.max_time_s or math.inf) / 60
        count = min(node.gpus for node in known) if gpus else 0
        wanted: dict[str, int | str | None] = {
            "partition": partition.name,
            "account": self.slurm.account,
            "qos": self.slurm.qos,
            "constraint": self.slurm.constraint,
            "time": math.ceil(minutes),
            # SLURM reports 1 MiB for a node whose memory is not configured.
            "mem": (self.slurm.memory or 0) // MIB or (memory_mib if memory_mib > 1 else None),
            "gres": f"gpu:{count}" if count else None,
        }
        return {key: value for key, value in wanted.items() if value}

    def _flags(self) -> list[str]:
        reservation = [f"--reservation={self.slurm.reservation}"] if self.slurm.reservation else []
        return ["--exclusive", *reservation, *self.slurm.flags]


def job_prefix(folder: Path) -> str:
    """Starts the name of each SLURM job of a campaign, by which a later run finds them."""
    return f"seatrial-{digest(str(folder.resolve()))[:8]}"


def _quoted(flag: str) -> str:
    if not flag.startswith("--nodelist="):
        return shlex.quote(flag)
    # The executor refuses flags of its own, such as "-c " and "-J", even inside a node's name.
    return "'" + flag.replace("-J", "-''J") + "'"

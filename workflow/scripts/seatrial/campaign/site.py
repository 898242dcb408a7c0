"""A campaign on its cluster: which nodes there are, and what each case asks of them."""

import math
import os
import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

from seatrial.campaign import layout
from seatrial.campaign.allocation import Allocation, is_whole
from seatrial.campaign.cluster import SlurmSettings
from seatrial.campaign.criteria import check_criteria
from seatrial.campaign.settings import Campaign
from seatrial.campaign.skips import with_whole_suites
from seatrial.campaign.suites import benchmark_of
from seatrial.core.benchmark import Fault, Hardware, Scope, no_fault
from seatrial.core.burn_in import SUITE as BURN_IN
from seatrial.core.config.hosts import fold, fold_for_slurm
from seatrial.core.config.units import MIB
from seatrial.core.document import digest
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import slurm
from seatrial.core.execution.launch import Launch, Transport
from seatrial.core.groups import grouped
from seatrial.core.moves import working_folders
from seatrial.core.plan import Case
from seatrial.core.suite import Suite
from seatrial.core.system import mpi_install
from seatrial.core.system.hung_mounts import require_answers
from seatrial.core.system.machine import node_name
from seatrial.core.system.probe import Answer
from seatrial.suites.inventory.settings import Expect

Request = dict[str, int | str]
# Every key that `claims` and `request` can give.
CLAIMED = ("hosts", "fabric_and_storage")
_FLAGS = {
    "slurm_partition": "partition",
    "slurm_account": "account",
    "qos": "qos",
    "constraint": "constraint",
    "runtime": "time",
    "mem_mb": "mem",
    "mem_mb_per_cpu": "mem-per-cpu",
    "gres": "gres",
    "nodes": "nodes",
    "tasks": "ntasks",
}
REQUESTED = (*_FLAGS, "slurm_extra")

_ALLOWANCE_S, _SLOWDOWN = 15 * 60, 5
_MARGIN_S = 120  # A job outlives its case's limit, so that it can record why it ended.
_folded = lru_cache(fold_for_slurm)  # Hundreds of segments may have the same thousand nodes.


class Site:
    """SLURM is asked only when needed, so that a dry run of listed nodes needs no cluster."""

    def __init__(
        self,
        campaign: Campaign,
        *,
        on_slurm: bool,
        file: Path | None = None,
        allocation: Allocation | None = None,
    ) -> None:
        """With an allocation, `on_slurm` has no bearing: no job is submitted."""
        require_answers(campaign.paths())
        self.campaign, cluster = campaign, campaign.cluster
        self.steps_of = allocation.job if allocation else None  # the SLURM job that the user holds
        self.submits = on_slurm and not allocation
        self.profile = "allocation" if allocation else "slurm" if on_slurm else "local"
        on_slurm = self.submits or bool(self.steps_of)
        self.folder = campaign.folder
        self.slurm = cluster.slurm or SlurmSettings()
        self._partitions: dict[str, slurm.Partition] = {}  # by group
        in_partition = (lambda group: self._partition(group).nodes) if on_slurm else None
        if allocation:
            listed, self.groups = layout.within(allocation.nodes, cluster, in_partition)
        else:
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
        if allocation:
            allocation.require(self.nodes)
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
        if self.profile != ("local" if cluster.slurm is None else "slurm"):
            self.run_with += ("--profile", self.profile)
        self.acceptance = campaign.acceptance()

    def group_of(self, node: str) -> str:
        """Empty in a campaign without groups."""
        return self._group_of.get(node, "")

    def expect_of(self, node: str) -> Expect:
        return self._expects[self.group_of(node)]

    def rail_names(self, node: str) -> tuple[str, ...]:
        """Empty if the node's rails are to be found."""
        return self.campaign.cluster.rails_of_group(self.group_of(node))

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

    def check_slurm(self) -> None:
        """Before a run. SLURM's answers are kept, so that the run does not depend on more."""
        if self.transport != "slurm":
            return
        self.check_partition()
        known = self.slurm_nodes
        job = slurm.held_job()
        if self.steps_of and not is_whole(self.steps_of, known):
            raise SeatrialError(
                f"SLURM job {self.steps_of.id} does not hold all CPUs of its nodes, so they cannot "
                "be measured in it. Allocate them with --exclusive."
            )
        if self.submits and job and (held := set(job.nodes).intersection(self.nodes)):
            raise SeatrialError(
                f"This runs inside SLURM job {job.id}, which holds {fold(held)}, so the jobs for "
                "those nodes would wait behind it for ever. Use --profile allocation to run inside "
                "that job, or start from a node that is not under test."
            )

    def check_partition(self) -> None:
        if not self.submits:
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

    def cases(
        self,
        memory_bytes: Mapping[str, int],
        fault: Fault = no_fault,
        gpus: Mapping[str, int] | None = None,
        racks: Mapping[str, tuple[str, ...]] | None = None,
    ) -> list[Case]:
        """`memory_bytes` and `gpus` are of the nodes that have been probed."""
        hardware = {
            node: Hardware((gpus or {}).get(node, x.gpus), rails or x.rdma_ports, x.rdma_rate)
            for node in self.nodes
            for x, rails in [(self.expect_of(node), len(self.rail_names(node)))]
        }
        scope = self.scope(memory_bytes, fault)
        cases = self.campaign.cases(replace(scope, hardware=hardware, racks=racks or scope.racks))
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
            first_working_folder=next(iter(working_folders(self.folder)), ""),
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
            racks=self._racks or {},
            results_folder=os.path.abspath(self.folder),
            has_storage=bool(self.campaign.storage),
            rails={name: cluster.rails_of_group(name) for name in ("", *self.groups)},
            skips={name: with_whole_suites(x.skip or ()) for name, x in cluster.groups.items()},
        )

    def time_limit_s(self, case: Case) -> float:
        slow_s = max(_SLOWDOWN * case.cost.seconds, case.cost.slowest_s) if case.cost else 0
        limit_s = case.time_limit_s or 60 * math.ceil((_ALLOWANCE_S + slow_s) / 60)
        return min(limit_s, self.longest_case_s(self.on_own_nodes(case).spec.nodes[0]))

    def on_own_nodes(self, case: Case) -> Case:
        """A finished segment may name nodes that the campaign, and even SLURM, no longer has."""
        return case.among(self.slots) if case.not_counted else case

    def longest_case_s(self, node: str) -> float:
        """A job that asks for more than the partition allows would never start."""
        if self.submits and (most_s := self.partition_of(node).max_time_s):
            return max(most_s - _MARGIN_S, most_s / 2)
        return math.inf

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
        more: dict[str, object] = {
            "mpi_plugin": self.slurm.mpi_plugin,
            "slurm_conf": os.environ.get("SLURM_CONF"),
            "in_allocation": not self.submits,
            "cpus": min(self.slurm_nodes[node].cpus for node in nodes) or None,
        }
        if self.submits:
            wanted = self._allocation(nodes, limit_s, gpus=gpus)
            more["allocation"] = (*sbatch_flags(wanted), *self._flags())
        return launch.model_copy(update=more)

    def launch_of(self, case: Case, answers: Mapping[str, Answer]) -> Launch:
        nodes, benchmark = (case := self.on_own_nodes(case)).spec.nodes, benchmark_of(case.spec)
        launch = self.launch(nodes, self.time_limit_s(case), gpus=benchmark.gpus or case.gpus)
        names = {answers[x].hostname: x for x in nodes if x in answers and answers[x].hostname != x}
        more: dict[str, object] = {"nodes_by_hostname": names}
        more |= {"mpi": case.mpi or self.mpi, "verbose": case.verbose, "files": case.files}
        if self._container and case.spec.suite == "storage" and not benchmark.on_driver:
            folders = (str(self.folder.absolute()), *case.folders)
            more |= {"container": self._container, "mounts": folders}
        return launch.model_copy(update=more)

    def claims(self, case: Case) -> Request:
        """The Snakemake resources that this case holds.

        SLURM, or `locks.lock_nodes`, keeps one node's jobs apart. A resource for each node
        would cost Snakemake time in the square of their number.
        """
        on_driver, nodes = benchmark_of(case.spec).on_driver, len(case.spec.nodes)
        if case.spec.suite == BURN_IN:  # `burn_in_turns` keeps other cases away from all groups.
            return {"hosts": sum(x in self.slots for x in case.spec.nodes), "fabric_and_storage": 0}
        shares = not on_driver and (nodes > 1 or case.shared_storage)
        return {"hosts": 1 if on_driver else nodes, "fabric_and_storage": int(shares)}

    def request(self, case: Case) -> Request:
        """What the case's job asks of SLURM, named as for Snakemake's SLURM executor."""
        spec, benchmark = (case := self.on_own_nodes(case)).spec, benchmark_of(case.spec)
        if not self.submits or benchmark.on_driver:
            return {}
        gpus = benchmark.gpus or case.gpus
        extra = [f"--nodelist={_folded(spec.nodes)}", "--overcommit", *self._flags()]
        if case.outlives_a_node:
            extra.append("--no-kill")
        return self._allocation(spec.nodes, self.time_limit_s(case), gpus=gpus) | {
            "nodes": len(spec.nodes),
            "tasks": spec.ranks,
            "slurm_extra": shlex.join(extra),
        }

    def _allocation(self, nodes: tuple[str, ...], limit_s: float, *, gpus: bool) -> Request:
        known, partition = [self.slurm_nodes[node] for node in nodes], self.partition_of(nodes[0])
        minutes = min(limit_s + _MARGIN_S, partition.max_time_s or math.inf) / 60
        count = min(node.gpus for node in known) if gpus or self.slurm.gpus_in_every_job else 0
        wanted: dict[str, int | str | None] = {
            "slurm_partition": partition.name,
            "slurm_account": self.slurm.account,
            "qos": self.slurm.qos,
            "constraint": self.slurm.constraint,
            "runtime": math.ceil(minutes),
            "gres": f"gpu:{count}" if count else None,
            **self._memory(known, partition),
        }
        return {key: value for key, value in wanted.items() if value}

    def _memory(self, nodes: list[slurm.Node], partition: slurm.Partition) -> dict[str, int]:
        """All that SLURM allows, as a lower limit would shrink the page cache too."""
        if per_cpu_bytes := self.slurm.memory_per_cpu:
            return {"mem_mb_per_cpu": per_cpu_bytes // MIB}
        if asked := self.slurm.memory:
            return {} if asked == "none" else {"mem_mb": asked // MIB}
        limits_mib = [partition.max_memory_mib, *(node.memory_mib for node in nodes)]
        limits_mib += [(partition.max_memory_per_cpu_mib or 0) * node.cpus for node in nodes]
        memory_mib = min(filter(None, limits_mib), default=0)
        # SLURM reports 1 MiB for a node whose memory is not configured.
        return {"mem_mb": memory_mib} if memory_mib > 1 else {}

    def _flags(self) -> list[str]:
        reservation = [f"--reservation={self.slurm.reservation}"] if self.slurm.reservation else []
        return ["--exclusive", *reservation, *self.slurm.flags]


def job_prefix(folder: Path) -> str:
    """Starts the name of each SLURM job of a campaign, by which a later run finds them."""
    return f"seatrial-{digest(str(folder.resolve()))[:8]}"


def sbatch_flags(request: Mapping[str, object]) -> list[str]:
    flags = [f"--{flag}={request[key]}" for key, flag in _FLAGS.items() if request.get(key)]
    return [*flags, *shlex.split(str(request.get("slurm_extra") or ""))]


def reshaped(flags: list[str], case: Case) -> list[str]:
    """sbatch's flags, for a job on no more than this case's nodes."""
    nodes, ranks = case.spec.nodes, case.spec.ranks
    shape = {"--nodelist": fold_for_slurm(nodes), "--nodes": len(nodes), "--ntasks": ranks}
    kept = [flag for flag in flags if flag.partition("=")[0] not in shape]
    return [*kept, *(f"{flag}={value}" for flag, value in shape.items())]

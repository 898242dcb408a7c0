"""Where the ranks run and how they are connected: transport, binding and shared CPUs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from mpi4py import MPI

from seatrial.core.config.hosts import fold
from seatrial.core.config.units import MIB, counted
from seatrial.core.execution.world import library
from seatrial.core.groups import grouped
from seatrial.core.result import Conditions
from seatrial.core.system import machine, ports, sysfs
from seatrial.suites.mpi.traffic import Route, received_bytes

_PROBE_BYTES = MIB


@dataclass(frozen=True)
class RankInfo:
    """Where one rank runs."""

    host: str
    kernel: str  # Containers and virtual hosts of one kernel share its CPUs.
    cpus: frozenset[int]
    cores: int  # among its CPUs, without the hardware threads
    has_rdma: bool
    received: Counter[Route]  # bytes, while the previous rank sent it a probe


@dataclass(frozen=True)
class Placement:
    ranks: Sequence[RankInfo]

    def routes(self, rank: int) -> list[Route]:
        """The routes that carried a sizeable share of a rank's probe."""
        received = self.ranks[rank].received
        return sorted(route for route, count in received.items() if count >= _PROBE_BYTES / 16)

    def used_route(self, rank: int, route: Route) -> bool:
        """Whether the whole probe took this route. Other ports may carry storage traffic."""
        over_tcp = route[0] == "RDMA" and "TCP" in dict(self.routes(rank))
        return self.ranks[rank].received[route] >= 0.9 * _PROBE_BYTES and not over_tcp

    @property
    def conditions(self) -> Conditions:
        """With several hosts, the transport is the one between them."""
        ranks = self.ranks
        crossing = [rank for rank, x in enumerate(ranks) if x.host != ranks[rank - 1].host]
        transports = sorted({self._transport_to(rank) for rank in crossing or range(len(ranks))})
        binding = "none" if len({x.cpus for x in ranks}) == 1 else "several cores"
        if all(x.cores == 1 for x in ranks):
            binding = "core"
        return {"library": library(), "transport": " and ".join(transports), "binding": binding}

    def _transport_to(self, rank: int) -> str:
        kinds = {kind for kind, _ in self.routes(rank)}
        if "TCP" in kinds:  # It may also show at a port, as IP over InfiniBand does.
            return "TCP"
        if self.ranks[rank].kernel == self.ranks[rank - 1].kernel:
            return "shared memory"
        return "RDMA" if kinds else "an unknown transport"

    def shared_cpus(self) -> Iterator[str]:
        crowded: dict[tuple[int, int], list[str]] = {}
        for ranks in grouped(self.ranks, lambda info: info.kernel).values():
            masks = [info.cpus for info in ranks]
            for cpus in dict.fromkeys([frozenset[int]().union(*masks), *masks]):
                if (sharing := sum(mask <= cpus for mask in masks)) > len(cpus):
                    crowded.setdefault((sharing, len(cpus)), []).extend({x.host for x in ranks})
                    break
        for (sharing, count), hosts in crowded.items():
            yield (
                f"{sharing} ranks shared {counted(count, 'CPU')} on {fold(hosts)}, so these "
                "times measure the operating system's scheduler and not MPI."
            )

    def tcp_fallback(self) -> Iterator[str]:
        ranks = self.ranks
        if hosts := {
            host
            for rank, info in enumerate(ranks)
            if info.host != ranks[rank - 1].host and info.has_rdma and ranks[rank - 1].has_rdma
            if self._transport_to(rank) == "TCP"
            for host in (info.host, ranks[rank - 1].host)
        }:
            yield (
                f"MPI used TCP between {fold(hosts)}, which have active RDMA adapters, so these "
                "results do not measure the fabric. Check the library's transport settings."
            )


def observe(comm: MPI.Intracomm, host: str) -> Placement:
    """Pass a probe around the ring of ranks, and see which counters move."""
    probe = np.ones(_PROBE_BYTES, np.uint8)
    right, left = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
    comm.Barrier()
    before = received_bytes()
    comm.Barrier()
    comm.Sendrecv(probe, right, recvbuf=np.empty_like(probe), source=left)
    cpus = machine.usable_cpus()
    info = RankInfo(
        host=host,
        kernel=sysfs.text(Path("/proc/sys/kernel/random/boot_id")) or host,
        cpus=cpus,
        cores=len(sysfs.one_for_each_core(cpus)),
        has_rdma=ports.has_active_rail(),
        received=received_bytes() - before,
    )
    return Placement(comm.allgather(info))

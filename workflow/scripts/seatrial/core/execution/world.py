"""The ranks of an MPI job. Only a rank imports this module, because it starts MPI."""

import os
import re
import time
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import mpi4py

from seatrial.core.config.hosts import fold
from seatrial.core.execution.numbering import numbering
from seatrial.core.groups import grouped
from seatrial.core.result import Check, require
from seatrial.core.spec import Spec
from seatrial.core.system import sysfs

# Only the main thread calls MPI. The default level pays for locks on every call.
mpi4py.rc.thread_level = "funneled"
from mpi4py import MPI  # noqa: E402

T = TypeVar("T")
_SPIN_S = 100e-6
_MAX_SLEEP_S = 1e-3


@dataclass(frozen=True)
class World:
    """Collectives that sleep while they wait. A benchmark of MPI itself uses `comm` directly."""

    comm: MPI.Intracomm
    rank: int
    hosts: tuple[str, ...]  # of each rank

    @property
    def size(self) -> int:
        return len(self.hosts)

    @property
    def host(self) -> str:
        return self.hosts[self.rank]

    @property
    def local_rank(self) -> int:
        return self.hosts[: self.rank].count(self.host)

    @property
    def local_size(self) -> int:
        return self.hosts.count(self.host)

    def barrier(self) -> None:
        if self.size > 1:
            _wait(self.comm.Ibarrier())

    def longest(self, *seconds: float, within_s: float = 0) -> Sequence[float]:
        """Each time's largest value on any rank. A caller that can wait `within_s` polls less."""
        if self.size == 1:
            return seconds
        longest = array("d", seconds)
        # Each of the collective's rounds may need a poll or two.
        least_sleep_s = within_s / (8 * self.size.bit_length())
        _wait(self.comm.Iallreduce(MPI.IN_PLACE, longest, MPI.MAX), least_sleep_s)
        return longest

    def gather(self, value: T) -> list[T]:
        """Every rank's value on rank 0, and an empty list elsewhere."""
        self.barrier()
        return self.comm.gather(value) or []

    def allgather(self, value: T) -> list[T]:
        self.barrier()
        return self.comm.allgather(value)

    def sums(self, *counts: int) -> list[int]:
        """Each count, added up over the ranks."""
        return [sum(column) for column in zip(*self.allgather(counts), strict=True)]

    def broadcast(self, value: T | None) -> T:
        """Rank 0's value."""
        self.barrier()
        received: T = self.comm.bcast(value)
        return received


def _wait(request: MPI.Request, least_sleep_s: float = 0) -> None:
    """MPI's own wait spins, which takes a core from the readers that it waits for.

    This one sleeps for a sixteenth of the time waited so far, so it is never late by much more
    than that share.
    """
    start = time.perf_counter()
    while not request.Test():
        waited_s = time.perf_counter() - start
        if max(waited_s, least_sleep_s) < _SPIN_S:
            os.sched_yield()
        else:
            time.sleep(max(min(waited_s / 16, _MAX_SLEEP_S), least_sleep_s))


def join(spec: Spec, node: str, *, packed: bool = False) -> tuple[World, Check]:
    """Confirm who took part: a launcher from another MPI starts separate one-rank jobs."""
    comm = MPI.COMM_WORLD
    world = World(comm, comm.rank, tuple(comm.allgather(node)))
    _unlink_shared_memory()
    found, expected = Counter(world.hosts), spec.ranks_by_node()
    evidence = _described(found)
    if found != expected:
        evidence = f"expected {spec.ranks} ranks, {_described(expected)}, and found {evidence}."
        if world.size != spec.ranks:
            evidence += f" The launcher does not match the library in use, {library()}."
    check = require(found == expected, "ranks and hosts", evidence)
    order = numbering(spec, world.hosts, packed=packed)
    if order != list(range(world.size)):
        rank = order.index(world.rank)
        hosts = tuple(world.hosts[launched] for launched in order)
        world = World(MPI.Intracomm(comm.Split(0, rank)), rank, hosts)
    return world, check


def _unlink_shared_memory() -> None:
    """Every rank has mapped MPICH's segment by now, and an aborted job would leave it behind."""
    maps = sysfs.text(Path("/proc/self/maps")) or ""
    for path in re.findall(r"/dev/shm/mpich_shm_\w+$", maps, re.M):
        Path(path).unlink(missing_ok=True)


def _described(counts: dict[str, int]) -> str:
    return " and ".join(
        f"{count} on each of {fold(names)}" if len(names) > 1 else f"{count} on {names[0]}"
        for count, names in grouped(counts, lambda host: counts[host]).items()
    )


def library() -> str:
    vendor, version = MPI.get_vendor()
    return f"{vendor} {'.'.join(map(str, version))}"

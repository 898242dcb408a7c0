"""Measure latency and bandwidth between two ranks, while other pairs may do the same."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from seatrial.core.config.units import format_seconds
from seatrial.core.execution.world import World
from seatrial.suites.mpi import operations
from seatrial.suites.mpi.buffers import Allocator
from seatrial.suites.mpi.links.diagnosis import Reading
from seatrial.suites.mpi.links.rounds import Pair
from seatrial.suites.mpi.recipes import Recipe
from seatrial.suites.mpi.specs import Sweep
from seatrial.suites.mpi.timing import Timer

LATENCY_BYTES = 8
_WINDOW = 8
_LATENCY = Recipe("The ping-pong", operations.PING_PONG, "latency", osu=((1000, 100),) * 2)
_STREAM = Recipe("The stream", operations.stream(_WINDOW), "bandwidth", osu=((20, 2),) * 2)
_SECONDS = {"full": 0.2, "smoke": 0.05}  # for each of a pair's three measurements
_STALL_S = {"full": 60, "smoke": 10}
_SLOWEST_BYTES_PER_S = 1e7


@dataclass(frozen=True)
class PairTests:
    """Rank 0 calls `measure` and then `end`. The others call `follow`."""

    world: World
    size_bytes: int
    scale: str
    allocate: Allocator

    def measure(self, pairs: list[Pair]) -> list[Reading]:
        readings = self._round(self.world.broadcast(pairs))
        return [reading for first, _ in pairs if (reading := readings[first])]

    def end(self) -> None:
        self.world.broadcast([])

    def follow(self) -> None:
        pairs: list[Pair]
        while pairs := self.world.broadcast(None):
            self._round(pairs)

    def _round(self, pairs: list[Pair]) -> list[Reading | None]:
        own = [pair for pair in pairs if self.world.rank in pair]
        return self.world.gather(self._measure_pair(own[0]) if own else None)

    def _measure_pair(self, pair: Pair) -> Reading:
        """The slower direction counts, because a fault may lie in one alone."""
        with self._abort_if_stalled(pair):
            latency_s = self._median_s(pair, _LATENCY, LATENCY_BYTES)
            message_s = max(self._median_s(x, _STREAM, self.size_bytes) for x in (pair, pair[::-1]))
        return Reading(latency_s, self.size_bytes / message_s)

    def _median_s(self, pair: Pair, recipe: Recipe, size_bytes: int) -> float:
        limit_s = _SECONDS[self.scale]
        sweep = Sweep(dtype="uint8", max_size_bytes=size_bytes, seconds_per_size=limit_s)
        everyone = self.world.comm.group
        comm = self.world.comm.Create_group(group := everyone.Incl(pair))
        hosts = [self.world.hosts[rank] for rank in pair]
        row = Timer(comm, hosts, recipe, sweep, self.allocate).row(size_bytes, clocks_each=True)
        for handle in (comm, group, everyone):
            handle.Free()
        return row.percentiles_s.get(50, row.time_s)

    @contextmanager
    def _abort_if_stalled(self, pair: Pair) -> Iterator[None]:
        """A link that drops everything would hang the case, and nothing would name it."""
        limit_s = _STALL_S[self.scale] + 8 * _WINDOW * self.size_bytes / _SLOWEST_BYTES_PER_S

        def abort() -> None:
            hosts = " and ".join(self.world.hosts[rank] for rank in pair)
            print(f"The link between {hosts} stalled for {format_seconds(limit_s)}.", flush=True)
            os._exit(1)

        (timer := threading.Timer(limit_s, abort)).start()
        try:
            yield
        finally:
            timer.cancel()

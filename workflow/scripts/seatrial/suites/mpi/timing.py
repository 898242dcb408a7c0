"""Time one benchmark at one size on a communicator, and verify what arrived."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np
from mpi4py import MPI

from seatrial.core.config.units import counted
from seatrial.core.errors import SeatrialError
from seatrial.core.faults import shared_by
from seatrial.suites.mpi import python_engine
from seatrial.suites.mpi.buffers import Allocator
from seatrial.suites.mpi.exchange import Exchange, prepared
from seatrial.suites.mpi.operations import BARRIER_CALL, Loop
from seatrial.suites.mpi.recipes import Recipe
from seatrial.suites.mpi.rows import Row, row_of
from seatrial.suites.mpi.specs import Sweep

_TRIAL_ITERATIONS = 3


class CollectiveError(SeatrialError):
    """An error that every rank raises together, so that none is left waiting."""


@dataclass(frozen=True)
class Timer:
    comm: MPI.Intracomm
    hosts: Sequence[str]  # of each rank
    recipe: Recipe
    sweep: Sweep
    allocate: Allocator

    @property
    def _engine(self) -> ModuleType:
        if self.sweep.engine == "python":
            return python_engine
        from seatrial.suites.mpi import native_engine  # LLVM takes a while to load.

        return native_engine

    def row(self, size_bytes: int, *, clocks_each: bool = False) -> Row:
        """With `clocks_each` there is only one pass, which is enough for percentiles."""
        try:
            return self._row(size_bytes, clocks_each)
        except MPI.Exception as error:
            raise SeatrialError(
                f"{self.recipe.name} of {size_bytes:,} bytes failed on rank {self.comm.rank} "
                f"({self.hosts[self.comm.rank]}): {error}"
            ) from None

    def _row(self, size_bytes: int, clocks_each: bool) -> Row:
        comm, recipe, engine, dtype = self.comm, self.recipe, self._engine, self.sweep.dtype
        calls = recipe.operation.calls_of(comm.rank, comm.size)
        between = BARRIER_CALL if recipe.clocks_each else ()
        loop = Loop(calls, clocks_each or recipe.clocks_each, between)
        with prepared(comm, recipe.operation, dtype, size_bytes, self.allocate) as exchange:
            iterations = self.sweep.iterations or self._iterations(loop, exchange)
            engine.run(loop, exchange, recipe.warm_up(size_bytes, iterations))
            exchange.poison()  # The warm-up's result must not pass for that of the timed calls.
            each_s = times_s = engine.run(loop, exchange, iterations)
            self._verify(exchange)
            if not loop.clocks_each:  # Reading the clock in the first pass would raise its mean.
                each_s = engine.run(replace(loop, clocks_each=True), exchange, iterations)
            traces_heap = engine is python_engine and recipe.layout == "pair"
            heap_bytes = python_engine.heap_bytes(loop, exchange) if traces_heap else 0
        totals_s, heaps = zip(*comm.allgather((float(times_s.sum()), heap_bytes)), strict=True)
        if recipe.clocks_each:  # A call has ended when its last rank has.
            comm.Allreduce(MPI.IN_PLACE, each_s, MPI.MAX)
        else:
            comm.Bcast(each_s)
        return row_of(recipe, size_bytes, totals_s, np.asarray(each_s).tolist(), max(heaps))

    def _iterations(self, loop: Loop, exchange: Exchange) -> int:
        """IMB's or OSU's count, or as many as the time for one size allows."""
        wanted, limit_s = self.recipe.iterations(exchange.size_bytes), self.sweep.seconds_per_size
        # The first call may compile the loop and open connections, so it only sizes the trial.
        first_s = self._trial_s(loop, exchange, 1)
        if first_s * wanted <= limit_s:
            return wanted
        trial = _TRIAL_ITERATIONS if first_s * _TRIAL_ITERATIONS < limit_s else 1
        return max(1, min(wanted, int(limit_s / self._trial_s(loop, exchange, trial))))

    def _trial_s(self, loop: Loop, exchange: Exchange, iterations: int) -> float:
        """The slowest rank's time an iteration, so that every rank chooses the same count."""
        start = time.perf_counter()
        self._engine.run(loop, exchange, iterations)
        slowest_s: float = self.comm.allreduce(time.perf_counter() - start, MPI.MAX)
        return slowest_s / iterations

    def _verify(self, exchange: Exchange) -> None:
        self.comm.Barrier()  # Checking takes memory bandwidth from ranks that are still timed.
        counts = self.comm.allgather(exchange.count_wrong_bytes())
        if wrong := [rank for rank, count in enumerate(counts) if count]:
            rank, others = wrong[0], f" and on {len(wrong) - 1:,} more" if len(wrong) > 1 else ""
            sender = f" from {self.hosts[1 - rank]}" if self.recipe.needs_two_ranks else ""
            raise CollectiveError(
                f"{self.recipe.name} of {exchange.size_bytes:,} bytes delivered "
                f"{counted(counts[rank], 'wrong byte')}{sender} on rank {rank} "
                f"({self.hosts[rank]}){others}. "
                "Suspect the memory, the network or the MPI library.",
                shared_by(self.hosts[:2] if self.recipe.needs_two_ranks else self.hosts),
            )

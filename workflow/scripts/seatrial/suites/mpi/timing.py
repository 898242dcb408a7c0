"""Time one benchmark at one size on a communicator, and verify what arrived."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np
from mpi4py import MPI

from seatrial.core.errors import Defect, SeatrialError
from seatrial.suites.mpi import python_engine
from seatrial.suites.mpi.buffers import Allocator
from seatrial.suites.mpi.exchange import Exchange, prepared
from seatrial.suites.mpi.operations import BARRIER_CALL, Loop
from seatrial.suites.mpi.recipes import Recipe
from seatrial.suites.mpi.rows import Row, row_of
from seatrial.suites.mpi.specs import Sweep

_TRIAL_ITERATIONS = 3


class AgreedError(SeatrialError):
    """Every rank raises it, so none is left waiting."""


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
        """`clocks_each` saves the second pass where only percentiles are wanted."""
        try:
            return self._row(size_bytes, clocks_each)
        except MPI.Exception as error:
            raise SeatrialError(
                f"{self.recipe.name} of {size_bytes:,} bytes failed on rank {self.comm.rank} "
                f"({self.hosts[self.comm.rank]}): {error}"
            ) from None

    def _row(self, size_bytes: int, clocks_each: bool) -> Row:
        comm, recipe, engine = self.comm, self.recipe, self._engine
        calls = recipe.operation.calls_of(comm.rank, comm.size)
        between = BARRIER_CALL if recipe.clocks_each else ()
        loop = Loop(calls, clocks_each or recipe.clocks_each, between)
        with prepared(comm, recipe.operation, self.sweep.dtype, size_bytes, self.allocate) as part:
            iterations = self.sweep.iterations or self._iterations(loop, part)
            engine.run(loop, part, recipe.warm_up(size_bytes, iterations))
            part.poison()  # The warm-up's right answer must not stand in for the timed calls'.
            each_s = times_s = engine.run(loop, part, iterations)
            self._verify(part)
            if not loop.clocks_each:  # Reading the clock in the first pass would raise its mean.
                each_s = engine.run(replace(loop, clocks_each=True), part, iterations)
            heap_bytes = engine.heap_bytes(loop, part) if recipe.layout == "pair" else 0
        totals_s, heaps = zip(*comm.allgather((float(times_s.sum()), heap_bytes)), strict=True)
        if recipe.clocks_each:  # A call has ended when its last rank has.
            comm.Allreduce(MPI.IN_PLACE, each_s, MPI.MAX)
        else:
            comm.Bcast(each_s)
        return row_of(recipe, size_bytes, totals_s, np.asarray(each_s).tolist(), max(heaps))

    def _iterations(self, loop: Loop, part: Exchange) -> int:
        """The original's count, or as many as the time for a size allows."""
        wanted, limit_s = self.recipe.iterations(part.size_bytes), self.sweep.seconds_per_size
        # The first call may compile the loop and open connections, so it only sizes the trial.
        first_s = self._trial_s(loop, part, 1)
        if first_s * wanted <= limit_s:
            return wanted
        trial = _TRIAL_ITERATIONS if first_s * _TRIAL_ITERATIONS < limit_s else 1
        return max(1, min(wanted, int(limit_s / self._trial_s(loop, part, trial))))

    def _trial_s(self, loop: Loop, part: Exchange, iterations: int) -> float:
        """The slowest rank's, because every rank must make the same number of calls."""
        start = time.perf_counter()
        self._engine.run(loop, part, iterations)
        slowest_s: float = self.comm.allreduce(time.perf_counter() - start, MPI.MAX)
        return slowest_s / iterations

    def _verify(self, part: Exchange) -> None:
        self.comm.Barrier()  # Checking takes memory bandwidth from ranks that are still timed.
        counts = self.comm.allgather(part.count_wrong_bytes())
        if wrong := [rank for rank, count in enumerate(counts) if count]:
            rank, others = wrong[0], f" and on {len(wrong) - 1:,} more" * (len(wrong) > 1)
            sender = f" from {self.hosts[1 - rank]}" if self.recipe.needs_two_ranks else ""
            suspects = range(2) if self.recipe.needs_two_ranks else wrong
            hosts = tuple(dict.fromkeys(self.hosts[x] for x in suspects))
            raise AgreedError(
                f"{self.recipe.name} of {part.size_bytes:,} bytes delivered {counts[rank]:,} wrong "
                f"byte(s){sender} on rank {rank} ({self.hosts[rank]}){others}. Suspect the memory, "
                "the network or the MPI library.",
                # Where all hold a wrong result, as after a reduction, none stands out.
                Defect("wrong result", hosts if len(hosts) <= 2 else ()),
            )

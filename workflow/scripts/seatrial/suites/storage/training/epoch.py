"""The timed loop: wait for a batch, compute on it, and wait for the other ranks.

An accelerator does not stop while its host is held up, so it has a clock of its own. A step starts
once the step before has ended on every rank and the batch is in memory, whenever the host gets to
see that. A host that wakes late catches up, on batches that had arrived in time. It never catches
up on a wait for data, and an epoch's time is that of the real clock.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter, process_time, sleep
from typing import Protocol


class Batches(Protocol):
    def take(self, step: int) -> float:
        """Wait for the step's batch, and return the `perf_counter` at which it was in memory."""

    def reading_s(self) -> float:
        """How long the busiest reader has been reading. Call after the last step."""


class Ranks(Protocol):
    def barrier(self) -> None: ...

    def longest(self, seconds: float, within_s: float = 0) -> float: ...


@dataclass(frozen=True)
class Timing:
    """One rank's times in one epoch. All but the first two leave out the first step."""

    elapsed_s: float
    cpu_s: float
    counted_s: float
    data_wait_s: float
    barrier_wait_s: float
    oversleep_s: float


class _Clock:
    """The accelerator's, with the time that it has lost to each cause."""

    def __init__(self, step_time_s: float) -> None:
        self._step_time_s = step_time_s
        self.due = perf_counter()  # when it needs its next batch
        self.data_wait_s = self.barrier_wait_s = self.oversleep_s = 0.0
        self._behind_for_barrier_s = 0.0  # the part of the host's lag that arose at barriers

    def step(self, batches: Batches, ranks: Ranks, step: int) -> float:
        """Returns the wait for this rank's own batch."""
        behind_s = perf_counter() - self.due
        wait_s = max(batches.take(step) - self.due, 0)
        # A host that is more than a step behind has held its readers back too.
        own_fault_s = min(behind_s, wait_s) if 0 < self._step_time_s < behind_s else 0
        self.data_wait_s += wait_s - own_fault_s
        self.lose_to_host(own_fault_s, behind_s)

        # The barrier comes before the sleep, so that its own time passes while the step computes.
        entered = perf_counter()
        longest_s = ranks.longest(wait_s, self._step_time_s)
        self.barrier_wait_s += longest_s - wait_s
        self.due += longest_s + self._step_time_s
        if (left := perf_counter()) < self.due:
            sleep(self.due - left)
        else:
            self._behind_for_barrier_s += left - max(self.due, entered)
        return wait_s

    def lose_to_host(self, lost_s: float, behind_s: float) -> None:
        for_barrier_s = min(self._behind_for_barrier_s, behind_s)
        at_barrier_s = lost_s and lost_s * for_barrier_s / behind_s
        self.barrier_wait_s += at_barrier_s
        self.oversleep_s += lost_s - at_barrier_s
        self._behind_for_barrier_s = for_barrier_s - at_barrier_s


def sharpen_sleep() -> None:
    """By default Linux may wake a sleeper 50 µs late, which is 1.4% of cosmoflow's step."""
    with suppress(OSError):
        Path("/proc/self/timerslack_ns").write_text("1000")


def run_epoch(
    batches: Batches, ranks: Ranks, steps: int, step_time_s: float, *, is_short: bool = False
) -> Timing:
    ranks.barrier()
    cpu_start, clock = process_time(), _Clock(step_time_s)
    start = clock.due
    counted_from = start + clock.step(batches, ranks, 0) + step_time_s
    straggle_s = clock.due - counted_from  # the wait for the last rank's first batch
    clock.data_wait_s, clock.barrier_wait_s, clock.oversleep_s = 0, straggle_s, 0
    for step in range(1, steps):
        clock.step(batches, ranks, step)
    end = perf_counter()
    clock.lose_to_host(end - clock.due, end - clock.due)
    timing = Timing(
        elapsed_s=end - start,
        cpu_s=process_time() - cpu_start,
        counted_s=end - counted_from,
        data_wait_s=clock.data_wait_s,
        barrier_wait_s=clock.barrier_wait_s,
        oversleep_s=clock.oversleep_s,
    )
    if not is_short:
        return timing
    return _of_short_epoch(timing, straggle_s, ranks.longest(batches.reading_s()), steps)


def _of_short_epoch(timing: Timing, straggle_s: float, reading_s: float, steps: int) -> Timing:
    """Count as much of the first step as the later steps' batches took to read.

    Much of a short epoch is read during its first step, which AU leaves out. Four readers would
    load all of a four-step epoch in it, and any storage would score 100%.
    """
    later_s = timing.counted_s - straggle_s
    hidden_s = max(reading_s * (steps - 1) / steps - later_s, 0)
    at_barrier_s = min(hidden_s, straggle_s)
    return replace(
        timing,
        counted_s=later_s + hidden_s,
        data_wait_s=timing.data_wait_s + hidden_s - at_barrier_s,
        barrier_wait_s=timing.barrier_wait_s - straggle_s + at_barrier_s,
    )

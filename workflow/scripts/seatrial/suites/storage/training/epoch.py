"""The timed loop: wait for a batch, compute on it, and wait for the other ranks.

An accelerator does not stop while its host is held up, so it has a clock of its own. A step starts
once the step before has ended on every rank and the batch is in memory, whenever the host gets to
see that. A host that wakes late catches up, on batches that had arrived in time. It never catches
up on a wait for data.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter, process_time, sleep
from typing import Protocol

from seatrial.suites.storage.training.schedule import Schedule


class Batches(Protocol):
    def take(self, step: int) -> float:
        """Wait for the step's batch, and return the `perf_counter` at which it was in memory."""

    def reading_s(self) -> float:
        """How long the busiest reader has been reading. Call after the last step."""


class Ranks(Protocol):
    def barrier(self) -> None: ...

    def longest(self, *seconds: float, within_s: float = 0) -> Sequence[float]: ...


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

    def __init__(self, schedule: Schedule) -> None:
        self._step_time_s, self._ahead = schedule.workload.step_time_s, schedule.batches_ahead
        self.start = self.due = perf_counter()  # `due` is when it needs its next batch.
        self.last_arrival = self.start
        self.data_wait_s = self.barrier_wait_s = self.oversleep_s = 0.0
        self._behind_for_barrier_s = 0.0  # the part of the host's lag that arose at barriers
        # A late host asks late for the batches up to this step, and owes this much of their waits.
        self._owed_s, self._owed_until = 0.0, 0

    def step(self, batches: Batches, ranks: Ranks, step: int) -> float:
        """Returns the wait for this rank's own batch."""
        behind_s = perf_counter() - self.due
        self.last_arrival = max(batches.take(step), self.last_arrival)
        wait_s = max(self.last_arrival - self.due, 0)
        self._charge(step, wait_s, behind_s)

        # The barrier comes before the sleep, so that its own time passes while the step computes.
        entered = perf_counter()
        longest_s, latest_s = ranks.longest(wait_s, entered - self.due, within_s=self._step_time_s)
        left = perf_counter()
        # No rank leaves before the last has entered. If this one seems to, its clock started late
        # or runs slow, and would keep the other ranks behind theirs for the rest of the epoch.
        slow_s = max(latest_s - (left - self.due), 0)
        self.start -= slow_s
        self.due += longest_s + self._step_time_s - slow_s
        self.barrier_wait_s += longest_s - wait_s
        self._owed_s -= longest_s
        if left < self.due:
            sleep(self.due - left)
        else:
            self._behind_for_barrier_s += left - max(self.due, entered)
        return wait_s

    def _charge(self, step: int, wait_s: float, behind_s: float) -> None:
        """Split a wait for a batch between the storage and a host that held its readers back."""
        if step > self._owed_until:
            self._owed_s = 0
        harmless_s = self._step_time_s if self._ahead else 0
        if self._step_time_s and behind_s > max(harmless_s, self._owed_s):
            self._owed_s, self._owed_until = behind_s, step + self._ahead
        owed_s = max(self._owed_s, 0)
        self.data_wait_s += max(wait_s - owed_s, 0)
        self.lose_to_host(min(wait_s, owed_s), max(behind_s, owed_s))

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


def run_epoch(batches: Batches, ranks: Ranks, schedule: Schedule) -> Timing:
    ranks.barrier()
    cpu_start, clock = process_time(), _Clock(schedule)
    first_step_s = clock.step(batches, ranks, 0) + schedule.workload.step_time_s
    straggle_s = clock.barrier_wait_s  # the wait for the last rank's first batch
    clock.data_wait_s, clock.barrier_wait_s, clock.oversleep_s = 0, straggle_s, 0
    for step in range(1, schedule.steps):
        clock.step(batches, ranks, step)
    end = perf_counter()
    clock.lose_to_host(end - clock.due, end - clock.due)
    timing = Timing(
        elapsed_s=end - clock.start,
        cpu_s=process_time() - cpu_start,
        counted_s=end - clock.start - first_step_s,
        data_wait_s=clock.data_wait_s,
        barrier_wait_s=clock.barrier_wait_s,
        oversleep_s=clock.oversleep_s,
    )
    if not schedule.is_short:
        return timing
    reading_s, loaded_s = ranks.longest(batches.reading_s(), clock.last_arrival - clock.start)
    tail_s = clock.due - clock.start - loaded_s - schedule.workload.step_time_s
    idle_s = max(loaded_s - reading_s, 0)
    timing = _without_tail(timing, straggle_s, max(tail_s - idle_s, 0))
    return _of_short_epoch(timing, straggle_s, reading_s, schedule)


def _without_tail(timing: Timing, straggle_s: float, tail_s: float) -> Timing:
    """The last batches of readers that never idled arrive in a bunch, as the readers end in turn.

    Their steps then compute with nothing left to read. In a long epoch those steps would overlap
    with reading, so as much of the waits is due to the epoch's end and not to the storage's rate.
    """
    data_s = min(tail_s, timing.data_wait_s)
    barrier_s = min(tail_s - data_s, timing.barrier_wait_s - straggle_s)
    return replace(
        timing,
        counted_s=timing.counted_s - data_s - barrier_s,
        data_wait_s=timing.data_wait_s - data_s,
        barrier_wait_s=timing.barrier_wait_s - barrier_s,
    )


def _of_short_epoch(
    timing: Timing, straggle_s: float, reading_s: float, schedule: Schedule
) -> Timing:
    """Count as much of the first step as the later steps' batches took to read.

    Much of a short epoch is read during its first step, which AU leaves out. Four readers would
    load all of a four-step epoch in it, and any storage would score 100%.
    """
    steps, later_s = schedule.steps, timing.counted_s - straggle_s
    paced_s = max(reading_s * (steps - 1) / steps, later_s)
    # Storage that keeps this pace may still serve the ranks' first reads in turn.
    in_turn_s = (schedule.batches_at_once + 1) * paced_s / (steps - 1)
    counted_s = max(paced_s, timing.counted_s - in_turn_s)
    at_barrier_s = min(counted_s - later_s, straggle_s)
    return replace(
        timing,
        counted_s=counted_s,
        data_wait_s=timing.data_wait_s + counted_s - later_s - at_barrier_s,
        barrier_wait_s=timing.barrier_wait_s - straggle_s + at_barrier_s,
    )

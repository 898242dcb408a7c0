"""The timed loop: wait for a batch, compute on it, and wait for the other ranks."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter, process_time, sleep
from typing import Protocol

_MAX_CATCH_UP = 0.1  # of a step


class Batches(Protocol):
    def take(self, step: int) -> float:
        """Wait for the step's batch, and return the `perf_counter` at which it arrived."""


class Ranks(Protocol):
    def barrier(self) -> None: ...


@dataclass(frozen=True)
class Timing:
    """One rank's times in one epoch. All but the first two leave out the first step."""

    elapsed_s: float
    cpu_s: float
    counted_s: float
    data_wait_s: float
    barrier_wait_s: float
    oversleep_s: float
    start_s: float = 0  # the part of `counted_s` in which the read-ahead was still filling


def sharpen_sleep() -> None:
    """By default Linux may wake a sleeper 50 µs late, which is 1.4% of cosmoflow's step."""
    with suppress(OSError):
        Path("/proc/self/timerslack_ns").write_text("1000")


def run_epoch(
    batches: Batches, ranks: Ranks, steps: int, step_time_s: float, start_steps: int = 0
) -> Timing:
    """`start_steps` are the counted steps that `Timing.start_s` covers."""
    data_wait_s = barrier_wait_s = slept_s = late_s = start_s = 0.0
    ranks.barrier()
    cpu_start = process_time()
    start = counted_from = asked = perf_counter()
    for step in range(steps):
        arrived = batches.take(step)
        if step_time_s:
            sleep(max(arrived + step_time_s - late_s - perf_counter(), 0))
        computed = perf_counter()
        if step == 0:
            counted_from = computed
        else:
            data_wait_s += arrived - asked
            slept_s += computed - arrived
            # A sleep always runs over. The next is shorter by as much, so that the sleeps add
            # up to the nominal time, and never to less. A long overrun is not made up.
            late_s = min(computed - arrived - (step_time_s - late_s), step_time_s * _MAX_CATCH_UP)
        ranks.barrier()
        asked = perf_counter()
        barrier_wait_s += asked - computed
        if 0 < step <= start_steps:
            start_s = asked - counted_from
    return Timing(
        elapsed_s=asked - start,
        cpu_s=process_time() - cpu_start,
        counted_s=asked - counted_from,
        data_wait_s=data_wait_s,
        barrier_wait_s=barrier_wait_s,
        oversleep_s=slept_s - (steps - 1) * step_time_s,
        start_s=start_s,
    )

"""An epoch of a storage training run, from the times that its ranks stored. Pure arithmetic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple, Self

Timing = Mapping[str, float]  # one rank's, in one epoch


class RankTimes(NamedTuple):
    """One rank's seconds in a mean epoch."""

    data_wait_s: float
    first_batch_behind_s: float  # how much later than the earliest rank it got its first batch
    cpu_s: float


@dataclass(frozen=True)
class MeanEpoch:
    """One epoch, as the mean of a run's epochs and ranks."""

    steps: int
    step_time_s: float  # nominal
    size_bytes: float  # that all ranks together read
    first_batch_s: float  # a rank's wait for its own, which AU leaves out
    counted_s: float
    straggle_s: float  # the mean wait for the last rank's first batch, counted as at the barrier
    ranks: Sequence[RankTimes]
    is_short: bool

    @classmethod
    def of(cls, details: Mapping[str, Any]) -> Self | None:
        if not (ranks := details.get("ranks")):
            return None
        by_rank: list[list[Timing]] = [[epoch["timing"] for epoch in rank] for rank in ranks]
        by_epoch = list(zip(*by_rank, strict=True))

        def mean(name: str) -> float:
            return fmean(_mean(timings, name) for timings in by_rank)

        steps = details["steps_per_epoch"]
        lost_s = mean("data_wait_s") + mean("barrier_wait_s") + mean("oversleep_s")
        step_time_s = round(max(mean("counted_s") - lost_s, 0) / (steps - 1), 9)
        first_steps_s = [list(map(_first_step_s, timings)) for timings in by_epoch]
        earliest_s = fmean(map(min, first_steps_s))
        return cls(
            steps=steps,
            step_time_s=step_time_s,
            size_bytes=sum(fmean(epoch["size_bytes"] for epoch in rank) for rank in ranks),
            first_batch_s=max(mean("elapsed_s") - mean("counted_s") - step_time_s, 0),
            counted_s=mean("counted_s"),
            straggle_s=fmean(max(x) - fmean(x) for x in first_steps_s),
            ranks=[
                RankTimes(
                    data_wait_s=_mean(x, "data_wait_s"),
                    first_batch_behind_s=fmean(map(_first_step_s, x)) - earliest_s,
                    cpu_s=_mean(x, "cpu_s"),
                )
                for x in by_rank
            ],
            is_short=details.get("short_epoch", False),
        )

    @property
    def demand_bytes_per_s(self) -> float | None:
        """What the accelerators would read if they never waited."""
        return self.size_bytes / self.steps / self.step_time_s if self.step_time_s else None

    @property
    def lost_s(self) -> float:
        return self.counted_s - (self.steps - 1) * self.step_time_s

    def percent(self, seconds: float) -> float:
        return 100 * seconds / self.counted_s


def _mean(timings: Sequence[Timing], name: str) -> float:
    return fmean(timing.get(name, 0) for timing in timings)


def _first_step_s(timing: Timing) -> float:
    return timing["elapsed_s"] - timing["counted_s"]

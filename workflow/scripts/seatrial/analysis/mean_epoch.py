"""An epoch of a storage training run, from the times that its ranks stored. Pure arithmetic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple, Self

Timing = Mapping[str, float]  # one rank's, in one epoch


class Start(NamedTuple):
    """What one epoch lost at its start."""

    loss_s: float  # how much longer those steps took than as many later ones
    straggle_s: float  # the mean wait for the last rank's first batch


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
    start_steps: int | None  # in which the read-ahead fills. Earlier releases did not time them.
    starts: Sequence[Start]
    ranks: Sequence[RankTimes]
    is_short: bool
    short_below_steps: int

    @classmethod
    def of(cls, details: Mapping[str, Any]) -> Self | None:
        if not (ranks := details.get("ranks")):
            return None
        by_rank: list[list[Timing]] = [[epoch["timing"] for epoch in rank] for rank in ranks]
        by_epoch = list(zip(*by_rank, strict=True))

        def mean(name: str) -> float:
            return fmean(_mean(timings, name) for timings in by_rank)

        steps, start_steps = details["steps_per_epoch"], details.get("start_steps")
        lost_s = mean("data_wait_s") + mean("barrier_wait_s") + mean("oversleep_s")
        step_time_s = round(max(mean("counted_s") - lost_s, 0) / (steps - 1), 9)
        earliest_s = fmean(min(map(_first_step_s, timings)) for timings in by_epoch)
        return cls(
            steps=steps,
            step_time_s=step_time_s,
            size_bytes=sum(fmean(epoch["size_bytes"] for epoch in rank) for rank in ranks),
            first_batch_s=max(mean("elapsed_s") - mean("counted_s") - step_time_s, 0),
            counted_s=mean("counted_s"),
            start_steps=start_steps,
            starts=[_start(x, steps, start_steps or 0, step_time_s) for x in by_epoch],
            ranks=[
                RankTimes(
                    data_wait_s=_mean(x, "data_wait_s"),
                    first_batch_behind_s=fmean(map(_first_step_s, x)) - earliest_s,
                    cpu_s=_mean(x, "cpu_s"),
                )
                for x in by_rank
            ],
            is_short=details.get("short_epoch", False),
            short_below_steps=details.get("short_below_steps", 0),
        )

    @property
    def demand_bytes_per_s(self) -> float | None:
        """What the accelerators would read if they never waited."""
        return self.size_bytes / self.steps / self.step_time_s if self.step_time_s else None

    @property
    def later_steps(self) -> int:
        """The counted steps after its start."""
        return self.steps - 1 - (self.start_steps or 0)

    @property
    def lost_s(self) -> float:
        return self.counted_s - (self.steps - 1) * self.step_time_s

    @property
    def start_loss_s(self) -> float:
        return fmean(start.loss_s for start in self.starts)

    @property
    def straggle_s(self) -> float:
        """The wait for the last rank's first batch. AU counts it, as a wait at the barrier."""
        return fmean(start.straggle_s for start in self.starts)

    def percent(self, seconds: float) -> float:
        return 100 * seconds / self.counted_s

    def au_without_start(self, floor: float) -> float:
        """Leaves out only what the start would also lose on storage that holds the floor.

        Such storage may deliver the start's batches all at once, and then all but one of them are
        computed with no reading to overlap. It may also serve the ranks' first batches in turn,
        within the time that it has for a step. Any longer wait is the storage's own, and stays.
        """
        at_once_s = max((self.start_steps or 0) - 1, 0) * self.step_time_s
        load_s = self.step_time_s * 100 / floor
        excused_s = fmean(min(x.loss_s, at_once_s + min(x.straggle_s, load_s)) for x in self.starts)
        return min(100 * (self.steps - 1) * self.step_time_s / (self.counted_s - excused_s), 100)


def _mean(timings: Sequence[Timing], name: str) -> float:
    return fmean(timing.get(name, 0) for timing in timings)


def _first_step_s(timing: Timing) -> float:
    return timing["elapsed_s"] - timing["counted_s"]


def _start(timings: Sequence[Timing], steps: int, start_steps: int, step_time_s: float) -> Start:
    first_steps_s = [_first_step_s(timing) for timing in timings]
    start_s, later_steps = _mean(timings, "start_s"), steps - 1 - start_steps
    usual_s = (_mean(timings, "counted_s") - start_s) / later_steps if later_steps else step_time_s
    return Start(
        loss_s=max(start_s - start_steps * usual_s, 0),
        straggle_s=max(first_steps_s) - fmean(first_steps_s),
    )

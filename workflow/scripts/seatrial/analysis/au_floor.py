"""Why a storage run missed its floor of accelerator utilization (AU). Pure arithmetic.

AU is the nominal time of an epoch's steps over the time that they took, without the first step.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal, Self

from seatrial.core.config.units import format_beside, format_quantity
from seatrial.core.result import Result

Limit = Literal["storage", "client", "short epoch", "unknown"]
_BUSY_CPU_PERCENT, _LATE_PERCENT = 80, 2
_WAITS = ("data_wait", "barrier_wait", "oversleep")
_HEADINGS: dict[Limit, str] = {
    "storage": "Storage set the limit",
    "client": "The client set the limit",
    "short epoch": "A short epoch set the limit",
    "unknown": "The cause is not known",
}
_ADVICE: dict[Limit, str] = {
    "storage": "For a higher rate, check the file system, its network and its mount options. If "
    "one read is slow but the servers are idle, raise `reader.read_threads`.",
    "client": "Spread the accelerators over more hosts, stop other work on them, and run again.",
    "short epoch": "Raise `dataset.num_files_train` or `train.total_training_steps` until an epoch "
    "has 500 steps, and run again.",
    "unknown": "Check the run's settings, and measure it again.",
}


@dataclass(frozen=True)
class MeanEpoch:
    """One epoch, as the mean of a run's epochs and ranks."""

    steps: int
    step_time_s: float  # nominal
    size_bytes: float  # that all ranks together read
    first_batch_s: float  # the wait for it, which AU leaves out
    counted_s: float
    start_steps: int | None  # in which the read-ahead fills. Earlier releases did not time them.
    start_s: float
    is_short: bool = False

    @classmethod
    def of(cls, details: Mapping[str, Any]) -> Self | None:
        if not (ranks := details.get("ranks")):
            return None
        epochs: Sequence[Mapping[str, Any]] = [epoch for rank in ranks for epoch in rank]

        def mean(name: str) -> float:
            return fmean(epoch["timing"].get(name, 0) for epoch in epochs)

        steps, counted_s = details["steps_per_epoch"], mean("counted_s")
        step_time_s = max(counted_s - sum(mean(f"{x}_s") for x in _WAITS), 0) / (steps - 1)
        return cls(
            steps=steps,
            step_time_s=round(step_time_s, 9),
            size_bytes=len(ranks) * fmean(epoch["size_bytes"] for epoch in epochs),
            first_batch_s=max(mean("elapsed_s") - counted_s - step_time_s, 0),
            counted_s=counted_s,
            start_steps=details.get("start_steps"),
            start_s=mean("start_s"),
            is_short=details.get("short_epoch", False),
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
    def start_loss_s(self) -> float:
        """How much longer the steps at its start took than as many later ones."""
        if not self.start_steps:
            return 0
        later = self.later_steps
        usual_s = (self.counted_s - self.start_s) / later if later else self.step_time_s
        return max(self.start_s - self.start_steps * usual_s, 0)

    def au_without_start(self, floor: float) -> float:
        """Storage that holds the floor loads the start's batches in a known time.

        The first step hides a part of that. Any longer wait is the storage's own, and stays.
        """
        most_s = max((self.start_steps or 0) * 100 / floor - 1, 0) * self.step_time_s
        spent_s = self.counted_s - min(self.start_loss_s, most_s)
        return min(100 * (self.steps - 1) * self.step_time_s / spent_s, 100)


@dataclass(frozen=True)
class Shortfall:
    au: float
    floor: float
    limit: Limit
    why: str  # the evidence for `limit`, in whole sentences
    got_bytes_per_s: float | None
    demand_bytes_per_s: float | None
    waits: Mapping[str, float]  # in percent of the counted time, by the name of the metric
    epoch: MeanEpoch | None = None

    @property
    def needed_bytes_per_s(self) -> float | None:
        return self.demand_bytes_per_s and self.demand_bytes_per_s * self.floor / 100

    @property
    def needed_and_got(self) -> tuple[str, str] | None:
        """The two rates, with digits enough to tell them apart. None if either is unknown."""
        if not ((needed := self.needed_bytes_per_s) and (got := self.got_bytes_per_s)):
            return None
        shown = format_quantity(needed, "B/s"), format_quantity(got, "B/s")
        if shown[0] == shown[1]:
            shown = format_beside(needed, got, "B/s")
        if got >= needed:  # The rate includes each epoch's first step, and AU does not.
            return shown[0], f"{shown[1]} over all its steps, but less in those that AU counts"
        return shown

    @property
    def rates(self) -> str:
        both = self.needed_and_got
        return f"It needed {both[0]} and got {both[1]}." if both else ""

    @property
    def shares(self) -> dict[str, float]:
        """Where the counted time went, in percent. `computing` is the AU, rounded down like it."""
        waits = {name: max(self.waits.get(name, 0), 0) for name in _WAITS}
        return {"computing": math.floor(round(10 * self.au, 6)) / 10, **waits}

    @property
    def heading(self) -> str:
        if self.limit == "short epoch" and self.epoch and not self.epoch.later_steps:
            return "The epoch was too short to judge the storage"
        return _HEADINGS[self.limit]

    @property
    def cause(self) -> str:
        return f"{self.heading}. {self.why}"

    @property
    def advice(self) -> str:
        return _ADVICE[self.limit]


def shortfall(run: Result) -> Shortfall | None:
    """None if this training run holds its floor."""
    au = run.one("au")
    if au.value >= (floor := au.floor or 0):
        return None
    values = {m.metric: m.value for m in run.measurements}
    waits, epoch = {x: values[x] for x in _WAITS if x in values}, MeanEpoch.of(run.details)
    return Shortfall(
        *(au.value, floor, *_limit(run, waits, epoch)),
        got_bytes_per_s=values.get("bytes_per_second"),
        demand_bytes_per_s=epoch.demand_bytes_per_s if epoch else None,
        waits=waits,
        epoch=epoch,
    )


def _limit(run: Result, waits: Mapping[str, float], epoch: MeanEpoch | None) -> tuple[Limit, str]:
    if why := _late_or_busy(run, waits):
        return "client", why
    au, is_of_today = run.one("au"), epoch and epoch.start_steps is not None
    if epoch and not epoch.step_time_s:
        return "unknown", "`train.computation_time` is 0, so no storage can hold a floor."
    if why := _in_memory(run) or _at_the_barrier(run, waits):
        if is_of_today:
            return "client", why
        # Another kind of finding would have another id, and lose its waiver.
        return "unknown", f"{why} The release that measured the run held it against the storage."
    if epoch and epoch.start_steps and epoch.au_without_start(au.floor or 0) >= (au.floor or 0):
        return "short epoch", _lost_at_the_start(epoch, au.floor or 0)
    why = _waited_for_data(run, waits)
    if epoch and not is_of_today and epoch.is_short:
        why += (
            f" An epoch has only {epoch.steps:,} steps, and the release that measured the run did "
            "not record how much of the wait fell at an epoch's start."
        )
    return "storage", why


def _late_or_busy(run: Result, waits: Mapping[str, float]) -> str:
    """Empty if the wait for data alone would have missed the floor, on hosts with CPUs to spare."""
    au = run.one("au")
    # The wait at the barrier is for the slowest rank, which one of these two holds up. In the
    # means, which are all that the first release kept, many healthy ranks would hide that rank.
    longest = run.details.get("longest_waits") or waits
    waited, late = longest.get("data_wait", 0), longest.get("oversleep", 0)
    by_storage = (100 - au.value) * waited / (waited + late) if late else 100
    if late > _LATE_PERCENT and by_storage <= 100 - (au.floor or 0):
        up_to = "up to " if longest is not waits and run.spec.ranks > 1 else ""
        return (
            f"The ranks woke late for {up_to}{late:.1f}% of the time, and waited for data for "
            f"{up_to}{waited:.1f}%."
        )
    cpus = (m for m in run.measurements if m.metric == "client_cpu")
    if (cpu := max(cpus, key=lambda m: m.value, default=None)) and cpu.value > _BUSY_CPU_PERCENT:
        return f"The ranks used {cpu.value:.0f}% of the CPUs of {cpu.node}."
    return ""


def _in_memory(run: Result) -> str:
    is_warm = run.one("au").conditions.get("cache") == "warm"
    probes = (m for m in run.measurements if m.metric == "cache_resident")
    if is_warm and min((x for m in probes for x in m.samples), default=0) >= 99:
        return "The whole dataset was in the page cache, as `cache: warm` asks."
    return ""


def _at_the_barrier(run: Result, waits: Mapping[str, float]) -> str:
    """Storage holds a run up for no longer than the waits for data of all its ranks together."""
    au, ranks = run.one("au"), len(run.details.get("ranks", ()))
    at_most = ranks * waits.get("data_wait", 0)
    if not ranks or at_most > min(100 - (au.floor or 0), (100 - au.value) / 2):
        return ""
    return (
        f"The ranks woke late or waited for each other for {100 - au.value - at_most / ranks:.1f}% "
        f"of the time, while all their waits for data add up to only {at_most:.1f}%."
    )


def _lost_at_the_start(epoch: MeanEpoch, floor: float) -> str:
    text = f"An epoch has only {epoch.steps:,} steps, and starts with nothing read ahead."
    if not epoch.later_steps:
        return f"{text} It may end before the readers catch up, even if storage is fast enough."
    au = format_quantity(epoch.au_without_start(floor), "%")
    return f"{text} Without the wait that this causes, AU would be {au}."


def _waited_for_data(run: Result, waits: Mapping[str, float]) -> str:
    text = f"The ranks waited for data for {waits.get('data_wait', 0):.1f}% of the time"
    if (barrier := waits.get("barrier_wait", 0)) >= 0.05 and run.spec.ranks > 1:
        text += f", and {barrier:.1f}% for the slowest rank"
    text += "."
    if (late := waits.get("oversleep", 0)) > _LATE_PERCENT:
        text += (
            f" They also woke late for {late:.1f}%, but would have missed the floor without that."
        )
    if cpus := [m.value for m in run.measurements if m.metric == "client_cpu"]:
        text += f" They used at most {math.ceil(max(cpus))}% of a host's CPUs."
    return text

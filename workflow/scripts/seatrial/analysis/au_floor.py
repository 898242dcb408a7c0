"""Why a storage run missed its floor of accelerator utilization (AU). Pure arithmetic.

AU is the nominal time of an epoch's steps over the time that they took, without the first step.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import median_low
from typing import Literal

from seatrial.analysis.mean_epoch import MeanEpoch
from seatrial.core.config.units import format_beside, format_quantity
from seatrial.core.result import Result

Limit = Literal["storage", "client", "reader setting", "unknown"]
_BUSY_CPU_PERCENT, _LATE_PERCENT = 80, 2
_MANY_TIMES = 4
_WAITS = ("data_wait", "barrier_wait", "oversleep")
_HEADINGS: dict[Limit, str] = {
    "storage": "Storage set the limit",
    "client": "The client set the limit",
    "reader setting": "A reader setting set the limit",
    "unknown": "The cause is not known",
}
_ADVICE: dict[Limit, str] = {
    "storage": "For a higher rate, check the file system, its network and its mount options. If "
    "one read is slow but the servers are idle, raise `reader.read_threads`.",
    "client": "Stop other work on the hosts, or spread the accelerators over more hosts, and run "
    "again.",
    "reader setting": "Use the settings that hold the floor.",
    "unknown": "Check the run's settings, and measure it again.",
}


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
        if self.limit == "storage" and self.waits.get("oversleep", 0) > _LATE_PERCENT:
            return "Storage set the limit, and the client lost time too"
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
    # A run of an earlier release keeps its kind of finding. Another kind would have another id,
    # and lose its waiver.
    is_of_this_release = "longest_waits" in run.details
    straggle = epoch.percent(epoch.straggle_s) if epoch and is_of_this_release else 0
    if why := _late_or_busy(run, waits, straggle):
        return "client", why
    if not epoch:
        return "storage", _waited_for_data(run, waits, None)
    if not epoch.step_time_s:
        return "unknown", "`train.computation_time` is 0, so no storage can hold a floor."
    if why := _in_memory(run, epoch) or _at_the_barrier(run, waits, epoch):
        if is_of_this_release:
            return "client", why
        return "unknown", f"{why} The release that measured the run held it against the storage."
    why = _waited_for_data(run, waits, epoch)
    # Only a release whose short epochs started with nothing read ahead stored these steps.
    start_steps = run.details.get("start_steps", 0)
    if start_steps or (epoch.is_short and not is_of_this_release):
        why += (
            f" An epoch has only {epoch.steps:,} steps, and the release that measured the run "
            "lost some AU at the start of so short an epoch."
        )
    floor = run.one("au").floor or 0
    needed_s = epoch.counted_s * floor / 100
    if start_steps and (epoch.steps - 1 + start_steps) * epoch.step_time_s >= needed_s:
        return "client", why
    return "storage", why


def _late_or_busy(run: Result, waits: Mapping[str, float], straggle: float) -> str:
    """Empty if the wait for data alone would have missed the floor, on hosts with CPUs to spare."""
    au = run.one("au")
    # The wait at the barrier is for the slowest rank, which one of these two holds up. In the
    # means, which are all that the first release kept, many healthy ranks would hide that rank.
    longest = run.details.get("longest_waits") or waits
    waited, late = longest.get("data_wait", 0) + straggle, longest.get("oversleep", 0)
    by_storage = (100 - au.value) * waited / (waited + late) if late > 0 else 100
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


def _is_cached(run: Result) -> bool:
    is_warm = run.one("au").conditions.get("cache") == "warm"
    probes = (m for m in run.measurements if m.metric == "cache_resident")
    return is_warm and min((x for m in probes for x in m.samples), default=0) >= 99


def _in_memory(run: Result, epoch: MeanEpoch) -> str:
    """A read from memory keeps a CPU busy. A rank that idles waits for the file system instead."""
    if _is_cached(run) and all(x.cpu_s >= x.data_wait_s / 2 for x in epoch.ranks):
        return "The whole dataset was in the page cache, as `cache: warm` asks."
    return ""


def _at_the_barrier(run: Result, waits: Mapping[str, float], epoch: MeanEpoch) -> str:
    """Storage holds a run up for no longer than the waits for data of all its ranks together."""
    au = run.one("au")
    at_most = epoch.percent(sum(x.data_wait_s for x in epoch.ranks) + epoch.straggle_s)
    if 100 * au.value / (au.value + at_most) < (au.floor or 0) or at_most > (100 - au.value) / 2:
        return ""
    lost = waits.get("barrier_wait", 0) + waits.get("oversleep", 0)
    text = (
        f"The ranks woke late or waited for each other for {lost:.1f}% of the time, while all "
        f"their waits for data add up to only {at_most:.1f}%."
    )
    return f"{text} MPI's barrier may be slow: check the network that it uses."


def _waited_for_data(run: Result, waits: Mapping[str, float], epoch: MeanEpoch | None) -> str:
    text = f"The ranks waited for data for {waits.get('data_wait', 0):.1f}% of the time"
    if (barrier := waits.get("barrier_wait", 0)) >= 0.05 and run.spec.ranks > 1:
        text += f", and {barrier:.1f}% for the slowest rank"
    sentences = [f"{text}."]
    if epoch and epoch.ranks[1:]:
        sentences += _who_waited(run, epoch, waits.get("oversleep", 0) > _LATE_PERCENT)
    if (late := waits.get("oversleep", 0)) > _LATE_PERCENT:
        sentences.append(
            f"The ranks also woke late for {late:.1f}%, but would have missed the floor without "
            "that."
        )
    if cpus := [m.value for m in run.measurements if m.metric == "client_cpu"]:
        sentences.append(f"The ranks used at most {math.ceil(max(cpus))}% of a host's CPUs.")
    if _is_cached(run):
        sentences.append(
            "The data was in the page cache, but a rank was mostly idle while it waited, as it is "
            "when a file is slow to open."
        )
    return " ".join(sentences)


def _who_waited(run: Result, epoch: MeanEpoch, woke_late: bool) -> Iterator[str]:
    """All ranks have about the same AU, so only their waits show one slow mount among many."""
    waits_s = [x.data_wait_s + x.first_batch_behind_s for x in epoch.ranks]
    longest_s, usual_s = max(waits_s), median_low(waits_s)
    longest, usual, straggle = (
        format_quantity(x, "s") for x in (longest_s, usual_s, epoch.straggle_s)
    )
    if epoch.straggle_s >= epoch.lost_s / _MANY_TIMES:
        yield f"The wait for the last rank's first batch took {straggle} of each epoch."
    if longest_s >= max(epoch.lost_s / 2, _MANY_TIMES * usual_s):
        rank = f"rank {waits_s.index(longest_s)}"
        host = next(m.node for m in run.measurements if m.part == rank)
        yield (
            f"On {host}, {rank} waited {longest} for data in each epoch, and the median rank "
            f"{usual}, so check that host's mount and link first."
        )
    elif longest_s < epoch.lost_s / _MANY_TIMES and not woke_late:
        yield (
            "No single rank waited long for data, so slow reads hit the ranks in turn. A slow MPI "
            "barrier can look the same, and would also slow a run with `cache: warm`."
        )

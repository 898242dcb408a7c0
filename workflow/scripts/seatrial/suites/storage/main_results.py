"""The storage suite's main figures: its capacity, training runs and checkpoints."""

from collections.abc import Iterator

from seatrial.analysis.au_floor import shortfall
from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.storage import past_capacity
from seatrial.core.config.units import counted, format_bytes, format_quantity
from seatrial.report.main_results import MainResult

_MOST_OF_A_KIND = 2
_COLD = ("evicted", "5x memory", "bypassed", "other host")  # labels of the page cache
_LIMITS = {
    "storage": "Storage sets the limit.",
    "client": "The client sets the limit: storage may feed more.",
    "short epoch": "A short epoch sets the limit: storage may feed more.",
    "none": "No limit was reached: storage may feed more.",
}


def main_results(results: CampaignResults) -> Iterator[MainResult]:
    """The worst of each kind come first, so that a healthy figure never stands in for them."""
    searches = sorted(results.measured("storage", "search"), key=_accelerators)
    yield from (_capacity(results, case) for case in searches[:_MOST_OF_A_KIND])
    training = sorted(results.headlines("storage", "training"), key=_margin)
    missed = sum(_margin(case) < 0 for case in training)
    for number, case in enumerate(training[:_MOST_OF_A_KIND], start=1):
        yield _training(case, missed - number if number == _MOST_OF_A_KIND else 0)
    checkpoints = results.headlines("storage", "checkpointing")
    checkpoints.sort(key=lambda x: -max(m.value for m in x.all("write_time") + x.all("read_time")))
    yield from map(_checkpoint, checkpoints[:1])


def _accelerators(case: CaseRecord) -> float:
    return case.one("accelerators").value


def _margin(case: CaseRecord) -> float:
    """How far the AU is above its floor. For a set, that of its worst run."""
    au = case.one("au")
    return min(au.samples if case.spec.is_set else [au.value]) - (au.floor or 0)


def _cache(label: object) -> str:
    is_cold = all(x in _COLD for x in str(label).split(", "))
    return "" if is_cold or not label else f" Page cache: {label}."


def limit_of(results: CampaignResults, search: CaseRecord) -> str:
    missed = past_capacity(results, search)
    return _LIMITS[missed.limit if missed else search.details["limit"]]


def _capacity(results: CampaignResults, case: CaseRecord) -> MainResult:
    count = case.one("accelerators")
    value = counted(int(count.value), "accelerator")
    return MainResult(
        suite="storage",
        label=f"Storage capacity, {case.spec.case}",
        value=f"≥ {value}" if case.details["limit"] == "none" else value,
        detail=limit_of(results, case) + _cache(count.conditions["cache"]),
        anchor="capacity",
        is_at_fault=not count.value,
        benchmark="search",
    )


def _training(case: CaseRecord, more_missed: int) -> MainResult:
    au = case.one("au")
    floor = au.floor or 0
    detail = f"{'Meets' if au.value >= floor else 'Below'} the floor of {floor:g}%"
    for rate in case.all("bytes_per_second"):
        detail += f", at {format_quantity(rate.value, rate.unit)}"
    detail += "."
    if case.spec.is_set and _margin(case) < 0:
        detail += f" Its worst run has {format_quantity(min(au.samples), '%')}."
    elif case.result and (missed := shortfall(case.result)):
        detail += f" {missed.heading}."
    detail += _cache(au.conditions.get("cache"))
    if more_missed > 0:
        detail += f" {counted(more_missed, 'more case misses its', 'more cases miss their')} floor."
    label, value = f"Storage, {case.spec.case}", f"{format_quantity(au.value, '%')} AU"
    return MainResult("storage", label, value, detail, "storage", _margin(case) < 0, "training")


def _checkpoint(case: CaseRecord) -> MainResult:
    phase, word = ("write", "stall") if case.all("write_time") else ("read", "restore")
    time, rate = case.one(f"{phase}_time"), case.one(f"{phase}_rate")
    size = format_bytes(float(time.conditions["size_bytes"]))
    detail = f"For {size}, at {format_quantity(rate.value, rate.unit)}."
    if case.result and case.result.warnings:
        detail += " It has a warning."
    value = f"{format_quantity(time.value, time.unit)} {word}"
    label = f"Checkpoint, {case.spec.case}"
    return MainResult("storage", label, value, detail, "checkpoints", benchmark="checkpointing")

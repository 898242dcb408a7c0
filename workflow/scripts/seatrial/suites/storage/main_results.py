"""The storage suite's main figures: its capacity, training runs and checkpoints."""

from collections.abc import Iterator

from seatrial.analysis.au_floor import shortfall
from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.case_settings import DATA_DIR
from seatrial.analysis.file_systems import Work, side_by_side
from seatrial.analysis.reader_settings import held_otherwise
from seatrial.analysis.storage import past_capacity
from seatrial.analysis.storage_readings import COLD, Reading, noise
from seatrial.analysis.storage_sweeps import Sweep, short, sweeps
from seatrial.core.config.units import counted, format_bytes, format_quantity
from seatrial.report.main_results import MainResult
from seatrial.suites.storage.training.workloads import is_mlperf_pair

_MOST_OF_A_KIND = 2
_LIMITS = {
    "storage": "Storage sets the limit.",
    "client": "The client sets the limit: storage may feed more.",
    "none": "No limit was reached: storage may feed more.",
}


def main_results(results: CampaignResults) -> Iterator[MainResult]:
    """The worst of each kind come first, so that a healthy figure never stands in for them."""
    # The line of their sweep gives the points that other reader settings outdo.
    excused = held_otherwise(results)
    searches = [x for x in results.measured("storage", "search") if x.spec.folder not in excused]
    searches.sort(key=_accelerators)
    yield from (_capacity(results, case) for case in searches[:_MOST_OF_A_KIND])
    training = [x for x in results.headlines("storage", "training") if x.spec.folder not in excused]
    training.sort(key=_margin)
    missed = sum(_margin(case) < 0 for case in training)
    for number, case in enumerate(training[:_MOST_OF_A_KIND], start=1):
        yield _training(case, missed - number if number == _MOST_OF_A_KIND else 0)
    checkpoints = results.headlines("storage", "checkpointing")
    checkpoints.sort(key=lambda x: -max(m.value for m in x.all("write_time") + x.all("read_time")))
    yield from map(_checkpoint, checkpoints[:1])
    yield from _file_systems(side_by_side(results))
    numbered = [x for x in enumerate(sweeps(results), start=1) if x[1].keys != [DATA_DIR]]
    yield from (_sweep(*x) for x in [x for x in numbered if x[1].ranked][:_MOST_OF_A_KIND])


def is_outside_rules(case: CaseRecord) -> bool:
    """As is an accelerator that MLPerf has not timed. A case without a result has no ruling."""
    if ruling := case.details.get("rules"):
        return any(reason["division"] == "WHATIF" for reason in ruling["reasons"])
    run = case.spec.settings.get("run", case.spec.settings)
    is_training = case.spec.benchmark in ("training", "search") and "accelerator" in run
    return is_training and not is_mlperf_pair(run["model"], run["accelerator"])


def _outside(*cases: CaseRecord) -> str:
    return " Outside MLPerf's rules." if any(map(is_outside_rules, cases)) else ""


def _accelerators(case: CaseRecord) -> float:
    return case.one("accelerators").value


def _margin(case: CaseRecord) -> float:
    """How far the AU is above its floor. For a set, that of its worst run."""
    au = case.one("au")
    return min(au.samples if case.spec.is_set else [au.value]) - (au.floor or 0)


def _cache(label: object) -> str:
    is_cold = all(x in COLD for x in str(label).split(", "))
    return "" if is_cold or not label else f" Page cache: {label}."


def _caches(low: Reading, high: Reading) -> str:
    if low.cache == high.cache:
        return _cache(high.cache)
    ends = ((x.cache, end) for x, end in ((low, "lowest"), (high, "highest")) if x.cache)
    return "".join(f" Page cache of the {end}: {label}." for label, end in ends)


def limit_of(results: CampaignResults, search: CaseRecord) -> str:
    missed = past_capacity(results, search)
    return _LIMITS[missed.limit if missed else search.details["limit"]]


def _capacity(results: CampaignResults, case: CaseRecord) -> MainResult:
    count = case.one("accelerators")
    value = counted(int(count.value), "accelerator")
    return MainResult(
        suite="storage",
        label=f"Storage capacity, {case.label}",
        value=f"≥ {value}" if case.details["limit"] == "none" else value,
        detail=limit_of(results, case) + _cache(count.conditions["cache"]) + _outside(case),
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
    detail += _cache(au.conditions.get("cache")) + _outside(case)
    if more_missed > 0:
        detail += f" {counted(more_missed, 'more case misses its', 'more cases miss their')} floor."
    label, value = f"Storage, {case.label}", f"{format_quantity(au.value, '%')} AU"
    return MainResult("storage", label, value, detail, "storage", _margin(case) < 0, "training")


def _checkpoint(case: CaseRecord) -> MainResult:
    phase, word = ("write", "stall") if case.all("write_time") else ("read", "restore")
    time, rate = case.one(f"{phase}_time"), case.one(f"{phase}_rate")
    size = format_bytes(float(time.conditions["size_bytes"]))
    detail = f"For {size}, at {format_quantity(rate.value, rate.unit)}."
    if case.result and case.result.warnings:
        detail += " It has a warning."
    detail += _outside(case)
    value = f"{format_quantity(time.value, time.unit)} {word}"
    label = f"Checkpoint, {case.label}"
    return MainResult("storage", label, value, detail, "checkpoints", benchmark="checkpointing")


def _file_systems(works: list[Work]) -> Iterator[MainResult]:
    """The first work that two of them did."""
    for work in works:
        title, cells = next(work.rows)
        measured = {folder: (x, x.reading) for folder, x in cells.items() if x.reading}
        if len(measured) < 2:
            continue
        sentences = [
            f"{folder}: {own.text}"
            + (f" ({cell.ratio}, {cell.noise})." if cell.ratio else ".")
            + _cache(own.cache)
            for folder, (cell, own) in measured.items()
        ]
        if lacking := [folder for folder in cells if folder not in measured]:
            sentences.append(f"No result on {', '.join(lacking)}.")
        if work.has_no_limit:
            sentences.append("Where AU is 95% or more, the rate is only what was asked for.")
        if works[1:]:
            sentences.append(f"The report has {counted(len(works) - 1, 'more comparison')}.")
        by_value = sorted((own for _, own in measured.values()), key=lambda x: x.value)
        yield MainResult(
            suite="storage",
            label=f"File systems, {title.lower()} of {work.title} {work.differences}".strip(),
            value=" to ".join(dict.fromkeys([by_value[0].text, by_value[-1].text])),
            detail=" ".join(sentences) + _outside(*(x.first for x in work.by_folder.values())),
            anchor="file-systems",
            benchmark=work.benchmark,
        )
        return


def _sweep(number: int, sweep: Sweep) -> MainResult:
    """Both ends, since the best point alone would flatter the storage."""
    ranked = sweep.ranked
    (best, high), (worst, low) = ranked[0], ranked[-1]
    title = sweep.metrics[sweep.main_metric]
    detail = f"{title} with {sweep.place(best)}."
    if ranked[1:] and low.text == high.text:
        detail = f"{title} is the same in all {len(ranked):,} cases that were measured."
    elif ranked[1:]:
        detail = (
            f"{title} is lowest with {sweep.place(worst)}, and highest with {sweep.place(best)}"
        )
        # Among more than two, the ends are apart by chance too often for a test of two.
        is_told = not ranked[2:] or noise(low, high) == "within noise"
        detail += f" ({noise(low, high)})." if is_told else "."
    if lacking := len(sweep.values) - len(ranked):
        detail += f" {counted(lacking, 'case has', 'cases have')} no result."
    keys = " and ".join(map(short, sweep.keys))
    return MainResult(
        suite="storage",
        label=f"Sweep of {keys}, {sweep.work} {sweep.differences}".strip(),
        value=" to ".join(dict.fromkeys([low.text, high.text])),
        detail=detail + _caches(low, high) + _outside(worst.first, best.first),
        anchor=f"sweep-{number}",
        benchmark=sweep.benchmark,
    )

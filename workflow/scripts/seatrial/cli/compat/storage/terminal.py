"""Show a result and its ruling on the terminal."""

from collections.abc import Iterator, Sequence

from seatrial.analysis.reckoning import TOTAL, by_the_mean, figures
from seatrial.cli.compat.storage.log import RESULT, VERBOSE, log
from seatrial.cli.compat.storage.summary import moved_bytes
from seatrial.core.config.units import format_bytes, format_for_other_programs, format_number
from seatrial.core.result import Outcome, Result
from seatrial.report.missed_floors import MissedFloor
from seatrial.suites.storage.rules.ruling import Ruling
from seatrial.suites.storage.table import TRAINING

_HEADLINES = {
    "au": "Accelerator utilization",
    "samples_per_second": "Throughput",
    "bytes_per_second": "Read rate",
    "checkpoint_time": "Stall for a checkpoint",
    "write_time": "Stall for a checkpoint",
    "write_rate": "Write rate",
    "read_time": "Time to restore one",
    "read_rate": "Read rate",
}


def show_ruling(ruling: Ruling, indent: str = "") -> None:
    log.log(RESULT, indent + ruling.heading)
    for reason in ruling.reasons:
        log.log(RESULT if reason.is_shown else VERBOSE, f"{indent}  {reason.label}: {reason.text}")


def show(result: Result, indent: str = "") -> None:
    for check in result.checks:
        log.log(VERBOSE, f"{indent}Checked: {check.name}: {check.evidence}")
    lines = list(_headlines(result))
    if "rules" in result.details:  # Generating a dataset has no ruling, and only one rate.
        lines += [*_reckonings([result]), *_missed_floor(result)]
    _show(result, lines, indent)


def show_set(outcome: Outcome, runs: Sequence[Result], indent: str = "") -> None:
    """Without the warnings that its runs have shown."""
    scores = (
        f"{x['name']} {format_number(x['value'])} {x['unit']}" for x in outcome.details["scores"]
    )
    lines = [*_headlines(outcome), f"Score: {', '.join(scores)}", *_reckonings(runs)]
    new = tuple(x for x in outcome.warnings if all(x not in run.warnings for run in runs))
    _show(outcome.model_copy(update={"warnings": new}), lines, indent)


def _show(outcome: Outcome, lines: Sequence[str], indent: str) -> None:
    for line in lines:
        log.log(RESULT, indent + line)
    for warning in outcome.warnings:
        log.warning(f"{indent}Warning: {warning}")
    if ruling := outcome.details.get("rules"):
        show_ruling(Ruling.model_validate(ruling), indent)


def _headlines(outcome: Outcome) -> Iterator[str]:
    for m in (m for m in outcome.measurements if m.metric in _HEADLINES):
        notes = [f"floor {m.floor:g}%"] if m.floor is not None else []
        if m.metric in ("bytes_per_second", "read_rate"):
            notes.append(f"page cache: {m.conditions['cache']}")
        shown = format_for_other_programs(m.value, m.unit) + "".join(f" ({note})" for note in notes)
        yield f"{_HEADLINES[m.metric]}: {shown}"


def _reckonings(runs: Sequence[Result]) -> Iterator[str]:
    """The rates are also given in the units of summary.json, so that the two can be compared."""
    found, sizes = figures(runs), list(map(moved_bytes, runs))
    moved = []
    for rate in (x for x in found if x.unit == "B/s"):
        done = "written" if rate.metric == "write_rate" else "read"
        size = format_bytes(sum(x.get(done, 0) for x in sizes))
        moved.append(f"{size} {done} at {rate.in_dlios_unit(rate.total)}")
    yield f"These figures are {TOTAL}: {' and '.join(moved)}."
    if other_way := by_the_mean(found):
        yield other_way


def _missed_floor(result: Result) -> Iterator[str]:
    if result.spec.benchmark == TRAINING.name and (found := MissedFloor.of(result)):
        yield f"Missed floor: {found.how_far}"
        yield from (f"  {x}" for x in (found.time_spent, found.missed.cause, found.advice) if x)

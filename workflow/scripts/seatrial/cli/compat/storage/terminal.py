"""Show a result and its ruling on the terminal."""

from seatrial.cli.compat.storage.log import RESULT, VERBOSE, log
from seatrial.core.config.units import format_for_other_programs
from seatrial.core.result import Outcome
from seatrial.suites.storage.rules.divisions import Ruling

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
    heading = f"{ruling.division} under the {ruling.version} rules (not an official MLPerf result)"
    log.log(RESULT, indent + heading)
    for reason in ruling.reasons:
        level = VERBOSE if reason.division == "CLOSED" else RESULT
        log.log(level, f"{indent}  {reason.division}: {reason.text}")


def show(outcome: Outcome, indent: str = "") -> None:
    for check in outcome.checks:
        log.log(VERBOSE, f"{indent}Checked: {check.name}: {check.evidence}")
    for m in (m for m in outcome.measurements if m.metric in _HEADLINES):
        notes = [f"floor {m.floor:g}%"] if m.floor is not None else []
        if m.metric in ("bytes_per_second", "read_rate"):
            notes.append(f"page cache: {m.conditions['cache']}")
        shown = format_for_other_programs(m.value, m.unit) + "".join(f" ({note})" for note in notes)
        log.log(RESULT, f"{indent}{_HEADLINES[m.metric]}: {shown}")
    for warning in outcome.warnings:
        log.warning(f"{indent}Warning: {warning}")
    if ruling := outcome.details.get("rules"):
        show_ruling(Ruling.model_validate(ruling), indent)

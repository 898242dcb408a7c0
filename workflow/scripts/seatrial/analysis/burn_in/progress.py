"""How far the burn-in has come, for `seatrial status`."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

import numpy as np

from seatrial.analysis.burn_in.record import BurnIn
from seatrial.analysis.burn_in.tables import format_time, progress
from seatrial.core.burn_in import PROGRESS, QUANTITIES, Latest, Name, Progress
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted, format_number
from seatrial.core.errors import SeatrialError
from seatrial.core.result import now

_STALE_S, _MOST_LOSSES = 120, 5
_STAGES = {"starting": "is starting", "alone": "runs each load alone"}


def lines(burn_in: BurnIn, running: Iterable[tuple[Path, datetime]]) -> Iterator[str]:
    """`running` holds the folder of each segment that runs now, and when its attempt began."""
    yield f"Burn-in: {progress(burn_in)}."
    losses = [(x.time, node) for node, hours in burn_in.hours.items() for x in hours.losses]
    is_idle = True
    for folder, since in running:
        if current := _read(folder / PROGRESS, since):
            yield from _of_a_segment(folder.name, current)
            losses += [(x.time, node) for node, x in current.lost.items()]
            is_idle = False
    if is_idle:
        yield from _last_readings(burn_in)
    for time, node in sorted(losses)[-_MOST_LOSSES:]:
        yield f"  {node} was lost at {time:%Y-%m-%d %H:%M:%S} UTC."
    if earlier := sorted(losses)[:-_MOST_LOSSES]:
        yield f"  Lost before that: {fold({node for _, node in earlier})}."
    if short := [node for node in burn_in.hours if burn_in.missing_s(node)]:
        yield f"  Short of their hours, with no segment planned to make them up: {fold(short)}."


def _read(path: Path, since: datetime) -> Progress | None:
    """An attempt that was killed may have left one. A file server may lose it for a moment."""
    try:
        found = Progress.load(path)
    except (OSError, SeatrialError):
        return None
    return found if found.updated >= since else None


def _of_a_segment(name: str, x: Progress) -> Iterator[str]:
    stage = _STAGES.get(x.stage, f"has run for {format_time(x.done_s)} of {format_time(x.asked_s)}")
    absent = f", and without {fold(x.absent)}" if x.absent else ""
    yield f"  {name} {stage}, with {counted(x.under_load, 'node')} under load{absent}."
    if (age_s := (now() - x.updated).total_seconds()) > _STALE_S:
        yield f"  It has not reported for {format_time(age_s)}."
    yield from (_reading(name, x.latest[name]) for name in QUANTITIES if name in x.latest)


def _last_readings(burn_in: BurnIn) -> Iterator[str]:
    for kind, name, timeline in burn_in.measured():
        values = timeline.latest[~np.isnan(timeline.latest)]
        if len(values):
            latest = Latest(least=values.min(), median=float(np.median(values)), most=values.max())
            yield f"{_reading(name, latest)}, last read on {kind}"


def _reading(name: Name, x: Latest) -> str:
    least, median, most = map(format_number, (x.least, x.median, x.most))
    text = f"    {QUANTITIES[name].title}: {median} {QUANTITIES[name].unit}"
    return text if least == most else f"{text} ({least} to {most})"

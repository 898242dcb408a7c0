"""The results that a case had before its present one, as far as they can be read."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from seatrial.core.errors import SeatrialError
from seatrial.core.plan import SUPERSEDED
from seatrial.core.result import Result


def earlier_results(output: Path) -> Iterator[Result]:
    """Unlike a run, the evidence goes on past a file that is unreadable or of a newer format."""
    paths = sorted(output.parent.glob(f"{SUPERSEDED}/*-{output.name}"))
    if not output.exists():  # core/superseded.py keeps a copy, in case the user deletes it.
        paths.append(output.with_name(f".{output.name}.copy"))
    for path in paths:
        with suppress(OSError, SeatrialError):
            yield Result.load(path)

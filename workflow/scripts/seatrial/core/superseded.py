"""A case's earlier outputs. They may have taken days, so none is ever deleted."""

from pathlib import Path

from seatrial.core.files import write_whole
from seatrial.core.plan import LOGS, SUPERSEDED
from seatrial.core.result import Result, now


def replace_output(output: Path, result: Result) -> None:
    set_aside(output)
    for name, text in result.logs.items():
        write_whole(output.with_name(LOGS) / name, text)
    write_whole(output, result.text())


def set_aside(output: Path) -> Path | None:
    """Keep an earlier output that is about to be replaced."""
    stamp, shelf, kept = f"{now():%Y%m%dT%H%M%S.%fZ}", output.with_name(SUPERSEDED), None
    for path in filter(Path.exists, (output, output.with_name(LOGS))):
        shelf.mkdir(exist_ok=True)
        moved = path.rename(shelf / f"{stamp}-{path.name}")
        kept = moved if path == output else kept
    return kept

"""Notice that a job was suspended, by SLURM or by Ctrl-Z. Its clocks ran on meanwhile."""

import signal
from contextlib import suppress
from pathlib import Path

from seatrial.core.errors import CutShortError

_MARK = "suspended"
_continuations: list[None] = []


class SuspendedError(CutShortError):
    def __init__(self) -> None:
        super().__init__("It was suspended while it ran, so its timings do not count.")


def watch(scratch: Path | None = None) -> None:
    """A stop cannot be caught, but its end can. A rank leaves word of it in its scratch folder."""

    def on_continue(*_: object) -> None:
        _continuations.append(None)
        if scratch:
            with suppress(OSError):
                (scratch / _MARK).touch()

    if hasattr(signal, "SIGCONT"):
        signal.signal(signal.SIGCONT, on_continue)
        signal.siginterrupt(signal.SIGCONT, False)


def count() -> int:
    """How often this process has been suspended, since it began to watch."""
    return len(_continuations)


def of_a_rank(scratch: Path) -> bool:
    return (scratch / _MARK).exists()

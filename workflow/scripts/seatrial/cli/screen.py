"""Lines that stay, and below them on a terminal a few lines that are redrawn."""

import os
import re
import select
import signal
import threading
from collections.abc import Sequence
from contextlib import suppress

from rich.text import Text

_ERASE_BELOW, _NO_WRAP, _WRAP = "\r\x1b[J", "\x1b[?7l", "\x1b[?7h"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """A program's output, as quoted in a cause, must not steer the terminal."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


class Screen:
    """Between two drawings the cursor rests at the start of the live lines.

    A terminal that is resized rewraps them, so a count of the lines to go back up would be wrong.
    Erasing all that is below the cursor never is. Nothing is left to restore after a kill, either.
    """

    def __init__(self, descriptor: int, encoding: str) -> None:
        self._descriptor, self._encoding = descriptor, encoding
        self._lock, self._is_drawn = threading.Lock(), False
        self.is_terminal = os.isatty(descriptor) and os.environ.get("TERM", "dumb") != "dumb"

    @property
    def is_live(self) -> bool:
        """A run in the background must not draw over what the user is typing."""
        with suppress(OSError):
            return self.is_terminal and os.tcgetpgrp(self._descriptor) == os.getpgrp()
        return False

    def show(self, lines: Sequence[str], live: Sequence[str] = ()) -> None:
        with self._lock:
            is_live = self.is_live
            erase = _ERASE_BELOW if is_live and (self._is_drawn or live) else ""
            drawing = self._drawing(live) if is_live else ""
            self._is_drawn = bool(drawing)
            self._write(erase + "".join(f"{printable(x)}\n" for x in lines) + drawing)

    def _drawing(self, live: Sequence[str]) -> str:
        columns = rows = 0
        with suppress(OSError):
            columns, rows = os.get_terminal_size(self._descriptor)
        fitted = []
        for line in live[: max((rows or 24) - 1, 1)]:
            text = Text(printable(" ".join(line.expandtabs().splitlines())))
            text.truncate(max((columns or 80) - 1, 1), overflow="ellipsis")
            fitted.append(text.plain)
        if not fitted:
            return ""
        up = f"\x1b[{len(fitted) - 1}A" if fitted[1:] else ""
        return _NO_WRAP + "\n".join(fitted) + _WRAP + f"\r{up}"

    def _write(self, text: str) -> None:
        data = memoryview(text.encode(self._encoding, "replace"))
        with suppress(OSError):  # A closed pipe or a lost terminal must not fail the run.
            while data:
                try:
                    data = data[os.write(self._descriptor, data) :]
                except BlockingIOError:  # ssh may leave a descriptor that it shares in this mode.
                    select.select([], [self._descriptor], [])

    def erase_before_stopping(self) -> None:
        """After Ctrl-Z, the shell would otherwise write its prompt into the live lines."""
        if self.is_terminal and signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL:
            signal.signal(signal.SIGTSTP, self._stop)

    def _stop(self, *_: object) -> None:
        has_lock = self._lock.acquire(timeout=0.5)  # Its holder may wait for a stalled terminal.
        try:
            if has_lock and self._is_drawn and self.is_live:
                self._write(_ERASE_BELOW)
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, self._stop)
        finally:
            if has_lock:
                self._lock.release()

"""A process that its launcher cannot reach ends by itself when its job is over."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from seatrial.core.execution.launchers import CONTAINED, WATCH_PARENT


def _exit() -> None:
    os._exit(1)


def _end_after(wait: Callable[[], object], end: Callable[[], object] = _exit) -> None:
    def watch() -> None:
        wait()
        end()

    threading.Thread(target=watch, daemon=True).start()


def end_with_input(end: Callable[[], object] = _exit) -> None:
    """A process that was started over ssh ends with its connection."""
    if os.environ.get(WATCH_PARENT):
        _end_after(lambda: os.read(0, 1), end)


def end_with_spawner() -> None:
    """For a worker of multiprocessing. Its parent may have been killed even while it started."""
    if parent := multiprocessing.parent_process():
        _end_after(parent.join)


def end_with_folder(scratch: Path) -> None:
    """A container outlives a killed `docker run`. The supervisor always removes the scratch."""

    def wait() -> None:
        while scratch.exists():
            time.sleep(2)

    if os.environ.get(CONTAINED):
        _end_after(wait)

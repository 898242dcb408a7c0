"""A process that was started over ssh ends with its connection."""

import os
import threading

from seatrial.core.launchers import TETHERED


def end_with_input() -> None:
    def watch() -> None:
        os.read(0, 1)
        os._exit(1)

    if os.environ.get(TETHERED):
        threading.Thread(target=watch, daemon=True).start()

"""Refuse a file that will not fit before it is written."""

import shutil
from pathlib import Path

from seatrial.core.errors import SeatrialError
from seatrial.core.units import format_bytes


def require_room(folder: Path, size_bytes: int) -> None:
    if size_bytes > (free_bytes := shutil.disk_usage(folder).free):
        raise SeatrialError(
            f"It takes {format_bytes(size_bytes)}, and the cache's disk has "
            f"{format_bytes(free_bytes)} free."
        )

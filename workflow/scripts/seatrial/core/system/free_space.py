"""Refuse what cannot fit before any of it is written."""

import os
import shutil
import sys
from pathlib import Path

from seatrial.core.config.units import counted, format_bytes
from seatrial.core.errors import SeatrialError


def shortage(root: Path, files: int, size_bytes: int, freed: tuple[int, int] = (0, 0)) -> str:
    """What the file system lacks; empty if all fits. `freed` is files and bytes removed first."""
    folder = next(folder for folder in (root, *root.absolute().parents) if folder.exists())
    # File systems that do not count blocks or inodes report a total of none.
    space = shutil.disk_usage(folder)
    if space.total and size_bytes > (free_bytes := space.free + freed[1]):
        return f"{format_bytes(size_bytes)} are needed and {format_bytes(free_bytes)} are free"
    if sys.platform != "win32" and (inodes := os.statvfs(folder)).f_files:
        free_files = inodes.f_favail + freed[0]
        if files > free_files:
            return f"{files:,} inodes are needed and {free_files:,} are free"
    return ""


def check_free_space(
    root: Path, files: int, size_bytes: int, freed: tuple[int, int] = (0, 0)
) -> None:
    if lack := shortage(root, files, size_bytes, freed):
        raise SeatrialError(
            f"Not enough free space for {counted(files, 'file')} in {root}: {lack}. "
            "Free some space, or choose a folder on a larger file system."
        )

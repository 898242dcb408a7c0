"""Read a file for passing on to others, only if it really is inside a folder."""

import errno
from pathlib import Path
from typing import BinaryIO


def open_within(folder: Path, name: str) -> BinaryIO:
    """Raises OSError for a link that leads out of the folder, and for a pipe or a device."""
    path = (folder / name).resolve(strict=True)
    if not (path.is_relative_to(folder.resolve()) and path.is_file()):
        raise OSError(errno.EPERM, f"It is not a plain file inside {folder}", str(folder / name))
    return path.open("rb")

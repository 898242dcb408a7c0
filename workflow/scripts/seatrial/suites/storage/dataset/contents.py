"""What a dataset's files hold: unique bytes, at the sizes that DLIO would give them."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from seatrial.core.errors import Defect, SeatrialError
from seatrial.core.files import naming
from seatrial.core.keystream import Source
from seatrial.core.system import shared_names
from seatrial.core.tfrecord import HEADER_BYTES, HeaderError
from seatrial.suites.storage.dataset.layout import Shape
from seatrial.suites.storage.formats import jpeg, npz, tfrecord, zipstream
from seatrial.suites.storage.training.parameters import Format

Sides = tuple[int, int]
_DLIO_SEED = 10
_FILES_PER_DRAW = 65_536
_JPEG_TABLE_BYTES = 512
_VERIFIERS = {"npz": zipstream.verify, "tfrecord": tfrecord.verify, "jpeg": jpeg.verify}
# The formats whose files are read whole, each with the check of a file's last bytes.
END_CHECKS = {"npz": zipstream.check_end, "jpeg": jpeg.check_end}
END_BYTES = zipstream.END.size
_OVERWRITE_CHECKS = {"npz": npz.is_overwritten, "jpeg": jpeg.is_overwritten}
_START_BYTES = 512  # They hold the header of either format.
CORRUPT = Defect("wrong result", part="storage")


class DataFileError(SeatrialError):
    def __init__(self, path: str, fault: str, defect: Defect | None = None) -> None:
        super().__init__(
            f"The data file {path} is {fault}. In a dataset that Seatrial generated, the next run "
            "writes a missing or truncated file again; delete a corrupt one first.",
            defect,
        )


def sides(shape: Shape, files: int, first: int = 0, stride: int = 1) -> Iterator[tuple[int, Sides]]:
    """The number and the two sides of every `stride`th file, from DLIO's own random stream."""
    stream = np.random.RandomState(_DLIO_SEED)
    stdev = shape.sample_stdev_bytes / 2 / math.sqrt(shape.sample_bytes)
    for start in range(0, files, _FILES_PER_DRAW):
        count = min(_FILES_PER_DRAW, files - start)
        drawn = np.maximum(stream.normal(shape.side, stdev, (count, 2)).astype(np.int64), 1)
        offset = (first - start) % stride
        for position, (a, b) in enumerate(drawn[offset::stride].tolist()):
            yield start + offset + position * stride, (a, b)


def file_bytes(shape: Shape, sides: Sides) -> int:
    if shape.format == "npz":
        return npz.file_bytes((*sides, shape.samples_per_file))
    if shape.format == "jpeg":
        return jpeg.file_bytes(*sides)
    return tfrecord.file_bytes(math.prod(sides), shape.side, shape.samples_per_file)


def write(file: BinaryIO, shape: Shape, sides: Sides, pixels: Source) -> None:
    if shape.format == "npz":
        npz.write(file, (*sides, shape.samples_per_file), pixels)
    elif shape.format == "jpeg":
        jpeg.write(file, *sides, pixels)
    else:
        tfrecord.write(file, math.prod(sides), shape.side, shape.samples_per_file, pixels)


def mean_file_bytes_range(shape: Shape, files: int) -> tuple[float, float]:
    """The range of the mean size of this many files, if they were generated for this shape."""
    side = shape.side
    # Sides are rounded down, and raised to 1 where a wide spread would make them negative.
    low, high = (file_bytes(shape, (max(s, 1), max(s, 1))) for s in (side - 1, side + 1))
    spread = shape.samples_per_file * shape.sample_stdev_bytes * (0.02 + 5 / math.sqrt(files))
    if shape.format == "jpeg":  # DLIO's encoder makes about 0.6 bytes of a pixel of noise.
        low, high = low // 2, file_bytes(shape, (side + 8, side + 8)) + _JPEG_TABLE_BYTES
    return max(low - spread, low / 10), high + spread


def open_data_file(path: str, flags: int = 0) -> int:
    try:
        return os.open(path, os.O_RDONLY | flags)
    except FileNotFoundError:
        shared_names.refresh(path)  # Another host may have written it since this one last looked.
    try:
        return os.open(path, os.O_RDONLY | flags)
    except FileNotFoundError:
        raise DataFileError(path, "missing") from None


def _is_overwritten(form: Format, path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        check, size_bytes = _OVERWRITE_CHECKS.get(form), os.fstat(file.fileno()).st_size
        return bool(check and check(file.read(_START_BYTES), size_bytes))
    return False


def unreadable(form: Format, path: str, error: ValueError) -> DataFileError:
    """A file that may only be truncated is not held against the storage."""
    if isinstance(error, HeaderError) or _is_overwritten(form, path):
        return DataFileError(path, f"corrupt: {error}", CORRUPT)
    return DataFileError(path, f"truncated or damaged: {error}")


def check_whole(shape: Shape, path: str, descriptor: int) -> None:
    """Raise unless the file's size agrees with its own framing. Costs one small read."""
    size_bytes = os.fstat(descriptor).st_size
    try:
        if check_end := END_CHECKS.get(shape.format):
            check_end(os.pread(descriptor, END_BYTES, max(size_bytes - END_BYTES, 0)))
        else:
            start = os.pread(descriptor, HEADER_BYTES, 0)
            tfrecord.check_size(start, size_bytes, shape.samples_per_file)
    except ValueError as error:
        raise unreadable(shape.format, path, error) from None


def is_whole(shape: Shape, path: str) -> bool:
    """Tells apart two files of an unexpected size: ours is truncated, another program's whole."""
    with suppress(DataFileError), open(path, "rb") as file:
        check_whole(shape, path, file.fileno())
        return True
    return False


def verify(shape: Shape, path: str) -> int:
    """Raise unless the file's checksums hold. Return its size."""
    with naming(path), open(open_data_file(path), "rb") as file:
        check_whole(shape, path, file.fileno())  # A truncated file is not called corrupt.
        try:
            _VERIFIERS[shape.format](file)
        except ValueError as error:
            raise DataFileError(path, f"corrupt: {error}", CORRUPT) from None
        return os.fstat(file.fileno()).st_size

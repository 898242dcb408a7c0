"""A checkpoint file that is written through the page cache, or past it with `O_DIRECT`."""

import ctypes
import mmap
import os

from seatrial.core.config.units import MIB

_GATHERED_BYTES = 8 * MIB


class Output:
    FLAGS = 0

    def write(self, descriptor: int, chunk: memoryview) -> None:
        while chunk:
            chunk = chunk[os.write(descriptor, chunk) :]

    def finish(self, descriptor: int) -> None:
        """Call after a file's last write."""


class DirectOutput(Output):
    """It may write only whole pages, from the start of a page. Other bytes are gathered first."""

    FLAGS = os.O_DIRECT

    def __init__(self) -> None:
        flags = mmap.MAP_PRIVATE | mmap.MAP_POPULATE
        self._gathered = memoryview(mmap.mmap(-1, _GATHERED_BYTES, flags=flags))
        self._count = 0

    def write(self, descriptor: int, chunk: memoryview) -> None:
        if len(chunk) >= MIB and not self._count % mmap.PAGESIZE and _starts_a_page(chunk):
            self._flush(descriptor, self._count)
            whole_bytes = len(chunk) - len(chunk) % mmap.PAGESIZE
            super().write(descriptor, chunk[:whole_bytes])
            chunk = chunk[whole_bytes:]
        while chunk:
            count = min(len(chunk), _GATHERED_BYTES - self._count)
            self._gathered[self._count : self._count + count] = chunk[:count]
            self._count, chunk = self._count + count, chunk[count:]
            if self._count == _GATHERED_BYTES:
                self._flush(descriptor, self._count)

    def finish(self, descriptor: int) -> None:
        padding_bytes = -self._count % mmap.PAGESIZE
        self._flush(descriptor, self._count + padding_bytes)
        os.ftruncate(descriptor, os.lseek(descriptor, 0, os.SEEK_CUR) - padding_bytes)

    def _flush(self, descriptor: int, size_bytes: int) -> None:
        self._count = 0
        super().write(descriptor, self._gathered[:size_bytes])


def _starts_a_page(chunk: memoryview) -> bool:
    if chunk.readonly:
        return False
    return not ctypes.addressof(ctypes.c_char.from_buffer(chunk)) % mmap.PAGESIZE

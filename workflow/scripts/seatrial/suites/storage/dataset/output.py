"""A dataset file on its way to storage."""

import io
import os

from seatrial.core.config.units import MIB

WRITE_BYTES = MIB
_WRITEBACK_BYTES = 4 * MIB


class Output(io.FileIO):
    """Gathers what it is given into whole, aligned writes, which cost a file system least.

    It has the kernel send them to storage at once. Left to itself, the kernel would wait for the
    sync, and the storage and the CPU would take turns to idle.
    """

    def __init__(self, path: str, mode: str, buffer: memoryview) -> None:
        super().__init__(path, mode)
        self._buffer, self._count = buffer, 0
        self._written_bytes = self._sent_bytes = 0

    def write(self, chunk: bytes | memoryview, /) -> int:  # type: ignore[override]
        rest = memoryview(chunk)
        while len(rest) >= (room := len(self._buffer) - self._count):
            self.drain(rest[:room])
            rest = rest[room:]
            if (unsent := self._written_bytes - self._sent_bytes) >= _WRITEBACK_BYTES:
                # For pages that are not yet written back, this advice starts the writeback.
                os.posix_fadvise(self.fileno(), self._sent_bytes, unsent, os.POSIX_FADV_DONTNEED)
                self._sent_bytes += unsent
        self._buffer[self._count : self._count + len(rest)] = rest
        self._count += len(rest)
        return len(chunk)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self.drain()
        return super().seek(offset, whence)

    def drain(self, more: bytes | memoryview = b"") -> None:
        """Write what is gathered, and `more` in the same call. Call it after the last `write`."""
        gathered, self._count = self._buffer[: self._count], 0
        self._written_bytes += len(gathered) + len(more)
        while gathered or more:
            count = os.writev(self.fileno(), [gathered, more])
            gathered, more = gathered[count:], more[max(count - len(gathered), 0) :]

"""The reads of one reader thread. This is the timed path: bytes are read, and not decoded."""

import ctypes
import errno
import math
import mmap
import os
from collections.abc import Callable, Iterator
from time import perf_counter_ns
from typing import TypeVar

from seatrial.core.errors import SeatrialError
from seatrial.core.tfrecord import HEADER_BYTES
from seatrial.suites.storage.dataset.contents import END_BYTES, open_data_file, unreadable
from seatrial.suites.storage.formats import jpeg, tfrecord, zipstream
from seatrial.suites.storage.training.histogram import Histogram
from seatrial.suites.storage.training.schedule import Extent
from seatrial.suites.storage.training.workloads import Workload

_LATENCIES_AT_ONCE = 2048

T = TypeVar("T")
# Takes a descriptor, the file's size and an extent.
Consumer = Callable[[int, int, Extent], Iterator[T]]


class ReadCounters:
    def __init__(self) -> None:
        self.bytes_read = 0  # of samples and their framing; not of padding or a repeated read
        self.reads_ns: list[int] = []  # not yet in the histogram
        self.opens_ns: list[int] = []
        self._reads, self._opens = Histogram(), Histogram()

    def latencies(self) -> tuple[Histogram, Histogram]:
        """The histograms of all reads and of all opens so far."""
        for histogram, durations_ns in ((self._reads, self.reads_ns), (self._opens, self.opens_ns)):
            histogram.add(durations_ns)
            durations_ns.clear()
        return self._reads, self._opens

    def flush_if_full(self) -> None:
        if len(self.reads_ns) >= _LATENCIES_AT_ONCE:
            self.latencies()


def _aligned_buffer(size_bytes: int) -> memoryview:
    """From the heap, as DLIO's is. How its pages lie in memory sets a direct read's speed."""
    padded = bytearray(size_bytes + mmap.PAGESIZE)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(padded)) % mmap.PAGESIZE
    return memoryview(padded)[start : start + size_bytes]


class Reader(ReadCounters):
    def __init__(self, workload: Workload, transfer_bytes: int) -> None:
        super().__init__()
        # Lustre wants whole pages. A local disk takes less, if the user asks for smaller reads.
        self.alignment = math.gcd(mmap.PAGESIZE, transfer_bytes) if workload.direct else 1
        self.transfer_bytes = transfer_bytes
        self.buffer = _aligned_buffer(max(transfer_bytes, 2 * mmap.PAGESIZE))
        self._whole_transfer = [self.buffer[:transfer_bytes]]
        self.samples_wanted = 1  # A file of many records yields only when this many are in.
        self._samples_per_file = workload.samples_per_file
        self._format = workload.format
        self._is_unbuffered = workload.is_unbuffered
        self._flags = os.O_DIRECT if workload.direct else 0
        forms = {"npz": self._read_npz, "jpeg": self._read_jpeg, "tfrecord": self._read_tfrecord}
        self._read_extent: Consumer[int] = forms[workload.format]

    def read(self, path: str, extent: Extent) -> Iterator[int]:
        """Yields how many more samples have arrived. Nothing is read while it is not iterated."""
        return self.through(self._read_extent, path, extent)

    def through(self, consume: Consumer[T], path: str, extent: Extent) -> Iterator[T]:
        descriptor = -1
        try:
            start_ns = perf_counter_ns()
            descriptor = open_data_file(path, self._flags)
            size_bytes = os.fstat(descriptor).st_size
            self.opens_ns.append(perf_counter_ns() - start_ns)
            yield from consume(descriptor, size_bytes, extent)
        except ValueError as error:
            raise unreadable(self._format, path, error) from None
        except OSError as error:
            if error.errno == errno.EINVAL and self._flags:
                advice = "Drop reader.odirect."
                if self.alignment < mmap.PAGESIZE:
                    advice = (
                        "Make reader.transfer_size a multiple of this host's page size, "
                        f"{mmap.PAGESIZE} bytes, or drop reader.odirect."
                    )
                raise SeatrialError(
                    f"The file system under {path} refuses O_DIRECT. {advice}"
                ) from None
            error.filename = path
            raise
        finally:
            if descriptor >= 0:
                os.close(descriptor)

    def _read_npz(self, descriptor: int, size_bytes: int, extent: Extent) -> Iterator[int]:
        """As `numpy.load` does: the directory at the end, then the whole array."""
        zipstream.check_end(self._tail(descriptor, size_bytes))
        self._read_whole(descriptor, size_bytes)
        self.bytes_read += size_bytes
        yield extent.samples

    def _read_jpeg(self, descriptor: int, size_bytes: int, extent: Extent) -> Iterator[int]:
        last = self._read_whole(descriptor, size_bytes)
        jpeg.check_end(last if len(last) >= len(jpeg.END) else self._tail(descriptor, size_bytes))
        self.bytes_read += size_bytes
        yield extent.samples

    def _tail(self, descriptor: int, size_bytes: int) -> memoryview:
        start = max(size_bytes - END_BYTES, 0)
        start -= start % self.alignment
        return self.buffer[: self.pread(descriptor, start, size_bytes - start)]

    def _read_whole(self, descriptor: int, size_bytes: int) -> memoryview:
        """Return the bytes of the last read."""
        offset, count = self._read_transfers(descriptor, 0, size_bytes - self.transfer_bytes), 0
        while offset < size_bytes:
            count = self.pread(descriptor, offset, min(self.transfer_bytes, size_bytes - offset))
            offset += count
        return self.buffer[:count]

    def _read_tfrecord(self, descriptor: int, size_bytes: int, extent: Extent) -> Iterator[int]:
        """Front to back. A file's records are of one size, so they are counted, not parsed."""
        per_file = self._samples_per_file
        record_bytes = size_bytes // per_file
        start = extent.first_sample * record_bytes
        stop = start + extent.samples * record_bytes
        offset = start - start % self.alignment
        if offset or record_bytes == 0:
            count = self.pread(descriptor, 0, HEADER_BYTES)
            tfrecord.check_size(self.buffer[:count], size_bytes, per_file)
        arrived = 0
        while offset < stop:
            wanted = min(self.transfer_bytes, stop - offset)
            if self._is_unbuffered:  # tf.data then reads a record's header, and then its rest.
                into = offset % record_bytes
                wanted = min(wanted, (HEADER_BYTES if into < HEADER_BYTES else record_bytes) - into)
            elif offset:
                enough = min(start + (arrived + self.samples_wanted) * record_bytes, stop)
                offset = self._read_transfers(descriptor, offset, enough - self.transfer_bytes)
                wanted = min(self.transfer_bytes, stop - offset)
            count = self.pread(descriptor, offset, wanted)
            if offset == 0:
                tfrecord.check_size(self.buffer[:count], size_bytes, per_file)
            offset = min(offset + count, stop)
            if (more := (offset - start) // record_bytes - arrived) > 0:
                arrived += more
                self.bytes_read += more * record_bytes
                yield more

    def _read_transfers(self, descriptor: int, offset: int, stop: int) -> int:
        """Read whole transfers while they start before `stop`. Return the offset after them.

        Nearly all reads pass through this loop, so it does as little as it can. It leaves a read
        that comes back short to `pread`.
        """
        views, size_bytes, note = self._whole_transfer, self.transfer_bytes, self.reads_ns.append
        while offset < stop:
            start_ns = perf_counter_ns()
            if os.preadv(descriptor, views, offset) < size_bytes:
                break
            note(perf_counter_ns() - start_ns)
            offset += size_bytes
        return offset

    def pread(self, descriptor: int, offset: int, size_bytes: int) -> int:
        view = self.buffer[: size_bytes + -size_bytes % self.alignment]
        start_ns = perf_counter_ns()
        count = os.preadv(descriptor, [view], offset)
        self.reads_ns.append(perf_counter_ns() - start_ns)
        if len(self.reads_ns) >= _LATENCIES_AT_ONCE:
            self.flush_if_full()
        if count == 0 or (count < size_bytes and count % self.alignment):
            raise ValueError(f"it ends after {offset + count:,} bytes")
        return count

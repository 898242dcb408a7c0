"""The reads of one reader thread. This is the timed path: bytes are read, and not decoded."""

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


class Reader(ReadCounters):
    def __init__(self, workload: Workload, transfer_bytes: int) -> None:
        super().__init__()
        # Lustre wants whole pages. A local disk takes less, if the user asks for smaller reads.
        self.alignment = math.gcd(mmap.PAGESIZE, transfer_bytes) if workload.direct else 1
        self.transfer_bytes = transfer_bytes
        # A mapping is aligned, and filling it now keeps page faults out of the clock.
        size_bytes = max(transfer_bytes, 2 * mmap.PAGESIZE)
        mapping = mmap.mmap(-1, size_bytes, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
        self.buffer = memoryview(mapping)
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
        offset = count = 0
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
            count = self.pread(descriptor, offset, wanted)
            if offset == 0:
                tfrecord.check_size(self.buffer[:count], size_bytes, per_file)
            offset = min(offset + count, stop)
            if (more := (offset - start) // record_bytes - arrived) > 0:
                arrived += more
                self.bytes_read += more * record_bytes
                yield more

    def pread(self, descriptor: int, offset: int, size_bytes: int) -> int:
        view = self.buffer[: size_bytes + -size_bytes % self.alignment]
        start_ns = perf_counter_ns()
        count = os.preadv(descriptor, [view], offset)
        self.reads_ns.append(perf_counter_ns() - start_ns)
        if len(self.reads_ns) == _LATENCIES_AT_ONCE:
            self.flush_if_full()
        if count == 0 or (count < size_bytes and count % self.alignment):
            raise ValueError(f"it ends after {offset + count:,} bytes")
        return count

"""The reads of one reader thread. This is the timed path: bytes reach memory, and no further."""

import errno
import mmap
import os
from collections.abc import Iterator
from time import perf_counter_ns

from seatrial.core.errors import SeatrialError
from seatrial.core.formats import tfrecord, zipstream
from seatrial.core.histogram import Histogram
from seatrial.suites.storage.contents import DataFileError, open_data_file
from seatrial.suites.storage.schedule import Extent
from seatrial.suites.storage.workloads import ALIGNMENT_BYTES, Workload

_LATENCIES_AT_ONCE = 2048


class Reader:
    def __init__(self, workload: Workload, transfer_bytes: int) -> None:
        self.bytes_read = 0  # of samples and their framing; not of padding or a second look
        self._reads, self._opens = Histogram(), Histogram()
        self._reads_ns: list[int] = []  # not yet in the histogram
        self._opens_ns: list[int] = []
        self._samples_per_file = workload.samples_per_file
        self._read_extent = self._read_npz if workload.format == "npz" else self._read_tfrecord
        self._flags = os.O_DIRECT if workload.direct else 0
        self._alignment = ALIGNMENT_BYTES if workload.direct else 1
        self._transfer_bytes = transfer_bytes
        # A mapping is aligned, and filling it now keeps page faults out of the clock.
        size_bytes = max(transfer_bytes, 2 * ALIGNMENT_BYTES)
        self._buffer = memoryview(
            mmap.mmap(-1, size_bytes, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
        )

    def latencies(self) -> tuple[Histogram, Histogram]:
        """Of all reads so far, and of all opens."""
        for histogram, durations_ns in (
            (self._reads, self._reads_ns),
            (self._opens, self._opens_ns),
        ):
            histogram.add(durations_ns)
            durations_ns.clear()
        return self._reads, self._opens

    def read(self, path: str, extent: Extent) -> Iterator[int]:
        """Yields how many more samples have arrived. Nothing is read while it is not iterated."""
        descriptor = -1
        try:
            start_ns = perf_counter_ns()
            descriptor = open_data_file(path, self._flags)
            size_bytes = os.fstat(descriptor).st_size
            self._opens_ns.append(perf_counter_ns() - start_ns)
            yield from self._read_extent(descriptor, size_bytes, extent)
        except ValueError as error:
            raise DataFileError(path, f"truncated or damaged: {error}") from None
        except OSError as error:
            if error.errno == errno.EINVAL and self._flags:
                raise SeatrialError(
                    f"The file system under {path} refuses O_DIRECT. Drop reader.odirect."
                ) from None
            error.filename = path
            raise
        finally:
            if descriptor >= 0:
                os.close(descriptor)

    def _read_npz(self, descriptor: int, size_bytes: int, extent: Extent) -> Iterator[int]:
        """As `numpy.load` does: the directory at the end, then the whole array, for each sample."""
        start = max(size_bytes - zipstream.END.size, 0)
        start -= start % self._alignment
        zipstream.check_end(self._buffer[: self._pread(descriptor, start, size_bytes - start)])
        offset = 0
        while offset < size_bytes:
            offset += self._pread(
                descriptor, offset, min(self._transfer_bytes, size_bytes - offset)
            )
        self.bytes_read += offset
        yield extent.samples

    def _read_tfrecord(self, descriptor: int, size_bytes: int, extent: Extent) -> Iterator[int]:
        """Front to back. A file's records are of one size, so they are counted, not parsed."""
        per_file = self._samples_per_file
        record_bytes = size_bytes // per_file
        start = extent.first_sample * record_bytes
        stop = start + extent.samples * record_bytes
        offset = start - start % self._alignment
        if offset or record_bytes == 0:
            count = self._pread(descriptor, 0, tfrecord.HEADER.size)
            tfrecord.check_size(self._buffer[:count], size_bytes, per_file)
        arrived = 0
        while offset < stop:
            count = self._pread(descriptor, offset, min(self._transfer_bytes, stop - offset))
            if offset == 0:
                tfrecord.check_size(self._buffer[:count], size_bytes, per_file)
            offset = min(offset + count, stop)
            if (more := (offset - start) // record_bytes - arrived) > 0:
                arrived += more
                self.bytes_read += more * record_bytes
                yield more

    def _pread(self, descriptor: int, offset: int, size_bytes: int) -> int:
        view = self._buffer[: size_bytes + -size_bytes % self._alignment]
        start_ns = perf_counter_ns()
        count = os.preadv(descriptor, [view], offset)
        self._reads_ns.append(perf_counter_ns() - start_ns)
        if len(self._reads_ns) == _LATENCIES_AT_ONCE:
            self.latencies()
        if count == 0 or (count < size_bytes and count % self._alignment):
            raise ValueError(f"it ends after {offset + count:,} bytes")
        return count

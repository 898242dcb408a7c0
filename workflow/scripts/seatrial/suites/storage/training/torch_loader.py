"""Read through a real `torch.utils.data.DataLoader`, whose workers decode every sample."""

import io
import multiprocessing
import resource
import time
import warnings
import zipfile
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils import data

from seatrial.core import tfrecord
from seatrial.core.config.units import KIB, MIB
from seatrial.core.errors import SeatrialError
from seatrial.suites.storage.dataset.layout import Dataset
from seatrial.suites.storage.formats import jpeg
from seatrial.suites.storage.training.reader import ReadCounters, Reader
from seatrial.suites.storage.training.schedule import Extent, Schedule, workers_reading_s

_MAX_RESIZED_BYTES = 2 * MIB  # A worker returns a crop of this size, as unet3d's does.
_FORK = multiprocessing.get_context("fork")


class _Part(io.RawIOBase):
    """A file up to `stop`, read by a `Reader` so that decoders obey transfer size and O_DIRECT."""

    def __init__(self, reader: Reader, descriptor: int, stop: int) -> None:
        self._reader, self._descriptor, self._stop = reader, descriptor, stop
        self._position, self._held = 0, range(0)

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max((0, self._position, self._stop)[whence] + offset, 0)
        return self._position

    def readinto(self, target: Any) -> int:
        reader, position = self._reader, self._position
        if position >= self._stop:
            return 0
        if position not in self._held:
            start = position - position % reader.alignment
            wanted = min(reader.transfer_bytes, self._stop - start)
            self._held = range(start, start + reader.pread(self._descriptor, start, wanted))
        count = min(len(target), min(self._held.stop, self._stop) - position)
        target[:count] = reader.buffer[position - self._held.start :][:count]
        self._position += count
        return count


class _Decoder(Reader):
    def __init__(self, schedule: Schedule) -> None:
        super().__init__(schedule.workload, schedule.transfer_bytes)
        self._workload = schedule.workload

    def flush_if_full(self) -> None:
        """Do nothing: a worker sends its latencies to the rank with each batch."""

    def decode(self, descriptor: int, size_bytes: int, extent: Extent) -> Iterator[np.ndarray]:
        form, start = self._workload.format, 0
        if form == "tfrecord":
            size_bytes //= self._workload.samples_per_file
            start = extent.first_sample * size_bytes
        file = io.BufferedReader(_Part(self, descriptor, start + size_bytes))
        if form == "tfrecord":
            file.seek(start)
            pixels = np.frombuffer(tfrecord.features(file.read(size_bytes), "image")[0], np.uint8)
        elif form == "jpeg":
            pixels = jpeg.decode(file)
        else:
            try:
                pixels = np.load(file)["x"][..., extent.first_sample]
            except (zipfile.BadZipFile, EOFError) as error:
                raise ValueError(str(error)) from None
        self.bytes_read += size_bytes
        yield pixels


@dataclass(frozen=True)
class _Batch:
    pixels: torch.Tensor
    started: float  # by `perf_counter`, which all of a host's processes share
    loaded: float
    size_bytes: int
    reads_ns: list[int]
    opens_ns: list[int]
    cpu_s: float
    peak_memory_bytes: int


class _Samples(data.Dataset[Any]):
    def __init__(self, schedule: Schedule, dataset: Dataset, rank: int, seed: str) -> None:
        self._schedule, self._dataset = schedule, dataset
        self._order = schedule.sample_order(rank, seed)
        self._first = rank * schedule.samples
        self._decoder, self._cpu_s = _Decoder(schedule), 0.0

    def __len__(self) -> int:
        return self._schedule.samples

    def __getitems__(self, positions: list[int]) -> _Batch | Exception:
        started = time.perf_counter()
        try:
            pixels = data.default_collate([self[position] for position in positions])
        except (SeatrialError, OSError) as error:
            # Raised here, torch would wrap its message in a traceback.
            return error if isinstance(error, OSError) else SeatrialError(str(error), error.defect)
        decoder, before_s, self._cpu_s = self._decoder, self._cpu_s, time.process_time()
        batch = _Batch(
            pixels,
            started,
            time.perf_counter(),
            decoder.bytes_read,
            decoder.reads_ns,
            decoder.opens_ns,
            cpu_s=self._cpu_s - before_s if data.get_worker_info() else 0,
            peak_memory_bytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * KIB,
        )
        decoder.bytes_read, decoder.reads_ns, decoder.opens_ns = 0, [], []
        return batch

    def __getitem__(self, position: int) -> torch.Tensor:
        workload, decoder = self._schedule.workload, self._decoder
        file, sample = divmod(self._order(self._first + position), workload.samples_per_file)
        (pixels,) = decoder.through(
            decoder.decode, self._dataset.path(file), Extent(file, sample, 1)
        )
        size = min(int(workload.sample_bytes), _MAX_RESIZED_BYTES)
        return torch.from_numpy(np.resize(pixels.reshape(-1)[:size], size))


class TorchLoader:
    """One epoch of one rank. Its workers start with the first `take`."""

    def __init__(
        self, schedule: Schedule, dataset: Dataset, counters: ReadCounters, rank: int, seed: str
    ) -> None:
        self.worker_cpu_s, self.worker_memory_bytes = 0.0, 0
        self._counters, self._taken = counters, 0
        self._workers, self._loads_s = schedule.readers, array("d")
        workload = schedule.workload
        warnings.filterwarnings("ignore", "This DataLoader will create")
        self._loader = data.DataLoader(
            _Samples(schedule, dataset, rank, seed),
            workload.batch_size,
            num_workers=workload.read_threads,
            collate_fn=lambda batch: batch,
            multiprocessing_context=_FORK if workload.read_threads else None,
            prefetch_factor=schedule.batches_per_worker if workload.read_threads else None,
        )
        self._batches: Iterator[_Batch | Exception] = iter(())

    def take(self, step: int) -> float:
        if step == 0:
            self._batches = iter(self._loader)
        if isinstance(batch := next(self._batches), Exception):
            raise batch
        self._loads_s.append(batch.loaded - batch.started)
        self._taken += len(batch.pixels)
        self._counters.bytes_read += batch.size_bytes
        self._counters.reads_ns += batch.reads_ns
        self._counters.opens_ns += batch.opens_ns
        self._counters.flush_if_full()
        self.worker_cpu_s += batch.cpu_s
        self.worker_memory_bytes = max(self.worker_memory_bytes, batch.peak_memory_bytes)
        return batch.loaded

    def reading_s(self) -> float:
        return workers_reading_s(self._loads_s, self._workers)

    def finish(self) -> int:
        """Call after the last step. Returns the number of samples that arrived."""
        next(self._batches, None)  # which ends the workers
        return self._taken

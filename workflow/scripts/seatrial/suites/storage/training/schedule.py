"""Which reader reads which samples, and how far ahead of the accelerator. Pure arithmetic.

A rank's samples go to its readers round-robin, `grain` at a time, and consumed in that order.
So one slow reader holds up a step even while the others are ahead, as in the real loaders.
"""

import mmap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from seatrial.core.config.units import KIB, MIB
from seatrial.suites.storage.training.shuffle import Shuffle
from seatrial.suites.storage.training.workloads import Workload

# What is read ahead during the uncounted first step may be 1% of an epoch, and no more.
_STEPS_FOR_EACH_BATCH_AHEAD, _MIN_BATCHES_AHEAD = 100, 4
_RECORDS_BUFFERED_BY_STREAM = 2  # in tf.data's parallel interleave


class Extent(NamedTuple):
    file: int
    first_sample: int
    samples: int


@dataclass(frozen=True)
class Schedule:
    workload: Workload
    files: int
    steps: int

    @property
    def readers(self) -> int:
        return max(self.workload.read_threads, 1)

    @property
    def samples(self) -> int:
        """The samples that one rank reads in one epoch."""
        return self.steps * self.workload.batch_size

    @property
    def has_step_limit(self) -> bool:
        """Whether a step limit ends an epoch, which then reads only a part of the files."""
        return self.steps == self.workload.step_limit

    @property
    def is_short(self) -> bool:
        """Whether too much of an epoch is read during its first step, which AU does not count."""
        batches = max(self.batches_at_once, _MIN_BATCHES_AHEAD)
        return self.steps < _STEPS_FOR_EACH_BATCH_AHEAD * batches

    @property
    def batches_at_once(self) -> int:
        """The most batches that the readers work on at one time, and that may arrive together."""
        if self.workload.pattern == "pytorch":
            return self.readers
        return -(-self.readers // self.workload.batch_size)

    @property
    def grain(self) -> int:
        """A PyTorch worker loads whole batches. tf.data takes a record from each file in turn.

        A short epoch has too few batches to give every worker the same work.
        """
        whole_batches = self.workload.pattern == "pytorch" and not self.is_short
        return self.workload.batch_size if whole_batches else 1

    @property
    def shuffle_buffer(self) -> int:
        """The samples in tf.data's shuffle buffer, or 0 if the workload asks for none."""
        workload = self.workload
        return workload.shuffle_size or 0 if workload.sample_shuffle == "seed" else 0

    @property
    def held_samples(self) -> int:
        """How far the reads must be ahead of a step, as tf.data yields only from a full buffer.

        The buffer fills during the uncounted first step, so it holds at most 1% of an epoch.
        """
        return min(self.shuffle_buffer, self.samples // _STEPS_FOR_EACH_BATCH_AHEAD)

    @property
    def samples_ahead(self) -> int:
        workload = self.workload
        if workload.read_threads == 0:
            return 0
        if workload.pattern == "pytorch":
            return self.batches_per_worker * self.readers * workload.batch_size
        # tf.data's parallel map holds as many batches as it has threads.
        batches = workload.prefetch_batches + workload.computation_threads
        return batches * workload.batch_size + _RECORDS_BUFFERED_BY_STREAM * self.readers

    @property
    def batches_ahead(self) -> int:
        return self.samples_ahead // self.workload.batch_size

    @property
    def batches_per_worker(self) -> int:
        """DLIO gives a prefetch size of 0 PyTorch's default of two."""
        return -(-self.workload.prefetch_batches // self.readers) or 2

    @property
    def transfer_bytes(self) -> int:
        """numpy and tf.data both read 256 KiB at a time.

        DLIO's direct reader asks for a whole file at once, which takes over a gigabyte a rank.
        Reads of 16 MiB keep a device's queue about as full.
        """
        if self.workload.transfer_bytes:
            return self.workload.transfer_bytes
        if self.workload.is_unbuffered:  # room for a record of any likely size
            most_bytes = self.workload.sample_bytes + 4 * self.workload.sample_stdev_bytes + KIB
            return min(int(most_bytes), 16 * MIB)
        if self.workload.direct and self.workload.format == "npz":
            pages = max(64 * MIB // self.readers // mmap.PAGESIZE, 1)
            return min(16 * MIB, pages * mmap.PAGESIZE)
        return 256 * KIB

    def extents(self, rank: int, reader: int, seed: str) -> Iterator[Extent]:
        """What one reader reads in one epoch. No two readers or ranks get the same sample."""
        shares = [share(self.samples, r, self.readers, self.grain) for r in range(reader + 1)]
        start = rank * self.samples + sum(shares[:-1])
        stop = start + shares[-1]
        per_file = self.workload.samples_per_file
        if self.workload.pattern == "pytorch":
            sample_at = self.sample_order(rank, seed)
            for position in range(start, stop):
                yield Extent(*divmod(sample_at(position), per_file), 1)
            return
        files = self._file_order(seed)
        while start < stop:
            position, first = divmod(start, per_file)
            count = min(per_file - first, stop - start)
            yield Extent(files[position], first, count)
            start += count

    def sample_order(self, rank: int, seed: str) -> Callable[[int], int]:
        """For PyTorch's loader: the dataset's sample at each of a rank's positions in an epoch."""
        per_file, first = self.workload.samples_per_file, rank * self.samples
        if self.workload.sample_shuffle == "off":
            files = self._file_order(seed)
            return lambda position: files[position // per_file] * per_file + position % per_file
        if self.workload.file_shuffle == "off":  # As in DLIO, each rank shuffles its own block.
            own = Shuffle(self.samples, f"{seed} {rank}")
            return lambda position: first + own[position - first]
        return Shuffle(self.files * per_file, seed).__getitem__

    def _file_order(self, seed: str) -> Shuffle | range:
        is_shuffled = self.workload.file_shuffle != "off"
        return Shuffle(self.files, seed) if is_shuffled else range(self.files)

    def epoch_seed(self, seed: int, epoch: int) -> str:
        return f"{seed} {0 if self.workload.reshuffles is False else epoch}"


def share(samples: int, reader: int, readers: int, grain: int) -> int:
    """How many of a rank's first `samples` fall to this reader."""
    rounds, rest = divmod(samples, readers * grain)
    return rounds * grain + min(max(rest - reader * grain, 0), grain)


def workers_reading_s(loads_s: Sequence[float], workers: int) -> float:
    """How long an epoch takes to read, from the time of each batch. Workers take them in turn.

    In the first two rounds and the last, some workers idle and the others load faster for it. So
    even the busiest reads for less time than the storage needs, and the rounds between set a floor.
    """
    busiest_s = max(sum(loads_s[worker::workers]) for worker in range(workers))
    settled_s = loads_s[2 * workers : -workers]
    if len(settled_s) < 2 * workers:
        return busiest_s
    return max(busiest_s, fmean(settled_s) * len(loads_s) / workers)

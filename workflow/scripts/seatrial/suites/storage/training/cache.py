"""Evict or warm the page cache before each epoch, and measure how much of the dataset it holds."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Literal

from seatrial.core.config.units import MIB
from seatrial.core.files import naming
from seatrial.core.system import pagecache
from seatrial.suites.storage.dataset import contents
from seatrial.suites.storage.dataset.layout import Dataset
from seatrial.suites.storage.training.schedule import Schedule
from seatrial.suites.storage.training.shuffle import Shuffle

if TYPE_CHECKING:  # Importing it starts MPI.
    from seatrial.core.execution.world import World

SAMPLED_FILES = 256  # on each host

# "outgrow" is the 5× rule: the dataset is so large that the cache can hold little of it.
Policy = Literal["evict", "outgrow", "warm"]


@dataclass(frozen=True)
class Residency:
    files: int = 0
    probed_bytes: int = 0  # of the files whose residency the kernel reports
    resident_bytes: int = 0

    @classmethod
    def of(cls, descriptor: int) -> "Residency":
        resident = pagecache.resident_bytes(descriptor)
        return cls(1) if resident is None else cls(1, os.fstat(descriptor).st_size, resident)

    def __add__(self, other: "Residency") -> "Residency":
        return Residency(
            self.files + other.files,
            self.probed_bytes + other.probed_bytes,
            self.resident_bytes + other.resident_bytes,
        )

    @property
    def percent(self) -> float | None:
        return 100 * self.resident_bytes / self.probed_bytes if self.probed_bytes else None


@dataclass(frozen=True)
class CacheControl:
    """Every host has its own page cache, and deals only with the files that it is about to read."""

    policy: Policy
    dataset: Dataset
    schedule: Schedule
    world: "World"

    def before_epoch(self, epoch: int, epoch_seed: str) -> Residency:
        if self.policy == "warm":
            for index in self._indices(epoch, epoch_seed):
                _read_through(self.dataset.path(index))
            self.world.barrier()
        probes = (self._visit(index) for index in self._indices(epoch, epoch_seed))
        residency = sum(probes, Residency())
        self.world.barrier()  # No rank may read a file that another is still to evict.
        return residency

    def _indices(self, epoch: int, epoch_seed: str) -> Iterable[int]:
        rank, ranks, schedule = self.world.local_rank, self.world.local_size, self.schedule
        if self.policy == "outgrow":
            sample = Shuffle(schedule.files, f"cache sample {epoch}")
            return [sample[i] for i in range(rank, min(SAMPLED_FILES, schedule.files), ranks)]
        # Samples in a random order can be of more files than this rank's share of them all.
        if schedule.workload.pattern == "pytorch" and schedule.samples * ranks > schedule.files:
            return range(rank, schedule.files, ranks)
        own = (schedule.extents(self.world.rank, x, epoch_seed) for x in range(schedule.readers))
        return (file for file, _ in groupby(x.file for extents in own for x in extents))

    def _visit(self, index: int) -> Residency:
        path = self.dataset.path(index)
        descriptor = contents.open_data_file(path)
        try:
            with naming(path):
                if self.policy == "evict":
                    pagecache.evict(descriptor)
                return Residency.of(descriptor)
        finally:
            os.close(descriptor)


def _read_through(path: str) -> None:
    buffer = bytearray(MIB)
    with naming(path), open(contents.open_data_file(path), "rb", buffering=0) as file:
        while file.readinto(buffer):
            pass

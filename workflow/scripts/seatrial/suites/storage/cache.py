"""Keep the page cache out of an epoch, or in it, and take evidence of which it was."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from seatrial.core import pagecache
from seatrial.core.files import naming
from seatrial.core.units import MIB
from seatrial.core.world import World
from seatrial.suites.storage import contents
from seatrial.suites.storage.dataset import Dataset, Shape
from seatrial.suites.storage.shuffle import Shuffle

SAMPLED_FILES = 256  # on each host

# "outgrow" is the 5× rule: the dataset is so large that the cache can hold little of it.
Policy = Literal["evict", "outgrow", "warm"]


@dataclass(frozen=True)
class Residency:
    files: int = 0
    probed_bytes: int = 0  # of the files about which the kernel would tell
    resident_bytes: int = 0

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
class CacheKeeper:
    """The ranks of each host share that host's work."""

    policy: Policy
    dataset: Dataset
    shape: Shape
    files: int
    world: World

    def before_epoch(self, epoch: int) -> Residency:
        indices = self._indices(epoch)
        if self.policy == "warm" and epoch == 0:
            for index in indices:
                _read_through(self.dataset.path(index))
            self.world.barrier()
        return sum((self._visit(index, epoch) for index in indices), Residency())

    def _indices(self, epoch: int) -> Sequence[int]:
        rank, ranks = self.world.local_rank, self.world.local_size
        if self.policy != "outgrow":
            return range(rank, self.files, ranks)
        order = Shuffle(self.files, f"cache sample {epoch}")
        return [order[i] for i in range(rank, min(SAMPLED_FILES, self.files), ranks)]

    def _visit(self, index: int, epoch: int) -> Residency:
        path = self.dataset.path(index)
        descriptor = contents.open_data_file(path)
        try:
            with naming(path):
                if epoch == 0 and self.policy != "outgrow":
                    # No readahead: pages still on their way in would escape the eviction.
                    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
                    contents.check_whole(self.shape, path, descriptor)
                if self.policy == "evict":
                    pagecache.evict(descriptor)
                resident = pagecache.resident_bytes(descriptor)
                if resident is None:
                    return Residency(files=1)
                return Residency(1, os.fstat(descriptor).st_size, resident)
        finally:
            os.close(descriptor)


def _read_through(path: str) -> None:
    buffer = bytearray(MIB)
    with naming(path), open(contents.open_data_file(path), "rb", buffering=0) as file:
        while file.readinto(buffer):
            pass

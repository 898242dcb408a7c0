"""Reader threads that stay a bounded number of samples ahead of one accelerator."""

import sys
import threading
from collections.abc import Iterator, Sequence

from seatrial.suites.storage.dataset import Dataset
from seatrial.suites.storage.reader import Reader
from seatrial.suites.storage.schedule import Extent, Schedule, share


class _Lane(threading.Thread):
    """One reader's part of an epoch. It takes the lock only to sleep or to wake the consumer."""

    def __init__(
        self, reader: Reader, dataset: Dataset, extents: Iterator[Extent], samples: int
    ) -> None:
        super().__init__(daemon=True)
        self._reader, self._dataset, self._extents = reader, dataset, extents
        self._samples = samples
        self._changed = threading.Condition(threading.Lock())
        self._allowed = 0
        self._awaited = sys.maxsize
        self._error: BaseException | None = None
        self.arrived = 0

    def run(self) -> None:
        try:
            self._add(0)
            for extent in self._extents:
                for samples in self._reader.read(self._dataset.path(extent.file), extent):
                    self._add(samples)
        except BaseException as error:
            with self._changed:
                self._error = error
                self._changed.notify_all()

    def _add(self, samples: int) -> None:
        self.arrived += samples
        if self.arrived >= self._awaited or self.arrived >= self._allowed:
            with self._changed:
                if self.arrived >= self._awaited:
                    self._changed.notify_all()
                while self._allowed <= self.arrived < self._samples:
                    self._changed.wait()

    def allow(self, samples: int) -> None:
        if samples > self._allowed:
            with self._changed:
                self._allowed = samples
                if samples > self.arrived:
                    self._changed.notify_all()

    def wait_for(self, samples: int) -> None:
        if self.arrived < samples:
            with self._changed:
                self._awaited = samples
                while self.arrived < samples and not self._error:
                    self._changed.wait()
                self._awaited = sys.maxsize
        if self._error:
            raise self._error


class Loader:
    """One epoch of one rank. Its threads read nothing before the first `take`."""

    def __init__(
        self, schedule: Schedule, dataset: Dataset, readers: Sequence[Reader], rank: int, seed: str
    ) -> None:
        self._batch_size = schedule.workload.batch_size
        self._grain = schedule.grain
        self._ahead = schedule.samples_ahead
        self._ahead_at_start = 0 if schedule.is_short else self._ahead - self._batch_size
        self._lanes = [
            _Lane(
                reader,
                dataset,
                schedule.extents(rank, number, seed),
                share(schedule.samples, number, len(readers), self._grain),
            )
            for number, reader in enumerate(readers)
        ]
        for lane in self._lanes:
            lane.start()

    def take(self, step: int) -> None:
        """Wait for a step's batch, then let the readers move on."""
        needed = (step + 1) * self._batch_size
        if step == 0:
            self._allow(needed + max(self._ahead_at_start, 0))
        elif self._ahead < self._batch_size:
            self._allow(needed)
        for number, lane in enumerate(self._lanes):
            lane.wait_for(share(needed, number, len(self._lanes), self._grain))
        self._allow(needed + self._ahead)

    def _allow(self, samples: int) -> None:
        for number, lane in enumerate(self._lanes):
            lane.allow(share(samples, number, len(self._lanes), self._grain))

    def finish(self) -> int:
        """After the last step: the samples that were read."""
        for lane in self._lanes:
            lane.join()
            lane.wait_for(0)  # raises an error that came after its last sample
        return sum(lane.arrived for lane in self._lanes)

"""Reader threads that stay a bounded number of samples ahead of one accelerator.

Every read flushes the processor's caches, so Python code runs several times slower here. Threads
signal through queues written in C, and a step touches only the readers that it concerns.
"""

import itertools
import sys
import threading
from collections.abc import Iterator, Sequence
from queue import SimpleQueue
from time import perf_counter, sleep

from seatrial.suites.storage.dataset.layout import Dataset
from seatrial.suites.storage.training.reader import Reader
from seatrial.suites.storage.training.schedule import Extent, Schedule, share

_EXTENTS_AT_ONCE = 32
# Ranks leave a barrier a few milliseconds apart. Readers that start within that time take the cores
# that the last ranks need, and every rank then waits for those at the next barrier.
_PAUSE_S = 5e-3
_SHORTEST_STEP_TO_PAUSE_IN_S = 0.1


class _ReaderThread(threading.Thread):
    """One reader's part of an epoch."""

    def __init__(
        self, reader: Reader, dataset: Dataset, extents: Iterator[Extent], samples: int
    ) -> None:
        super().__init__(daemon=True)
        self._reader, self._dataset, self._extents = reader, dataset, extents
        self._samples = samples
        self._awaited = sys.maxsize
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        self._error: BaseException | None = None
        self.permits: SimpleQueue[int] = SimpleQueue()  # rising limits on `arrived`
        self.arrived = 0

    def run(self) -> None:
        try:
            allowed = self.permits.get() if self._samples else 0
            while extents := list(itertools.islice(self._extents, _EXTENTS_AT_ONCE)):
                for path, extent in [(self._dataset.path(x.file), x) for x in extents]:
                    for samples in self._reader.read(path, extent):
                        self.arrived += samples
                        if self.arrived >= self._awaited:
                            self._wakeups.put(None)
                        while allowed <= self.arrived < self._samples:
                            allowed = self.permits.get()
        except BaseException as error:
            self._error = error
            self._wakeups.put(None)

    def wait_for(self, samples: int) -> None:
        if self.arrived < samples:
            self._awaited = samples
            while self.arrived < samples and not self._error:
                self._wakeups.get()  # It may be left over from an earlier wait.
            self._awaited = sys.maxsize
        if self._error:
            raise self._error


class Loader:
    """One epoch of one rank. Its threads read nothing before the first `take`."""

    worker_cpu_s, worker_memory_bytes = 0.0, 0  # Threads count as the rank itself.

    def __init__(
        self, schedule: Schedule, dataset: Dataset, readers: Sequence[Reader], rank: int, seed: str
    ) -> None:
        self._batch_size = schedule.workload.batch_size
        self._grain = schedule.grain
        self._ahead = schedule.samples_ahead
        self._ahead_at_start = 0 if schedule.is_short else self._ahead - self._batch_size
        self._held, self._samples = schedule.held_samples, schedule.samples
        self._allowed = self._needed = 0
        self._may_pause = schedule.workload.step_time_s >= _SHORTEST_STEP_TO_PAUSE_IN_S
        self._threads = [
            _ReaderThread(
                reader,
                dataset,
                schedule.extents(rank, number, seed),
                share(schedule.samples, number, len(readers), self._grain),
            )
            for number, reader in enumerate(readers)
        ]
        for thread in self._threads:
            thread.start()

    def take(self, step: int) -> float:
        """Wait for a step's batch, then let the readers move on."""
        before, needed = self._needed, (step + 1) * self._batch_size + self._held
        needed = self._needed = needed if needed < self._samples else self._samples
        if step == 0:
            self._allow(needed + max(self._ahead_at_start, 0))
        elif self._allowed < needed:
            self._allow(needed)
        for thread, samples in self._shares(before, needed):
            thread.wait_for(samples)
        arrived = perf_counter()
        if self._may_pause and self._has_batch_from(needed):  # never when reads are behind
            sleep(_PAUSE_S)
        self._allow(needed + self._ahead)
        return arrived

    def _has_batch_from(self, start: int) -> bool:
        shares = self._shares(start, start + self._batch_size)
        return all(thread.arrived >= samples for thread, samples in shares)

    def _allow(self, total: int) -> None:
        if total > self._allowed:
            for thread, samples in self._shares(self._allowed, total):
                thread.permits.put(samples)
            self._allowed = total

    def _shares(self, start: int, stop: int) -> Iterator[tuple[_ReaderThread, int]]:
        """The threads that read any of these samples, each with its share of all before `stop`."""
        readers, grain = len(self._threads), self._grain
        for turn in range(start // grain, -(-stop // grain))[:readers]:
            yield self._threads[turn % readers], share(stop, turn % readers, readers, grain)

    def finish(self) -> int:
        """Call after the last step. Returns the number of samples read."""
        for thread in self._threads:
            thread.join()
            thread.wait_for(0)  # raises an error that came after its last sample
        return sum(thread.arrived for thread in self._threads)

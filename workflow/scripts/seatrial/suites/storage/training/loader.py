"""Reader threads that stay a bounded number of samples ahead of one accelerator.

Every read flushes the processor's caches, so Python code runs several times slower here. Threads
signal through queues written in C, and a step touches only the readers that it concerns.
"""

import itertools
import threading
from collections.abc import Iterator, Sequence
from queue import SimpleQueue
from time import perf_counter

from seatrial.suites.storage.dataset.layout import Dataset
from seatrial.suites.storage.training.reader import Reader
from seatrial.suites.storage.training.schedule import Extent, Schedule, share

_EXTENTS_AT_ONCE = 32


class _Turns:
    """Which of a rank's samples each reader reads, and which step needs them."""

    def __init__(self, schedule: Schedule) -> None:
        self.batch_size, self.samples = schedule.workload.batch_size, schedule.samples
        self._readers, self._grain = schedule.readers, schedule.grain
        self._held = schedule.held_samples

    def needed(self, step: int) -> int:
        """The samples that must have arrived before this step."""
        return min((step + 1) * self.batch_size + self._held, self.samples)

    def share(self, samples: int, reader: int) -> int:
        return share(samples, reader, self._readers, self._grain)

    def readers_of(self, start: int, stop: int) -> list[int]:
        if start == stop:
            return []
        turns = range(start // self._grain, -(-stop // self._grain))[: self._readers]
        return [turn % self._readers for turn in turns]

    def deliveries(self, reader: int) -> Iterator[int]:
        """For each step that needs samples of this reader: how many it has read by then."""
        count, total = 0, self.share(self.samples, reader)
        while count < total:
            turn, within = divmod(count, self._grain)
            position = (turn * self._readers + reader) * self._grain + within
            step = max(position - self._held, 0) // self.batch_size
            yield (count := self.share(self.needed(step), reader))


class _ReaderThread(threading.Thread):
    """One reader's part of an epoch."""

    def __init__(
        self, reader: Reader, dataset: Dataset, extents: Iterator[Extent], deliveries: Iterator[int]
    ) -> None:
        super().__init__(daemon=True)
        self._reader, self._dataset, self._extents = reader, dataset, extents
        self._deliveries = deliveries
        self.permits: SimpleQueue[int] = SimpleQueue()  # rising limits on `arrived`
        self.delivered: SimpleQueue[float | BaseException] = SimpleQueue()  # when, for each step
        self.arrived = 0
        self.reading_s = 0.0

    def run(self) -> None:
        try:
            self._read()
        except BaseException as error:
            self.delivered.put(error)

    def _read(self) -> None:
        reader, permits, delivered = self._reader, self.permits, self.delivered
        if not (due := next(self._deliveries, 0)):
            return
        allowed, arrived = permits.get(), 0
        since = perf_counter()
        reader.samples_wanted = min(due, allowed)
        while extents := list(itertools.islice(self._extents, _EXTENTS_AT_ONCE)):
            for path, extent in [(self._dataset.path(x.file), x) for x in extents]:
                for samples in reader.read(path, extent):
                    now = perf_counter()
                    self.arrived = arrived = arrived + samples
                    self.reading_s += now - since
                    since = now
                    while 0 < due <= arrived:
                        delivered.put(now)
                        due = next(self._deliveries, 0)
                    while due and allowed <= arrived:
                        allowed = permits.get()
                        since = perf_counter()
                    reader.samples_wanted = min(due, allowed) - arrived


class Loader:
    """One epoch of one rank. Its threads read nothing before the first `take`."""

    worker_cpu_s, worker_memory_bytes = 0.0, 0  # Threads count as the rank itself.

    def __init__(
        self, schedule: Schedule, dataset: Dataset, readers: Sequence[Reader], rank: int, seed: str
    ) -> None:
        self._turns = turns = _Turns(schedule)
        self._ahead = schedule.samples_ahead
        self._allowed = self._taken = 0
        self._threads = [
            _ReaderThread(
                reader, dataset, schedule.extents(rank, number, seed), turns.deliveries(number)
            )
            for number, reader in enumerate(readers)
        ]
        for thread in self._threads:
            thread.start()

    def take(self, step: int) -> float:
        """Wait for a step's batch, then let the readers move on."""
        turns, arrived = self._turns, 0.0
        needed = turns.needed(step)
        if step == 0:
            self._allow(needed + max(self._ahead - turns.batch_size, 0))
        elif self._allowed < needed:
            self._allow(needed)
        for reader in turns.readers_of(self._taken, needed):
            if isinstance(delivered := self._threads[reader].delivered.get(), BaseException):
                raise delivered
            arrived = max(arrived, delivered)
        self._taken = needed
        self._allow(needed + self._ahead)
        return arrived

    def _allow(self, total: int) -> None:
        if total > self._allowed:
            for reader in self._turns.readers_of(self._allowed, total):
                self._threads[reader].permits.put(self._turns.share(total, reader))
            self._allowed = total

    def reading_s(self) -> float:
        return max(thread.reading_s for thread in self._threads)

    def finish(self) -> int:
        """Call after the last step. Returns the number of samples read."""
        for thread in self._threads:
            thread.join()
            # An error may come after its last sample.
            if thread.delivered.qsize() and isinstance(x := thread.delivered.get(), BaseException):
                raise x
        return sum(thread.arrived for thread in self._threads)

"""One rank's epochs: its loader, the timed loop, and what happens between epochs."""

import resource
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from seatrial.core.config.units import KIB
from seatrial.core.execution.world import World
from seatrial.core.result import now
from seatrial.core.system import machine
from seatrial.suites.storage.dataset.layout import Dataset
from seatrial.suites.storage.training.cache import Residency
from seatrial.suites.storage.training.epoch import run_epoch, sharpen_sleep
from seatrial.suites.storage.training.histogram import merged
from seatrial.suites.storage.training.loader import Loader
from seatrial.suites.storage.training.metrics import Epoch, RankRecord
from seatrial.suites.storage.training.reader import Reader
from seatrial.suites.storage.training.schedule import Schedule

if TYPE_CHECKING:
    from seatrial.suites.storage.training.torch_loader import TorchLoader


def feed(
    schedule: Schedule,
    dataset: Dataset,
    world: World,
    seed: int,
    before_epoch: Callable[[int, str], Residency] = lambda epoch, epoch_seed: Residency(),
    after_epoch: Callable[[int], None] = lambda epoch: None,
) -> RankRecord:
    chosen = schedule.workload
    count = 1 if chosen.loader == "pytorch" else schedule.readers
    readers = [Reader(chosen, schedule.transfer_bytes) for _ in range(count)]
    sharpen_sleep()
    epochs: list[Epoch] = []
    worker_bytes = 0
    for epoch in range(chosen.epochs):
        epoch_seed = schedule.epoch_seed(seed, epoch)
        residency = before_epoch(epoch, epoch_seed)
        loader = _loader(schedule, dataset, readers, world.rank, epoch_seed)
        timing = run_epoch(loader, world, schedule)
        ended, samples = now().timestamp(), loader.finish()
        timing = replace(timing, cpu_s=timing.cpu_s + loader.worker_cpu_s)
        worker_bytes = max(worker_bytes, loader.worker_memory_bytes)
        size_bytes = sum(r.bytes_read for r in readers) - sum(e.size_bytes for e in epochs)
        epochs.append(Epoch(timing, samples, size_bytes, residency, ended))
        if world.rank == 0:
            print(f"epoch {epoch + 1} of {chosen.epochs}: {timing.elapsed_s:.1f} s", flush=True)
        after_epoch(epoch)
    reads, opens = zip(*(reader.latencies() for reader in readers), strict=True)
    own_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * KIB
    return RankRecord(
        host=world.host,
        cpus=machine.usable_cpus(),
        peak_memory_bytes=max(own_bytes, worker_bytes),
        epochs=epochs,
        read_latency=merged(reads),
        open_latency=merged(opens),
    )


def _loader(
    schedule: Schedule, dataset: Dataset, readers: list[Reader], rank: int, epoch_seed: str
) -> "Loader | TorchLoader":
    if schedule.workload.loader != "pytorch":
        return Loader(schedule, dataset, readers, rank, epoch_seed)
    from seatrial.suites.storage.training.torch_loader import TorchLoader

    return TorchLoader(schedule, dataset, readers[0], rank, epoch_seed)

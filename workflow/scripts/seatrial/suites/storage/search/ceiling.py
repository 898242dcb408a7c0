"""The client's ceiling: the same ranks and readers, with files in memory in place of storage."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from seatrial.core.benchmark import Job
from seatrial.core.config.units import GIB, MIB
from seatrial.core.execution.world import World
from seatrial.core.files import naming
from seatrial.core.result import Check, Conditions, Measurement, Outcome
from seatrial.suites.storage.dataset import contents
from seatrial.suites.storage.dataset.layout import Dataset, Layout, Shape
from seatrial.suites.storage.formats.noise import Noise
from seatrial.suites.storage.specs import TrainingRun
from seatrial.suites.storage.training import evidence, metrics, sizing
from seatrial.suites.storage.training.feed import feed
from seatrial.suites.storage.training.schedule import Schedule
from seatrial.suites.storage.training.workloads import Workload

_MEMORY = Path("/dev/shm")
_POOL_BYTES, _MAX_POOL_FILES = 512 * MIB, 256  # on each host; more than a CPU's caches hold
_FLAT_OUT_BYTES, _FLAT_OUT_STEPS = 2 * GIB, (4, 1000)  # of each rank
_DOUBTFUL_AU = 95


@dataclass(frozen=True)
class _Pool(Dataset):
    """A dataset of any size whose indices all map to a few open files."""

    descriptors: tuple[int, ...]

    def path(self, index: int) -> str:
        return f"/proc/self/fd/{self.descriptors[index % len(self.descriptors)]}"


@contextmanager
def _pool(shape: Shape, world: World) -> Iterator[_Pool]:
    """The files are unlinked once every rank has them open, so no crash leaves them behind."""
    sides = (shape.side, shape.side)
    count = min(max(_POOL_BYTES // contents.file_bytes(shape, sides), 1), _MAX_POOL_FILES)
    prefix = f"seatrial-{world.broadcast(secrets.token_hex(4))}-{world.host}"
    paths = [_MEMORY / f"{prefix}-{number}" for number in range(count)]
    with ExitStack() as opened:
        descriptors = tuple(os.open(path, os.O_RDWR | os.O_CREAT, 0o600) for path in paths)
        for descriptor in descriptors:
            opened.callback(os.close, descriptor)
        world.barrier()
        noise = Noise(shape.digest)
        for number in range(world.local_rank, count, world.local_size):
            paths[number].unlink()
            with naming(paths[number]), open(descriptors[number], "wb", closefd=False) as file:
                contents.write(file, shape, sides, noise.stream(number))
        world.barrier()
        yield _Pool(_MEMORY, Layout(total=count, subfolders=0, format=shape.format), descriptors)


def measure(job: Job, world: World) -> Outcome | None:
    run = job.spec.settings_as(TrainingRun)
    given = run.workload
    per_file = min(given.samples_per_file, max(int(_POOL_BYTES // given.sample_bytes), 1))
    run = run.changed(samples_per_file=per_file, direct=False, epochs=1)
    least, most = _FLAT_OUT_STEPS
    flat_steps = min(max(int(_FLAT_OUT_BYTES / given.batch_size / given.sample_bytes), least), most)
    checks: list[Check] = []

    def read(pool: _Pool, chosen: Workload, steps: int) -> metrics.Rates:
        schedule = Schedule(chosen, sizing.files_to_fill(chosen, world.size, steps), steps)
        rates = None
        if records := world.gather(feed(schedule, pool, world, seed=0)):
            checks[:] = evidence.check_work(schedule, run.place.shape, records)
            compute_s = (steps - 1) * chosen.step_time_s
            rates = metrics.rates([record.epochs for record in records], compute_s)
        return world.broadcast(rates)

    paced_steps = sizing.steps_per_epoch(given, world.size, given.files or 0)
    with _pool(run.place.shape, world) as pool:
        aus = [read(pool, run.workload, paced_steps).au]
        if aus[0] < _DOUBTFUL_AU:  # One stall of the host must not put the blame on the client.
            aus += [read(pool, run.workload, paced_steps).au for _ in range(2)]
        flat_out = read(pool, run.changed(step_time_s=0).workload, flat_steps)
    if world.rank:
        return None
    conditions: Conditions = {"model": run.model, "accelerators": world.size, "data": "in memory"}
    of_client = partial(Measurement, better="higher", role="context", conditions=conditions)
    copied = "The client's ceiling was measured with buffered reads, so direct reads can exceed it."
    return Outcome(
        checks=tuple(checks),
        warnings=(copied,) if given.direct else (),
        measurements=(
            of_client(metric="client_au", value=median(aus), unit="%"),
            of_client(metric="client_ceiling", value=flat_out.bytes_per_second, unit="B/s"),
        ),
    )

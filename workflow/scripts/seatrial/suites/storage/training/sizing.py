"""How many files a run needs, how many steps it makes of them, and how long that takes."""

from seatrial.core.config.units import counted
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import Cost
from seatrial.suites.storage.dataset.layout import Shape
from seatrial.suites.storage.training.workloads import Workload

MEMORY_MULTIPLE = 5
RULE_STEPS = 500
PROBE_S = 30  # the least that a probe of a search should last at full scale
_FILES_PER_SUBFOLDER = 10_000
# The rates a second that `seatrial plan` assumes of a healthy node.
_WRITTEN_BYTES, _WRITTEN_FILES, _READ_BYTES = 1e9, 500, 25e9
_START_S = 10


# Both rules round down, as MLPerf's tool does, so resnet50 can run 497 steps at its minimum.
def files_for_memory(shape: Shape, total_memory_bytes: int) -> int:
    return int(MEMORY_MULTIPLE * total_memory_bytes // shape.nominal_file_bytes)


def files_for_steps(shape: Shape, accelerators: int, batch_size: int) -> int:
    return RULE_STEPS * accelerators * batch_size // shape.samples_per_file


def files_by_rules(shape: Shape, accelerators: int, batch_size: int, memory_bytes: int) -> int:
    """`memory_bytes` is that of all the hosts together."""
    return max(
        files_for_memory(shape, memory_bytes), files_for_steps(shape, accelerators, batch_size)
    )


def files_to_fill(workload: Workload, accelerators: int, steps: int) -> int:
    return -(-steps * accelerators * workload.batch_size // workload.samples_per_file)


def subfolders_for(files: int) -> int:
    return files // _FILES_PER_SUBFOLDER


def steps_per_epoch(workload: Workload, accelerators: int, files: int) -> int:
    """The same for every rank, however the files divide; the remainder is left unread."""
    steps = files * workload.samples_per_file // (workload.batch_size * accelerators)
    # Utilization leaves out the first step, so one step would measure nothing.
    if steps < 2:
        raise SeatrialError(
            f"Too few files: {files:,} make {counted(steps, 'step')} for "
            f"{counted(accelerators, 'accelerator')} "
            f"with batches of {workload.batch_size}, and a run needs two. Set "
            f"dataset.num_files_train to {files_to_fill(workload, accelerators, 2):,} or more."
        )
    return min(steps, workload.step_limit or steps)


def datagen_cost(shape: Shape, nodes: int, files: int) -> Cost:
    size_bytes = round(files * shape.nominal_file_bytes)
    seconds = max(size_bytes / _WRITTEN_BYTES, files / _WRITTEN_FILES) / nodes
    return Cost(seconds=_START_S + seconds, files=files, size_bytes=size_bytes)


def search_cost(workload: Workload, accelerators: int, nodes: int, files: int) -> Cost:
    """A dozen probes, and two whole runs at eight times the first count."""
    run_s = training_cost(workload, accelerators, nodes, files).seconds
    probe_s = min(run_s, _START_S + max(RULE_STEPS * workload.step_time_s, PROBE_S))
    return Cost(seconds=12 * probe_s + 2 * max(run_s / 8, probe_s))


def checkpoint_seconds(size_bytes: int, nodes: int, passes: int, pause_s: float) -> float:
    """`size_bytes` is that of one checkpoint. `passes` counts writes and reads."""
    return _START_S + passes * (pause_s + size_bytes / nodes / _WRITTEN_BYTES)


def training_cost(workload: Workload, accelerators: int, nodes: int, files: int) -> Cost:
    step_bytes = accelerators * workload.batch_size * workload.sample_bytes
    step_s = max(workload.step_time_s, step_bytes / nodes / _READ_BYTES)
    steps = workload.epochs * steps_per_epoch(workload, accelerators, files)
    return Cost(seconds=_START_S + steps * step_s)

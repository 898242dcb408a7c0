"""How many files a run needs, and how many steps it makes of them."""

from seatrial.core.errors import SeatrialError
from seatrial.suites.storage.dataset import Shape
from seatrial.suites.storage.workloads import Workload

MEMORY_MULTIPLE = 5
RULE_STEPS = 500
_FILES_PER_SUBFOLDER = 10_000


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
            f"Too few files: {files:,} make {steps} step(s) for {accelerators} accelerator(s) "
            f"with batches of {workload.batch_size}, and a run needs two. Set "
            f"dataset.num_files_train to {files_to_fill(workload, accelerators, 2):,} or more."
        )
    return min(steps, workload.step_limit or steps)

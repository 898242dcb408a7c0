"""A dataset that another program generated is checked and read, and never changed."""

import os

from seatrial.core.config.units import format_bytes
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.world import World
from seatrial.core.result import Check
from seatrial.suites.storage.dataset import contents
from seatrial.suites.storage.dataset.layout import Dataset, Shape


def adopt(dataset: Dataset, shape: Shape, files: int, world: World) -> tuple[int, Check]:
    """Check that the first `files` files fit the workload, and return their total size."""
    advice = (
        "Seatrial did not generate this dataset, so it leaves it alone: generate it again, "
        "or set dataset.data_folder to an empty folder."
    )
    if dataset.layout.total < files:
        raise SeatrialError(
            f"Too few files: {dataset.root} holds {dataset.layout.total:,} and the run needs "
            f"{files:,}. {advice}"
        )
    if world.local_rank == 0:
        dataset.refresh_folders()
    world.barrier()
    size_bytes = 0
    for index in range(world.rank, files, world.size):
        try:
            size_bytes += os.stat(dataset.path(index)).st_size
        except FileNotFoundError as error:
            raise SeatrialError(f"The data file {error.filename} is missing. {advice}") from None
    (size_bytes,) = world.sums(size_bytes)
    low, high = contents.mean_file_bytes_range(shape, files)
    sizes = (
        f"{files:,} files of {format_bytes(size_bytes / files)} on average, where the workload "
        f"calls for {format_bytes(shape.nominal_file_bytes)}"
    )
    if not low <= size_bytes / files <= high:
        raise SeatrialError(f"{dataset.root} holds {sizes}. {advice}")
    return size_bytes, Check(name="every file is there, at a fitting size", evidence=sizes)

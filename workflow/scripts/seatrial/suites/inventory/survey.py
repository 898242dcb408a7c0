"""The inventory of one node: its fingerprint, and the facts that are too fluid to be in one."""

from pathlib import Path

import mpi4py
import psutil

from seatrial.core import machine
from seatrial.core.benchmark import Job
from seatrial.core.errors import SeatrialError
from seatrial.core.fingerprint import fingerprint
from seatrial.core.result import Outcome
from seatrial.suites.inventory.cases import Survey


def measure(job: Job) -> Outcome:
    data_dir = job.spec.settings_as(Survey).data_dir
    # The file system of the folder above would be a wrong answer that looks right.
    if data_dir and not Path(data_dir).is_dir():
        raise SeatrialError(
            f"The data folder {data_dir} does not exist on {machine.node_name()}, or is not a "
            "folder. Mount or create it, or correct storage.data_dir."
        )
    details = fingerprint() | {
        "memory_bytes": psutil.virtual_memory().total,
        "file_system": machine.file_system(Path(data_dir)) if data_dir else None,
        "mpi_library": _mpi_library(),
    }
    return Outcome(details=details)


def _mpi_library() -> str | None:
    mpi4py.rc.initialize = False  # Asking for the version needs no launcher.
    try:
        from seatrial.core.world import library
    except (ImportError, RuntimeError):
        return None
    return library()

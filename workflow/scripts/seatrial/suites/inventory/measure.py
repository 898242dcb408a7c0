"""The inventory of one node: its fingerprint, and facts that change too often to be part of it."""

from pathlib import Path
from typing import Any

import mpi4py

from seatrial.core.benchmark import Job
from seatrial.core.errors import Defect, SeatrialError
from seatrial.core.result import Check, Outcome
from seatrial.core.system import machine
from seatrial.core.system.fingerprint import fingerprint, hardware
from seatrial.core.system.gpus import gpu_types
from seatrial.core.system.hung_mounts import require_answers
from seatrial.core.system.rail_choice import choose
from seatrial.suites.inventory.identity import identity
from seatrial.suites.inventory.settings import Expect
from seatrial.suites.inventory.specs import InventorySettings


def measure(job: Job) -> Outcome:
    settings = job.spec.settings_as(InventorySettings)
    data_dir = settings.data_dir
    require_answers([data_dir] if data_dir else [])
    # Otherwise the parent folder's file system would be reported as the data's.
    if data_dir and not Path(data_dir).is_dir():
        raise SeatrialError(
            f"The data folder {data_dir} does not exist on {job.node}, or is not a "
            "folder. Mount or create it, or correct storage.data_dir."
        )
    details: dict[str, Any] = hardware(fingerprint()) | {
        "hostname": machine.node_name(),
        "file_system": machine.file_system(Path(data_dir)) if data_dir else None,
        "gpu_types": gpu_types(),
        "mpi_library": _mpi_library(),
    }
    details["identity"] = identity([gpu["bus_id"] for gpu in details["gpus"]])
    expect = dict(settings.expect)
    rails = str(expect.pop("rails")).split(",") if "rails" in expect else []
    details["rails"] = choose(details["rdma_ports"], rails).summary()
    expected = Expect.model_validate(expect)
    if shortfall := expected.shortfall(job.node, details, rails):
        _log_what_is_there(details)
        raise SeatrialError(shortfall, Defect("missing hardware", (job.node,)))
    check = Check(name="it has what cluster.expect names", evidence=", ".join(settings.expect))
    doubts = tuple(expected.doubts(details, rails))
    return Outcome(checks=(check,) if settings.expect else (), warnings=doubts, details=details)


def _log_what_is_there(details: dict[str, Any]) -> None:
    """A node that lacks a part gets no result, and its vendor still asks for serial numbers."""
    known = details["identity"]
    for name, facts in {"This node": known["node"], **known["gpus"], **known["adapters"]}.items():
        if facts:
            print(f"{name}: {', '.join(f'{key} {fact}' for key, fact in facts.items())}")


def _mpi_library() -> str | None:
    mpi4py.rc.initialize = False  # Asking for the version needs no launcher.
    try:
        from seatrial.core.execution.world import library
    except (ImportError, RuntimeError):
        return None
    return library()

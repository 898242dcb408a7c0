"""The datasize step: how many files a dataset needs for every run that reads it."""

from pathlib import Path

from seatrial.core.benchmark import Job
from seatrial.core.config.units import GIB, format_bytes
from seatrial.core.execution.case_files import load_output
from seatrial.core.plan import RESULT, inventory_folder
from seatrial.core.result import Outcome
from seatrial.suites.storage.specs import DatasetRequest
from seatrial.suites.storage.table import DATASIZE
from seatrial.suites.storage.training import sizing


def measure(job: Job) -> Outcome:
    request = job.spec.settings_as(DatasetRequest)
    shape = request.place.shape
    memories = [request.host_memory_bytes or inventory_memory_bytes(job, x) for x in job.spec.nodes]
    runs = []
    for demand in request.demands:
        memory_bytes = sum(memories[: demand.nodes])
        asked = (demand.accelerators, demand.batch_size)
        by_rules = sizing.files_by_rules(shape, *asked, memory_bytes)
        runs.append(
            {
                "accelerators": demand.accelerators,
                "memory_bytes": memory_bytes,
                "files": demand.files or by_rules,
                "files_by_rules": by_rules,
                "files_for_memory": sizing.files_for_memory(shape, memory_bytes),
                "files_for_steps": sizing.files_for_steps(shape, *asked),
            }
        )
    files = max(run["files"] for run in runs)
    size_bytes = round(files * shape.nominal_file_bytes)
    print(f"{files:,} files, about {format_bytes(size_bytes)}")
    return Outcome(details={"files": files, "size_bytes": size_bytes, "runs": runs})


def inventory_memory_bytes(job: Job, node: str) -> int:
    inventory = load_output(job.campaign_dir / inventory_folder(node) / RESULT)
    return int(inventory.details["memory_gib"]) * GIB


def files_requested(request: DatasetRequest, campaign_dir: Path) -> int:
    if request.files:
        return request.files
    return int(load_output(campaign_dir / str(request.datasize) / DATASIZE.output).details["files"])

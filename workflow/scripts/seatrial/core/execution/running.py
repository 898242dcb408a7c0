"""Marks an attempt as in progress, so that a killed one is still logged."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from seatrial.core.attempts import Attempt, append_attempt
from seatrial.core.document import Document
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import nccl_logs
from seatrial.core.execution.handover import Handover
from seatrial.core.files import write_whole
from seatrial.core.plan import RESULT
from seatrial.core.result import Result
from seatrial.core.system.machine import node_name

RUNNING = ".running"  # the scratch folder of an attempt that has not ended
IN_ALLOCATION = "SEATRIAL_IN_ALLOCATION"  # set where cases are steps of a job that the user holds
_MARKER = "attempt.json"
KILLED = "It was killed, or its machine went down, before it could finish."


class Running(Document):
    attempt: Attempt
    host: str  # of its supervisor
    pid: int
    slurm_job: str | None
    output: str = RESULT

    def is_alive_here(self) -> bool:
        with suppress(psutil.Error):
            words = psutil.Process(self.pid).cmdline() if self.host == node_name() else ()
            return "measure" in words or "batch" in words
        return False


def own_job(environment: Mapping[str, str]) -> str | None:
    """The SLURM job that a supervisor was submitted as. The user's allocation is not one."""
    return None if IN_ALLOCATION in environment else environment.get("SLURM_JOB_ID")


def mark_running(output: Path, attempt: Attempt) -> None:
    job = own_job(os.environ)
    marker = Running(
        attempt=attempt, host=node_name(), pid=os.getpid(), slurm_job=job, output=output.name
    )
    write_whole(output.parent / RUNNING / _MARKER, marker.text())


def running(folder: Path) -> Running | None:
    try:
        return Running.load(folder / RUNNING / _MARKER)
    except FileNotFoundError:
        return None


def with_result(attempt: Attempt, result: Result) -> Attempt:
    ending = {"status": result.status, "cause": result.reason, "defect": None, "cut_short": False}
    faults = tuple(warning for warning in result.health if warning.is_fault)
    finished = result.provenance.finished
    return attempt.model_copy(update={"finished": finished, "faults": faults, **ending})


def concluded(attempt: Attempt, output: Path) -> Attempt:
    """An attempt that was cut short still succeeded if its result was written by then."""
    with suppress(OSError, SeatrialError):
        if (result := Result.load(output)).provenance.started == attempt.started:
            return with_result(attempt, result)
    return attempt


def settle(folder: Path, cause: str = KILLED) -> bool:
    """Log the attempt of a supervisor that is gone. Returns whether there was one."""
    if marker := running(folder):
        handover = Handover(folder / RUNNING)
        ending = handover.defect() or {"cause": cause, "cut_short": True}
        attempt = handover.with_health(marker.attempt.model_copy(update=ending))
        nccl_logs.keep(folder / RUNNING, folder, attempt.started)
        append_attempt(folder, concluded(attempt, folder / marker.output))
    shutil.rmtree(folder / RUNNING, ignore_errors=True)
    return bool(marker)

"""Allow one driver at a time, and end the jobs that an earlier driver left running."""

import errno
import fcntl
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from seatrial.campaign.site import job_prefix
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import process, slurm, slurm_jobs
from seatrial.core.execution.case_files import refresh_campaign, refresh_case
from seatrial.core.execution.running import RUNNING, own_job, running, settle
from seatrial.core.files import make_folder, naming
from seatrial.core.system import shared_names
from seatrial.core.system.machine import node_name

# In the environment of a campaign's driver and of all that it starts.
RESULTS_VARIABLE = "SEATRIAL_RESULTS"
_LOCK = ".driver.lock"
_CANCEL_S, _PROMPT_S = 300, 3
_SUPERVISORS = (["-m", "seatrial", "measure"], ["-m", "seatrial", "batch"])


def take_over(folder: Path) -> None:
    """Lock the campaign. The lock ends with this process, so a crash leaves none behind."""
    shared_names.refresh(folder, _LOCK)
    make_folder(folder)
    with naming(folder / _LOCK):
        descriptor = os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            # Not flock, which on GPFS holds only against drivers on the same node.
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EACCES):
                raise SeatrialError(
                    f"{folder} cannot be locked against a second driver: {error.strerror}. Work "
                    "on a file system with POSIX locks; Lustre needs the mount option flock."
                ) from None
            holder = os.read(descriptor, 200).decode(errors="replace") or "another driver"
            raise SeatrialError(
                f"{folder} is in use by {holder}. Wait for it, or end it."
            ) from None
        os.ftruncate(descriptor, 0)
        os.write(descriptor, f"process {os.getpid()} on {node_name()}".encode())
        os.fsync(descriptor)  # for a second driver on another node to read


def driver_of(folder: Path) -> str:
    """The process that drives the campaign now, if any. Not for that process itself to ask."""
    shared_names.refresh(folder, _LOCK)
    with suppress(OSError), (folder / _LOCK).open("rb") as lock:
        try:
            os.lockf(lock.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return lock.read(200).decode(errors="replace") or "another driver"
    return ""


def supervisors(folder: Path) -> list[psutil.Process]:
    """The processes on this machine that supervise a case of this campaign for a driver."""
    return _started_here(folder, lambda words: words[2:5] in _SUPERVISORS)


def _started_here(folder: Path, is_wanted: Callable[[list[str]], bool]) -> list[psutil.Process]:
    found = []
    for candidate in psutil.process_iter():
        with suppress(psutil.Error):
            results = candidate.environ().get(RESULTS_VARIABLE)
            if (
                results
                and is_wanted(candidate.cmdline())
                and not own_job(candidate.environ())
                and Path(candidate.cwd(), results).resolve() == folder.resolve()
            ):
                found.append(candidate)
    return found


def end_jobs(folder: Path, *, on_slurm: bool) -> int:
    """End what still runs for the campaign, and record it. Gives the number of jobs ended."""
    refresh_campaign(folder)
    markers = {path.parent: running(path.parent) for path in folder.glob(f"*/*/{RUNNING}")}
    local = supervisors(folder)
    process.end(local, grace_s=30)
    ended = len(local)
    # A rank that is stopped outlasts the signal with which a killed supervisor's launcher ends it.
    process.end(_started_here(folder, lambda words: "seatrial.cli.rank" in words), grace_s=2)
    if on_slurm or any(marker and marker.slurm_job for marker in markers.values()):
        ended += _cancel(job_prefix(folder))
    for case in markers:
        refresh_case(case)
        left = running(case)
        if left and not left.slurm_job and (left.host != node_name() or left.is_alive_here()):
            raise SeatrialError(
                f"{case} was started by process {left.pid} on {left.host}, and has not ended. End "
                f"that process or, if it is gone, delete {case / RUNNING}."
            )
        settle(case)
    return ended


def _waits_only_for_the_dead(job: slurm_jobs.Job, nodes: Mapping[str, slurm.Node]) -> bool:
    """Such a job stays COMPLETING until SLURM gives up on them.

    Its supervisor must be known to have ended, as on a node that is merely mute it may yet write.
    """
    if job.state != "COMPLETING":
        return False
    host, held = slurm.placement(job.id)
    return bool(held) and host not in held and all(x in nodes and nodes[x].is_down for x in held)


def _cancel(prefix: str) -> int:
    if not (jobs := slurm_jobs.unfinished(prefix)):
        return 0
    slurm_jobs.cancel(job.id for job in jobs)
    deadline = time.monotonic() + _CANCEL_S
    patience = time.monotonic() + _PROMPT_S
    while left := slurm_jobs.unfinished(prefix):
        if time.monotonic() > patience:
            if all(map(partial(_waits_only_for_the_dead, nodes=slurm.nodes()), left)):
                break
            patience = time.monotonic() + _PROMPT_S
        if time.monotonic() > deadline:
            raise SeatrialError(
                f"The SLURM jobs {', '.join(job.id for job in left)} were cancelled and have not "
                "ended. Have their stuck nodes set to DOWN, and run again."
            )
        time.sleep(0.5)
    return len(jobs)

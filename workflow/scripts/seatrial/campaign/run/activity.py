"""What a campaign has running or queued at this moment, as seen from outside its driver."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import psutil

from seatrial.campaign.run import orphans
from seatrial.campaign.run.job_queue import name_ending
from seatrial.campaign.run.progress import ON_NODES
from seatrial.campaign.run.schedule import SCHEDULE, Schedule, stored_schedule
from seatrial.campaign.run.tally import Tally
from seatrial.campaign.site import job_prefix
from seatrial.core.attempts import ATTEMPTS
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import slurm_jobs
from seatrial.core.execution.case_files import refresh_case
from seatrial.core.execution.running import KILLED, Running, running
from seatrial.core.system import shared_names
from seatrial.core.system.machine import node_name


@dataclass
class Activity:
    driver: str  # its process, if one is alive
    schedule: Schedule | None  # None during the preflight, or if an older release ran last
    jobs: list[slurm_jobs.Job] | None = None  # None: SLURM was not asked, or did not answer
    slurm_error: str = ""
    # When each running case began. None: its job has begun, and is still starting the case.
    running: dict[str, datetime | None] = field(default_factory=dict)
    queued: dict[str, slurm_jobs.Job] = field(default_factory=dict)  # by case
    checks: list[slurm_jobs.Job] = field(default_factory=list)  # the preflight's or health check's


def look(folder: Path, tally: Tally) -> Activity:
    """Bring the tally's states up to this moment.

    A case's own files are not enough. They tell nothing of a job that is queued, starting, or
    between two cases, and a shared file system may show them late. So this also asks SLURM, and
    looks for the supervisors on this machine.
    """
    shared_names.refresh(folder, SCHEDULE)
    found = Activity(orphans.driver_of(folder), stored_schedule(folder))
    markers = {name: marker for name in tally.cases if (marker := _marker(folder / name))}
    may_have_jobs = found.schedule.uses_slurm if found.schedule else bool(found.driver)
    is_unfinished = found.driver or tally.counts["done"] < tally.total
    if (may_have_jobs and is_unfinished) or any(x.slurm_job for x in markers.values()):
        try:
            found.jobs = slurm_jobs.unfinished(job_prefix(folder))
        except SeatrialError as error:  # Away from the cluster, only the files can tell.
            found.slurm_error = str(error) if found.schedule or markers else ""
    if found.schedule:
        _follow_jobs(folder, tally, found, found.schedule)
    else:
        own = {marker.slurm_job for marker in markers.values()}
        found.checks = [job for job in found.jobs or () if job.id not in own]
    alive = None if found.jobs is None else {job.id for job in found.jobs}
    for name, marker in markers.items():
        _follow_marker(folder, name, marker, tally, found, alive)
    return found


def _marker(case: Path) -> Running | None:
    with suppress(OSError):  # A file server calls a file stale that another host has just removed.
        return running(case)
    return None


def _follow_jobs(folder: Path, tally: Tally, found: Activity, schedule: Schedule) -> None:
    in_slurm = {job.name.rpartition("-")[2]: job for job in found.jobs or ()}
    here = _jobs_on_this_machine(folder)
    for job in schedule.jobs:
        in_queue = in_slurm.pop(name_ending(job.name), None)
        if not (found.driver or in_queue or job.name in here):
            continue
        has_nodes = in_queue.state in ON_NODES if in_queue else job.name in here
        is_queued = bool(in_queue and not has_nodes)
        for each in job.rounds:
            unended = []
            for name in (x for x in each if x in tally.cases):
                if has_nodes:
                    refresh_case(folder / name)
                    shared_names.refresh(folder / name, ATTEMPTS)
                last = schedule.last_attempt(folder, name)
                # A job that was lost is submitted again, and then repeats what had failed.
                is_repeated = is_queued or (
                    has_nodes and last and last.cut_short and name == job.name
                )
                if last and not (last.status == "failed" and is_repeated):
                    tally.conclude(name, last)
                else:
                    unended.append(name)
            for name in unended:
                tally.set(name, "running" if has_nodes else "waiting")
                if has_nodes:
                    marker = _marker(folder / name)
                    found.running[name] = marker.attempt.started if marker else None
                elif in_queue and is_queued:
                    found.queued[name] = in_queue
            has_nodes = has_nodes and not unended  # The later rounds wait for this one.
    found.checks = list(in_slurm.values())


def _jobs_on_this_machine(folder: Path) -> set[str]:
    jobs = set()
    for supervisor in orphans.supervisors(folder):
        with suppress(psutil.Error, IndexError):
            jobs.add("/".join(Path(supervisor.cmdline()[-1]).parts[-2:]))
    return jobs


def _follow_marker(
    folder: Path, name: str, marker: Running, tally: Tally, found: Activity, jobs: set[str] | None
) -> None:
    if marker.slurm_job:
        is_alive = jobs is None or marker.slurm_job in jobs
    else:
        is_alive = marker.host != node_name() or marker.is_alive_here()
    refresh_case(folder / name)
    if _marker(folder / name) != marker:  # It has ended meanwhile.
        if not found.driver and (folder / name / marker.output).exists():
            tally.set(name, "done")
    elif is_alive and name not in found.queued:
        tally.set(name, "running")
        found.running[name] = marker.attempt.started
    elif tally.states[name] != "done" and name not in found.queued and name not in found.running:
        tally.set(name, "failed", KILLED)

"""`seatrial status`: which cases are done, running, failed and waiting, and the time left."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seatrial.analysis.burn_in import progress as burn_in_progress
from seatrial.analysis.campaign import CampaignResults, load_results
from seatrial.campaign.run import orphans
from seatrial.campaign.run.activity import Activity, look
from seatrial.campaign.run.progress import ON_NODES
from seatrial.campaign.run.tally import STATES, Tally
from seatrial.campaign.run.time_left import TimeLeft, time_left
from seatrial.campaign.site import job_prefix
from seatrial.cli import tables
from seatrial.cli.locate import results_folder
from seatrial.cli.main import parser_for
from seatrial.cli.progress_text import queue_wait, why_queued
from seatrial.cli.screen import printable
from seatrial.core.burn_in import SUITE as BURN_IN
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted
from seatrial.core.confirmation import CONFIRM
from seatrial.core.document import json_text
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import slurm_jobs
from seatrial.core.groups import grouped
from seatrial.core.plan import PLAN
from seatrial.core.result import now

_FORMAT = 1  # of --json


@dataclass(frozen=True)
class _Status:
    results: CampaignResults
    tally: Tally
    activity: Activity
    notes: dict[str, str]  # for each case
    left: TimeLeft | None  # None if nothing is left, or if it is not known

    @property
    def is_finished(self) -> bool:
        return not self.activity.driver and self.tally.counts["done"] == self.tally.total


def main(words: list[str]) -> None:
    parser = parser_for("status")
    parser.add_argument("campaign", type=Path, nargs="?", help="its file, or results/<campaign>")
    parser.add_argument("--json", action="store_true", help="print it for a program")
    arguments = parser.parse_args(words)
    status = _status(results_folder(arguments.campaign))
    if arguments.json:
        print(json_text(_as_json(status)), end="")
    else:
        _show(status)


def _status(folder: Path) -> _Status:
    if not (folder / PLAN).exists() and (driver := orphans.driver_of(folder)):
        jobs = []
        with suppress(SeatrialError):
            jobs = slurm_jobs.unfinished(job_prefix(folder))
        first = f"The first run, {driver}, is in its preflight and has not listed its cases yet."
        raise SeatrialError(" ".join([first, *_checks(jobs), *filter(None, [queue_wait(jobs)])]))
    results = load_results(folder)
    without_result = {case.spec.folder for case in results.cases if not case.result}
    unfinished = {name for name in without_result if not results.by_folder[name].prepares}
    for case in reversed(results.cases):  # A preparing step runs only for a case that needs it.
        if case.spec.folder in unfinished:
            unfinished.update(without_result.intersection(case.needs))
    tally = Tally(folder, results.plan, unfinished)
    activity = look(folder, tally)
    notes = dict(_notes(results, tally, activity))
    return _Status(results, tally, activity, notes, _time_left(tally, activity))


def _notes(results: CampaignResults, tally: Tally, activity: Activity) -> Iterator[tuple[str, str]]:
    held_back = tally.held_back()
    for name, state in tally.states.items():
        record = results.by_folder.get(name)
        if state == "running":
            since = activity.running.get(name)
            yield name, f"since {since:%Y-%m-%d %H:%M} UTC" if since else "Its job is starting it."
        elif state == "failed":
            yield name, tally.causes[name]
        elif state == "done" and record and record.result:
            yield name, record.cause and f"Not run: {record.cause}"
        elif state == "done":
            yield name, "Nothing needs it." if record and record.prepares else ""
        elif job := activity.queued.get(name):
            yield name, f"Its job is in SLURM's queue ({why_queued(job)})."
        elif blocker := held_back.get(name):
            yield name, f"It needs {tally.shown(blocker)}, which failed."
        elif record and record.status == "waiting" and not activity.driver:
            yield name, record.cause
        else:
            yield name, "It has not run yet."


def _time_left(tally: Tally, activity: Activity) -> TimeLeft | None:
    if not (schedule := activity.schedule):
        return None
    if not activity.driver:  # The last run may have left out cases that the next would run.
        scheduled = {name for job in schedule.jobs for name in job.cases}
        unfinished = {name for name, state in tally.states.items() if state != "done"}
        if not unfinished or not unfinished <= scheduled:
            return None
    spent_s = {x: max((now() - y).total_seconds(), 0) for x, y in activity.running.items() if y}
    return time_left(schedule, tally, spent_s, has_begun=bool(activity.driver))


def _show(status: _Status) -> None:
    tally, results = status.tally, status.results

    def row_of(name: str) -> tuple[str, str, str]:
        family = CONFIRM if tally.kind(name) == "reading" else tally.cases[name].family_label
        return tally.states[name], printable(family), printable(status.notes[name])

    rows = sorted(grouped(tally.cases, row_of).items(), key=lambda x: STATES.index(x[0][0]))
    tables.show(
        ("state", "case", "nodes", ""),
        (
            (state, family, tables.nodes_of(tally.cases[x].spec for x in names), note)
            for (state, family, note), names in rows
        ),
    )
    for line in filter(None, [*_about_the_run(status), tally.composition(), tally.line()]):
        print(line)
    if results.plan.excluded:
        print(f"Excluded, and so untested: {fold(results.plan.excluded)}")
    if results.burn_in:
        segments = [
            (results.folder / name, since)
            for name, since in status.activity.running.items()
            if since and tally.cases[name].spec.suite == BURN_IN
        ]
        print(*burn_in_progress.lines(results.burn_in, segments), sep="\n")


def _checks(jobs: list[slurm_jobs.Job]) -> Iterator[str]:
    if count := sum(job.state in ON_NODES for job in jobs):
        yield f"{counted(count, 'SLURM job is', 'SLURM jobs are')} checking the nodes' health."


def _about_the_run(status: _Status) -> Iterator[str]:
    activity, left = status.activity, status.left
    if activity.slurm_error:
        yield "SLURM did not answer, so jobs that are queued or starting are not shown."
    yield from _checks(activity.checks)
    yield queue_wait(activity.jobs or ())
    if activity.driver and not activity.schedule:
        yield f"A run is in its preflight: {activity.driver}. The time left is known after that."
    elif activity.driver and left:
        yield f"A run is in progress: {activity.driver}. Time left: {left.in_full}."
        if left.late:
            more = f" and {len(left.late) - 1:,} more" if left.late[1:] else ""
            yield f"Running far longer than expected: {status.tally.shown(left.late[0])}{more}."
    elif left:
        yield f"No run is in progress. The rest would take {left.in_full}."
    elif not status.is_finished:
        yield "No run is in progress. `seatrial plan` estimates the time for the rest."


def _as_json(status: _Status) -> dict[str, Any]:
    tally, activity, left = status.tally, status.activity, status.left
    jobs = activity.jobs
    on_nodes = sum(job.state in ON_NODES for job in jobs or ())
    return {
        "format": _FORMAT,
        "campaign": status.results.plan.campaign,
        "driver": activity.driver or None,
        "counts": tally.as_json(),
        "time_left_s": left.seconds if left else 0 if status.is_finished else None,
        "time_left_is_lower_bound": bool(left and left.is_lower_bound),
        "time_left_leaves_out": left.leaves_out if left else [],
        "slurm_jobs": None
        if jobs is None
        else {"running": on_nodes, "queued": len(jobs) - on_nodes},
        "excluded": status.results.plan.excluded,
        "cases": [
            {
                "case": name,
                "label": tally.shown(name),
                "kind": tally.kind(name),
                "state": tally.states[name],
                "nodes": tables.nodes_of([case.spec]),
                "note": status.notes[name],
                "since": since.isoformat() if (since := activity.running.get(name)) else None,
            }
            for name, case in tally.cases.items()
        ],
    }

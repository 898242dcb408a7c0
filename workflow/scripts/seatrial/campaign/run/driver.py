"""A real run, as the workflow drives it. This is the one writer of specs."""

import os
import signal
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from seatrial.campaign.elapsed import schedule_of
from seatrial.campaign.run import orphans
from seatrial.campaign.run.batches import LISTED
from seatrial.campaign.run.burn_in_jobs import SegmentJobs
from seatrial.campaign.run.failures import Failures
from seatrial.campaign.run.health_checks import HealthChecks
from seatrial.campaign.run.job_queue import Fate, JobQueue, Submission, job_script
from seatrial.campaign.run.preflight import preflight, sweep
from seatrial.campaign.run.readings import confirms
from seatrial.campaign.run.run_plan import RunPlan
from seatrial.campaign.run.schedule import SCHEDULE, Schedule
from seatrial.campaign.site import Site, reshaped
from seatrial.campaign.torch_cases import needs_torch_on_gpus
from seatrial.core import plan as layout
from seatrial.core.attempts import read_attempts
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted
from seatrial.core.confirmation import SUSPECTED
from seatrial.core.errors import Defect, SeatrialError
from seatrial.core.execution import slurm
from seatrial.core.execution.running import IN_ALLOCATION, KILLED
from seatrial.core.faults import keep_faults
from seatrial.core.files import holds, remove_partial, write_whole
from seatrial.core.moves import record_working_folder
from seatrial.core.plan import Case
from seatrial.core.report_files import keep_foreign_files, remove_reports
from seatrial.core.superseded import bring_back, keep_copy, set_aside
from seatrial.core.system.probe import UNSEEN

JOB_LOG = "job.log"  # Snakemake deletes it before each job. A case's log.txt keeps every attempt.
_OF_ALLOCATION = ("SLURM_JOB_ID", "SLURM_CLUSTER_NAME")


class Driver:
    def __init__(
        self,
        site: Site,
        say: Callable[[str], None],
        queue: JobQueue | None = None,
        *,
        jobs_at_once: int = 1,
    ):
        """Take the campaign over, end what an earlier run left behind, and probe the nodes.

        `queue` is for a site that submits jobs.
        """
        self._site, self._say, self._queue = site, say, queue
        self._concluded: set[str] = set()
        self.schedule = Schedule(jobs_at_once=jobs_at_once)
        cases = site.cases({})
        slurm.patiently(site.check_slurm, say)
        _leave_job(site)
        orphans.take_over(site.folder)
        (site.folder / SCHEDULE).unlink(
            missing_ok=True
        )  # `seatrial status` would take it for ours.
        if ended := self.end_jobs():
            say(f"Ended {counted(ended, 'job')} that an earlier run had left running.")
        keep_faults(site.folder)  # while each attempt's spec is still beside it
        sweep(site.folder)
        remove_partial(site.folder)
        folders = {folder for case in cases for folder in case.folders}
        if site.campaign.makes_data_folder and str(site.campaign.data_folder) in folders:
            site.campaign.data_folder.mkdir(exist_ok=True)
        if site.transport != "local":
            say(f"Preflight: waiting for {fold(site.nodes)} to answer.")
        try:
            findings = preflight(site, folders, queue)
        except KeyboardInterrupt:
            self.end()
            raise
        for fault in findings.summary():
            say(f"Preflight: {fault}")
        self._health = HealthChecks(site, say)
        self._health.record(findings)
        self.run_plan = RunPlan(site, findings)
        held_back = (self.run_plan.cases[name] for name in self.run_plan.blocked)
        nodes = {x for case in held_back if needs_torch_on_gpus(case) for x in case.spec.nodes}
        if mismatch := findings.wrong_torch(nodes):
            say(f"Preflight: {mismatch}")
        self._failures = Failures(self.run_plan)
        self.burn_in = SegmentJobs(self.run_plan, self._failures, say)

    def begin(self, to_make: Collection[str]) -> None:
        """Write the specs before any job starts. `to_make` holds the outputs of all jobs."""
        run_plan, folder = self.run_plan, self._site.folder
        keep_foreign_files(folder)
        # Should this run be killed, it must not leave a report of other results.
        if any(Path(x).is_relative_to(folder) for x in to_make) or not run_plan.report_is_current():
            remove_reports(folder)
        if run_plan.suspects_are_due or not confirms(run_plan.plan):
            (folder / SUSPECTED).unlink(missing_ok=True)
        record_working_folder(folder)
        self._update_outputs(to_make)
        for path, text in run_plan.changed_files():
            write_whole(path, text, durable=False)
        for name, case in run_plan.cases.items():
            if not holds(path := folder / name / layout.LAUNCH, text := self._launch(case)):
                write_whole(path, text, durable=False)
        for name, batch in run_plan.batches.items():
            write_whole(folder / name / LISTED, batch.listing, durable=False)
        for name, fault in run_plan.blocked.items():
            spec = run_plan.cases[name].spec
            lacks = spec.suite == "inventory" and spec.nodes[0] in run_plan.findings.lacking
            defect = Defect("missing hardware", spec.nodes) if lacks else None
            self._failures.record(name, fault, defect)
        batched = (name for batch in run_plan.batches.values() for name in batch.cases)
        names = [*batched, *(x for x in run_plan.cases if run_plan.output(x) in to_make)]
        self._failures.expect(names)
        self._health.expect({name: run_plan.cases[name] for name in names})
        self._begin_readings(to_make)
        self._add_to_schedule(to_make, awaits_suspects=run_plan.suspects_are_due)

    def _update_outputs(self, to_make: Collection[str]) -> None:
        """Set aside the outputs that are out of date, and bring back those that match again."""
        staleness = self.run_plan.staleness
        for name, case in self.run_plan.cases.items():
            output = Path(self.run_plan.output(name))
            if case.prepares and name in staleness.pending and str(output) in to_make:
                set_aside(output)  # What it describes is gone, or about to be made again.
                staleness.returning.pop(name, None)
            elif earlier := staleness.returning.get(name):
                bring_back(earlier, output)
            elif reason := staleness.outdated.get(name):
                kept = set_aside(output)
                self._say(f"{name} is out of date: {reason}. The earlier result is now {kept}.")
            keep_copy(output)
        if count := len(staleness.returning):
            results = counted(count, "earlier result")
            self._say(f"Back from superseded/, because the campaign matches again: {results}.")
        staleness.returning.clear()

    def _add_to_schedule(self, to_make: Collection[str], *, awaits_suspects: bool) -> None:
        """Store the jobs that make these outputs, for `seatrial status` and the display."""
        run_plan, known = self.run_plan, {job.name for job in self.schedule.jobs}
        finished = (x for x in run_plan.cases if x not in run_plan.staleness.pending)
        forced = [name for name in finished if run_plan.output(name) in to_make]
        planned = schedule_of(run_plan, self.schedule.jobs_at_once, forced)
        jobs = [
            x for x in planned.jobs if x.name not in known and run_plan.output(x.name) in to_make
        ]
        earlier = {x: len(read_attempts(run_plan.folder / x)) for job in jobs for x in job.cases}
        more = {
            "jobs": (*self.schedule.jobs, *jobs),
            "earlier_attempts": self.schedule.earlier_attempts
            | {x: n for x, n in earlier.items() if n},
            "awaits_suspects": awaits_suspects,
        }
        self.schedule = planned.model_copy(update=more)
        write_whole(run_plan.folder / SCHEDULE, self.schedule.text(), durable=False)

    def begin_readings(self, to_make: Collection[str]) -> None:
        """Once this run has listed its suspects."""
        self._begin_readings(to_make)
        self._add_to_schedule(to_make, awaits_suspects=False)

    def _begin_readings(self, to_make: Collection[str]) -> None:
        """Give each later reading that is about to be taken its case's spec and launch."""
        run_plan, folder = self.run_plan, self._site.folder
        cases = {
            x: y for x, y in run_plan.readings.pending.items() if run_plan.output(x) in to_make
        }
        for name, batch in run_plan.reading_batches.items():
            if run_plan.output(name) in to_make:
                write_whole(folder / name / LISTED, batch.listing, durable=False)
                cases |= batch.cases
        for name, case in cases.items():
            write_whole(folder / name / layout.SPEC, case.spec.text(), durable=False)
            write_whole(folder / name / layout.LAUNCH, self._launch(case), durable=False)
        self._failures.expect(cases)
        self._health.expect(cases)
        for name, why in run_plan.readings.left_out.items():
            self._say(f"{name} cannot be measured again. {why}")

    def _launch(self, case: Case) -> str:
        launch = self._site.launch_of(case, self.run_plan.findings.answers)
        file_systems = tuple(self.run_plan.plan.file_systems(case))
        health = self._site.campaign.health.options(self._site.rail_names(case.spec.nodes[0]))
        more = {"file_systems": file_systems, "gpus": case.gpus, "health": health}
        return launch.model_copy(update=more).text()

    def check_health(self) -> None:
        """After the cases, on the nodes that have run one."""
        gone = self.burn_in.attendance.conclude()
        if not (nodes := [node for node in self._health.due() if node not in gone]):
            return
        if self._site.transport != "local":
            self._say(f"Health check: waiting for {fold(nodes)} to answer.")
        keep_faults(self._site.folder)
        self._health.record(findings := preflight(self._site, (), self._queue, nodes))
        for cause in list(findings.unfit.values())[:3]:
            self._say(f"Health check: {cause}")

    def job_of(self, output: str) -> str | None:
        """The case or batch with this output, if it is the campaign's."""
        name = os.path.relpath(Path(output).parent, self._site.folder)
        return name if self.run_plan.batch(name) or self.run_plan.find(name) else None

    def submit(
        self, job: str, flags: list[str], command: str, then: Callable[[Fate], None]
    ) -> None:
        """Run a rule's shell command in a SLURM job, or in several if one is lost."""
        if job in self.run_plan.segments:
            finish = partial(self._finish, job, then)
            self.burn_in.submit(job, flags, partial(self._enqueue, job, command), finish)
        else:
            self._submit(job, self.run_plan.case(job), flags, command, then)

    def _submit(
        self, job: str, case: Case, flags: list[str], command: str, then: Callable[[Fate], None]
    ) -> None:
        def on_end(fate: Fate) -> None:
            with suppress(OSError, SeatrialError):
                if rest := self._failures.spared(job, fate):
                    self._say(f"{job}: {fate.cause} Its other groups get a new job.")
                    write_whole(self._site.folder / job / LISTED, rest.listing, durable=False)
                    shaped = reshaped(flags, rest.as_one)
                    self._submit(job, rest.as_one, shaped, command, lambda _: then(fate))
                    return
            self._finish(job, then, fate)

        self._enqueue(job, command, case, flags, on_end)

    def _finish(self, job: str, then: Callable[[Fate], None], fate: Fate) -> None:
        try:
            self._conclude(job, fate)
        finally:
            then(fate)

    def _enqueue(
        self, job: str, command: str, case: Case, flags: list[str], on_end: Callable[[Fate], None]
    ) -> None:
        submission = Submission(
            label=job,
            nodes=case.spec.nodes,
            flags=flags,
            commands=job_script(command),
            limit_s=self._site.time_limit_s(case),
            review=partial(self._failures.review, job),
            on_end=on_end,
            outlives_a_node=case.outlives_a_node,
        )
        assert self._queue
        self._queue.submit(submission)

    def job_failed(self, output: str) -> None:
        """For a job on this machine. One under SLURM has been concluded by now."""
        if (job := self.job_of(output)) and job not in self._concluded:
            fate = Fate("failed", KILLED, exit_status=1)
            if (held := self._site.steps_of) and (trouble := _trouble_of_allocation()):
                fate = Fate("failed", f"The allocation, job {held.id}, {trouble}.")
                self._say(f"{fate.cause} Repeat the command in another.")
                os.kill(os.getpid(), signal.SIGINT)  # No further case could start.
            self._conclude(job, self._failures.review(job, fate))

    def _conclude(self, job: str, fate: Fate) -> None:
        self._concluded.add(job)
        folder = self._site.folder / job
        with suppress(OSError):  # The results disk may be what failed.
            if fate.kind != "completed":
                self._failures.conclude(job, _explained(fate, folder / JOB_LOG))
            elif self.run_plan.batch(job):  # Its job may have ended just before it could say so.
                Path(self.run_plan.output(job)).touch()

    def end(self) -> None:
        if self._queue:
            self._queue.close()
        try:
            self.end_jobs()
        finally:
            keep_faults(self._site.folder)

    def end_jobs(self) -> int:
        end = partial(orphans.end_jobs, self._site.folder, on_slurm=self._site.submits)
        return slurm.patiently(end, self._say)


def _leave_job(site: Site) -> None:
    """What we start must not take its shape from the job or the step that we were started in."""
    kept = _OF_ALLOCATION if site.steps_of else ()
    for name in [x for x in os.environ if slurm.is_job_variable(x) and x not in kept]:
        if site.transport == "slurm" or name == "SLURM_JOB_ID":
            del os.environ[name]
    if site.steps_of:
        os.environ[IN_ALLOCATION] = "1"


def _trouble_of_allocation() -> str:
    with suppress(slurm.NoAnswerError):
        if not (job := slurm.held_job()):
            return "has ended"
        if job.is_suspended:
            return "is suspended"
    return ""


def _explained(fate: Fate, log: Path) -> Fate:
    if fate.exit_status == UNSEEN:
        return replace(fate, cause=f"{fate.cause} Its node does not see {Path.cwd()}.")
    if fate.kind == "failed" and log.exists() and log.stat().st_size:
        return replace(fate, cause=f"{fate.cause} See {log}.")
    return fate

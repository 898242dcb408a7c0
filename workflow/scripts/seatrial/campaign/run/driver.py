"""A real run, as the workflow drives it. This is the one writer of specs."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from seatrial.campaign.run import orphans
from seatrial.campaign.run.batches import LISTED
from seatrial.campaign.run.preflight import preflight, sweep
from seatrial.campaign.run.readings import confirms
from seatrial.campaign.run.run_plan import RunPlan
from seatrial.campaign.run.watchdog import Watchdog
from seatrial.campaign.site import Site
from seatrial.core import plan as layout
from seatrial.core.attempts import Attempt, append_attempt, read_attempts
from seatrial.core.config.hosts import fold
from seatrial.core.confirmation import SUSPECTED
from seatrial.core.errors import Defect
from seatrial.core.execution import slurm
from seatrial.core.execution.running import KILLED, settle
from seatrial.core.faults import keep_faults
from seatrial.core.files import holds, remove_partial, write_whole
from seatrial.core.plan import Case, spec_digest
from seatrial.core.result import now
from seatrial.core.superseded import set_aside


class Driver:
    def __init__(self, site: Site, say: Callable[[str], None]) -> None:
        """Take the campaign over, end what an earlier run left behind, and probe the nodes."""
        self._site, self._say, self._started = site, say, now()
        self._watchdog = None
        # Inside someone's allocation, srun would start steps of it and not jobs of ours.
        for name in [x for x in os.environ if x.startswith("SLURM_") and x != "SLURM_CONF"]:
            if site.transport == "slurm" or name == "SLURM_JOB_ID":
                del os.environ[name]
        cases = site.cases({})
        site.check_partition()
        orphans.take_over(site.folder)
        if ended := self.end_jobs():
            say(f"Ended {ended} job(s) that an earlier run had left running.")
        keep_faults(site.folder)  # while each attempt's spec is still beside it
        sweep(site.folder)
        remove_partial(site.folder)
        folders = {case.data_folder for case in cases if case.data_folder}
        if site.campaign.makes_data_folder and str(site.campaign.data_folder) in folders:
            site.campaign.data_folder.mkdir(exist_ok=True)
        if site.transport == "slurm":
            self._watchdog = Watchdog(site.job_prefix, site.slurm.queue_limit)
            self._watchdog.start()
        if site.transport != "local":
            say(f"Preflight: waiting for {fold(site.nodes)} to answer.")
        findings = preflight(site, folders, self._watchdog)
        for fault in (findings.unfit | findings.lacking).values():
            say(f"Preflight: {fault}")
        self.run_plan = RunPlan(site, findings)

    def begin(self, to_make: Collection[str]) -> None:
        """Write the specs before any job starts. `to_make` holds the outputs of all jobs."""
        run_plan, folder = self.run_plan, self._site.folder
        # Should this run be killed, it must not leave a report of other results.
        if any(Path(x).is_relative_to(folder) for x in to_make) or not run_plan.report_is_current():
            for name in layout.REPORTS:
                (folder / name).unlink(missing_ok=True)
        if run_plan.suspects_are_due or not confirms(run_plan.plan):
            (folder / SUSPECTED).unlink(missing_ok=True)
        for name in run_plan.cases:
            output = run_plan.output(name)
            if reason := run_plan.staleness.outdated.get(name):
                kept = set_aside(Path(output))
                self._say(f"{name} is out of date: {reason}. The earlier result is now {kept}.")
            elif output in to_make:  # Snakemake would delete it.
                set_aside(Path(output))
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
            self._record_failure(name, fault, defect)
        self.begin_readings(to_make)

    def begin_readings(self, to_make: Collection[str]) -> None:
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
        for name, why in run_plan.readings.left_out.items():
            self._say(f"{name} cannot be measured again. {why}")

    def _launch(self, case: Case) -> str:
        launch = self._site.launch_of(case, self.run_plan.findings.answers)
        file_systems = tuple(self.run_plan.plan.file_systems(case))
        return launch.model_copy(update={"file_systems": file_systems}).text()

    def job_failed(self, output: Path, job: str | None, refusal: str, logs: list[str]) -> None:
        """Record a failure that the case could not: its job was refused, cancelled or killed.

        `job` is SLURM's id. A job without one ran on this machine, or SLURM gave the `refusal`.
        """
        folder = output.parent
        name = os.path.relpath(folder, self._site.folder)
        if batch := self.run_plan.batch(name):
            # Of the cases that the batch began, only the last can have been cut short.
            names = list(batch.cases)
            begun = [index for index, x in enumerate(names) if self._attempts(x)]
            for unfinished in names[max(begun, default=0) :]:
                self.job_failed(Path(self.run_plan.output(unfinished)), job, refusal, logs)
        # If the output exists, the job ended after its result was written.
        if not (case := self.run_plan.find(name)) or output.exists():
            return
        state = slurm.final_state(job) if job else ""
        if job and self._watchdog:
            ending = f"Its SLURM job {job} " + (f"ended as {state}." if state else "failed.")
            cause = self._watchdog.cause_by_id.get(job)
            cause = cause or " ".join([ending, *slurm.faults(case.spec.nodes)[:3]])
        else:
            cause = (
                f"SLURM did not take its job: {' '.join(refusal.split())}" if refusal else KILLED
            )
        if settle(folder, cause):
            return
        attempts = self._attempts(name)
        if not attempts or attempts[-1].status != "failed":
            self._record_failure(
                name, cause + "".join(f" See {x}." for x in logs if Path(x).exists())
            )
        elif job and state != "FAILED":
            # All that the case itself saw of a cancellation or a dead node was a signal.
            both = f"{cause} {attempts[-1].cause}"
            append_attempt(folder, attempts[-1].model_copy(update={"cause": both}))

    def _attempts(self, name: str) -> list[Attempt]:
        """The case's attempts in this run."""
        return [x for x in read_attempts(self._site.folder / name) if x.started >= self._started]

    def _record_failure(self, name: str, cause: str, defect: Defect | None = None) -> None:
        spec, moment = self.run_plan.case(name).spec, now()
        attempt = Attempt(
            started=moment,
            finished=moment,
            hosts=spec.nodes,
            spec=spec_digest(spec),
            status="failed",
            cause=cause,
            defect=defect,
            cut_short=True,
        )
        append_attempt(self._site.folder / name, attempt)

    def end(self) -> None:
        self.end_jobs()
        keep_faults(self._site.folder)

    def end_jobs(self) -> int:
        return orphans.end_jobs(self._site.folder, on_slurm=self._site.transport == "slurm")

"""The inputs, resources and hooks that the rules get, from the campaign's plan."""

import inspect
import os
import re
import shlex
import signal
import sys
from functools import cached_property
from pathlib import Path
from typing import Any

import snakemake.logging
import snakemake.settings.types

from seatrial.campaign import allocation
from seatrial.campaign.file import load_campaign
from seatrial.campaign.run.adapter.hooks import Finish, Hooks, without_traceback
from seatrial.campaign.run.adapter.internals import check
from seatrial.campaign.run.adapter.jobs import (
    spare_outputs,
)
from seatrial.campaign.run.adapter.logger import handler_of
from seatrial.campaign.run.adapter.options import (
    PRETENDING,
    is_for_allocation,
    parse,
    refuse_unsafe,
)
from seatrial.campaign.run.driver import JOB_LOG as JOB_LOG  # for the rules
from seatrial.campaign.run.driver import Driver
from seatrial.campaign.run.job_queue import JobQueue
from seatrial.campaign.run.orphans import RESULTS_VARIABLE
from seatrial.campaign.run.readings import confirms
from seatrial.campaign.run.run_plan import PREFLIGHT, RunPlan
from seatrial.campaign.site import CLAIMED, REQUESTED, Request, Site
from seatrial.campaign.suites import suites
from seatrial.core import plan as layout
from seatrial.core.confirmation import CONFIRM, SUSPECTED
from seatrial.core.errors import SeatrialError, explain
from seatrial.core.execution import slurm
from seatrial.core.superseded import keep_copy
from seatrial.core.system.interrupts import raise_again_if_dropped

_VERBS = {layout.RESULT: "measure", "manifest.json": "prepare"}


@without_traceback()
def connect(workflow: Any, config: Any, default: Path, finish: Finish) -> "Adapter":
    """The workflow's one adapter. Each `use rule ... from` a module reads the rules again."""
    check(snakemake, "snakemake")
    check(workflow, "workflow")
    if not hasattr(workflow, "seatrial"):
        workflow.seatrial = Adapter(workflow, config, default, finish)
    adapter: Adapter = workflow.seatrial
    if config != adapter.config:
        raise SeatrialError("A workflow can hold one campaign only: two would disturb each other.")
    if workflow.modifier.modify_path(adapter.reports[0]) != adapter.reports[0]:
        raise SeatrialError(f"Leave out the module's prefix: results are in {adapter.results}.")
    return adapter


class Adapter:
    def __init__(self, workflow: Any, config: Any, default: Path, finish: Finish):
        """`finish` shows the verdict. It is passed in, as this layer may not import the report."""
        self._workflow, self.config, self._finish = workflow, config, finish
        self._is_module = not workflow.modifier.is_main_snakefile()
        # The job of a rule of the user's own reads the rules again, and must plan nothing.
        self._in_job = not workflow.is_main_process
        self._suites_with_rules: set[str] = set()
        self._requests: dict[str, Request] = {}
        self._driver: Driver | None = None  # A dry run has none.
        self._checkpoint: Any = None
        self._warn = snakemake.logging.logger.warning
        self._handler = handler_of(workflow)
        self._display = self._handler.display if self._handler else None
        if self._display:
            for log in workflow.logger_manager.get_logfile()[-1:]:
                self._display.logs_to(Path(os.path.relpath(log)))
        if not self._in_job:
            self._site = self._load_site(default)
            os.environ[RESULTS_VARIABLE] = str(self._site.folder)
            workflow.register_resource("hosts", len(self._site.nodes))
            workflow.register_resource("fabric_and_storage", 1)
        self.results = os.environ[RESULTS_VARIABLE]
        spare_outputs(Path(self.results))
        self.reports = [f"{self.results}/{name}" for name in layout.REPORTS]
        self.suspected = f"{self.results}/{SUSPECTED}"

    def _load_site(self, default: Path) -> Site:
        # While the rules are read, and in a dry run, only the command line names the executor.
        refuse_unsafe(options := parse(sys.argv[1:])[1])
        self._executor, self._options = options.executor or "local", options
        if self._is_module:
            file, campaign = None, load_campaign([], self.config)
        else:
            # The files are read again because `configfile:` would lay the user's over the default.
            files = self._workflow.overwrite_configfiles or [default]
            file = Path(files[-1])
            campaign = load_campaign(files, self._workflow.config_settings.config or {})

        def site() -> Site:
            held = allocation.held() if is_for_allocation(options) else None
            return Site(campaign, on_slurm=self._executor == "slurm", file=file, allocation=held)

        return site() if options.dryrun else slurm.patiently(site, self._warn)

    @property
    def shown(self) -> str:
        """Where a job's output goes, besides its log."""
        return ">/dev/null" if self._display and not self._display.is_verbose else ">&2"

    def command(self, arguments: str) -> str:
        """A rule's shell command. Its output reaches the log even after a signal."""
        python = shlex.quote(sys.executable).replace("{", "{{").replace("}", "}}")
        seatrial = f"{python} -P -m seatrial {arguments}"
        return f"trap : INT TERM; {seatrial} 2>&1 | (trap '' INT TERM; tee {{log}}) {self.shown}"

    def default_to(self, rule: str) -> None:
        workflow = self._workflow
        workflow.default_target = workflow.default_target or workflow.modifier.modify_rulename(rule)

    def needs(self, suite: str) -> Any:
        """The input of a suite's rules. It also forces a case whose output is out of date."""
        self._suites_with_rules.add(suite)

        @without_traceback()
        def inputs(wildcards: Any) -> list[str]:
            name, run_plan = f"{suite}/{wildcards.case}", self._run_plan
            is_due = name in run_plan.staleness.pending or run_plan.batch(name)
            if is_due and os.path.exists(output := run_plan.output(name)):
                self._workflow.dag.forcefiles.add(output)
            return run_plan.inputs(name)

        return [] if self._in_job else inputs

    def asks(self, suite: str) -> dict[str, Any]:
        """The resources of a suite's rules."""
        if self._in_job:
            return {}

        def resource(key: str) -> Any:
            absent = 0 if key in ("mem_mb", "runtime") else None  # These two must be numbers.

            def value(wildcards: Any) -> int | str | None:
                return self._request(f"{suite}/{wildcards.case}").get(key, absent)

            # Snakemake would work it out again for each job, which slows a large dry run.
            vars(value)["__signature__"] = inspect.signature(value)
            return value

        keys = CLAIMED + REQUESTED if self._site.submits else CLAIMED
        return {key: resource(key) for key in keys}

    def _request(self, name: str) -> Request:
        if name not in self._requests:
            case = self._run_plan.case(name)
            self._requests[name] = self._site.claims(case) | self._site.request(case)
        return self._requests[name]

    def priority(self, suite: str) -> Any:
        """Once a set of consecutive runs has begun, its next run goes before every other case."""
        if self._in_job:
            return 0
        return lambda wildcards: (
            3 if self._run_plan.case(f"{suite}/{wildcards.case}").follows else 0
        )

    def outputs(self, suite: str | None = None) -> Any:
        """The input of a report: the outputs of one suite, or of all."""

        def inputs(wildcards: Any) -> list[str]:
            if not suite and not self._run_plan.report_is_current():
                self._workflow.dag.forcefiles.update(self.reports)
            return self._run_plan.outputs(suite)

        return [] if self._in_job else inputs

    def all_hosts(self) -> int:
        return 0 if self._in_job else len(self._site.nodes)

    def readings(self, checkpoints: Any, suite: str | None = None) -> Any:
        """The further input of a report: the later readings of one suite's suspects, or of all.

        While the stored list of suspects holds, the checkpoint stays out of the DAG, which
        Snakemake would otherwise work out twice.
        """
        # A further `use rule` reads the rules again, and defines only those that it names.
        self._checkpoint = getattr(checkpoints, "suspects", self._checkpoint)

        @without_traceback()
        def inputs(wildcards: Any) -> list[str]:
            run_plan = self._run_plan
            is_due = run_plan.suspects_are_due or (self._is_forced and confirms(run_plan.plan))
            if not is_due or not self._checkpoint:
                return run_plan.reading_outputs(suite)
            self._workflow.dag.forcefiles.add(self.suspected)
            self._checkpoint.get()  # It raises until its job has run. We are then called again.
            try:
                return [self.suspected, *self._plan_readings(suite)]
            except (SeatrialError, OSError) as error:
                # The scheduler takes an exit for the user's wish, and drops its message.
                snakemake.logging.logger.error(f"seatrial: {explain(error)}")
                sys.exit(1)

        return [] if self._in_job else inputs

    def _plan_readings(self, suite: str | None) -> list[str]:
        if self._driver:  # No reading is taken on a node that the burn-in has lost.
            self._driver.burn_in.attendance.conclude()
        self._run_plan.take_in_suspects()
        outputs = self._run_plan.reading_outputs(suite)
        if self._driver:
            self._driver.begin_readings(set(outputs))
            if self._display:
                self._display.expect(self._driver.schedule, self._run_plan.readings.pending)
        return outputs

    @cached_property
    @without_traceback()
    def other_rules(self) -> list[tuple[str, str, str, str, bool]]:
        """The name, suite, output, pattern of cases and `localrule` of the rules still missing."""
        rules = []
        for suite in suites():
            if suite.name in ("batches", CONFIRM, PREFLIGHT):
                raise SeatrialError(f"A suite cannot be named '{suite.name}'. Correct its package.")
            if suite.name in self._suites_with_rules:
                continue
            local = "" if self._in_job else "|".join(map(re.escape, self._site.on_driver(suite)))
            for output in sorted({x.output for x in (*suite.benchmarks, suite.user_named) if x}):
                name = f"{_VERBS.get(output, Path(output).stem)}_{suite.name}"
                rules.append((name, suite.name, output, f"(?!(?:{local})/)[^/]+", False))
                if local:
                    rules.append((f"locally_{name}", suite.name, output, local, True))
        return rules

    @cached_property
    @without_traceback()
    def _run_plan(self) -> RunPlan:
        """Made as Snakemake builds the DAG, since only then does it know whether jobs will run."""
        workflow, site = self._workflow, self._site
        check(workflow, "planning")
        self._is_forced = bool(workflow.dag.forcerules or workflow.dag.forcefiles)  # by the user
        # As in our profiles, whatever the user's says: an edited rule must not repeat days of work.
        workflow.dag_settings.rerun_triggers = {snakemake.settings.types.RerunTrigger.MTIME}
        # Nor is an output ever incomplete. One whose job was cut short is the earlier one.
        workflow.dag.ignore_incomplete |= not self._is_module
        plugin, options = workflow.executor_plugin, self._options
        if plugin is None or plugin.name in PRETENDING or options.dryrun or options.touch:
            try:
                site.check_partition()
            except SeatrialError as error:
                self._warn(f"Without SLURM's answer, the resources shown are estimates. {error}")
                site.assume_partition()
            run_plan = RunPlan(site)
            if not options.dryrun:
                self._protect(run_plan)
            return run_plan
        if workflow.executor_plugin.name != self._executor:
            raise SeatrialError("Name the executor on Snakemake's command line, or in a profile.")
        if workflow.scheduler:
            raise SeatrialError("Cases must be known as the run starts, not after a checkpoint.")
        queue = None
        if site.submits:
            check(workflow, "slurm")
            queue = JobQueue(
                site.job_prefix,
                self._warn,
                queue_limit_s=site.slurm.queue_limit,
                most_jobs=workflow.resource_settings.nodes,
                interval_s=workflow.remote_execution_settings.seconds_between_status_checks,
            )
            workflow.executor_settings.jobname_prefix = site.job_prefix  # as `seatrial run` sets it
        # The DAG is built under asyncio, whose own handler would wait for the preflight to end.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        raise_again_if_dropped()
        if self._display:
            self._display.preflight(queue.as_last_seen if queue else dict)
        at_once = options.jobs if site.submits else options.cores
        self._driver = driver = Driver(site, self._warn, queue, jobs_at_once=at_once or 1)
        Hooks(workflow, driver, self._finish, self._handler).attach(is_module=self._is_module)
        return driver.run_plan

    def _protect(self, run_plan: RunPlan) -> None:
        """Against the options with which Snakemake changes files, and runs no job."""
        if self._options.delete_all_output:
            for name in run_plan.cases:
                keep_copy(Path(run_plan.output(name)))
        if (self._options.touch or self._executor == "touch") and not run_plan.report_is_current():
            for path in (*self.reports, self.suspected):  # Touched, they would pass for current.
                Path(path).unlink(missing_ok=True)

"""One attempt at a case: start its processes, keep their log, and record how it ended."""

import importlib
import json
import os
import platform
import secrets
import shlex
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path

from seatrial import __version__
from seatrial.core.attempts import Attempt, append_attempt, read_attempts
from seatrial.core.benchmark import Benchmark, Job
from seatrial.core.config.units import MIB, format_bytes
from seatrial.core.errors import CutShortError, NotInstalledError, SeatrialError, defect_of, explain
from seatrial.core.execution import in_force, nccl_logs, slurm, suspension
from seatrial.core.execution.case_files import refresh_case
from seatrial.core.execution.handover import Delivery, Failure, Handover
from seatrial.core.execution.job_watch import JobWatch, NeverResumedError, wait_until_resumed
from seatrial.core.execution.launch import Launch
from seatrial.core.execution.launchers import case_command
from seatrial.core.execution.locks import lock_nodes
from seatrial.core.execution.process import Ending, follow, out_of_time
from seatrial.core.execution.refusals import FIRST_LINES, refusal
from seatrial.core.execution.running import (
    RUNNING,
    concluded,
    mark_running,
    own_job,
    settle,
    with_result,
)
from seatrial.core.execution.steps import STEPS, Steps
from seatrial.core.execution.suspension import SuspendedError
from seatrial.core.faults import read_record
from seatrial.core.files import naming, write_whole
from seatrial.core.plan import LAUNCH, LOG, RESULT, SPEC, fingerprint_path, spec_digest
from seatrial.core.result import Outcome, Provenance, Result, now
from seatrial.core.spec import Spec
from seatrial.core.superseded import replace_output
from seatrial.core.system import shared_names
from seatrial.core.system.fingerprint import EXTRAS, TOOLS, digest_for
from seatrial.core.system.machine import is_this_machine, memory_bytes, node_name, package_versions
from seatrial.core.system.mpi_install import bundled

_LEAST_RANK_BYTES = 64 * MIB
_MOST_RETRIES = 3


def to_terminal(line: str) -> None:
    with suppress(OSError):  # The terminal may be gone, with the driver that read it.
        print(line, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Supervisor:
    benchmark: Benchmark
    spec: Spec
    launch: Launch
    campaign_dir: Path
    folder: Path  # where the result goes
    scratch: Path | None = None  # a folder that the nodes see, if they do not see `folder`
    show: Callable[[str], None] = to_terminal
    step_of: Handover | None = None  # that of the case, which keeps its steps' faults

    def run(self) -> Result:
        """Leave the result in the folder, or raise with the cause and leave none."""
        nodes = self._nodes_to_lock()
        with lock_nodes(nodes, lambda x: self._say(f"waiting for another Seatrial job on {x}")):
            return self._attempts()

    def _attempts(self) -> Result:
        """Try again after what no one but this process can see, and what is no fault of a node."""
        for _ in range(_MOST_RETRIES):
            try:
                return self._attempt()
            except SuspendedError as error:
                if self.benchmark.fills_its_job and own_job(os.environ):
                    raise
                self._say(f"{error} Measuring it again.")
            except SeatrialError as error:
                # A job of its own is the driver's to submit again, which then waits for SLURM.
                if not (self.launch.in_allocation and slurm.srun_had_no_answer(str(error))):
                    raise
                slurm.patiently(slurm.held_job, self._say)
        return self._attempt()

    def _attempt(self) -> Result:
        refresh_case(self.folder, self.benchmark.output)
        settle(self.folder)
        attempt = Attempt(
            started=now(), hosts=self.spec.nodes, spec=spec_digest(self.spec), status="failed"
        )
        output = self.folder / self.benchmark.output
        mark_running(output, attempt)
        try:
            result = self._measure(attempt.started)
            replace_output(output, result)
            append_attempt(self.folder, with_result(attempt, result))
        except BaseException as error:
            handover = Handover(self._scratch_folder)
            ending = handover.defect() or dict(Failure.of(error))
            failed = handover.with_health(attempt.model_copy(update={"finished": now(), **ending}))
            for warning in handover.health():
                self._say(f"{warning.node}: {warning.text}")
            self._clear()  # A full disk may need the space.
            append_attempt(self.folder, concluded(failed, output))
            raise
        self._clear()
        return result

    @property
    def _scratch_folder(self) -> Path:
        return (self.scratch or self.folder).absolute() / RUNNING

    def _clear(self) -> None:
        if self.step_of and (health := Handover(self._scratch_folder).health()):
            self.step_of.note_health(secrets.token_hex(4), health)
        for folder in filter(None, [self.folder, self.scratch]):
            shutil.rmtree(folder / RUNNING, ignore_errors=True)

    def _nodes_to_lock(self) -> set[str]:
        if self.launch.transport == "slurm" and not self.launch.in_allocation:
            return set()  # SLURM gives a job its nodes alone.
        if self.benchmark.on_driver:
            return {node_name()}
        return {node_name() if is_this_machine(node) else node for node in self.spec.nodes}

    def _say(self, line: str) -> None:
        self.show(f"{self.spec.folder}: {line}")

    def _measure(self, started: datetime) -> Result:
        for node in self.spec.nodes:
            shared_names.refresh(fingerprint_path(self.campaign_dir, node))
        facts = {
            node: json.loads(path.read_bytes())
            for node in self.spec.nodes
            if (path := fingerprint_path(self.campaign_dir, node)).exists()
        }
        watch = JobWatch(self.launch, self._say)
        try:
            if self.benchmark.runs_steps:
                known = {node: digest_for(x, measured=True) for node, x in facts.items()}
                with (self.folder / LOG).open("a", encoding="utf-8") as log:
                    log.write(_heading(started, "the attempt begins"))
                delivery, command = self._run_steps(known)
            else:
                with nccl_logs.kept(self._scratch_folder, self.folder, started):
                    delivery, command = self._launch(started)
        except NeverResumedError:
            raise
        except SeatrialError as error:
            if self.launch.in_allocation and not error.defect:  # SLURM may be its real cause.
                watch.check_with_slurm()
            raise
        measured = delivery.outcome.status == "measured"
        if measured and self.benchmark.output == RESULT and not self.benchmark.on_driver:
            if suspension.of_a_rank(self._scratch_folder):
                raise SuspendedError
            watch.check_signals()
            if self.benchmark.runs_steps:
                watch.check_with_slurm()
        provenance = Provenance(
            hosts=delivery.hosts,
            started=started,
            finished=now(),
            command=tuple(command),
            versions={"seatrial": __version__, "python": platform.python_version()}
            | ({} if self.launch.container else package_versions("numpy", *TOOLS, *EXTRAS))
            | delivery.versions
            | in_force.versions(self._scratch_folder),
            variables=in_force.variables(self._scratch_folder),
            fingerprints={node: digest_for(x, measured=measured) for node, x in facts.items()},
            files={k: v for k, v in self.launch.files.items() if k not in delivery.outcome.written},
            file_systems=self.launch.file_systems,
            beside=self.launch.beside,
        )
        outcome = delivery.outcome.with_health(Handover(self._scratch_folder).health())
        return Result(**dict(outcome), spec=self.spec, provenance=provenance)

    def _run_steps(self, fingerprints: dict[str, str]) -> tuple[Delivery, list[str]]:
        """The steps run under the case's node locks, and within its time limit."""
        spent_s = 0.0

        def start(benchmark: Benchmark, spec: Spec, folder: Path) -> Result:
            nonlocal spent_s
            limit_s = self.launch.time_limit_s
            left_s = max(limit_s - spent_s, 1) if limit_s else None
            began_s, suspensions = time.monotonic(), suspension.count()
            launch = self.launch.model_copy(update={"time_limit_s": left_s})
            write_whole(folder / LAUNCH, self.launch.text(), durable=False)
            step = replace(self, benchmark=benchmark, spec=spec, launch=launch, folder=folder)
            step = replace(step, step_of=Handover(self._scratch_folder))
            try:
                return step._attempts()
            except NeverResumedError:
                raise
            except (SeatrialError, OSError) as error:
                cause = f"Its step {spec.case} failed: {explain(error)}"
                kind = CutShortError if isinstance(error, CutShortError) else SeatrialError
                raise kind(cause, defect_of(error)) from None
            finally:
                if suspension.count() == suspensions:
                    spent_s += time.monotonic() - began_s

        def say(line: str) -> None:
            with (self.folder / LOG).open("a", encoding="utf-8") as log:
                print(line, file=log)
            self._say(line)

        job = Job(self.spec, self.campaign_dir, self.launch.this_node())
        since = self._steps_count_since()
        steps = Steps(
            self.folder / STEPS, fingerprints, since, start, say, self.launch, self._handover
        )
        steps = replace(steps, env=self.spec.env)
        try:
            outcome = importlib.import_module(self.benchmark.module).measure(job, steps)
        except NotInstalledError as error:
            outcome = Outcome.not_run(str(error))
        return Delivery(outcome=outcome, hosts=self.spec.nodes, versions={}), sys.orig_argv

    def _steps_count_since(self) -> datetime | None:
        """When the case last finished, or one of its nodes was last repaired."""
        ends = [x.finished for x in read_attempts(self.folder) if x.status == "measured"]
        retests = (x for x in read_record(self.campaign_dir).decisions if x.entry == "retest")
        repairs = [x.time for x in retests if set(x.nodes).intersection(self.spec.nodes)]
        return max(filter(None, [*ends, *repairs]), default=None)

    def _handover(self) -> Handover:
        """The folder in which the job's processes find their spec, and leave their outcome."""
        handover = Handover(self._scratch_folder)
        write_whole(handover.folder / SPEC, self.spec.text(), durable=False)
        write_whole(handover.folder / LAUNCH, self.launch.text(), durable=False)
        if self.launch.ssh_user:
            handover.folder.chmod(0o777)  # The ranks write there as that user.
        return handover

    def _launch(self, started: datetime) -> tuple[Delivery, list[str]]:
        self._check_memory()
        handover = self._handover()
        command = case_command(
            self.launch, self.benchmark, self.spec, handover.folder, self.campaign_dir
        )
        ended, first_lines = self._follow(command, started)
        delivery, failure = handover.delivery(), handover.failure()
        # At the time limit, a rank's own cause would be no more than the interruption.
        if failure and (ended.status is not None or failure.defect):
            raise failure.error
        if ended.status != 0 or not delivery:
            if ended.status and not handover.has_joined() and (refused := refusal(first_lines)):
                raise CutShortError(refused)
            why = self._why_no_result(ended, handover)
            raise CutShortError(f"{why} {ended.last_lines}".strip())
        return delivery, command

    def _check_memory(self) -> None:
        ranks = self.spec.ranks
        needed_bytes = ranks * _LEAST_RANK_BYTES
        if self.launch.transport == "local" and needed_bytes > memory_bytes():
            raise SeatrialError(
                f"{ranks:,} ranks need {format_bytes(needed_bytes)} of memory or more, which "
                f"{node_name()} does not have. Ask for fewer."
            )

    def _follow(self, command: list[str], started: datetime) -> tuple[Ending, list[str]]:
        """How it ended, and the first lines of its output."""
        path, first_lines = self.folder / LOG, list[str]()
        with naming(path), path.open("a", encoding="utf-8", buffering=1) as log:

            def on_line(line: str) -> None:
                log.write(line)
                if len(first_lines) < FIRST_LINES:
                    first_lines.append(line)
                if line.strip("=- \n"):
                    self._say(line.rstrip())

            log.write(_heading(started, shlex.join(command)))
            wait = partial(wait_until_resumed, self.launch, self._say)
            return follow(command, self.launch.time_limit_s, on_line, at_limit=wait), first_lines

    def _why_no_result(self, ended: Ending, handover: Handover) -> str:
        ending = f"The job ended with {ended} and no result."
        if ended.status is None:
            ending = out_of_time(self.launch.time_limit_s)
        if self.benchmark.mpi and not handover.has_joined() and self.launch.container:
            ending += (
                f" Its ranks did not start in {self.launch.container.name}. Every node needs that "
                "runtime and image, and the image a Python with Seatrial's dependencies."
            )
        elif self.benchmark.mpi and not handover.has_joined():
            mpi = self.launch.mpi or bundled()
            launcher = "srun's MPI plugin" if self.launch.transport == "slurm" else mpi.launcher
            ending += (
                f" Its ranks never found each other: a node cannot be reached, or {launcher} "
                f"does not match the library, {mpi.library}."
            )
        return ending


def _heading(started: datetime, text: str) -> str:
    """The line that starts an attempt in the log. A finding's evidence finds its output by it."""
    return f"# {started:%Y-%m-%d %H:%M:%S} UTC: {text}\n"

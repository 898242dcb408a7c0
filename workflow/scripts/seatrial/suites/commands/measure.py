"""Start a command on its nodes, and judge its output. This runs in the case's supervisor."""

import json
import re
import shlex
from collections import Counter
from pathlib import Path

from seatrial.core.benchmark import Job
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted
from seatrial.core.errors import CutShortError, SeatrialError
from seatrial.core.execution import launchers
from seatrial.core.execution.cores import Affinity, Cores, require_cores
from seatrial.core.execution.handover import Handover
from seatrial.core.execution.launch import Launch
from seatrial.core.execution.process import Ending, out_of_time
from seatrial.core.execution.refusals import FIRST_LINES, refusal
from seatrial.core.execution.steps import Steps
from seatrial.core.result import Check, Outcome, require
from seatrial.core.spec import Spec
from seatrial.core.system.machine import THREAD_VARIABLES
from seatrial.core.system.mpi_install import bundled
from seatrial.suites.commands import start
from seatrial.suites.commands.files import FileState, named_in_arguments, written_since
from seatrial.suites.commands.output import Output
from seatrial.suites.commands.specs import CommandRun

_FROM_SLURM = ("srun: ", "slurmstepd: ", "slurmstepd-")  # not the program's lines
# srun then exits with 0 if the other nodes' tasks have ended well, though one rank is lost.
_NODE_FAILED = "srun: error: Node failure on "
_JOB_ENDED = re.compile(
    "DUE TO (PREEMPTION|TIME LIMIT)|job \\d+ has expired|Job/step already compl"
)


def measure(job: Job, steps: Steps) -> Outcome:
    command, handover = job.spec.settings_as(CommandRun), steps.handover()
    words = command_line(steps.launch, job.spec, handover.folder, Path.cwd())
    arguments = {path: FileState.of(path) for path in named_in_arguments(command)}
    if command.uses_pyxis:
        _try_without_image(job.spec, steps, handover)
    steps.say(f"# {shlex.join(words)}")
    ended, output = _run(words, job.spec, steps, handover)
    if failure := handover.failure():
        raise failure.error
    if delivery := handover.delivery():  # A node lacks the container runtime.
        return delivery.outcome
    if ended.status is None:
        raise CutShortError(out_of_time(steps.time_limit_s))
    evidence = f"its exit status is {ended.status}"
    if ended.status:
        evidence += f": {ended.last_lines} {output.refusal() if output else ''}".rstrip()
    checks = [require(ended.status == 0, "the command ended well", evidence)]
    checks.append(_ranks_and_hosts(job.spec, handover))
    if not output:
        raise SeatrialError(f"It wrote nothing to {command.output}, which `output` names.")
    outcome = _cores(command, steps.launch, handover).added_to(output.outcome())
    written = tuple(path for path, was in arguments.items() if FileState.of(path) != was)
    unwatched = (
        f"{path} changed during the run, so it counts as an output. If it is an input, list it "
        "under `inputs`, and measure this case again."
        for path in written
        if path in steps.launch.files
    )
    return outcome.model_copy(
        update={
            "warnings": (*outcome.warnings, *unwatched),
            "checks": (*checks, *outcome.checks),
            "details": {"command": words},
            "written": written,
        }
    )


def _run(
    words: list[str], spec: Spec, steps: Steps, handover: Handover
) -> tuple[Ending, Output | None]:
    """The output is None if its file was not written. A wrong result goes to the handover."""
    command, output, written = spec.settings_as(CommandRun), Output(spec), None
    before = FileState.of(command.output) if command.output else None
    first_lines: list[str] = []

    def record_wrong_result() -> None:
        if error := output.wrong_result():
            handover.fail(error)

    def on_line(line: str) -> None:
        steps.say(line.rstrip())
        if len(first_lines) < FIRST_LINES:
            first_lines.append(line)
        if _NODE_FAILED in line:
            lost = line.partition(_NODE_FAILED)[2].strip()
            handover.fail(CutShortError(f"SLURM reported that {lost} failed while it ran."))
        elif line.startswith(_FROM_SLURM) and _JOB_ENDED.search(line):
            handover.fail(CutShortError(line.strip()))  # The program may still exit with 0.
        elif not line.startswith(_FROM_SLURM) and output.add(line):
            record_wrong_result()  # At once, in case this process is killed.

    try:
        ended = steps.follow(words, on_line, has_input=not command.launcher)
    finally:
        if command.output and (written := written_since(command.output, before)):
            steps.say(f"# From {command.output}:\n{written}".rstrip())
            for line in written.splitlines():
                output.add(line)
        record_wrong_result()
    if command.uses_pyxis:  # Its program starts unseen, so only srun's own lines can be judged.
        first_lines = [line for line in first_lines if line.startswith(_FROM_SLURM)]
    # Once the program has started, such words are its own, or those of a launcher that it ran.
    has_started = handover.failure() or (_started(handover) and not command.uses_pyxis)
    if ended.status and not has_started and (refused := refusal(first_lines)):
        raise CutShortError(refused)
    return ended, None if command.output and not written else output


def _try_without_image(spec: Spec, steps: Steps, handover: Handover) -> None:
    """Nothing of ours runs in a Pyxis image, so a step of the same shape shows hosts and cores."""
    program = launchers.python(start.__name__, str(handover.folder), str(Path.cwd()), env=spec.env)
    words, lines = [*_launcher(steps.launch, spec, handover.folder), *program], list[str]()
    ended = steps.follow(words, lines.append, has_input=False)
    if failure := handover.failure():
        raise failure.error
    if ended.status != 0:
        raise CutShortError(refusal(lines) or f"srun ended with {ended}. {ended.last_lines}")


def _launcher(launch: Launch, spec: Spec, scratch: Path) -> list[str]:
    words = launchers.mpi_launcher(launch, launch.mpi or bundled(), spec, scratch, bound=False)
    return [*words, *launch.launcher_flags]


def command_line(launch: Launch, spec: Spec, scratch: Path, folder: Path) -> list[str]:
    """Every process starts in `folder`, wherever ssh or the launcher would have put it."""
    launchers.require_here(launch, spec)
    command = spec.settings_as(CommandRun)
    if not command.launcher:
        program = launchers.python(start.__name__, str(scratch), str(folder), env=spec.env)
        return launchers.on_node(launch, spec.nodes[0], program, all_cores=True)
    mpi, launcher = launch.mpi or bundled(), _launcher(launch, spec, scratch)
    if not (command.container and command.uses_pyxis):
        variables = launchers.mpi_variables(launch, mpi, scratch)
        program = launchers.python(
            start.__name__, str(scratch), str(folder), variables=variables, env=spec.env
        )
        return [*launcher, *program]
    if launch.transport != "slurm":
        raise SeatrialError("Pyxis is a plugin of SLURM, and this case is not run under SLURM.")
    if re.search(r"[,:\s]", str(folder)):
        raise SeatrialError(f"Pyxis cannot mount {folder}: its path has a comma, colon or space.")
    return [
        *("env", *(f"--unset={name}" for name in THREAD_VARIABLES)),
        *launcher,
        f"--container-image={command.container.image}",
        f"--container-mounts={folder}:{folder}",
        f"--container-workdir={folder}",
        *command.container.flags,
        "--",
        # Pyxis lets the image's variables win over those that srun passes on.
        *(["env", *launchers.assignments({}, spec.env)] if spec.env else []),
        *command.run,
    ]


def _started(handover: Handover) -> list[Path]:
    return list(handover.folder.glob(f"{start.STARTED} *"))


def _cores(command: CommandRun, launch: Launch, handover: Handover) -> Cores:
    processes = [Affinity(*json.loads(path.read_bytes())) for path in _started(handover)]
    return require_cores(processes, launch, launched=bool(command.launcher))


def _ranks_and_hosts(spec: Spec, handover: Handover) -> Check:
    found = Counter(path.name.split()[1] for path in _started(handover))
    evidence = f"{counted(found.total(), 'process', 'processes')} on {fold(found) or 'no node'}"
    if not (held := found == spec.ranks_by_node()):
        evidence = f"expected {spec.ranks} on {fold(spec.nodes)}, and found {evidence}."
    return require(held, "ranks and hosts", evidence)

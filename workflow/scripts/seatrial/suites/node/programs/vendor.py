"""dcgm-diag, nvbandwidth and nccl-tests: see what the nodes have, and run it as a command."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from seatrial.core.benchmark import Job
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted
from seatrial.core.errors import CutShortError, SeatrialError
from seatrial.core.execution import launchers
from seatrial.core.execution.handover import Handover
from seatrial.core.execution.process import out_of_time
from seatrial.core.execution.refusals import refusal
from seatrial.core.execution.steps import Steps
from seatrial.core.files import write_whole
from seatrial.core.plan import SPEC
from seatrial.core.result import Outcome, require
from seatrial.core.spec import Spec
from seatrial.core.system.mpi_install import bundled
from seatrial.suites.commands import measure as commands
from seatrial.suites.node.programs import vendor_probe
from seatrial.suites.node.programs.vendor_probe import Probed
from seatrial.suites.node.programs.vendor_settings import VendorRun

# A build with Open MPI takes these for a sign that srun started it as a rank, and aborts.
_OF_A_RANK = ("SLURM_NODELIST", "SLURM_JOBID", "SLURM_JOB_ID", "SLURM_STEP_ID")


def measure(job: Job, steps: Steps) -> Outcome:
    handover = steps.handover()
    found = _probe(job.spec, steps, handover)
    if reason := why_not_run(job.spec, found):
        return Outcome.not_run(reason)
    spec = as_command(job.spec, gpus_of_each(found))
    write_whole(handover.folder / SPEC, spec.text(), durable=False)
    try:
        outcome = commands.measure(
            replace(job, spec=spec), replace(steps, handover=lambda: handover)
        )
    except SeatrialError as error:
        if not (error.defect and spec.benchmark == "dcgm-diag"):
            raise
        named = SeatrialError(with_identities(str(error), found[0].identities), error.defect)
        handover.fail(named)  # The attempt takes its cause from there.
        raise named from None
    details = {"command": shlex.join(spec.settings["run"])}
    if not outcome.measurements:  # `seatrial node` then shows the details.
        details["passed"] = ", ".join(x.name for x in outcome.checks if x.evidence == "passed")
    return _completed(outcome.model_copy(update={"details": details}), job.spec, found)


def with_identities(cause: str, identities: Sequence[str]) -> str:
    """DCGM's table gives only its own number for a GPU."""
    numbers = {int(x) for x in re.findall(r"\bgpu ?(\d{1,3})\b", cause, re.IGNORECASE)}
    known = "; ".join(f"gpu{x} is {text}" for x, text in enumerate(identities) if x in numbers)
    return f"{cause.rstrip('.')}. {known}." if known else cause


def _probe(spec: Spec, steps: Steps, handover: Handover) -> list[Probed]:
    """In a step of the program's own shape, so that it has the same PATH and GPUs."""
    launch, run = steps.launch, spec.settings_as(VendorRun)
    launchers.require_here(launch, spec)
    arguments = str(handover.folder), run.program
    program = launchers.python(vendor_probe.__name__, *arguments, env=spec.env)
    if run.launcher:
        mpi = launch.mpi or bundled()
        start = launchers.mpi_launcher(launch, mpi, spec, handover.folder, bound=False)
        words = [*start, *launch.launcher_flags, *program]
    else:
        words = launchers.on_node(launch, spec.nodes[0], program, all_cores=True)
    lines: list[str] = []
    ended = steps.follow(words, lines.append, has_input=not run.launcher)
    if ended.status is None:
        raise CutShortError(out_of_time(steps.time_limit_s))
    answers = (x for x in handover.entries() if x.name.startswith(vendor_probe.ANSWER))
    found = [Probed.model_validate_json(path.read_bytes()) for path in sorted(answers)]
    if silent := {*spec.nodes} - {x.node for x in found}:
        cause = f"The search for {run.program} on {fold(silent)} ended with {ended} and no answer."
        raise CutShortError(refusal(lines) or f"{cause} {ended.last_lines}".strip())
    return found


def why_not_run(spec: Spec, found: Sequence[Probed]) -> str:
    program, is_nccl = spec.settings_as(VendorRun).program, spec.benchmark == "nccl-tests"
    makers = ("NVIDIA", "AMD") if is_nccl else ("NVIDIA",)  # rccl-tests has the same programs.
    if without := [x.node for x in found if x.maker not in makers]:
        return f"{fold(without)} has no {'' if is_nccl else 'NVIDIA '}GPU."
    if absent := fold(x.node for x in found if not x.is_installed):
        # A failed case runs again. Only a program on the PATH is part of a node's fingerprint.
        if os.path.dirname(program):
            raise SeatrialError(f"There is no program {program} on {absent}. Check `folder`.")
        return f"{program} is not installed on {absent}, or is not on the PATH there."
    if is_nccl and sum(x.gpus for x in found) == 1:
        return f"{found[0].node} has one GPU, and a collective needs two."
    return ""


def gpus_of_each(found: Sequence[Probed]) -> int:
    """The programs would test whichever GPUs they find, and say nothing of the others."""
    for x in found:
        if not 0 < x.listed <= x.in_driver:
            raise SeatrialError(
                f"{x.node} has {counted(x.gpus, 'GPU')}, and this job can use "
                f"{min(x.listed, x.in_driver)}. "
                "Run `seatrial check` there, and look at CUDA_VISIBLE_DEVICES."
            )
    fewest, most = (choose(found, key=lambda x: x.listed) for choose in (min, max))
    if fewest.listed != most.listed:
        raise SeatrialError(
            f"nccl-tests needs the same number of GPUs on every node. {fewest.node} has "
            f"{fewest.listed}, and {most.node} has {most.listed}."
        )
    return most.listed


def as_command(spec: Spec, gpus: int) -> Spec:
    """The spec of the same case as an entry of `commands`, for nodes with this many GPUs."""
    run = spec.settings_as(VendorRun)
    words = [run.program, *run.arguments]
    if run.tests:
        words += ["-t", *run.tests, *(run.peer_tests if gpus > 1 else ())]
    if spec.benchmark == "nccl-tests":
        words += ["-g", str(gpus)]
    if not run.launcher:
        words = ["env", *(f"--unset={name}" for name in _OF_A_RANK), *words]
    name = spec.benchmark  # which is that of its parser too
    settings = {"name": name, "run": words, "parser": name, "launcher": run.launcher}
    return spec.model_copy(update={"suite": "commands", "settings": settings})


def _completed(outcome: Outcome, spec: Spec, found: Sequence[Probed]) -> Outcome:
    added, checks = spec.settings_as(VendorRun).conditions, list(outcome.checks)
    measurements = []
    for m in outcome.measurements:
        # Each node has one process, so the number of ranks would only mislead.
        conditions = {key: value for key, value in m.conditions.items() if key != "ranks"}
        measurements.append(m.model_copy(update={"conditions": conditions | added}))
    if measurements:
        named = {x for m in measurements for x in m.part.split("-") if x.startswith("gpu")}
        used = len(named) or measurements[0].conditions.get("gpus")
        listed = sum(x.listed for x in found)
        checks.append(require(used == listed, "every GPU took part", f"{used} of {listed}"))
    hidden = [
        f"{x.node} has {x.gpus} GPUs, and this job was given {x.listed} of them."
        for x in found
        if x.listed < x.gpus
    ]
    more = {"checks": tuple(checks), "warnings": (*outcome.warnings, *hidden)}
    return outcome.model_copy(update={"measurements": tuple(measurements), **more})

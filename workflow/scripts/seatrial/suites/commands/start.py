"""What each process of a command runs first, on its node: `python -m ...start SCRATCH FOLDER`."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

from seatrial.core.config.units import MIB
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import health_watch, in_force, slurm
from seatrial.core.execution.containers import Image
from seatrial.core.execution.cores import Affinity, is_bound_by_user, require_cores
from seatrial.core.execution.handover import Delivery, Handover
from seatrial.core.execution.launch import Launch
from seatrial.core.execution.launchers import settle_pmix_security
from seatrial.core.execution.locks import occupy_node
from seatrial.core.execution.parent_watch import end_with_input
from seatrial.core.execution.process import end_with_parent, follow
from seatrial.core.plan import LAUNCH, SPEC
from seatrial.core.result import Outcome
from seatrial.core.spec import Spec
from seatrial.core.system.gpus import gpus, maker_of
from seatrial.core.system.interrupts import raise_again_if_dropped
from seatrial.core.system.machine import THREAD_VARIABLES, share_cores, usable_cpus
from seatrial.suites.commands.specs import CommandRun

STARTED = "started"  # Each process leaves its affinity in a file "started NODE PID".
_AMD_FILES = ["--device=/dev/kfd", "--device=/dev/dri", "--group-add=video"]
_GPU_FLAGS = {
    "apptainer": {"NVIDIA": ["--nv"], "AMD": ["--rocm"]},
    "docker": {"NVIDIA": ["--gpus=all"], "AMD": _AMD_FILES},
    "podman": {"NVIDIA": ["--device=nvidia.com/gpu=all"], "AMD": _AMD_FILES},
}
# The names under which a program asks for each family of MPI libraries.
_OPEN_MPI, _MPICH, _CRAY = "Open MPI", "MPICH or Intel MPI", "Cray MPICH"
_LIBRARIES = {
    _OPEN_MPI: rb"\0libmpi\.so\.40\0",
    _MPICH: rb"\0libmpi(ch)?\.so\.12\0",
    _CRAY: rb"\0libmpi_(cray|gnu|intel|nvidia|amd|aocc)(_\d+)?\.so\.12\0",
}
_STARTS = {"openmpi": {_OPEN_MPI}, "cray": {_MPICH, _CRAY}, "pals": {_MPICH, _CRAY}}


def in_container(
    image: Image, program: list[str], makers: set[str], env: Mapping[str, str] | None = None
) -> list[str]:
    """With the GPUs and no other privilege. No image is ever removed."""
    flags = [flag for maker in sorted(makers) for flag in _GPU_FLAGS[str(image.runtime)][maker]]
    # Without --init, a container's first process ignores the signal that ends a case.
    return image.command(["--init", *flags] if image.is_sealed else flags, program, env)


def check_mpi(program: str, launch: Launch) -> None:
    """Under another MPI's launcher, each rank would run alone and print a plausible number."""
    if launch.mpi_plugin or not os.access(program, os.R_OK):
        return
    with open(program, "rb") as file:
        start = file.read(4 * MIB)  # A program's libraries are named near its start.
    ours = _STARTS.get(launch.mpi.kind if launch.mpi else "", {_MPICH})
    linked = [family for family, name in _LIBRARIES.items() if re.search(name, start)]
    if linked and ours.isdisjoint(linked):
        raise SeatrialError(
            f"{program} was built with {linked[0]}, which the campaign's MPI cannot start. "
            "Set cluster.mpi to the MPI that it was built with."
        )


def _program(command: CommandRun, launch: Launch, env: Mapping[str, str]) -> list[str]:
    node = launch.this_node()
    if absent := [name for name in command.inputs if not os.path.exists(name)]:
        raise SeatrialError(f"There is no input {absent[0]} on {node}.")
    if command.container:
        return in_container(command.container, list(command.run), set(map(maker_of, gpus())), env)
    if not shutil.which(first := command.run[0]):
        raise SeatrialError(f"There is no program {first} on {node}, or it is not executable.")
    if command.launcher and (path := shutil.which(command.program)):
        check_mpi(path, launch)
    return list(command.run)


def _report_cores(handover: Handover, launch: Launch, command: CommandRun) -> None:
    own = Affinity.own(launch.this_node())
    # Ranks that the user binds can only be judged together, which the supervisor does afterwards.
    if not (command.launcher and is_bound_by_user(launch)):
        require_cores([own], launch, launched=False)
    (handover.folder / f"{STARTED} {own.host} {os.getpid()}").write_text(json.dumps(own))


def _prepare_for_launchers(launch: Launch, scratch: Path) -> None:
    """The program may start ranks of its own, and they must stay on this node."""
    node, cpus = launch.this_node(), launch.cpus or len(usable_cpus())
    os.environ |= slurm.variables_for_launchers([node], cpus)
    if launch.in_allocation:  # srun ignores SLURM_NODELIST, and would take any node of the job.
        (hosts := scratch / "own-node").write_text(f"{node}\n" * cpus)
        os.environ["SLURM_HOSTFILE"] = str(hosts)


def _start(handover: Handover, folder: str) -> int:
    launch, spec = Launch.load(handover.folder / LAUNCH), Spec.load(handover.folder / SPEC)
    command, node = spec.settings_as(CommandRun), launch.this_node()
    image = None if command.uses_pyxis else command.container
    if image and not shutil.which(str(image.runtime)):
        outcome = Outcome.not_run(f"{image.runtime} is not installed on {node}.")
        handover.deliver(Delivery(outcome=outcome, hosts=(node,), versions={}))
        return 1
    if command.uses_pyxis:  # This step only shows what the next one, in the image, will get.
        in_force.note_variables(handover.folder, node, spec.env, gpus=False)
        _report_cores(handover, launch, command)
        return 0
    os.chdir(folder)
    os.environ["PWD"] = folder
    if spec.suite != "node":  # node.commands keeps its threads, so that stored results compare.
        share_cores(spec.ranks // len(spec.nodes))
        os.environ |= {x: spec.env[x] for x in THREAD_VARIABLES if x in spec.env}
    program = _program(command, launch, spec.env)
    is_watched = False
    with suppress(FileExistsError):  # The node's first process holds its lock for all of them.
        (handover.folder / f"first {node}").touch(exist_ok=False)
        os.set_inheritable(occupy_node(), True)
        # What NCCL finds inside an image cannot be seen from here.
        in_force.note_variables(handover.folder, node, spec.env, gpus=not image)
        is_watched = health_watch.is_needed(uses_gpus=True)
    _report_cores(handover, launch, command)
    with health_watch.watching(handover, launch) if is_watched else nullcontext():
        if command.launcher:
            status = _as_a_rank(program, has_to_return=is_watched)
        else:
            status = _alone(program, launch, handover.folder)
    return 128 - status if status < 0 else status  # as a shell reports a signal


def _as_a_rank(program: list[str], *, has_to_return: bool) -> int:
    """The rank has to inherit the launcher's open files."""
    settle_pmix_security()
    if not has_to_return:
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and so would it.
            signal.signal(number, signal.SIG_DFL)
        os.execvp(program[0], program)
    return subprocess.call(program, close_fds=False, preexec_fn=end_with_parent())


def _alone(program: list[str], launch: Launch, scratch: Path) -> int:
    if launch.transport == "slurm":
        _prepare_for_launchers(launch, scratch)
    # Over ssh, nothing but this process would end the program and its children.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    end_with_input(partial(os.kill, os.getpid(), signal.SIGTERM))
    show = partial(print, end="", flush=True)
    return follow(program, None, show, has_input=False, own_group=True).status or 0


def main(scratch: str, folder: str) -> int:
    raise_again_if_dropped()
    handover = Handover(Path(scratch))
    handover.entries()  # This host may remember the folder of an earlier attempt.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        return _start(handover, folder)
    except (SeatrialError, OSError) as error:
        handover.fail(error)
    except KeyboardInterrupt:
        pass
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""The command that starts a case's processes, and the lock that keeps jobs apart."""

import fcntl
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from seatrial.core.benchmark import Benchmark
from seatrial.core.errors import SeatrialError
from seatrial.core.machine import node_name
from seatrial.core.spec import Spec
from seatrial.core.units import MIB, format_bytes

RANK_PROGRAM = "seatrial.cli.rank"
_LEAST_RANK_BYTES = 64 * MIB
# Local to the machine, shared by its users, and empty after a boot.
_MACHINE_LOCK = Path("/dev/shm/seatrial.lock")


def launch_command(benchmark: Benchmark, spec: Spec, arguments: list[str]) -> list[str]:
    if spec.nodes != (node_name(),):
        raise SeatrialError(
            f"This spec is for {', '.join(spec.nodes)}, and this machine is {node_name()}. "
            "Add --here to measure this machine instead."
        )
    # -P: a file in the user's folder must not shadow a module.
    python = [sys.executable, "-P", "-m", RANK_PROGRAM, *arguments]
    if not benchmark.mpi:
        return python
    if spec.ranks * _LEAST_RANK_BYTES > psutil.virtual_memory().total:
        raise SeatrialError(
            f"{spec.ranks:,} ranks need {format_bytes(spec.ranks * _LEAST_RANK_BYTES)} of memory "
            f"or more, which {node_name()} does not have. Ask for fewer."
        )
    # The launcher of the mpich wheel, which mpi4py loads. One found on PATH might not match it.
    mpiexec = Path(sysconfig.get_path("scripts"), "mpiexec")
    binding = ["-bind-to", "core"] if benchmark.bind_to_cores else []
    return [str(mpiexec), "-launcher", "fork", *binding, "-n", str(spec.ranks), *python]


@contextmanager
def machine_lock(on_wait: Callable[[], None]) -> Iterator[int]:
    """Keep out the jobs of other campaigns, which Snakemake cannot know of.

    Pass the descriptor to the job, so that the lock lasts for as long as the job does.
    """
    with suppress(FileExistsError):
        _MACHINE_LOCK.mkdir()
        _MACHINE_LOCK.chmod(0o755)
    descriptor = os.open(_MACHINE_LOCK, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)

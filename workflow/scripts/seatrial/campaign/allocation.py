"""The scheduler's job that this process runs in, if any."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from seatrial.core.config.hosts import fold, parse_hosts
from seatrial.core.config.units import MIB
from seatrial.core.config.user_files import read_text
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import slurm

_HOST_FILES = {"PBS": "PBS_NODEFILE", "LSF": "LSB_DJOB_HOSTFILE"}


@dataclass(frozen=True)
class Allocation:
    scheduler: str
    nodes: tuple[str, ...]
    job: slurm.HeldJob | None = None  # under SLURM

    def require(self, nodes: Iterable[str]) -> None:
        if outside := set(nodes).difference(self.nodes):
            raise SeatrialError(
                f"The {self.scheduler} allocation holds {fold(self.nodes)}, and not "
                f"{fold(outside)}. Allocate those too, or add them to cluster.exclude."
            )


def is_whole(job: slurm.HeldJob, known: Mapping[str, slurm.Node]) -> bool:
    """Whether no other job can share its nodes."""
    return job.is_exclusive or job.cpus >= sum(known[node].cpus for node in job.nodes)


def held() -> Allocation:
    if job := slurm.held_job():
        return Allocation("SLURM", job.nodes, job)
    for scheduler, variable in _HOST_FILES.items():
        if path := os.environ.get(variable):
            return Allocation(scheduler, _hosts_in(Path(path), variable))
    if number := os.environ.get("SLURM_JOB_ID"):
        raise SeatrialError(f"This shell's allocation, SLURM job {number}, has ended.")
    raise SeatrialError(
        "The profile `allocation` runs inside a job, such as `salloc --exclusive` gives, and none "
        f"of SLURM_JOB_ID, {' and '.join(_HOST_FILES.values())} is set."
    )


def _hosts_in(path: Path, variable: str) -> tuple[str, ...]:
    """A host has a line for each slot, but sites ask for one slot and mean the whole node."""
    try:
        names = tuple(parse_hosts(read_text(path, 256 * MIB, "hosts")))
    except (OSError, ValueError) as error:
        raise SeatrialError(f"{variable}, {path}: {getattr(error, 'strerror', error)}.") from None
    if not names:
        raise SeatrialError(f"{variable}, {path}, lists no host.")
    # A node is known by its short name, as under SLURM.
    short = tuple(x if re.fullmatch(r"[\d.]+", x) else x.partition(".")[0] for x in names)
    return short if len(set(short)) == len(short) else names

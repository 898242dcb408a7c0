"""Whether a case got its nodes' cores. On fewer, its numbers would be those of a slow node."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from pathlib import Path
from typing import NamedTuple, Self

from seatrial.core.config.hosts import fold
from seatrial.core.errors import CutShortError
from seatrial.core.execution.launch import Launch
from seatrial.core.groups import grouped
from seatrial.core.result import Check, Outcome
from seatrial.core.system import machine, sysfs

_NAME = "the cores that it got"
_SIBLINGS = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
# The flags with which each launcher or container runtime is told which CPUs a rank gets.
_BINDING_FLAG = re.compile(
    r"-c\d*$|-d$|I_MPI_PIN|--?(cpu[-_]bind|bind-?to|binding|map-by|cpus-per-|cpu-?set|cpu-list"
    r"|depth|exact|rankfile)"
)
_RESERVING_FLAG = re.compile(r"-S|--(core|thread)-spec")
_ADVICE = {
    "slurm": "Give the job whole nodes, and look for a default of the site that limits a step.",
    "ssh": "Look for taskset, or for a job or cgroup that holds the login sessions there.",
}


class Affinity(NamedTuple):
    """Where one process may run. A set of CPUs is a bit mask, as thousands of ranks send one."""

    host: str
    usable: int
    covered: int  # the usable CPUs, and the other hardware threads of their cores
    online: int  # how many CPUs the host has
    of_init: int  # how many its first process may use, which a container or isolcpus lowers

    @classmethod
    def own(cls, host: str) -> Self:
        usable = machine.usable_cpus()
        covered = usable.union(*(sysfs.cpus_in(Path(_SIBLINGS.format(cpu))) for cpu in usable))
        online = os.cpu_count() or len(covered)
        of_init = len(os.sched_getaffinity(1)) if sys.platform == "linux" else online
        return cls(host, _mask(usable), _mask(covered), online, of_init)


def _mask(cpus: Iterable[int]) -> int:
    return sum(1 << cpu for cpu in cpus)


@dataclass(frozen=True)
class Cores:
    check: Check
    warnings: tuple[str, ...]

    def added_to(self, outcome: Outcome) -> Outcome:
        checks, warnings = (self.check, *outcome.checks), (*self.warnings, *outcome.warnings)
        return outcome.model_copy(update={"checks": checks, "warnings": warnings})


@dataclass(frozen=True)
class _Share:
    """How many CPUs the processes on one host had between them."""

    usable: int
    covered: int
    online: int
    least: int


def is_bound_by_user(launch: Launch) -> bool:
    flags = (*launch.launcher_flags, *(launch.container.flags if launch.container else ()))
    return any(map(_BINDING_FLAG.match, flags))


def require_cores(
    processes: Sequence[Affinity], launch: Launch, *, launched: bool = True, bound: bool = False
) -> Cores:
    """The error names no defect, so no node is blamed.

    `launched` says that the user's launcher flags apply, and `bound` that we gave each rank a core.
    """
    one_each = bound or (launched and is_bound_by_user(launch))
    shares = {
        host: _share(own, launch, one_each=one_each)
        for host, own in grouped(processes, lambda x: x.host).items()
    }
    if confined := {host: x for host, x in shares.items() if x.covered < x.least}:
        raise CutShortError(
            f"It was confined to {_described(confined)}, and needs "
            f"{min(x.least for x in confined.values())} or more. That is no fault of the "
            f"hardware. {_ADVICE[launch.transport]}"
        )
    verb = "its ranks were bound to" if bound else "it had"
    check = Check(name=_NAME, evidence=f"{verb} {_described(shares)}")
    few = {host: x for host, x in shares.items() if 2 * x.covered <= x.online}
    if bound or not few:
        return Cores(check, ())
    warning = f"It had only {_described(few)}, so a whole node may be faster than this."
    return Cores(check, (warning,))


def _share(processes: list[Affinity], launch: Launch, *, one_each: bool) -> _Share:
    first, least = processes[0], 0
    if launch.transport == "slurm" and launch.cpus:
        least = min(launch.cpus, first.online)
        if any(map(_RESERVING_FLAG.match, launch.allocation)):
            least = least // 2 + 1
    elif launch.transport != "local":  # Nothing says how many are reserved, but it is not half.
        least = first.of_init // 2 + 1
    return _Share(
        usable=reduce(or_, (x.usable for x in processes)).bit_count(),
        covered=reduce(or_, (x.covered for x in processes)).bit_count(),
        online=first.online,
        least=min(least, len(processes)) if one_each else least,
    )


def _described(shares: dict[str, _Share]) -> str:
    alike = grouped(shares, lambda host: (shares[host].usable, shares[host].online))
    return " and ".join(
        f"{usable} of the {online} CPUs of {fold(hosts)}"
        for (usable, online), hosts in alike.items()
    )

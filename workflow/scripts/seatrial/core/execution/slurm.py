"""What SLURM says of its partitions, its nodes and our jobs. None of it needs accounting."""

import os
import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass

from seatrial.core.config.hosts import parse_hosts
from seatrial.core.config.settings import nearest
from seatrial.core.config.units import parse_seconds
from seatrial.core.errors import SeatrialError

_TIMEOUT_S = 60
# MAINT is left out, because acceptance tests often run inside such a reservation.
_UNUSABLE = {"DOWN", "DRAIN", "FAIL", "FUTURE", "INVALID_REG", "NOT_RESPONDING"}


@dataclass(frozen=True)
class Partition:
    name: str
    nodes: tuple[str, ...]
    max_time_s: float | None
    max_memory_mib: int | None


@dataclass(frozen=True)
class Node:
    memory_mib: int  # that a job may have
    gpus: int
    fault: str  # why it takes no job
    is_down: bool = False  # A node that is only drained is alive.


@dataclass(frozen=True)
class QueuedJob:
    id: str
    name: str
    pending: bool
    reason: str
    nodes: tuple[str, ...]  # that it asked for


def _ask(*command: str) -> str:
    # A user's own defaults for these commands would filter or reshape the answer.
    hidden = ("SQUEUE_", "SCONTROL_", "SCANCEL_", "SLURM_TOPO_LEN")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(hidden)}
    try:
        done = subprocess.run(
            command, capture_output=True, errors="replace", timeout=_TIMEOUT_S, env=environment
        )
    except FileNotFoundError:
        raise SeatrialError(f"{command[0]} is not on PATH. Run this on a login node.") from None
    except subprocess.TimeoutExpired:
        raise SeatrialError(f"SLURM did not answer {command[0]} in {_TIMEOUT_S} s.") from None
    if done.returncode:
        raise SeatrialError(f"{command[0]} failed: {(done.stderr or done.stdout).strip()}")
    return str(done.stdout)


def _records(*what: str) -> list[dict[str, str]]:
    """A value runs up to the next key, because a reason holds spaces. The first key counts."""
    lines = _ask("scontrol", "--all", "--oneliner", "show", *what).splitlines()
    pairs = (re.findall(r"(\w+)=(.*?)(?= +\w+=| *$)", line) for line in lines)
    return [dict(reversed(found)) for found in pairs if found]


def partition(name: str | None, key: str = "cluster.slurm.partition") -> Partition:
    """The partition of this name, or else the default one. `key` is the setting that names it."""
    records = {record["PartitionName"]: record for record in _records("partition")}
    name = name or next((x for x in records if records[x]["Default"] == "YES"), None)
    if name not in records:
        hint = f"; the nearest is '{nearest(name, records)}'" if name and records else ""
        what = f"partition '{name}'{hint}" if name else "default partition"
        raise SeatrialError(f"SLURM has no {what}. Set {key}.")
    record = records[name]
    max_time, max_memory = record["MaxTime"], record.get("MaxMemPerNode", "")
    return Partition(
        name=name,
        nodes=tuple(parse_hosts(record["Nodes"].replace("(null)", ""))),
        max_time_s=parse_seconds(max_time) if ":" in max_time else None,
        max_memory_mib=int(max_memory) if max_memory.isdigit() else None,
    )


def nodes() -> dict[str, Node]:
    return {record["NodeName"]: _node(record) for record in _records("node")}


def _node(record: dict[str, str]) -> Node:
    state, fault = record["State"], ""
    flags = set(state.replace("*", "+NOT_RESPONDING").split("+"))
    if flags & _UNUSABLE:
        reason = f" ({record['Reason']})" if "Reason" in record else ""
        fault = f"SLURM has {record['NodeName']} as {state}{reason}."
    gpus = re.findall(r"(?:^|,)gpu(?::[^:,(]+)?:(\d+)", record.get("Gres", ""))
    memory_mib = int(record["RealMemory"]) - int(record.get("MemSpecLimit", 0))
    return Node(memory_mib, sum(map(int, gpus)), fault, bool(flags & {"DOWN", "NOT_RESPONDING"}))


def leaves() -> dict[str, tuple[str, ...]]:
    """The nodes of each leaf switch or base block. Empty if SLURM gives no topology.

    A larger block, which joins base blocks, is an `AggregatedBlock` and has no `BlockName`.
    """
    try:
        return {
            name: tuple(parse_hosts(record.get("Nodes", "").replace("(null)", "")))
            for record in _records("topology")
            if (name := record.get("SwitchName" if record.get("Level") == "0" else "BlockName"))
        }
    except (SeatrialError, ValueError):
        return {}


def jobs(prefix: str) -> list[QueuedJob]:
    """The user's jobs that have not ended, and whose names start with the prefix."""
    lines = _ask("squeue", "--all", "--noheader", "--me", "--format=%i|%T|%n|%r|%j").splitlines()
    return [
        QueuedJob(
            job, name, state == "PENDING", reason, tuple(parse_hosts(asked.replace("(null)", "")))
        )
        for job, state, asked, reason, name in (line.split("|", 4) for line in lines)
        if name.startswith(prefix)
    ]


def cancel(ids: Iterable[str]) -> None:
    _ask("scancel", "--quiet", *ids)


def final_state(job: str) -> str:
    """Such as FAILED or TIMEOUT. Empty if SLURM has forgotten the job, or is still ending it."""
    try:
        state = _records("job", job)[0]["JobState"]
    except SeatrialError:
        return ""
    return "" if state == "COMPLETING" else state


def faults(names: Iterable[str]) -> list[str]:
    """Why some of these nodes take no job. Empty if SLURM does not answer."""
    try:
        known = nodes()
    except SeatrialError:
        return []
    return [known[name].fault for name in names if name in known and known[name].fault]

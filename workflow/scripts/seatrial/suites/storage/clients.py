"""The client hosts as a run's ranks see them. In a container, that differs from the inventory."""

import os
from pathlib import Path
from typing import Any

from seatrial.core.execution.world import World
from seatrial.core.system import machine
from seatrial.core.system.own_cache import own_cache


def describe(world: World) -> dict[str, Any]:
    """Facts about each host, for a result's details. Every rank must call it."""
    own = {
        "memory_bytes": machine.memory_bytes(),
        "memory_gib": machine.memory_gib(),
        "cpus": os.cpu_count(),
        "os": machine.operating_system(),
    }
    described: dict[str, Any] = {"hosts": dict(world.allgather((world.host, own)))}
    if world.rank == 0:
        described |= {"rank_hosts": world.hosts, "cpu_model": machine.cpu_model()}
        described |= {name: machine.proc_table(name) for name in ("cpuinfo", "meminfo")}
    return described


def own_cache_at(folder: Path, world: World, *, direct: bool = False) -> str:
    """The cache that any host has there beside its page cache. Every rank must call it."""
    found = "" if world.local_rank else own_cache(machine.file_system(folder), direct=direct)
    return max(world.allgather(found))

"""Facts about the machine that this process runs on. Imports neither torch nor MPI."""

import math
import os
import platform
import socket
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from seatrial.core.config.units import GIB

# Snakemake sets each of these to 1, which would measure one core.
THREAD_VARIABLES = (
    *(f"{library}_NUM_THREADS" for library in ("OMP", "GOTO", "OPENBLAS", "MKL", "NUMEXPR")),
    "VECLIB_MAXIMUM_THREADS",
)
_LOOPBACK = ("localhost", "127.0.0.1")


def node_name() -> str:
    return socket.gethostname().split(".")[0]


def is_this_machine(node: str) -> bool:
    return node.lower() in (node_name().lower(), socket.gethostname().lower(), *_LOOPBACK)


def memory_gib() -> int:
    """Rounded up: the kernel keeps some memory back, and not the same amount at each boot."""
    return math.ceil(psutil.virtual_memory().total / GIB)


def usable_cpus() -> frozenset[int]:
    if sys.platform != "linux":
        return frozenset(range(os.cpu_count() or 1))
    return frozenset(os.sched_getaffinity(0))


def usable_cores() -> int:
    cpus = len(usable_cpus())
    return min(cpus, psutil.cpu_count(logical=False) or cpus)


def share_cores(ranks: int) -> None:
    """Set the thread variables to one rank's share of the node, whatever the launcher left."""
    os.environ |= dict.fromkeys(THREAD_VARIABLES, str(max(usable_cores() // ranks, 1)))


def proc_table(name: str) -> dict[str, str]:
    lines = (line.partition(":") for line in Path("/proc", name).read_text().splitlines() if line)
    return {key.strip(): value.strip() for key, _, value in lines}


def cpu_model() -> str:
    if sys.platform != "linux":
        return platform.processor() or platform.machine()
    if "model name" in (facts := proc_table("cpuinfo")):
        return facts["model name"]
    # Arm kernels give codes in place of a name.
    codes = (f"{key} {facts[key]}" for key in ("CPU implementer", "CPU part") if key in facts)
    return ", ".join([platform.machine(), *codes])


def operating_system() -> str:
    with suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return platform.system()


def package_versions(*names: str) -> dict[str, str]:
    """The versions of those packages that are installed."""
    versions = {}
    for name in names:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def file_system(folder: Path) -> dict[str, Any]:
    """The mount that holds a folder, and its free space."""
    folder = folder.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    # Of two mounts on one point, the later hides the earlier.
    mount = max(reversed(mounts), key=lambda m: len(m.mountpoint), default=None)
    usage = psutil.disk_usage(str(folder))
    return {
        "folder": str(folder),
        "type": mount.fstype if mount else "unknown",
        "source": mount.device if mount else "",
        "mount_point": mount.mountpoint if mount else "",
        "options": mount.opts if mount else "",
        "size_bytes": usage.total,
        "free_bytes": usage.free,
    }

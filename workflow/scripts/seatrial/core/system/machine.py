"""Facts about the machine that this process runs on. Imports neither torch nor MPI.

A file behind a fact may be absent, closed, empty or in any encoding, and must not cost a result.
"""

import math
import os
import platform
import re
import socket
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from seatrial.core.config.units import GIB
from seatrial.core.system import mount_table, sysfs

# Snakemake sets each of these to 1, which would measure one core.
THREAD_VARIABLES = (
    *(f"{library}_NUM_THREADS" for library in ("OMP", "GOTO", "OPENBLAS", "MKL", "NUMEXPR")),
    "VECLIB_MAXIMUM_THREADS",
)
# What psutil raises if a file of /proc is absent, closed, empty or garbled.
UNREADABLE = (OSError, ValueError, LookupError, RuntimeError)
_LOOPBACK = ("localhost", "127.0.0.1")


def node_name() -> str:
    return sysfs.storable(socket.gethostname().split(".")[0])


def is_this_machine(node: str) -> bool:
    return node.lower() in (node_name().lower(), socket.gethostname().lower(), *_LOOPBACK)


def memory_bytes() -> int:
    with suppress(*UNREADABLE):
        return int(psutil.virtual_memory().total)
    # A container whose lxcfs has died has no /proc/meminfo.
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def available_bytes() -> int:
    with suppress(*UNREADABLE):
        return int(psutil.virtual_memory().available)
    return os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")  # without the page cache


def memory_gib() -> int:
    """Rounded up: the kernel keeps some memory back, and not the same amount at each boot."""
    return math.ceil(memory_bytes() / GIB)


def usable_cpus() -> frozenset[int]:
    if sys.platform != "linux":
        return frozenset(range(os.cpu_count() or 1))
    return frozenset(os.sched_getaffinity(0))


def cores() -> int | None:
    with suppress(*UNREADABLE):
        return psutil.cpu_count(logical=False)
    return None


def usable_cores() -> int:
    cpus = len(usable_cpus())
    return min(cpus, cores() or cpus)


def share_cores(ranks: int) -> None:
    """Set the thread variables to one rank's share of the node, whatever the launcher left."""
    os.environ |= dict.fromkeys(THREAD_VARIABLES, str(max(usable_cores() // ranks, 1)))


def proc_table(name: str) -> dict[str, str]:
    table = sysfs.text(Path("/proc", name)) or ""
    lines = (line.partition(":") for line in table.splitlines() if line)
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
    """`platform.freedesktop_os_release` refuses a file that is not UTF-8."""
    release = sysfs.text(Path("/etc/os-release")) or sysfs.text(Path("/usr/lib/os-release")) or ""
    names = re.findall(r"""^PRETTY_NAME=(["']?)(.*)\1$""", release, re.MULTILINE)
    return re.sub(r"""\\([\\$"'`])""", r"\1", names[-1][1]) if names else platform.system()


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
    holders = []
    with suppress(OSError):
        holders = [x for x in mount_table.mounts() if folder.is_relative_to(x.point)]
    # Of two mounts on one point, the later hides the earlier.
    mount = max(reversed(holders), key=lambda x: len(x.point), default=None)
    names = {
        "folder": str(folder),
        "type": mount.type if mount else "unknown",
        "source": _source(mount) if mount else "",
        "mount_point": mount.point if mount else "",
        "options": ",".join(mount.options) if mount else "",
    }
    usage = psutil.disk_usage(str(folder))
    sizes = {"size_bytes": usage.total, "free_bytes": usage.free}
    return {key: sysfs.storable(name) for key, name in names.items()} | sizes


def _source(mount: mount_table.Mount) -> str:
    """The kernel calls the disk that it was booted from /dev/root, whichever that is."""
    if mount.source in ("/dev/root", "rootfs"):
        device = os.stat("/").st_dev
        disk = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}")
        if (named := Path("/dev", disk.resolve().name)).exists():
            return str(named)
    return "" if mount.source == "none" else mount.source

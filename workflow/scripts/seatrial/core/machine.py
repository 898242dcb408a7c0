"""Facts about the machine that this process runs on. Imports neither torch nor MPI."""

import math
import os
import platform
import socket
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from seatrial.core.units import GIB


def node_name() -> str:
    return socket.gethostname().split(".")[0]


def memory_gib() -> int:
    """Rounded up: the kernel keeps some memory back, and not the same amount at each boot."""
    return math.ceil(psutil.virtual_memory().total / GIB)


def usable_cpus() -> frozenset[int]:
    return frozenset(os.sched_getaffinity(0))


def cpu_model() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    if "model name" in facts:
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
    """The mount that holds a folder, and its room."""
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

"""Facts from /sys, of which any may be absent or closed to this user.

`seatrial check` has a second in all, so this imports only the standard library.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PCI = Path("/sys/bus/pci/devices")
NUMA = Path("/sys/devices/system/node")
RDMA = Path("/sys/class/infiniband")
# PCI classes: 0300 VGA, 0302 3D, 0380 other display, 1200 accelerator. AMD's VGA class is left
# out because it holds the graphics built into desktop processors, which compute nothing.
GPU_CLASSES = {"0x10de": ("0x0300", "0x0302"), "0x1002": ("0x0302", "0x0380", "0x1200")}


def text(path: Path) -> str | None:
    with suppress(OSError):
        return path.read_text("utf-8", errors="replace").strip()
    return None


def storable(name: str) -> str:
    """A name from the system may hold bytes that are not UTF-8, which have no form in JSON."""
    return name.encode(errors="replace").decode()


def cpus_in(path: Path) -> set[int]:
    """From a list such as `0-3,8`."""
    ranges = re.findall(r"(\d+)(?:-(\d+))?", text(path) or "")
    return {cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)}


def number(folder: Path, *patterns: str, per: float = 1) -> float | None:
    """From the first of these files that holds one."""
    for path in (path for pattern in patterns for path in sorted(folder.glob(pattern))):
        with suppress(ValueError):
            return float(text(path) or "") / per
    return None


def gpu_bus_ids() -> list[str]:
    """Found with or without a working driver."""
    return [
        device.name
        for device in sorted(PCI.glob("*"))
        if (classes := GPU_CLASSES.get(text(device / "vendor") or ""))
        and (text(device / "class") or "").startswith(classes)
    ]


def nvidia_is_loaded() -> bool:
    return Path("/sys/module/nvidia").exists() or Path("/proc/driver/nvidia").exists()


def numa_cpus() -> dict[int, frozenset[int]]:
    """The NUMA nodes on which this process may run."""
    usable, found = frozenset(os.sched_getaffinity(0)), {}
    for folder in NUMA.glob("node[0-9]*"):
        # A node of memory alone, such as a Grace Hopper GPU's, lists no CPU.
        if cpus := usable & cpus_in(folder / "cpulist"):
            found[int(folder.name.removeprefix("node"))] = cpus
    return dict(sorted(found.items())) or {0: usable}


def numa_node(device: Path) -> int:
    """The kernel says -1 on a machine that has only one."""
    return max(int(number(device, "numa_node") or 0), 0)


def one_for_each_core(cpus: frozenset[int]) -> list[int]:
    threads = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    return sorted({text(Path(threads.format(x))) or x: x for x in sorted(cpus)[::-1]}.values())


@contextmanager
def running_on(cpus: frozenset[int]) -> Iterator[None]:
    """This thread. Memory that it touches first comes from their NUMA node."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)

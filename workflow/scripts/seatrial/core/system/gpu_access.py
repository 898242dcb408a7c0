"""Which of a node's GPUs a process should have got, and who is to blame if it got fewer."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pynvml

from seatrial.core.config.units import counted
from seatrial.core.errors import Defect, SeatrialError
from seatrial.core.system import nvml
from seatrial.core.system.gpus import Maker, gpus, maker_of
from seatrial.core.system.sysfs import PCI

_DRIVERS = {"NVIDIA": "nvidia", "AMD": "amdgpu"}
# ROCm applies its own list first, and HIP's to what is left. HIP reads CUDA's if it has none.
_LISTS = {
    "NVIDIA": ("CUDA_VISIBLE_DEVICES",),
    "AMD": ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
}
# Not CUDA but a container's runtime reads this. Under CDI it is `void`, whatever was handed in.
_OF_THE_RUNTIME = "NVIDIA_VISIBLE_DEVICES"
_ENTRY = re.compile(r"\d+(:\d+)?|(GPU|MIG)-\S+")


@dataclass(frozen=True)
class Gpu:
    bus_id: str
    model: str
    uuid: str = ""  # empty unless NVML lists it
    driver: str = ""  # the kernel's module that is bound to it
    has_mig: bool = False

    def __str__(self) -> str:
        return f"{self.bus_id} ({self.model})"


@dataclass(frozen=True)
class Access:
    maker: Maker
    gpus: Sequence[Gpu]
    device_files: int  # of GPUs, that this process may open. A cgroup or container withholds some.
    environment: Mapping[str, str]


def read_access(maker: Maker) -> Access:
    found = []
    for gpu in (x for x in gpus() if maker_of(x) == maker):
        link, handle = PCI / gpu["bus_id"] / "driver", nvml.handle(gpu["bus_id"])
        mode = nvml.ask(handle, "MigMode") if handle else None
        has_mig = bool(mode and mode[0] == pynvml.NVML_DEVICE_MIG_ENABLE)
        driver = link.resolve().name if link.is_symlink() else ""
        found.append(Gpu(gpu["bus_id"], gpu["model"], gpu.get("uuid", ""), driver, has_mig))
    files = list(Path("/dev").glob("nvidia[0-9]*"))
    if maker == "AMD":
        renderers = (x for gpu in found for x in (PCI / gpu.bus_id).glob("drm/renderD*"))
        files = [Path("/dev/dri", x.name) for x in renderers]
    return Access(maker, found, sum(os.access(x, os.R_OK | os.W_OK) for x in files), os.environ)


def listed(value: str, count: int) -> list[str]:
    """The entries that count among `count` GPUs. The first that is not valid ends the list."""
    entries: list[str] = []
    for entry in map(str.strip, value.split(",")):
        is_beyond = entry.isdecimal() and int(entry) >= count
        if is_beyond or entry in entries or not _ENTRY.fullmatch(entry):
            break
        entries.append(entry)
    return entries


def _limits(access: Access) -> dict[str, int]:
    """Each reason for which the process may have fewer GPUs, with the most that it leaves."""
    environment, module, left = access.environment, _DRIVERS[access.maker], len(access.gpus)
    limits: dict[str, int] = {}
    if any(gpu.driver for gpu in access.gpus):
        # A GPU on which the driver failed has no device file either, and nobody withheld it.
        unbound = sum(not gpu.driver for gpu in access.gpus)
        others = sorted({gpu.driver for gpu in access.gpus} - {"", module})
        ours = unbound + sum(gpu.driver == module for gpu in access.gpus)
        limits[f"The kernel module {' and '.join(others)}"] = ours
        limits["The job's cgroup, its container or the user's permissions"] = (
            access.device_files + unbound
        )
        left = min(left, ours, access.device_files + unbound) or left
    names = [name for name in _LISTS[access.maker] if name in environment]
    if environment.get("HIP_VISIBLE_DEVICES") and access.maker == "AMD":
        names = [name for name in names if name != "CUDA_VISIBLE_DEVICES"]
    for name in names:
        limits[f"{name}={environment[name]}"] = len(listed(environment[name], left))
        left = limits[f"{name}={environment[name]}"] or left
    handed_in = listed(environment.get(_OF_THE_RUNTIME, ""), len(access.gpus))
    if handed_in and access.maker == "NVIDIA":
        limits[f"{_OF_THE_RUNTIME}={environment[_OF_THE_RUNTIME]}"] = len(handed_in)
    return limits


def judge(access: Access, opened: Sequence[str], node: str, reason: str = "") -> list[str]:
    """Warnings, if the process has all that it was given. `opened` holds torch's bus ids.

    A GPU is blamed only if others work with the same driver and build, and nothing hides it.
    `reason` is what CUDA or ROCm said, if it did not start.
    """
    count, whole = len(set(opened)), len(access.gpus)  # The partitions of a GPU share its bus id.
    if count >= whole:
        return []
    # A limit that is exceeded is not in force, as the runtime's variable outside a container.
    limits = {why: most for why, most in _limits(access).items() if count <= most < whole}
    cause, most = min(limits.items(), key=lambda x: x[1], default=("", whole))
    shortfall = f"{node} has {counted(whole, 'GPU')}, and torch can use {count}."
    if cause and most == 0:
        raise SeatrialError(f"{shortfall} {cause} leaves it none. Give the job the node's GPUs.")
    if cause and len(opened) >= most:
        return [f"{shortfall} {cause} hides the others."]
    if len(opened) > count and (given := _list_of_length(access, len(opened))):
        return [f"{shortfall} {given} names partitions, and hides the others."]
    if not opened:
        said = f" It says: {' '.join(reason.split()).rstrip('.')}." if reason else ""
        suspects = " and ".join(
            ["the driver", *(x for x in _LISTS[access.maker] if x in access.environment)]
        )
        raise SeatrialError(f"{shortfall}{said} Check {suspects}. `seatrial check` may say more.")
    absent = [gpu for gpu in access.gpus if gpu.bus_id not in opened]
    text = f"{shortfall} It lacks {', '.join(map(str, absent))}."
    if cause:
        text += f" {cause} accounts for only {whole - most}."
    if partitioned := [gpu.bus_id for gpu in access.gpus if gpu.has_mig]:
        raise SeatrialError(f"{text} MIG is on for {', '.join(partitioned)}. Turn it off.")
    if unknown := _unknown_uuids(access):
        raise SeatrialError(f"{text} Check that {unknown[0]} is one of this node's GPUs.")
    if not cause and all(gpu.uuid for gpu in absent):
        text += " NVML lists what CUDA cannot open."
    part = absent[0].bus_id if len(absent) == 1 else ""
    advice = "Run `seatrial check` there, and read the kernel's log."
    raise SeatrialError(f"{text} {advice}", Defect("missing hardware", (node,), part))


def _list_of_length(access: Access, length: int) -> str:
    """The numbers of partitions go beyond the count of GPUs."""
    names = (x for x in _LISTS[access.maker] if x in access.environment)
    lists = {f"{x}={access.environment[x]}": access.environment[x] for x in names}
    return next((x for x, value in lists.items() if len(listed(value, sys.maxsize)) == length), "")


def _unknown_uuids(access: Access) -> list[str]:
    """A list may have been written for another node. CUDA takes the start of a UUID, too."""
    values = (access.environment.get(name, "") for name in _LISTS[access.maker])
    named = (x for value in values for x in listed(value, len(access.gpus)) if x[0].isalpha())
    return [x for x in named if not any(gpu.uuid.startswith(x) for gpu in access.gpus)]

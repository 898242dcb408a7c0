"""system-info: a node's hardware, firmware and settings, as far as this user may read them."""

import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pynvml

from seatrial.core.benchmark import Job
from seatrial.core.config.units import GIB, KIB, format_bytes
from seatrial.core.health import HealthWarning
from seatrial.core.result import Outcome
from seatrial.core.system import machine, nvml, sysfs
from seatrial.core.system.gpus import gpus

Facts = dict[str, Any]
_CPU = Path("/sys/devices/system/cpu")


def measure(job: Job) -> Outcome:
    parts = {"System": _system(), "CPU": _cpu(), "Memory": _memory()}
    parts |= dict([*_gpus(), *_adapters(), *_disks()])
    health = [
        HealthWarning(
            node=job.node,
            part=name,
            text=f"{name} has {facts['PCIe width']} of its {facts['PCIe width, most']} PCIe lanes.",
            remedy="reseat",
        )
        for name, facts in parts.items()
        if 0 < _lanes(facts.get("PCIe width")) < _lanes(facts.get("PCIe width, most"))
    ]
    warnings = tuple(warning.text for warning in health)
    return Outcome(warnings=warnings, health=tuple(health), details={"system": parts})


def _lanes(width: str | None) -> int:
    return int(width) if width and width.isdecimal() else 0


def _read(folder: Path, files: dict[str, str]) -> Facts:
    """The value is None for a file that is absent or unreadable."""
    return {name: sysfs.text(folder / file) for name, file in files.items()}


def _system() -> Facts:
    firmware = {"maker": "sys_vendor", "product": "product_name", "board": "board_name"}
    firmware |= {"BIOS": "bios_version", "BIOS date": "bios_date"}
    return {
        **_read(Path("/sys/class/dmi/id"), firmware),
        "system": machine.operating_system(),
        "kernel": platform.release(),
        "IOMMU": "on" if any(Path("/sys/class/iommu").glob("*")) else "off",
        **_read(Path("/proc/sys/kernel"), {"NUMA balancing": "numa_balancing"}),
    }


def _cpu() -> Facts:
    files = {"microcode": "microcode/version", "governor": "cpufreq/scaling_governor"}
    return {
        "model": machine.cpu_model(),
        "cores": machine.cores(),
        "threads": os.cpu_count(),
        "clock, most (MHz)": sysfs.number(_CPU, "cpu0/cpufreq/cpuinfo_max_freq", per=1e3),
        **_read(_CPU / "cpu0", files),
    }


def _memory() -> Facts:
    swap = _size(_bytes_in(Path("/proc/meminfo"), "SwapTotal"))
    facts: Facts = {"size (GiB)": machine.memory_gib(), "swap": swap}
    facts |= _read(Path("/sys/kernel/mm"), {"huge pages": "transparent_hugepage/enabled"})
    for folder in sorted(Path("/sys/devices/system/node").glob("node[0-9]*")):
        total_bytes = _bytes_in(folder / "meminfo", "MemTotal")
        size = "size unknown" if total_bytes is None else f"{total_bytes / GIB:.0f} GiB"
        cpus = sysfs.text(folder / "cpulist") or "none"
        facts[f"NUMA {folder.name}"] = f"{size}, CPUs {cpus}"
    return facts


def _bytes_in(meminfo: Path, key: str) -> int | None:
    found = re.search(rf"{key}: +(\d+) kB", sysfs.text(meminfo) or "")
    return int(found[1]) * KIB if found else None


def _size(size_bytes: float | None) -> str | None:
    return None if size_bytes is None else format_bytes(size_bytes)


def _slot(device: Path) -> Facts:
    """The device's PCIe link. An idle GPU lowers its speed, so only the width is judged."""
    files = {"PCIe width": "current_link_width", "PCIe width, most": "max_link_width"}
    files |= {"PCIe speed, most": "max_link_speed", "NUMA node": "numa_node"}
    facts = {name: fact for name, fact in _read(device, files).items() if fact is not None}
    # A GPU behind a bridge of its own has all its lanes, whatever the slot gave that bridge.
    upstream = (device, *device.resolve().parents)
    if widths := [width for x in upstream if (width := sysfs.number(x, "current_link_width"))]:
        facts["PCIe width"] = f"{min(widths):.0f}"
    return facts


def _gpus() -> Iterator[tuple[str, Facts]]:
    for found in gpus():
        device = sysfs.PCI / found["bus_id"]
        facts: Facts = {"model": sysfs.text(device / "product_name") or found["model"]}
        if gpu := nvml.handle(found["bus_id"]):
            ecc = nvml.ask(gpu, "EccMode")
            facts |= {
                "driver": found.get("driver"),
                "memory": _size(found.get("memory_bytes")),
                "firmware": nvml.ask(gpu, "VbiosVersion"),
                "clock, most (MHz)": nvml.ask(gpu, "MaxClockInfo", pynvml.NVML_CLOCK_SM),
                "memory clock, most (MHz)": nvml.ask(gpu, "MaxClockInfo", pynvml.NVML_CLOCK_MEM),
                "power limit (W)": nvml.ask(gpu, "EnforcedPowerLimit", per=1e3),
                "power limit, default (W)": nvml.ask(gpu, "PowerManagementDefaultLimit", per=1e3),
                "ECC": ecc and ("on" if ecc[0] else "off"),
            }
        else:
            facts |= _read(device, {"driver": "driver/module/version", "firmware": "vbios_version"})
            facts |= {
                "memory": _size(sysfs.number(device, "mem_info_vram_total")),
                "clocks": (sysfs.text(device / "pp_dpm_sclk") or "").replace(" *", "") or None,
                "power limit (W)": sysfs.number(device, "hwmon/*/power1_cap", per=1e6),
                "ECC": "on" if (device / "ras/umc_err_count").exists() else None,
            }
        yield f"GPU {found['bus_id']}", facts | _slot(device)


def _adapters() -> Iterator[tuple[str, Facts]]:
    for port in sorted(sysfs.RDMA.glob("*/ports/*")):
        adapter = port.parents[1]
        facts = _read(adapter, {"board": "board_id", "firmware": "fw_ver"})
        facts |= _read(port, {"state": "state", "rate": "rate", "link layer": "link_layer"})
        yield f"RDMA {adapter.name}/{port.name}", facts | _slot(adapter / "device")
    for device in sorted(Path("/sys/class/net").glob("*/device")):
        facts = _read(device.parent, {"state": "operstate", "speed (Mb/s)": "speed", "MTU": "mtu"})
        facts["driver"] = (device / "driver").resolve().name
        yield f"NIC {sysfs.storable(device.parent.name)}", facts | _slot(device)


def _disks() -> Iterator[tuple[str, Facts]]:
    for device in sorted(Path("/sys/block").glob("*/device")):
        facts = _read(device, {"model": "model"})
        facts["firmware"] = sysfs.text(device / "firmware_rev") or sysfs.text(device / "rev")
        facts["size"] = _size(sysfs.number(device.parent, "size", per=1 / 512))
        facts |= _read(device.parent, {"scheduler": "queue/scheduler"})
        yield f"Disk {device.parent.name}", facts | _slot(device / "device")

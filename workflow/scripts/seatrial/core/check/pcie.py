"""Read the PCIe links between a device and the CPU, and the settings that peer DMA depends on."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatrial.core.system import sysfs

PASSED_ON = "vfio-pci"  # the driver of a device that belongs to a virtual machine
_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_GENERATIONS = {2.5: 1, 5.0: 2, 8.0: 3, 16.0: 4, 32.0: 5, 64.0: 6}
_WIDTHS = (1, 2, 4, 8, 12, 16, 32)  # A virtual function reads 0, and a lost device 63 or 255.
_ACS, _REDIRECTS = 0x000D, 0x4 | 0x8  # the capability; its bits for requests and completions
_EXTENDED_START, _MOST_CAPABILITIES = 0x100, 480


def identity(bus_id: str) -> dict[str, Any]:
    device = sysfs.PCI / bus_id
    driver = (device / "driver").resolve().name if (device / "driver").is_symlink() else None
    return {"bus_id": bus_id, "pci_id": _pci_id(device), "kernel_driver": driver}


def without_driver() -> list[dict[str, Any]]:
    """Network adapters that no driver has taken, as when their firmware does not start."""
    return [
        identity(x.name)
        for x in sorted(sysfs.PCI.glob("*"))
        if not (x / "driver").is_symlink()
        and not (x / "physfn").is_symlink()
        and (sysfs.text(x / "class") or "").startswith("0x02")
    ]


def _pci_id(device: Path) -> str:
    return ":".join((sysfs.text(device / x) or "").removeprefix("0x") for x in ("vendor", "device"))


def read(bus_id: str) -> dict[str, Any]:
    device = (sysfs.PCI / bus_id).resolve()
    chain = [device, *(x for x in device.parents if _ADDRESS.fullmatch(x.name))]
    # A switch is two bridges with no link between them, so every second step is a link.
    ends = [(x, chain[i + 1] if chain[i + 1 :] else None) for i, x in enumerate(chain)][::2]
    switches = {x.name: _redirects(x) for x in chain[1:-1:2]}
    return {
        "pci_id": _pci_id(device),
        "links": [_link(lower, upper) for lower, upper in ends],
        "iommu": sysfs.text(device / "iommu_group/type"),
        "acs": switches,
    }


def _link(lower: Path, upper: Path | None) -> dict[str, Any]:
    """Each pair is what the link runs at, and the most that both of its ends can do."""
    link: dict[str, Any] = {"at": lower.name, "pci_id": _pci_id(lower), "has_bridge": bool(upper)}
    for key, parse in (("width", width), ("speed", generation)):
        most = [parse(sysfs.text(x / f"max_link_{key}")) for x in (lower, upper) if x]
        now = parse(sysfs.text(lower / f"current_link_{key}"))
        link[key] = [now, min(filter(None, most), default=None)]
    return link


def width(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and int(text) in _WIDTHS else None


def generation(text: str | None) -> int | None:
    """From `32.0 GT/s PCIe`, or `8 GT/s` on older kernels."""
    match = re.match(r"(\d+(?:\.\d)?) GT/s", text or "")
    return _GENERATIONS.get(float(match[1])) if match else None


def _redirects(bridge: Path) -> bool | None:
    with suppress(OSError), (bridge / "config").open("rb", buffering=0) as file:
        return acs_redirects(lambda offset: os.pread(file.fileno(), 8, offset))
    return None


def acs_redirects(bytes_at: Callable[[int], bytes]) -> bool | None:
    """Walks the extended capabilities. None for a user who gets only the first 64 bytes."""
    offset = _EXTENDED_START
    for _ in range(_MOST_CAPABILITIES):
        if len(data := bytes_at(offset)) < 8:
            return None
        header = int.from_bytes(data[:4], "little")
        if header & 0xFFFF == _ACS:
            return bool(data[6] & _REDIRECTS)
        if (offset := header >> 20 & ~3) < _EXTENDED_START:
            return False
    return None

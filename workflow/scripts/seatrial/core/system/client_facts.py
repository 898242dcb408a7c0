"""The facts about this machine that a storage result's system description asks for.

A fact that cannot be read is left empty, because none may cost a result.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seatrial.core.system import sysfs

_SECTOR_BYTES = 512
_ETHERNET = "1"  # ARPHRD_ETHER. InfiniBand's ports are among the RDMA ports.
_SYSCTLS = (
    *("vm.dirty_ratio", "vm.dirty_background_ratio", "vm.dirty_bytes", "vm.dirty_background_bytes"),
    *("vm.dirty_expire_centisecs", "vm.dirty_writeback_centisecs", "vm.swappiness"),
    *("vm.vfs_cache_pressure", "net.core.rmem_max", "net.core.wmem_max", "net.ipv4.tcp_rmem"),
    *("net.ipv4.tcp_wmem", "sunrpc.tcp_max_slot_table_entries"),
)


def client_facts(root: Path = Path("/")) -> dict[str, Any]:
    release = sysfs.text(root / "etc/os-release") or ""
    fields = dict(re.findall(r"^(\w+)=[\"']?(.*?)[\"']?$", release, re.MULTILINE))
    packages = root.glob("sys/devices/system/cpu/cpu[0-9]*/topology/physical_package_id")
    settings = {x: _text(root / "proc/sys" / x.replace(".", "/")) for x in _SYSCTLS}
    return {
        "model": _text(root / "sys/class/dmi/id/product_name"),
        "sockets": len(set(filter(None, map(_text, packages)))),
        "os_name": fields.get("NAME", ""),
        "os_version": fields.get("VERSION_ID", ""),
        "ethernet_gbps": sorted(_ethernet_gbps(root)),
        "drives": list(_drives(root)),
        "sysctl": {name: value for name, value in settings.items() if value},
    }


def _text(path: Path) -> str:
    return " ".join((sysfs.text(path) or "").replace("\0", " ").split())


def _ethernet_gbps(root: Path) -> Iterator[int]:
    """Of each physical port that is up. A virtual adapter may state no speed, which gives 0."""
    for port in (device.parent for device in root.glob("sys/class/net/*/device")):
        if _text(port / "type") == _ETHERNET and _text(port / "operstate") == "up":
            yield max(round(sysfs.number(port, "speed", per=1000) or 0), 0)


def _drives(root: Path) -> Iterator[dict[str, Any]]:
    for device in sorted(root.glob("sys/block/*/device")):
        disk = device.parent
        size_bytes = int(sysfs.number(disk, "size") or 0) * _SECTOR_BYTES
        # A hidden disk is one more path to an NVMe namespace.
        if size_bytes and "1" not in (_text(disk / "removable"), _text(disk / "hidden")):
            yield {
                "vendor": re.sub(r"^0x\w+$", "", _text(device / "vendor")),  # An id is no name.
                "model": _text(device / "model"),
                "is_nvme": disk.name.startswith("nvme"),
                "size_bytes": size_bytes,
            }

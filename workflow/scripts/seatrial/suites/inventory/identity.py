"""The serial numbers and firmware by which a vendor knows a node and its parts.

They are no part of the fingerprint, and nodes are not compared by them.
"""

from pathlib import Path
from typing import Any

from seatrial.core.check import rdma
from seatrial.core.system import nvml, sysfs

_DMI = Path("/sys/class/dmi/id")
_OF_THE_NODE = {
    "maker": "sys_vendor",
    "model": "product_name",
    "serial": "product_serial",  # Only root may read it.
    "firmware": "bios_version",
}
_OF_NVIDIA = {"serial": "Serial", "part_number": "BoardPartNumber", "firmware": "VbiosVersion"}
_OF_AMD = {
    "serial": "serial_number",
    "uuid": "unique_id",
    "part_number": "product_number",
    "firmware": "vbios_version",
}
# What a board says whose maker has left the field as it came.
_PLACEHOLDERS = (
    *("", "0", "n/a", "none", "not specified", "not applicable", "default string"),
    *("to be filled by o.e.m.", "system serial number", "0123456789"),
)


def identity(gpu_bus_ids: list[str]) -> dict[str, Any]:
    """What this user cannot read is left out."""
    return {
        "node": _read(_DMI, _OF_THE_NODE),
        "gpus": {bus_id: _gpu(bus_id) for bus_id in gpu_bus_ids},
        "adapters": {x.name: _adapter(x) for x in sorted(sysfs.RDMA.glob("*"))},
        "disks": {x.parent.name: _disk(x) for x in sorted(Path("/sys/block").glob("*/device"))},
    }


def _known(facts: dict[str, Any]) -> dict[str, str]:
    texts = {name: str(fact or "").strip("\0 ") for name, fact in facts.items()}
    return {name: text for name, text in texts.items() if text.lower() not in _PLACEHOLDERS}


def _read(folder: Path, files: dict[str, str]) -> dict[str, str]:
    return _known({name: sysfs.text(folder / file) for name, file in files.items()})


def _gpu(bus_id: str) -> dict[str, str]:
    if gpu := nvml.handle(bus_id):
        return _known({name: nvml.ask(gpu, query) for name, query in _OF_NVIDIA.items()})
    return _read(sysfs.PCI / bus_id, _OF_AMD)


def _adapter(folder: Path) -> dict[str, str]:
    facts = _read(folder, {"model": "hca_type", "guid": "node_guid", "firmware": "fw_ver"})
    return facts | _known({"serial": rdma.read(f"{folder.name}/1")["serial"]})


def _disk(device: Path) -> dict[str, str]:
    scsi = _read(device, {"firmware": "rev"})
    return scsi | _read(device, {"model": "model", "serial": "serial", "firmware": "firmware_rev"})

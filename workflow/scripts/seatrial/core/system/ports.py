"""This machine's RDMA ports, with the facts that tell a compute rail from any other port.

`seatrial check` imports this, so it uses only the standard library.
"""

import ipaddress
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from seatrial.core.system import sysfs
from seatrial.core.system.rail_choice import Port, choose, slot_of

SYS = Path("/sys")
_BUS_ID = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_BRIDGE_GBPS, _BRIDGE_FUNCTIONS = 100, 4  # of the adapter that manages an HGX B200's NVSwitches


class _Device(NamedTuple):
    """Where a device sits on the PCI bus."""

    path: tuple[str, ...]  # bus ids, from the root port down to the device itself
    numa_node: str

    @classmethod
    def at(cls, folder: Path) -> "_Device":
        path = tuple(filter(_BUS_ID.fullmatch, Path(os.path.realpath(folder)).parts))
        return cls(path, _text(folder / "numa_node"))


def rdma_ports(root: Path = SYS) -> list[Port]:
    """InfiniBand, RoCE and EFA ports, down ones too."""
    folders = sorted(root.glob("class/infiniband/*/ports/*"))
    gpus = _gpus(root) if folders else []
    ports = [_port(folder, gpus) for folder in folders]
    functions = Counter(slot_of(x) for x in ports if not x["function_of"])
    for port, folder in zip(ports, folders, strict=True):
        port["manages_switches"] = _manages_switches(port, folder, functions[slot_of(port)])
    return ports


def rails(ports: Sequence[Port], names: Sequence[str] = ()) -> list[Port]:
    """The compute rails among these ports, down ones too. Without names they are found."""
    return choose(ports, names).rails


def has_active_rail() -> bool:
    return any(port["active"] for port in rails(rdma_ports()))


def interfaces(root: Path = SYS) -> list[str]:
    return sorted(sysfs.storable(path.name) for path in root.glob("class/net/*"))


def gid_index(name: str, root: Path = SYS) -> int:
    """The entry of a port's GID table that its traffic should use.

    InfiniBand and EFA use the first. On RoCE the first is a link-local address of version 1,
    which a fabric of version 2 does not route, and the place of the right one varies by node.
    """
    folder, ranks = root / "class/infiniband" / name.replace("/", "/ports/"), {}
    for entry in folder.glob("gids/*") if _text(folder / "link_layer") == "Ethernet" else ():
        with suppress(ValueError):
            if int(address := ipaddress.IPv6Address(_text(entry))):
                is_v2 = "v2" in _text(folder / "gid_attrs/types" / entry.name)
                is_routed = not (address.ipv4_mapped or address).is_link_local
                ranks[int(entry.name)] = is_v2, is_routed, address.ipv4_mapped is not None
    return max(sorted(ranks), key=ranks.__getitem__, default=0)


def _text(path: Path) -> str:
    return sysfs.text(path) or ""


def _number(path: Path) -> float:
    """0 for a port that has no rate, or a device whose PCIe speed is `Unknown`."""
    found = re.match(r"\d+(\.\d+)?", _text(path))
    return float(found[0]) if found else 0.0


def _gpus(root: Path) -> list[_Device]:
    found = (
        _Device.at(device)
        for device in sorted(root.glob("bus/pci/devices/*"))
        if (classes := sysfs.GPU_CLASSES.get(_text(device / "vendor")))
        and _text(device / "class").startswith(classes)
    )
    return [gpu for gpu in found if gpu.path]


def _port(folder: Path, gpus: Sequence[_Device]) -> Port:
    """The kernel writes `4: ACTIVE`, `5: LinkUp` and `400 Gb/sec (4X NDR)`."""
    adapter = folder.parents[1]
    where = _Device.at(device := adapter / "device")
    ids = (_text(device / name).removeprefix("0x") for name in ("vendor", "device"))
    parent = _Device.at(device / "physfn").path if (device / "physfn").exists() else ()
    distance, nearest = _nearest(where, gpus)
    return {
        "name": f"{adapter.name}/{folder.name}",
        "active": _text(folder / "state").endswith(" ACTIVE"),
        "has_link": _text(folder / "phys_state").endswith("LinkUp"),
        "rate_gbps": _number(folder / "rate"),
        "link_layer": _text(folder / "link_layer"),
        "bus_id": where.path[-1] if where.path else "",
        "function_of": parent[-1] if parent else "",
        "pci_id": ":".join(filter(None, ids)),
        "board_id": _text(adapter / "board_id"),
        # What the adapter is built for, which stays the same when its link trains lower.
        "pcie_gt_per_s": _number(device / "max_link_width") * _number(device / "max_link_speed"),
        "gpu_distance": distance,
        "near_gpus": nearest,
    }


def _nearest(adapter: _Device, gpus: Sequence[_Device]) -> tuple[str, list[str]]:
    """What the adapter shares with its nearest GPUs, and their bus ids.

    A root port has one link, so two devices under it have a PCIe switch between them.
    """
    if not gpus:
        return "", []
    ranks = {
        gpu.path[-1]: (len({*gpu.path} & {*adapter.path}), gpu.numa_node == adapter.numa_node)
        for gpu in gpus
    }
    bridges, is_on_its_socket = best = max(ranks.values())
    distance = "switch" if bridges else "socket" if is_on_its_socket else "node"
    return distance, [bus_id for bus_id, rank in ranks.items() if rank == best]


def _manages_switches(port: Port, folder: Path, functions: int) -> bool:
    """Fabric Manager knows these ports by `SMDL=SW_MNG` in the adapter's vital product data.

    Only root may read that. Others know them as four slow InfiniBand functions of one device.
    """
    is_slow = port["rate_gbps"] <= _BRIDGE_GBPS
    if port["link_layer"] == "Ethernet" or (functions == 1 and not is_slow):
        return False  # The data is read a word at a time from the adapter's firmware.
    with suppress(OSError):
        return b"SW_MNG" in (folder.parents[1] / "device/vpd").read_bytes()
    return is_slow and functions == _BRIDGE_FUNCTIONS and port["link_layer"] == "InfiniBand"

"""Read an RDMA port's counters. Broadcom's and EFA's are all in `hw_counters/`."""

from pathlib import Path
from typing import Any

from seatrial.core.system import sysfs

# InfiniBand's own counters stop at the most that their bits can hold.
CEILINGS = {
    "link_downed": 2**8 - 1,
    "link_error_recovery": 2**8 - 1,
    "symbol_error": 2**16 - 1,
    "port_rcv_errors": 2**16 - 1,
    "local_link_integrity_errors": 2**4 - 1,
    "excessive_buffer_overrun_errors": 2**4 - 1,
}
# Counters that rise with congestion or with a job's own mistakes are left out.
_COUNTERS = {
    "port-flaps": ("link_downed",),
    "port-errors": (
        *(name for name in CEILINGS if name != "link_downed"),
        "rx_icrc_encapsulated",
        *("rx_roce_errors", "tx_roce_errors", "unrecoverable_err"),  # Broadcom
        *("res_rx_pci_err", "res_tx_pci_err"),
    ),
    "port-drops": (
        "req_transport_retries_exceeded",
        *("rx_roce_discards", "tx_roce_discards", "max_retry_exceeded"),  # Broadcom
        *("rx_drops", "unresponsive_remote_events"),  # EFA
    ),
}


def read(name: str) -> dict[str, Any]:
    adapter, _, number = name.partition("/")
    port, device = sysfs.RDMA / adapter / "ports" / number, sysfs.RDMA / adapter / "device"
    counts: dict[str, dict[str, int]] = {check: {} for check in _COUNTERS}
    for check, counters in _COUNTERS.items():
        for counter in counters:
            folder = "counters" if counter in CEILINGS else "hw_counters"
            if (count := _count(port / folder / counter)) is not None:
                counts[check][counter] = count
    if not counts["port-flaps"] and (count := _carrier_losses(port, device)) is not None:
        counts["port-flaps"]["carrier_down_count"] = count
    absent = [] if counts["port-flaps"] else ["port-flaps"]
    if not counts["port-errors"] and not counts["port-drops"]:  # EFA has only the second kind.
        absent.append("port-errors")
    return {
        "state": (sysfs.text(port / "state") or "unknown").rpartition(" ")[2],
        "serial": _serial(device),
        "uuid": sysfs.text(sysfs.RDMA / adapter / "node_guid"),
        "counts": counts,
        "unread": dict.fromkeys(absent, "the adapter has no such counter"),
    }


def _count(path: Path) -> int | None:
    text = sysfs.text(path) or ""  # or "N/A (no PMA)"
    return int(text) if text.isdecimal() else None


def _carrier_losses(port: Path, device: Path) -> int | None:
    if interface := sysfs.text(port / "gid_attrs/ndevs/0"):
        return _count(Path("/sys/class/net", interface, "carrier_down_count"))
    files = list(device.glob("net/*/carrier_down_count"))
    return _count(files[0]) if len(files) == 1 else None


def _serial(device: Path) -> str | None:
    """From the adapter's vital product data, which only root may read."""
    try:
        with (device / "vpd").open("rb", buffering=0) as file:
            return serial_in(file.read(512))
    except OSError:
        return None


def serial_in(vpd: bytes) -> str | None:
    """A name (tag 0x82) comes first, and then a list (0x90) of key, length and value."""
    start = 3 + int.from_bytes(vpd[1:3], "little")
    if vpd[:1] != b"\x82" or vpd[start : start + 1] != b"\x90":
        return None
    rest = vpd[start + 3 :]
    while len(rest) > 3:
        key, value, rest = rest[:2], rest[3 : 3 + rest[2]], rest[3 + rest[2] :]
        if key == b"SN":
            return value.decode("ascii", "replace").strip(" \0") or None
    return None

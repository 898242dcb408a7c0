"""The checks, one a row, and what a check finds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # It needs pydantic, which takes longer to load than the whole check may.
    from seatrial.core.health import Remedy


class Check(NamedTuple):
    name: str
    reads: str
    is_fault: bool  # A rule may rate one finding otherwise, and give it another remedy.
    remedy: "Remedy"
    limit: float | None = None
    wording: str = ""  # of the limit, which takes the place of {}
    unit: str = ""
    is_counter: bool = False


def _counter(name: str, reads: str, is_fault: bool, remedy: "Remedy", limit: float) -> Check:
    return Check(name, reads, is_fault, remedy, limit, "at most {}", is_counter=True)


_FAULT, _WARNING = True, False
_SET_UP: "Remedy" = "check the set-up"
_CABLE: "Remedy" = "check the cable"
_COOLING: "Remedy" = "check cooling and power"
_AGE, _PEERS = "the last {}", "as its peers, and at least {}"
# In the order of the output, in which a cause comes before its symptoms.
_ROWS = (
    Check("hang", "whether drivers and /sys answer", _FAULT, "reboot", 25, "within {}", "s"),
    Check("gpu-count", "GPUs on the bus, in the driver, and expected", _FAULT, "reboot"),
    Check("remap-failed", "a row or page that could not be retired", _FAULT, "replace"),
    Check("sram-threshold", "NVIDIA's own limit on SRAM errors", _FAULT, "replace"),
    Check("remap-pending", "a row or page that waits to be retired", _FAULT, "reset"),
    Check("gpu-recovery", "the recovery that the driver asks for", _FAULT, "reset"),
    Check("xid", "Xids in the kernel's log", _FAULT, "reset", 2, _AGE, "h"),
    Check("sxid", "NVSwitch errors in the kernel's log", _FAULT, "reset", 2, _AGE, "h"),
    Check("amdgpu-log", "amdgpu errors in the kernel's log", _FAULT, "reset", 2, _AGE, "h"),
    _counter("sram-uncorrected", "uncorrected errors in a GPU's SRAM", _FAULT, "reset", 0),
    _counter("ecc-uncorrected", "a GPU's uncorrected ECC errors", _FAULT, "reset", 0),
    _counter("ecc-deferred", "an AMD GPU's deferred ECC errors", _WARNING, "watch", 0),
    _counter("ecc-corrected", "a GPU's corrected ECC errors", _WARNING, "watch", 10_000),
    _counter("sram-corrected", "corrected errors in a GPU's SRAM", _WARNING, "watch", 10_000),
    _counter("sram-lifetime", "uncorrected SRAM errors in a GPU's life", _WARNING, "watch", 2),
    _counter("retired-memory", "rows and pages retired in a GPU's life", _WARNING, "watch", 60),
    Check("ecc-mode", "whether a GPU's ECC is on", _WARNING, _SET_UP),
    Check("fabric", "the NVLink fabric's state, and Fabric Manager", _FAULT, _SET_UP),
    Check("nvlink-state", "a GPU's active NVLinks", _FAULT, "reset", 0, _PEERS),
    _counter("nvlink-errors", "NVLink CRC, symbol and replay errors", _WARNING, "watch", 100),
    _counter("nvlink-recoveries", "NVLinks that had to train again", _WARNING, "watch", 5),
    Check("xgmi-state", "an AMD GPU's XGMI links", _FAULT, "reboot"),
    _counter("xgmi-errors", "corrected XGMI errors", _WARNING, "watch", 100),
    Check("pcie-width", "lanes from a GPU or rail to the CPU", _FAULT, "reseat", 16, "up to {}"),
    Check("pcie-speed", "the generation of those links", _FAULT, "reseat", 6, "up to {}"),
    Check("power-brake", "the power supply's brake", _FAULT, _COOLING),
    Check("slowdown", "hardware and thermal slowdown", _FAULT, _COOLING),
    Check("gpu-heat", "a GPU's temperature", _WARNING, _COOLING, 95, "under {}", "°C"),
    Check("mig", "MIG, or AMD's compute partitions", _WARNING, _SET_UP),
    Check("persistence", "NVIDIA's persistence mode", _WARNING, _SET_UP),
    Check("port-state", "whether each rail is there and active", _FAULT, _CABLE),
    Check("port-rate", "each rail's rate", _FAULT, _CABLE, 0, _PEERS, "Gb/s"),
    _counter("port-flaps", "how often a port's link went down", _WARNING, _CABLE, 10),
    _counter("port-errors", "a port's symbol and receive errors", _WARNING, _CABLE, 100),
    _counter("port-drops", "dropped packets and exhausted retries", _WARNING, "watch", 1000),
    _counter("memory-uncorrected", "the host's uncorrected errors (EDAC)", _FAULT, "replace", 0),
    _counter("memory-corrected", "the host's corrected errors (EDAC)", _WARNING, "watch", 1000),
    Check("mounts", "whether shared and named mounts answer", _FAULT, _SET_UP),
    Check("free-space", "/, /tmp and named mounts", _WARNING, _SET_UP, 1, "at least {}", "GB"),
    Check("locked-memory", "ulimit -l, with RDMA", _WARNING, _SET_UP, 16, "at least {}", "GiB"),
    Check("gpudirect", "nvidia-peermem or dma-buf", _WARNING, _SET_UP),
    Check("iommu", "whether the IOMMU translates a GPU's DMA", _WARNING, _SET_UP),
    Check("acs", "ACS redirection on the switches above a GPU", _WARNING, _SET_UP),
)
CHECKS = {row.name: row for row in _ROWS}
RISE = ".rise"  # After a counter's name, it names the limit on its rise between two readings.
DEFAULT_LIMITS = {row.name: row.limit for row in _ROWS if row.limit is not None} | {
    row.name + RISE: 0.0 for row in _ROWS if row.is_counter
}


@dataclass(frozen=True)
class Finding:
    check: str
    part: str
    bus_id: str
    serial: str
    is_fault: bool
    text: str
    remedy: "Remedy"
    is_event: bool  # a counter's rise or a log's entry, and not a state that holds now


@dataclass(frozen=True)
class Unread:
    """What a check could not read, which is never taken as healthy."""

    check: str
    part: str
    reason: str
    is_vital: bool = False  # Without it, nobody can tell whether the node is healthy.


def found(
    check: str,
    part: Mapping[str, Any],
    predicate: str,
    *,
    is_fault: bool | None = None,
    remedy: "Remedy | None" = None,
    is_event: bool = False,
) -> Finding:
    """A sentence about a part of the state. The level and the remedy default to the row's."""
    name, bus_id, serial = part["part"], part.get("bus_id") or "", part.get("serial") or ""
    known = ", ".join(filter(None, [bus_id, f"serial {serial}" if serial else ""]))
    text = f"{name} ({known}) {predicate}." if known else f"{name} {predicate}."
    row = CHECKS[check]
    is_fault = row.is_fault if is_fault is None else is_fault
    return Finding(check, name, bus_id, serial, is_fault, text, remedy or row.remedy, is_event)


def listing() -> list[tuple[str, ...]]:
    """With a row of headings."""
    rows: list[tuple[str, ...]] = [("Check", "Reads", "Limit", "Level", "Remedy")]
    for row in _ROWS:
        limit = "" if row.limit is None else f"{row.limit:,g} {row.unit}".strip()
        level = "fault" if row.is_fault else "warning"
        rows.append((row.name, row.reads, row.wording.format(limit), level, row.remedy))
    return rows

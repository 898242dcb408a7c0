"""Read NVIDIA's GPUs through NVML. Numbers stand for constants that an older pynvml lacks."""

import ctypes
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pynvml

from seatrial.core.check import host
from seatrial.core.system import nvml, sysfs

_PROC = Path("/proc/driver/nvidia")
_NOT_LOADED = "NVIDIA's kernel module is not loaded"
_OLD_SWITCHES = {"0x1ac2", "0x1af1"}  # Before Hopper, NVML does not report the fabric's state.
_RESET_REQUIRED = 16
_UNUSABLE = (pynvml.NVML_ERROR_DRIVER_NOT_LOADED, pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)
_BROKEN = (pynvml.NVML_ERROR_UNKNOWN, pynvml.NVML_ERROR_TIMEOUT)
_CORRECTED, _UNCORRECTED, _VOLATILE, _AGGREGATE, _SRAM = 0, 1, 0, 1, 7
_LINK_COUNT, _LINK_STATE, _C2C_LINKS = 91, 165, 170
_NEEDS_RESET, _NEEDS_DRAIN, _RECOVERY = 226, 227, 230
_LINK_COUNTERS = {
    161: ("nvlink-errors", "replays"),
    162: ("nvlink-recoveries", "recoveries"),
    163: ("nvlink-errors", "CRC errors"),
    # Blackwell has these instead.
    208: ("nvlink-errors", "receive errors"),
    211: ("nvlink-errors", "integrity errors"),
    215: ("nvlink-recoveries", "recoveries"),
    221: ("nvlink-errors", "symbol errors"),
}
_VALUE_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")
_SLOWDOWNS = 0x08 | 0x20 | 0x40 | 0x80
_BUSY_PERCENT, _WORKING_STATES = 50, (0, 1, 2)
_LOOKS_AGAIN, _PAUSE_S = 4, 0.25


class _Fabric(ctypes.Structure):
    """nvmlGpuFabricInfo_v3_t, which starts like version 2. pynvml renames it between releases."""

    _fields_ = (
        ("version", ctypes.c_uint),
        ("cluster", ctypes.c_uint8 * 16),
        ("status", ctypes.c_uint),
        ("clique", ctypes.c_uint),
        ("state", ctypes.c_uint8),
        ("health", ctypes.c_uint),
        ("summary", ctypes.c_uint8),
    )


def start() -> dict[str, Any]:
    """Facts about the driver, or the problem that keeps NVML from working."""
    if not sysfs.nvidia_is_loaded():  # NVML would load it, through nvidia-modprobe.
        return {"problem": _NOT_LOADED, "is_broken": True}
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        is_broken = error.value in _UNUSABLE
        return {"problem": f"NVML did not start ({error})", "is_broken": is_broken}
    version = sysfs.text(_PROC / "version")
    peer_modules = ("nvidia_peermem", "nv_peer_mem", "efa_nv_peermem")
    kernel = [int(x) for x in re.findall(r"\d+", os.uname().release)[:2]]
    switches = {
        sysfs.text(x.with_name("device"))
        for x in sysfs.PCI.glob("*/vendor")
        if sysfs.text(x) == "0x10de" and sysfs.text(x.with_name("class")) == "0x068000"
    }
    return {
        "has_peermem": any(Path("/sys/module", name).exists() for name in peer_modules),
        "has_dma_buf": version and "Open Kernel Module" in version and kernel >= [5, 12],
        "has_switches": bool(switches),
        "runs_fabric_manager": host.runs_fabric_manager() if switches & _OLD_SWITCHES else True,
    }


def bus_ids(on_bus: set[str]) -> list[str]:
    """Also those that only the driver knows. Listing them can hang on any GPU, so it comes last."""
    listed = set()
    if (count := pynvml.nvmlDeviceGetCount()) > len(on_bus):
        for index in range(count):
            with suppress(pynvml.NVMLError):
                listed.add(nvml.bus_id(pynvml.nvmlDeviceGetHandleByIndex(index)))
    return sorted(on_bus | listed)


def read(bus_id: str) -> dict[str, Any]:
    try:
        gpu = _Gpu(pynvml.nvmlDeviceGetHandleByPciBusId(bus_id))
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_NO_PERMISSION or _is_withheld(bus_id):
            return {"status": "hidden"}
        return {"status": _status(error) or "missing", "error": str(error)}
    for name, query in (("model", "Name"), ("serial", "Serial"), ("uuid", "UUID")):
        gpu.facts[name] = gpu.ask("", query)
    for step in (_errors, _retirement, _links, _fabric, _settings, _generation, _slowdown):
        step(gpu)
    return gpu.facts


def _status(error: Any) -> str | None:
    statuses = {pynvml.NVML_ERROR_GPU_IS_LOST: "lost", _RESET_REQUIRED: "needs reset"}
    return statuses.get(error.value)


def _is_withheld(bus_id: str) -> bool:
    """NVML leaves out a GPU that a cgroup or container withholds, just like one that failed."""
    if (sysfs.PCI / bus_id / "driver").resolve().name != "nvidia" or not _PROC.is_dir():
        return False
    if not (_PROC / "gpus" / bus_id).exists():  # NVIDIA's container runtime shows only ours.
        return True
    facts = sysfs.text(_PROC / "gpus" / bus_id / "information") or ""
    if not (minor := re.search(r"Device Minor:\s*(\d+)", facts)):
        return False
    is_closed = not os.access(f"/dev/nvidia{minor[1]}", os.R_OK | os.W_OK)
    return is_closed and os.path.exists("/dev/nvidiactl")


class _Gpu:
    """Gathers one GPU's facts, and why any of them is missing."""

    def __init__(self, handle: Any) -> None:
        self.handle, self.reason = handle, ""
        self.facts: dict[str, Any] = {"status": "read", "counts": {}, "unread": {}, "failed": {}}

    def ask(self, check: str, query: str, *arguments: Any, is_optional: bool = False) -> Any:
        """An optional feature is one that a healthy GPU may lack."""
        try:
            return nvml.call(self.handle, query, *arguments)
        except pynvml.NVMLError as error:
            self.reason = str(error)
            if status := _status(error):
                self.facts |= {"status": status, "error": self.reason}
            elif check and error.value in _BROKEN:
                self.facts["failed"][check] = self.reason
            elif check and not (is_optional and error.value == pynvml.NVML_ERROR_NOT_SUPPORTED):
                self.facts["unread"][check] = self.reason
        return None

    def fields(self, ids: Iterable[int | tuple[int, int]]) -> dict[Any, int]:
        """Those that have a value. A pair is a field and its link."""
        wanted = list(ids)
        values = self.ask("", "FieldValues", wanted) if wanted else None
        return {
            key: int(getattr(x.value, _VALUE_MEMBERS[x.valueType]))
            for key, x in zip(wanted, values or (), strict=False)
            if x.nvmlReturn == pynvml.NVML_SUCCESS
        }

    def count(self, check: str, label: str, number: int | None) -> None:
        if number is not None:
            self.facts["counts"].setdefault(check, {})[label] = number


def _errors(gpu: _Gpu) -> None:
    for kind, word in ((_CORRECTED, "corrected"), (_UNCORRECTED, "uncorrected")):
        total = gpu.ask(f"ecc-{word}", "TotalEccErrors", kind, _VOLATILE)
        gpu.count(f"ecc-{word}", f"{word} ECC errors", total)
    status = getattr(pynvml, "c_nvmlEccSramErrorStatus_v1_t", ctypes.c_int)()
    rows = {
        "sram-corrected": ("corrected SRAM errors", _CORRECTED, _VOLATILE),
        "sram-uncorrected": ("uncorrected SRAM errors", _UNCORRECTED, _VOLATILE),
        "sram-lifetime": ("uncorrected SRAM errors in its life", _UNCORRECTED, _AGGREGATE),
    }
    if gpu.ask("sram-threshold", "SramEccErrorStatus", ctypes.byref(status)) is None:
        # That query is for root and recent drivers.
        counts = [gpu.ask(x, "MemoryErrorCounter", *rows[x][1:], _SRAM) for x in rows]
    else:
        sram: Any = status
        gpu.facts["is_over_sram_threshold"] = bool(sram.bThresholdExceeded)
        uncorrected = sram.volatileUncParity + sram.volatileUncSecDed
        counts = [sram.volatileCor, uncorrected, sram.aggregateUncParity + sram.aggregateUncSecDed]
    for (check, (label, *_)), count in zip(rows.items(), counts, strict=True):
        gpu.count(check, label, count)


def _retirement(gpu: _Gpu) -> None:
    facts = gpu.facts
    if rows := gpu.ask("remap-pending", "RemappedRows"):
        gpu.count("retired-memory", "remapped rows", rows[0] + rows[1])
        facts |= {"pending": "row remapping" if rows[2] else "", "has_failed_remap": bool(rows[3])}
    elif (is_pending := gpu.ask("", "RetiredPagesPendingStatus")) is not None:  # before Ampere
        facts["unread"].pop("remap-pending", None)
        facts["pending"] = "page retirement" if is_pending else ""
        for cause, errors in enumerate(("single-bit", "double-bit")):
            if (pages := gpu.ask("retired-memory", "RetiredPages", cause)) is not None:
                gpu.count("retired-memory", f"pages retired for {errors} errors", len(pages))
    else:
        facts["unread"] |= dict.fromkeys(("remap-failed", "retired-memory"), gpu.reason)
    if any(gpu.ask("", "RepairStatus") or ()) and not facts.get("pending"):
        facts["pending"] = "repair of a memory channel or TPC"
    if fields := gpu.fields([_RECOVERY]):
        facts["recovery"] = fields[_RECOVERY]
    elif fields := gpu.fields([_NEEDS_RESET, _NEEDS_DRAIN]):
        facts["recovery"] = int(any(fields.values()))
    else:
        facts["unread"]["gpu-recovery"] = "the driver does not report it"


def _links(gpu: _Gpu) -> None:
    known = gpu.fields([_LINK_COUNT, _C2C_LINKS])
    gpu.facts["has_c2c"] = bool(known.get(_C2C_LINKS))
    # Past the last link, the answer is "invalid argument".
    check = "nvlink-state" if _LINK_COUNT in known else ""
    numbers = range(known.get(_LINK_COUNT, pynvml.NVML_NVLINK_MAX_LINKS))
    states = {x: gpu.ask(check, "NvLinkState", x, is_optional=True) for x in numbers}
    links = [x for x in numbers if states[x] is not None]
    asleep = gpu.fields((_LINK_STATE, x) for x in links if not states[x])  # 0 is inactive
    up = [x for x in links if states[x] or asleep.get((_LINK_STATE, x))]
    gpu.facts["nvlinks"] = {"up": len(up), "down": [x for x in links if x not in up]}
    counts = gpu.fields((field, link) for field in _LINK_COUNTERS for link in up)
    for (field, link), count in counts.items():
        check, label = _LINK_COUNTERS[field]
        gpu.count(check, f"{label} on NVLink {link}", count)
    for link in () if counts else up:  # Older drivers have a query for each, in the same order.
        for counter, (check, label) in enumerate([*_LINK_COUNTERS.values()][:3]):
            count = gpu.ask(check, "NvLinkErrorCounter", link, counter)
            gpu.count(check, f"{label} on NVLink {link}", count)


def _fabric(gpu: _Gpu) -> None:
    for version in (3 << 24 | 40, 2 << 24 | 36):  # with the size of its structure
        info = _Fabric(version=version)
        if gpu.ask("", "GpuFabricInfoV", ctypes.byref(info)) is not None:
            break
    else:
        info = _Fabric()  # Version 1 is the same, but for the field `version`.
        start = ctypes.byref(info, _Fabric.cluster.offset)
        gpu.ask("fabric", "GpuFabricInfo", start, is_optional=True)
    if info.state:
        gpu.facts["fabric"] = {"state": info.state, "status": info.status, "health": info.health}


def _settings(gpu: _Gpu) -> None:
    facts = gpu.facts
    if mode := gpu.ask("mig", "MigMode", is_optional=True):
        facts["partitioned"] = "MIG" if mode[0] else ""
    if mode := gpu.ask("ecc-mode", "EccMode", is_optional=True):
        facts["has_ecc"] = bool(mode[0])
    if (mode := gpu.ask("persistence", "PersistenceMode", is_optional=True)) is not None:
        facts["is_persistent"] = bool(mode)


def _generation(gpu: _Gpu) -> None:
    """The one that its PCIe link works at. Only a busy GPU shows that, as an idle link slows."""

    def is_busy() -> bool:
        rates, state = gpu.ask("", "UtilizationRates"), gpu.ask("", "PerformanceState")
        return bool(rates and rates.gpu >= _BUSY_PERCENT and state in _WORKING_STATES)

    now = gpu.ask("", "CurrPcieLinkGeneration") if is_busy() else None
    gpu.facts["generation"] = now if now and is_busy() else gpu.ask("", "MaxPcieLinkGeneration")


def _slowdown(gpu: _Gpu) -> None:
    """Only what lasts for a second counts. A healthy GPU is read once."""
    mask, heat_c = nvml.slowdown_mask(gpu.handle), nvml.temperature_c(gpu.handle)
    most_c = gpu.ask("", "TemperatureThreshold", pynvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN)
    for _ in range(_LOOKS_AGAIN):
        if not (mask or 0) & _SLOWDOWNS and not (heat_c and most_c and heat_c >= most_c):
            break
        time.sleep(_PAUSE_S)
        if mask and (again := nvml.slowdown_mask(gpu.handle)) is not None:
            mask &= again
        heat_c = heat_c and min(heat_c, nvml.temperature_c(gpu.handle) or heat_c)
    if mask is None:
        gpu.facts["unread"] |= dict.fromkeys(("slowdown", "power-brake"), "NVML gave no answer")
    else:
        names = {0x80: "brake", 0x40: "overheating", 0x08: "hardware", 0x20: "heat"}
        gpu.facts["slowed_by"] = [name for bit, name in names.items() if mask & bit]
    if heat_c is None:
        gpu.facts["unread"]["gpu-heat"] = "NVML gave no answer"
    else:
        gpu.facts["temperatures"] = {"core": [heat_c, most_c or None]}

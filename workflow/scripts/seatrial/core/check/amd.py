"""Read AMD's GPUs from the files of amdgpu. `xgmi_error` is left alone, as reading clears it."""

import re
import struct
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from seatrial.core.system import sysfs

_KINDS = {
    "ue": ("ecc-uncorrected", "uncorrected"),
    "ce": ("ecc-corrected", "corrected"),
    "de": ("ecc-deferred", "deferred"),
}
# By revision of gpu_metrics_v1, the offsets of `accumulation_counter` and `xgmi_link_status`.
_OFFSETS = {6: (32, None), 7: (40, 264), 8: (40, 264)}
_UNSET_16, _UNSET_32 = 2**16 - 1, 2**32 - 1
_GLANCE_S, _LOOK_S, _LASTING_SHARE = 0.1, 0.9, 0.5


class Metrics(NamedTuple):
    ticks: int
    throttled_ticks: dict[str, int]
    links_up: int | None


def read(bus_id: str) -> dict[str, Any]:
    device = sysfs.PCI / bus_id
    if (device / "driver").resolve().name != "amdgpu":
        return {"status": "missing", "error": "amdgpu is not bound to it"}
    gpu: dict[str, Any] = {
        "status": "read",
        "model": sysfs.text(device / "product_name"),
        "serial": sysfs.text(device / "serial_number"),
        "uuid": sysfs.text(device / "unique_id"),
        "counts": {},
        "unread": {},
    }
    if (mode := sysfs.text(device / "current_compute_partition")) and mode.endswith("PX"):
        gpu["partitioned"] = "" if mode == "SPX" else mode
    if (links := sysfs.text(device / "xgmi_num_links")) is not None:
        gpu["xgmi_peers"] = sum(int(x, 16) > 0 for x in links.split())
    for step in (_errors, _bad_pages, _metrics, _heat):
        step(device, gpu)
    return gpu


def error_counts(block: str, text: str) -> dict[str, dict[str, int]]:
    """By check, from lines such as `ue: 0`."""
    counts = {}
    for key, number in re.findall(r"^(ue|ce|de): (\d+)$", text, re.MULTILINE):
        check, word = _KINDS[key]
        if key == "ce" and block.startswith("xgmi"):
            check = "xgmi-errors"
        counts[check] = {f"{word} errors in {block}": int(number)}
    return counts


def _errors(device: Path, gpu: dict[str, Any]) -> None:
    # Both files of a block show the same counters, so only one is read.
    files = {x.name.removesuffix("_err_count"): x for x in device.glob("ras/*_err_count")}
    files |= {x.name.removeprefix("aca_"): x for x in device.glob("ras/aca_*")}
    silent = []
    for block, path in sorted(files.items()):
        if not (counts := error_counts(block, sysfs.text(path) or "")):
            silent.append(f"ras/{path.name}")
        for check, count in counts.items():
            gpu["counts"].setdefault(check, {}).update(count)
    if silent or not files:
        reason = f"{', '.join(silent)} gave no counts" if silent else "amdgpu has no counters"
        gpu["unread"] |= dict.fromkeys(("ecc-uncorrected", "ecc-corrected"), reason)


def _bad_pages(device: Path, gpu: dict[str, Any]) -> None:
    if (text := sysfs.text(device / "ras/gpu_vram_bad_pages")) is None:
        checks = ("remap-failed", "remap-pending", "retired-memory")
        gpu["unread"] |= dict.fromkeys(checks, "amdgpu lists no bad pages")
        return
    flags = re.findall(r": ([RPF])$", text, re.MULTILINE)  # reserved, pending or failed
    gpu["counts"]["retired-memory"] = {"retired pages": len(flags)}
    gpu |= {"pending": "page retirement" if "P" in flags else "", "has_failed_remap": "F" in flags}


def metrics(table: bytes) -> Metrics | None:
    """None for a version whose layout we do not know."""
    with suppress(struct.error):
        _, major, minor = struct.unpack_from("<HBB", table)
        if major != 1 or minor not in _OFFSETS:
            return None
        ticks_at, links_at = _OFFSETS[minor]
        ticks, brake, _, *heat = struct.unpack_from("<6I", table, ticks_at)
        counts = {"brake": [brake], "heat": heat}
        throttled = {key: sum(x for x in counts[key] if x != _UNSET_32) for key in counts}
        states = struct.unpack_from("<8H", table, links_at) if links_at else ()
        return Metrics(ticks, throttled, states.count(1) if {*states} - {_UNSET_16} else None)
    return None


def slowed_by(first: Metrics, last: Metrics) -> list[str]:
    """What throttled it for most of the time between two readings."""
    least = max(_LASTING_SHARE * ((last.ticks - first.ticks) % 2**32), 1)
    return [x for x, n in last.throttled_ticks.items() if n - first.throttled_ticks[x] >= least]


def _metrics(device: Path, gpu: dict[str, Any]) -> None:
    def look(after_s: float = 0) -> Metrics | None:
        time.sleep(after_s)
        with suppress(OSError):
            return metrics((device / "gpu_metrics").read_bytes())
        return None

    if not (first := look()) or first.ticks == _UNSET_32:
        reason = "only versions 1.6 to 1.8 of gpu_metrics can be read"
        gpu["unread"] |= dict.fromkeys(("slowdown", "power-brake"), reason)
    else:
        causes = [x for x, ticks in first.throttled_ticks.items() if ticks]
        for pause_s in (_GLANCE_S, _LOOK_S):
            causes = causes and slowed_by(first, look(pause_s) or first)
        gpu["slowed_by"] = causes
    if first and first.links_up is not None:
        gpu["xgmi_up"] = first.links_up
    elif gpu.get("xgmi_peers"):
        gpu["unread"]["xgmi-state"] = "amdgpu shows the links only as they were when it loaded"


def _heat(device: Path, gpu: dict[str, Any]) -> None:
    gpu["temperatures"] = {}
    for path in sorted(device.glob("hwmon/*/temp*_input")):
        folder, stem = path.parent, path.name.removesuffix("input")
        most_c = sysfs.number(folder, f"{stem}crit", per=1e3) or None
        if (heat_c := sysfs.number(folder, path.name, per=1e3)) is None:
            continue
        if most_c and heat_c >= most_c:
            time.sleep(_LOOK_S)
            heat_c = min(heat_c, sysfs.number(folder, path.name, per=1e3) or heat_c)
        gpu["temperatures"][sysfs.text(folder / f"{stem}label") or "core"] = [heat_c, most_c]
    if not gpu["temperatures"]:
        gpu["unread"]["gpu-heat"] = "amdgpu has no sensor"

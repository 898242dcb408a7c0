"""Judge the entries of the kernel's log that still count."""

from typing import TYPE_CHECKING, Any

from seatrial.core.check import xids
from seatrial.core.check.evidence import Evidence, Outcomes
from seatrial.core.check.table import Unread, found

if TYPE_CHECKING:
    from seatrial.core.health import Remedy

_AMDGPU_FAULTS: "dict[str, Remedy]" = {
    "too many bad pages": "replace",
    "a failed reset": "reboot",
    "a failed start": "reboot",
    "its loss from the bus": "reboot",
    "an uncorrectable error": "reset",
    "a critical temperature": "check cooling and power",
}


def judge(evidence: Evidence) -> Outcomes:
    state = evidence.state
    if not (log := state["log"]):
        return
    check = "xid" if state["driver"] else "amdgpu-log"
    if problem := log.get("problem"):
        yield Unread(check, "", problem)
        if state["driver"].get("has_switches"):
            yield Unread("sxid", "", problem)
        return
    seen = ((evidence.same_boot or {}).get("log") or {}).get("last")
    if seen is not None and log["first"] > seen + 1:
        yield Unread(check, "", "the kernel has overwritten a part of its log since the last check")
    for entry in (x for x in log["entries"] if x["check"] != "loaded"):
        if seen is None:
            is_recent = state["uptime_s"] - entry["time_s"] < 3600 * evidence.limit(entry["check"])
            if is_recent and not _is_mended(entry, log["entries"]):
                yield from _judged(entry, state)
        elif entry["number"] > seen:
            yield from _judged(entry, state)


def _is_mended(entry: dict[str, Any], entries: list[dict[str, Any]]) -> bool:
    """By a new start of NVIDIA's driver, or by its word that the GPU needs no more recovery."""
    later = [x for x in entries if x["number"] > entry["number"]]
    if entry["check"] == "amdgpu-log":
        return False
    return any(
        x["check"] == "loaded" or (x["bus_id"] == entry["bus_id"] and x.get("action") == 0)
        for x in later
    )


def _judged(entry: dict[str, Any], state: dict[str, Any]) -> Outcomes:
    check, code, gpu = entry["check"], entry["code"], xids.gpu_at(entry["bus_id"], state)
    if check == "xid":
        if not xids.is_harmless(code, entry.get("action")):
            kind = xids.class_of(code, entry.get("is_fatal"), entry.get("action"))
            yield xids.finding_of(gpu, code, kind)
    elif check == "sxid" and entry["is_fatal"]:
        yield found(check, entry, f"reported the fatal SXid {code}", is_event=True)
    elif check == "sxid":
        text = f"reported SXid {code}"
        yield found(check, entry, text, is_fault=False, remedy="watch", is_event=True)
    else:
        is_fault, remedy = code in _AMDGPU_FAULTS, _AMDGPU_FAULTS.get(code, "watch")
        text = f"reported {code} in the kernel's log"
        yield found(check, gpu, text, is_fault=is_fault, remedy=remedy, is_event=True)

"""Read what the drivers of GPUs and NVSwitches wrote to the kernel's log."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

_BUS = r"(?P<bus>[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})"
_RECORD = re.compile(r"\d+,(\d+),(\d+),[^;]*;(.*)")
_OURS = re.compile(r"NVRM|SXid|amdgpu")
_XID = re.compile(rf"NVRM: Xid \((?:PCI:)?{_BUS}[^)]*\): (?P<code>\d{{1,5}}),(?P<text>.*)")
_PROCESS = re.compile(r"^ pid=[^,]*,(?: name=.{0,15}?,)?")
_FALLEN = re.compile(rf"NVRM:.* GPU (?:at )?{_BUS}.*fallen off the bus")
_SXID = re.compile(
    rf"(?:nvidia-(?P<part>nvswitch\d+): )?SXid \(PCI:{_BUS}[^)]*\): (?P<code>\d{{1,6}}), "
    r"(?!Data |Severity |Correctable)(?P<text>.*)"
)
_AMDGPU = re.compile(rf"amdgpu {_BUS}\.\d: (?P<text>.*)")
# A page fault is the job's, corrected errors have counters, and a moment's throttling is no fault.
_AMDGPU_ERRORS = {
    "too many bad pages": r"(?i:bad pages.* reach\w*|RAS records:\d+ exceed(?: error)?) threshold",
    "a failed reset": r"GPU reset\(\d+\) failed|ASIC reset failed|GPU Recovery Failed",
    "a failed start": r"Fatal error during GPU init",
    "its loss from the bus": r"device lost from bus",
    "an uncorrectable error": r"(?<!\b0 )(?<!\b0 new )uncorrectable hardware error",
    "a critical temperature": r"GPU over temperature range|Critical Temperature Fault",
    "a reset": r"GPU reset begin",
    "a ring's timeout": r"ring \S+ timeout",
}
_MOST_RECORDS = 10**6  # A driver in trouble can write as fast as we read.


def read() -> dict[str, Any]:
    try:
        descriptor = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    except PermissionError:
        return {"problem": "the kernel's log is closed to this user"}
    except OSError as error:
        return {"problem": f"the kernel's log cannot be opened ({error.strerror})"}
    try:
        return parsed(_lines(descriptor))
    finally:
        os.close(descriptor)


def _lines(descriptor: int) -> Iterator[str]:
    rest = b""
    for _ in range(_MOST_RECORDS):
        try:
            data = os.read(descriptor, 2**14)
        except BlockingIOError:
            return
        except BrokenPipeError:  # The kernel overwrote the next record.
            continue
        if not data:
            return
        *lines, rest = (rest + data).split(b"\n")
        yield from (line.decode(errors="replace") for line in lines)


def parsed(lines: Iterable[str]) -> dict[str, Any]:
    """The latest entry of each kind and part, from records as /dev/kmsg gives them."""
    entries: dict[tuple[Any, ...], dict[str, Any]] = {}
    first = last = None
    for record in filter(None, map(_RECORD.match, lines)):
        last = int(record[1])
        first = last if first is None else first
        if _OURS.search(record[3]) and (entry := _entry(record[3])):
            key = tuple(entry.get(x) for x in ("check", "bus_id", "code", "is_fatal", "action"))
            entries.pop(key, None)  # to keep them in the order of time
            entries[key] = entry | {"number": last, "time_s": int(record[2]) / 1e6}
    if last is None:
        return {"problem": "the kernel's log is empty here"}
    return {"first": first, "last": last, "entries": list(entries.values())}


def _entry(message: str) -> dict[str, Any] | None:
    def of(check: str, match: re.Match[str], code: int | str, **more: Any) -> dict[str, Any]:
        domain, _, rest = match["bus"].lower().partition(":")
        return {"check": check, "bus_id": f"{int(domain, 16):04x}:{rest}.0", "code": code, **more}

    if match := _XID.search(message):
        code, text = int(match["code"]), _PROCESS.sub("", match["text"])
        if code == 154 and (action := re.search(r" to 0x([0-9a-f]{1,2}) \(", text)):
            return of("xid", match, code, action=int(action[1], 16))
        severity = re.search(r"\b(Fatal|Non-?fatal)\b", text)
        return of("xid", match, code, is_fatal=severity[1] == "Fatal" if severity else None)
    if match := _FALLEN.search(message):
        return of("xid", match, 79, is_fatal=None)
    if match := _SXID.search(message):
        is_fatal, part = match["text"].startswith("Fatal"), match["part"] or "nvswitch"
        return of("sxid", match, int(match["code"]), is_fatal=is_fatal, part=part)
    if match := _AMDGPU.search(message):
        for code_name, pattern in _AMDGPU_ERRORS.items():
            if re.search(pattern, match["text"]):
                return of("amdgpu-log", match, code_name)
    if "NVRM: loading NVIDIA" in message:
        return {"check": "loaded", "bus_id": "", "code": 0}
    return None

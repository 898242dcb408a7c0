"""NVIDIA's Xids: their classes, which follow its catalogue, and a watch for new ones."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from seatrial.core.check.table import Finding, found
from seatrial.core.system import sysfs

if TYPE_CHECKING:
    from seatrial.core.health import Remedy


class XidClass(NamedTuple):
    meaning: str
    is_fault: bool
    remedy: "Remedy"


_FAULTS: "dict[Remedy, dict[int, str]]" = {
    "replace": {54: "no auxiliary power"},
    "reboot": {79: "fallen off the bus", 151: "key rotation", 168: "reduced memory capacity"},
    "reset": {
        46: "a timeout",
        48: "a double-bit ECC error",
        62: "a halt of its power controller",
        64: "a failure to remap a row",
        74: "an NVLink error",
        95: "an uncontained ECC error",
        109: "a timeout of a context switch",
        110: "a security fault",
        119: "a timeout of its GSP firmware",
        120: "an error of its GSP firmware",
        136: "a failure to train an NVLink",
        140: "an unrecovered ECC error",
        143: "a failure to initialize",
        155: "an NVLink error",
        156: "a retired resource",
        158: "a fatal timeout",
    },
}
_NVLINK_5, _RECOVERY = range(144, 151), 154
# What NVIDIA's catalogue leaves to the application, or ignores. The counters show 63, 92 and 94.
_HARMLESS = {8, 11, 13, 25, 31, 32, 39, 40, 41, 43, 45, 60, 63, 68, 69, 92, 94, 121, 126}
_ACTIONS = {  # nvmlDeviceGpuRecoveryAction_t
    0: XidClass("no recovery", False, "watch"),
    1: XidClass("a reset", True, "reset"),
    2: XidClass("a reboot of the node", True, "reboot"),
    3: XidClass("an end to its peer-to-peer traffic", False, "watch"),
    4: XidClass("a drain and a reset", True, "reset"),
    5: XidClass("a recovery of its IMEX domain", True, "check the set-up"),
    6: XidClass("a reset of its bus", True, "reset"),
    7: XidClass("a reboot of the system", True, "reboot"),
}
_WAIT_MS = 200
_MOST_AFTER_THE_END = 1000  # A GPU can raise them faster than they are taken.


def recovery_class(action: int) -> XidClass:
    return _ACTIONS.get(action, XidClass(f"recovery action {action}", True, "reboot"))


def is_harmless(code: int, action: int | None = None) -> bool:
    """Whether any job can cause it on a healthy GPU, or it needs no action."""
    return code in _HARMLESS or (code == _RECOVERY and action == 0)


def class_of(code: int, is_fatal: bool | None = None, action: int | None = None) -> XidClass:
    """`is_fatal` is what the log says of an NVLink error, and `action` the driver's recovery."""
    for remedy, meanings in _FAULTS.items():
        if code in meanings:
            return XidClass(meanings[code], True, remedy)
    if code == _RECOVERY and action is not None:
        need = recovery_class(action)
        return need._replace(meaning=f"it needs {need.meaning}")
    if code in _NVLINK_5:
        if is_fatal or (is_fatal is None and action and recovery_class(action).is_fault):
            return XidClass("a fatal NVLink error", True, "reset")
        return XidClass("an NVLink error", False, "watch")
    return XidClass("", False, "watch")


def finding_of(gpu: dict[str, Any], code: int, kind: XidClass) -> Finding:
    text = f"reported Xid {code}: {kind.meaning}" if kind.meaning else f"reported Xid {code}"
    return found("xid", gpu, text, is_fault=kind.is_fault, remedy=kind.remedy, is_event=True)


def gpu_at(bus_id: str, state: dict[str, Any]) -> dict[str, Any]:
    unknown = {"part": "a GPU", "bus_id": bus_id}
    return next((x for x in state.get("gpus", ()) if x["bus_id"] == bus_id), unknown)


def finding(bus_id: str, code: int, state: dict[str, Any]) -> Finding:
    """NVML gives only the code. A state that was read afterwards can tell how grave it is."""
    gpu, entries = gpu_at(bus_id, state), (state.get("log") or {}).get("entries", ())
    logged = [x for x in entries if (x["check"], x["bus_id"], x["code"]) == ("xid", bus_id, code)]
    entry = logged[-1] if logged else {}
    action = entry.get("action", gpu.get("recovery"))
    return finding_of(gpu, code, class_of(code, entry.get("is_fatal"), action))


def watch(
    on_xid: Callable[[str, int], None],
    should_stop: Callable[[], bool],
    on_ready: Callable[[list[str]], None] = lambda _: None,
) -> None:
    """Report each Xid as it comes, which needs no access to the kernel's log.

    `on_ready` gets the bus ids of the GPUs that are watched. If there are none, this returns at
    once. It can hang with the driver, so it belongs in a process that can be abandoned.
    """
    events, bus_ids = _registered() if sysfs.nvidia_is_loaded() else (None, {})
    on_ready(list(bus_ids.values()))
    if not bus_ids:
        return
    import pynvml

    left = _MOST_AFTER_THE_END
    while left:
        is_ending = should_stop()  # Those that are queued by then still count.
        try:
            event = pynvml.nvmlEventSetWait_v2(events, 1 if is_ending else _WAIT_MS)
        except pynvml.NVMLError as error:
            if is_ending:
                break
            if error.value != pynvml.NVML_ERROR_TIMEOUT:  # as after the loss of one GPU
                time.sleep(_WAIT_MS / 1e3)
            continue
        on_xid(bus_ids.get(bytes(event.device), ""), int(event.eventData))
        if is_ending:
            left -= 1
    with suppress(pynvml.NVMLError):
        pynvml.nvmlEventSetFree(events)


def _registered() -> tuple[Any, dict[bytes, str]]:
    """A set of events, and the bus ids by handle: a GPU that is lost no longer tells its own."""
    import pynvml  # The rules need only the classes, and have no time to load it.

    from seatrial.core.system import nvml

    events, bus_ids = None, {}
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        events = pynvml.nvmlEventSetCreate()
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):
                gpu = pynvml.nvmlDeviceGetHandleByIndex(index)
                bus_id = nvml.bus_id(gpu)
                pynvml.nvmlDeviceRegisterEvents(gpu, pynvml.nvmlEventTypeXidCriticalError, events)
                bus_ids[bytes(gpu)] = bus_id
    return events, bus_ids

"""A GPU's temperature, power, clock and slowdown while it works, to explain a slow result."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median_high
from typing import Any, NamedTuple

import pynvml

from seatrial.core.health import CLOCK_SETTING, POWER_CAP, throttling
from seatrial.core.system import nvml, sysfs
from seatrial.suites.node.declared import SENSORS
from seatrial.suites.node.recorder import Recorder

_INTERVAL_S, _ANSWER_S = 0.2, 10
# NVML's bits, by number: its old names are due for removal, and older bindings lack the new.
_IDLE = 0x1
_REASONS = {
    0x2: CLOCK_SETTING,
    0x4: POWER_CAP,
    0x8: "a hardware slowdown",
    0x20: "heat",
    0x40: "heat",
    0x80: "the power supply's brake",
}


class Reading(NamedTuple):
    """None stands for what could not be read."""

    temperature_c: float | None
    power_w: float | None
    clock_mhz: float | None
    slowdown_mask: int | None = None


def read(bus_id: str) -> Reading:
    if gpu := nvml.handle(bus_id):
        return Reading(
            nvml.temperature_c(gpu),
            nvml.ask(gpu, "PowerUsage", per=1e3),
            nvml.ask(gpu, "ClockInfo", pynvml.NVML_CLOCK_SM),
            nvml.slowdown_mask(gpu),
        )
    # amdgpu's second sensor is the junction's. It names no reason for a slowdown in text.
    folder = sysfs.PCI / bus_id / "hwmon"
    return Reading(
        sysfs.number(folder, "*/temp2_input", "*/temp1_input", per=1e3),
        sysfs.number(folder, "*/power1_input", "*/power1_average", per=1e6),
        sysfs.number(folder, "*/freq1_input", per=1e6),
    )


@contextmanager
def watching(bus_id: str, recorder: Recorder) -> Iterator[None]:
    if not bus_id:
        yield
        return
    readings: list[Reading] = []
    ended = threading.Event()

    def sample() -> None:
        while not ended.wait(_INTERVAL_S):
            readings.append(read(bus_id))
        readings.append(read(bus_id))

    (thread := threading.Thread(target=sample, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
    thread.join(_ANSWER_S)  # A driver that hangs must not cost the finished measurement.
    record(readings.copy(), recorder)


def record(readings: Sequence[Reading], recorder: Recorder) -> None:
    masks = [x.slowdown_mask for x in readings if x.slowdown_mask is not None]
    slowed = [{reason for bit, reason in _REASONS.items() if mask & bit} for mask in masks]
    counts = Counter(reason for reasons in slowed for reason in sorted(reasons))
    # An idle GPU lowers its clock, which says nothing about its health.
    busy = [x for x in readings if not (x.slowdown_mask or 0) & _IDLE] or readings
    summary: dict[str, Any] = {
        "samples": len(masks),  # that hold the reasons for a slowdown
        "throttled_percent": {x: 100 * count / len(masks) for x, count in counts.items()},
        "temperature_c": _summary([x.temperature_c for x in readings]),
        "power_w": _summary([x.power_w for x in readings]),
        "clock_mhz": _summary([x.clock_mhz for x in busy]),
    }
    recorder.details["sensors"] = summary
    recorder.health += throttling(recorder.node, recorder.part, summary)
    values = {
        "gpu_temperature": (summary["temperature_c"] or {}).get("most"),
        "gpu_power": (summary["power_w"] or {}).get("most"),
        "gpu_clock": (summary["clock_mhz"] or {}).get("median"),
        "gpu_slowed": _percent([bool(x - {POWER_CAP}) for x in slowed]),
        "gpu_power_capped": _percent([POWER_CAP in x for x in slowed]),
    }
    for sensor in SENSORS:
        if (value := values[sensor.name]) is not None:
            recorder.add(sensor.name, value, sensor.unit, sensor.better, role="sensor")
    if unread := [name for name, value in values.items() if value is None]:
        recorder.skip(", ".join(unread), "the GPU's driver does not give this, so it is unread.")


def _summary(values: Sequence[float | None]) -> dict[str, float] | None:
    known = [x for x in values if x is not None]
    return {"median": median_high(known), "most": max(known)} if known else None


def _percent(held: Sequence[bool]) -> float | None:
    return 100 * sum(held) / len(held) if held else None

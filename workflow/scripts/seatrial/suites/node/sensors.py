"""A GPU's temperature, power, clock and throttling while it works, to explain a slow result."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median_high
from typing import Any

import pynvml

from seatrial.core.health import CLOCK_SETTING, POWER_CAP, throttling
from seatrial.core.system import nvml, sysfs
from seatrial.suites.node.recorder import Recorder

_INTERVAL_S = 0.2
_REASONS = {
    pynvml.nvmlClocksThrottleReasonApplicationsClocksSetting: CLOCK_SETTING,
    pynvml.nvmlClocksThrottleReasonSwPowerCap: POWER_CAP,
    pynvml.nvmlClocksThrottleReasonHwSlowdown: "a hardware slowdown",
    pynvml.nvmlClocksThrottleReasonSwThermalSlowdown: "heat",
    pynvml.nvmlClocksThrottleReasonHwThermalSlowdown: "heat",
    pynvml.nvmlClocksThrottleReasonHwPowerBrakeSlowdown: "the power supply's brake",
}


def read(bus_id: str) -> dict[str, Any]:
    if gpu := nvml.handle(bus_id):
        mask = nvml.ask(gpu, "CurrentClocksThrottleReasons") or 0
        return {
            "temperature_c": nvml.ask(gpu, "Temperature", pynvml.NVML_TEMPERATURE_GPU),
            "power_w": nvml.ask(gpu, "PowerUsage", per=1e3),
            "clock_mhz": nvml.ask(gpu, "ClockInfo", pynvml.NVML_CLOCK_SM),
            "throttled": {reason for bit, reason in _REASONS.items() if mask & bit},
        }
    # amdgpu's second sensor is the junction's. It names no reason for throttling in text.
    folder = sysfs.PCI / bus_id / "hwmon"
    return {
        "temperature_c": sysfs.number(folder, "*/temp2_input", "*/temp1_input", per=1e3),
        "power_w": sysfs.number(folder, "*/power1_input", "*/power1_average", per=1e6),
        "clock_mhz": sysfs.number(folder, "*/freq1_input", per=1e6),
        "throttled": set(),
    }


@contextmanager
def watching(bus_id: str, recorder: Recorder) -> Iterator[None]:
    if not bus_id:
        yield
        return
    readings: list[dict[str, Any]] = []
    ended = threading.Event()

    def sample() -> None:
        while not ended.wait(_INTERVAL_S):
            readings.append(read(bus_id))

    (thread := threading.Thread(target=sample, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
    _summarize([*readings, read(bus_id)], recorder)


def _summarize(readings: list[dict[str, Any]], recorder: Recorder) -> None:
    reasons = Counter(reason for reading in readings for reason in reading["throttled"])
    summary: dict[str, Any] = {
        "samples": len(readings),
        "throttled_percent": {x: 100 * count / len(readings) for x, count in reasons.items()},
    }
    for name in ("temperature_c", "power_w", "clock_mhz"):
        values = [x[name] for x in readings if x[name] is not None]
        summary[name] = {"median": median_high(values), "most": max(values)} if values else None
    recorder.details["sensors"] = summary
    recorder.health += throttling(recorder.node, recorder.part, summary)

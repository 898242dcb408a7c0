"""gpu-burn: verified products on all devices at once, with error counters read before and after."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from seatrial.core.benchmark import Job
from seatrial.core.errors import Defect, SeatrialError
from seatrial.core.result import Outcome
from seatrial.core.system.devices import Device, node_devices
from seatrial.suites.node import counters
from seatrial.suites.node.clock import mark, seconds_between
from seatrial.suites.node.compute.gemm import Product, metric_of
from seatrial.suites.node.per_device import working_on
from seatrial.suites.node.precisions import PRECISIONS
from seatrial.suites.node.recorder import Recorder, outcome_of
from seatrial.suites.node.specs import Burn
from seatrial.suites.node.work import GEMM_SIDES

_INTERVALS = 60
_QUEUED = 10  # products queued between two synchronizations with the device
_MAX_SLOWDOWN = 0.1
# Double-bit ECC, failed row remapping, NVLink, fallen off the bus, uncontained ECC.
_HARDWARE_XIDS = {48, 64, 74, 79, 95}


def measure(job: Job) -> Outcome:
    seconds, (devices, warnings) = job.spec.settings_as(Burn).seconds, node_devices()
    bus_ids = {device.part: device.bus_id for device in devices if device.is_gpu}

    def count() -> dict[str, counters.Counts]:
        return {part: counters.of_gpu(x) for part, x in bus_ids.items()} | counters.of_ports()

    barrier = threading.Barrier(len(devices))  # A device that fails breaks it, to stop the others.

    def burn(device: Device) -> Recorder | None:
        try:
            with working_on(device, job.node) as recorder:
                _burn(device, recorder, seconds, barrier)
        except BaseException:
            if barrier.broken:  # Only the first device to fail reports its error.
                return None
            barrier.abort()
            raise
        return recorder

    before, recorders, failure = count(), {}, None
    with counters.xids(bus_ids.values()) as raised, ThreadPoolExecutor(len(devices)) as pool:
        try:
            recorders = {x.part: x for x in pool.map(burn, devices) if x}
        except SeatrialError as error:  # The counters may tell its cause.
            failure = error
    rises, defects = [], []
    for part, after in count().items():
        recorder = recorders.setdefault(part, Recorder(job.node, part))
        recorder.details["counters"] = {"before": before.get(part, {}), "after": after}
        risen = {x: after[x] - count for x, count in before.get(part, {}).items() if x in after}
        if (codes := raised.get(bus_ids.get(part, ""))) is not None:
            risen["xid"], recorder.details["xids"] = codes.total(), sorted(codes)
        for name, rise in risen.items():
            recorder.add(name, rise, "errors", "lower")
            if rise > 0:
                which = f" (codes {recorder.details['xids']})" if name == "xid" else ""
                rises.append(f"{name} of {part} on {job.node} rose by {rise:,}{which}.")
                recorder.warnings.append(rises[-1])
        if risen.get("ecc_uncorrected", 0) > 0 or _HARDWARE_XIDS & {*(codes or ())}:
            defects.append(Defect("wrong result", (job.node,), part))
        if part in bus_ids and "ecc_uncorrected" not in risen:
            recorder.skip("ECC counters", f"{recorder.conditions.get('device')} reports none.")
    if failure or defects:
        defect = (failure and failure.defect) or next(iter(defects), None)
        raise SeatrialError(" ".join([str(failure or "A GPU lost data."), *rises]), defect)
    return outcome_of(list(recorders.values()), warnings)


def _burn(device: Device, recorder: Recorder, seconds: float, barrier: threading.Barrier) -> None:
    precision = PRECISIONS["fp16" if device.is_gpu and PRECISIONS["fp16"].is_on(device) else "fp32"]
    side = GEMM_SIDES["smoke"][device.is_gpu]
    product = Product.of(device, precision, side)
    product.compute()
    recorder.require_close("first product", product.error(), precision.tolerance)
    first, products = product.out.clone(), 0
    intervals: dict[int, list[float]] = {}
    barrier.wait()
    start = time.monotonic()
    while (elapsed_s := time.monotonic() - start) < seconds and not barrier.broken:
        wrong, marks = torch.zeros((), dtype=torch.int64, device=device.handle), []
        for _ in range(_QUEUED):
            product.poison()
            before = mark(device)
            product.compute()
            marks.append((before, mark(device)))
            wrong += torch.count_nonzero(product.out != first)
        products += _QUEUED
        if count := int(wrong):
            evidence = f"{count:,} element(s) differed after {elapsed_s:.0f} s."
            recorder.verify(False, "every product is the same", evidence)
        times_s = intervals.setdefault(int(_INTERVALS * elapsed_s / seconds), [])
        times_s += [seconds_between(*pair) for pair in marks]
    recorder.require(products > 0, "every product is the same", f"{products:,} are bit-identical")

    rates = {x: product.gflop * len(times_s) / sum(times_s) for x, times_s in intervals.items()}
    overall = product.gflop * products / sum(map(sum, intervals.values()))
    add = partial(recorder.add, precision=precision.name, side=side, seconds=seconds)
    add(metric_of(device, precision.name), overall, "GFLOP/s", "higher", rates.values())
    recorder.details["sampled_at_s"] = [(x + 0.5) * seconds / _INTERVALS for x in rates]
    ordered, quarter = list(rates.values()), max(len(rates) // 4, 1)
    if (slowdown := 1 - sum(ordered[-quarter:]) / sum(ordered[:quarter])) > _MAX_SLOWDOWN:
        text = f"{device.part} of {recorder.node} ended {slowdown:.0%} slower than it began."
        recorder.warn_of_hardware(text, "check cooling and power")

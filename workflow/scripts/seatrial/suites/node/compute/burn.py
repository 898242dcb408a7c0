"""gpu-burn: verified products on all devices at once, with error counters read before and after."""

import time
from functools import partial

from seatrial.core.benchmark import Job
from seatrial.core.check import xids
from seatrial.core.check.evidence import rises
from seatrial.core.check.options import Options
from seatrial.core.check.reading import read_state
from seatrial.core.config.units import counted
from seatrial.core.errors import Defect, SeatrialError
from seatrial.core.result import Outcome
from seatrial.core.system.devices import Device, node_devices
from seatrial.suites.node import counters
from seatrial.suites.node.compute.gemm import metric_of
from seatrial.suites.node.compute.repeated import RepeatedProduct
from seatrial.suites.node.in_step import InStep
from seatrial.suites.node.per_device import at_once
from seatrial.suites.node.recorder import Recorder, outcome_of
from seatrial.suites.node.specs import Burn
from seatrial.suites.node.work import GEMM_SIDES

_INTERVALS = 60
_MAX_SLOWDOWN = 0.1
_XIDS_OF_LOST_DATA = {48, 64, 74, 79, 95}  # ECC, row remapping, NVLink, and the bus itself
_ONLY_COUNTERS = Options(skip=("mounts", "free-space"))


def measure(job: Job) -> Outcome:
    seconds, (devices, warnings) = job.spec.settings_as(Burn).seconds, node_devices(job.node)
    parts = {device.bus_id: device.part for device in devices if device.is_gpu}

    def count() -> dict[str, counters.Counts]:
        state = read_state(_ONLY_COUNTERS)
        return counters.counts_in(state, parts, job.spec.settings.get("rails", ()))

    before, recorders, failure = count(), {}, None
    with counters.raised_xids() as raised:
        try:
            recorders = {x.part: x for x in at_once(devices, job.node, partial(_burn, seconds))}
        except SeatrialError as error:  # The counters may tell its cause.
            failure = error
    after = count()
    codes_of = {parts[bus_id]: codes for bus_id, codes in raised.items() if bus_id in parts}
    texts, defects, has_faulty_gpu = [], [], False
    for part in dict.fromkeys([*parts.values(), *after]):
        recorder = recorders.setdefault(part, Recorder(job.node, part))
        counts = {"before": before.get(part, {}), "after": after.get(part, {})}
        recorder.details["counters"], risen = counts, rises(counts["after"], counts["before"])
        if (codes := codes_of.get(part)) is not None:
            risen["xid"], recorder.details["xids"] = codes.total(), sorted(codes)
        for name, rise in risen.items():
            recorder.add(name, rise, "errors", "lower")
            if rise > 0:
                which = f" (codes {recorder.details['xids']})" if name == "xid" else ""
                texts.append(f"{name} of {part} on {job.node} rose by {rise:,}{which}.")
                recorder.warnings.append(texts[-1])
        has_faulty_gpu |= any(xids.class_of(code).is_fault for code in codes or ())
        if risen.get("ecc_uncorrected", 0) > 0 or _XIDS_OF_LOST_DATA & {*(codes or ())}:
            defects.append(Defect("wrong result", (job.node,), part))
        if part in parts.values() and "ecc_uncorrected" not in risen:
            recorder.skip("ECC counters", f"{recorder.conditions.get('device')} reports none.")
    if failure or defects or has_faulty_gpu:
        cause = failure or ("A GPU lost data." if defects else "A GPU reported a fault.")
        defect = (failure and failure.defect) or next(iter(defects), None)
        raise SeatrialError(" ".join([str(cause), *texts]), defect)
    return outcome_of(list(recorders.values()), warnings)


def _burn(seconds: float, device: Device, recorder: Recorder, step: InStep) -> None:
    side, products = GEMM_SIDES["smoke"][device.is_gpu], 0
    repeated = RepeatedProduct(device, side)
    precision, product = repeated.precision, repeated.product
    recorder.require_close("first product", repeated.first_error, precision.tolerance)
    intervals: dict[int, list[float]] = {}
    step.wait(device.part)
    start = time.monotonic()
    while (elapsed_s := time.monotonic() - start) < seconds:
        step.raise_if_stopped()
        count, own_times_s = repeated.run()
        products += len(own_times_s)
        if count:
            evidence = f"{counted(count, 'element')} differed after {elapsed_s:.0f} s."
            recorder.verify(False, "every product is the same", evidence)
        times_s = intervals.setdefault(int(_INTERVALS * elapsed_s / seconds), [])
        times_s += own_times_s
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

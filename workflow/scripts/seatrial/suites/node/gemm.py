"""SuperBench's gemm-flops: the rate of a large matrix product, on each device and precision."""

import math
from dataclasses import dataclass

import torch

from seatrial.core.benchmark import Job
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Check, Measurement, Outcome, require
from seatrial.core.spec import Scale
from seatrial.core.units import format_quantity
from seatrial.suites.node.devices import Device, Kind, node_devices, time_calls

_WARM_UPS = 5
_CHECKED_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Precision:
    name: str
    dtype: torch.dtype
    # The most that an element may be off, as a share of a typical element. Each is several
    # times the largest rounding error, and fp32's is too tight for TF32 to pass as fp32.
    tolerance: float
    metrics: dict[Kind, str]  # SuperBench's names, for the devices that it is measured on
    least_cuda_capability: int = 0  # where NVIDIA's tensor cores gained it


PRECISIONS = (
    Precision("fp64", torch.float64, 1e-11, {"cpu": "fp64_flops"}),
    Precision(
        "fp32",
        torch.float32,
        2e-4,
        {"cpu": "fp32_flops", "cuda": "fp32_flops", "rocm": "fp32_xdlops_flops"},
    ),
    Precision("tf32", torch.float32, 1e-2, {"cuda": "tf32_tc_flops"}, 8),
    Precision(
        "fp16", torch.float16, 1e-2, {"cuda": "fp16_tc_flops", "rocm": "fp16_xdlops_flops"}, 7
    ),
    Precision(
        "bf16", torch.bfloat16, 5e-2, {"cuda": "bf16_tc_flops", "rocm": "bf16_xdlops_flops"}, 8
    ),
)


@dataclass(frozen=True)
class Effort:
    gpu_side: int
    cpu_side: int
    calls: int


EFFORTS: dict[Scale, Effort] = {"full": Effort(16384, 4096, 20), "smoke": Effort(8192, 2048, 10)}


def measure(job: Job) -> Outcome:
    effort = EFFORTS[job.spec.scale or "full"]
    devices, warnings = node_devices()
    measurements, checks = [], []
    for device in devices:
        side = effort.cpu_side if device.kind == "cpu" else effort.gpu_side
        for precision in (p for p in PRECISIONS if device.kind in p.metrics):
            if not _has(device, precision):
                warnings.append(f"{precision.name} was not run: {device.part} lacks it.")
                continue
            try:
                measurement, check = _measure_one(job.node, device, precision, side, effort.calls)
            except torch.OutOfMemoryError:
                raise SeatrialError(
                    f"{device.part} ran out of memory in a {precision.name} product of side {side}."
                    " See whether another program is using it."
                ) from None
            rate = format_quantity(measurement.value, measurement.unit)
            print(f"{device.part} {precision.name}: {rate}", flush=True)
            measurements.append(measurement)
            checks.append(check)
    return Outcome(checks=tuple(checks), warnings=tuple(warnings), measurements=tuple(measurements))


def _has(device: Device, precision: Precision) -> bool:
    if device.kind != "cuda":
        return True
    return torch.cuda.get_device_capability(device.handle)[0] >= precision.least_cuda_capability


def _measure_one(
    node: str, device: Device, precision: Precision, side: int, calls: int
) -> tuple[Measurement, Check]:
    torch.backends.cuda.matmul.fp32_precision = "tf32" if precision.name == "tf32" else "ieee"
    # Random data: zeros draw less power, and so run faster than any real job.
    generator = torch.Generator(device.handle).manual_seed(0)
    a, b = torch.randn(
        (2, side, side), generator=generator, dtype=precision.dtype, device=device.handle
    )
    product = torch.empty_like(a)
    time_calls(device, lambda: torch.mm(a, b, out=product), _WARM_UPS)
    product.fill_(math.nan)
    times_s = time_calls(device, lambda: torch.mm(a, b, out=product), calls)
    error = largest_error(a, b, product)
    check = require(
        error <= precision.tolerance,
        f"{device.part} {precision.name} product is right",
        f"against fp64, its worst element is off by {error:.1e} of a typical one "
        f"(limit {precision.tolerance:.0e})",
    )
    gflop = 2 * side**3 / 1e9
    measurement = Measurement(
        metric=precision.metrics[device.kind],
        value=gflop * calls / sum(times_s),
        unit="GFLOP/s",
        better="higher",
        node=node,
        part=device.part,
        conditions={"device": device.model, "precision": precision.name, "side": side},
        samples=tuple(gflop / time_s for time_s in times_s),
    )
    return measurement, check


def largest_error(a: torch.Tensor, b: torch.Tensor, product: torch.Tensor) -> float:
    """Over every element, as a share of √k, the typical size of a product of normal entries."""
    b = b.double()
    blocks = zip(*(torch.split(x, _CHECKED_ROWS_AT_ONCE) for x in (a, product)), strict=True)
    worst = torch.stack([(rows.double() @ b - made).abs().max() for rows, made in blocks])
    return float(worst.max()) / math.sqrt(len(b))  # torch's max keeps a NaN; Python's may not

"""SuperBench's gemm-flops: the rate of a large matrix product, on each device and precision."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from seatrial.core.benchmark import Job
from seatrial.core.result import Outcome
from seatrial.core.system.devices import Device
from seatrial.suites.node import precisions
from seatrial.suites.node.clock import time_calls
from seatrial.suites.node.per_device import each_device
from seatrial.suites.node.precisions import PRECISIONS, Precision
from seatrial.suites.node.recorder import Recorder
from seatrial.suites.node.specs import Gemm
from seatrial.suites.node.work import GEMM_CALLS, GEMM_SIDES, GEMM_WARM_UPS

_FP64_TENSOR_CORES = ((8, 0), (9, 0), (10, 0))  # A100, H100 and B200


@dataclass(frozen=True)
class Product:
    a: torch.Tensor
    b: torch.Tensor
    out: torch.Tensor
    compute: Callable[[], object]

    @classmethod
    def of(cls, device: Device, precision: Precision, side: int) -> "Product":
        precision.select()
        a, b = precisions.random(device, (2, side, side), precision.dtype_on(device), seed=0)
        # The kernels for one-byte types need their second matrix in column-major order.
        if precision.name == "int8":
            out = torch.empty_like(a, dtype=torch.int32)
            return cls(a, b.T, out, lambda: torch._int_mm(a, b.T, out=out))
        if precision.name == "fp8":
            out, one = torch.empty_like(a, dtype=torch.bfloat16), torch.ones((), device=a.device)
            options = {"out_dtype": out.dtype, "out": out}
            return cls(a, b.T, out, lambda: torch._scaled_mm(a, b.T, one, one, **options))  # type: ignore[arg-type]
        out = torch.empty_like(a)
        return cls(a, b, out, lambda: torch.mm(a, b, out=out))

    @property
    def gflop(self) -> float:
        return 2 * len(self.a) ** 3 / 1e9

    def poison(self) -> None:
        """Overwrite the output, so that an earlier correct result cannot pass for the next."""
        self.out.fill_(math.nan if self.out.is_floating_point() else -(2**31))

    def error(self) -> float:
        return precisions.product_error(self.a, self.b, self.out)


def measure(job: Job) -> Outcome:
    scale = job.spec.scale or "full"

    def work(device: Device, recorder: Recorder) -> None:
        for precision in (PRECISIONS[x] for x in job.spec.settings_as(Gemm).precisions):
            if precision.is_on(device):
                _run(
                    device, recorder, precision, GEMM_SIDES[scale][device.is_gpu], GEMM_CALLS[scale]
                )
            else:
                recorder.skip(precision.name, f"{device.model} lacks it.")

    return each_device(job, work)


def _run(device: Device, recorder: Recorder, precision: Precision, side: int, calls: int) -> None:
    product = Product.of(device, precision, side)
    time_calls(device, product.compute, GEMM_WARM_UPS)
    product.poison()
    times_s = time_calls(device, product.compute, calls)
    recorder.require_close(f"{precision.name} product", product.error(), precision.tolerance)
    metric, rate = metric_of(device, precision.name), product.gflop * calls / sum(times_s)
    unit = "GOP/s" if precision.name == "int8" else "GFLOP/s"
    rates = (product.gflop / time_s for time_s in times_s)
    recorder.add(metric, rate, unit, "higher", rates, precision=precision.name, side=side)


def metric_of(device: Device, name: str) -> str:
    """`tc` and `xdlops` mean matrix cores, which torch uses wherever there are any."""
    cores = {"cpu": "", "rocm": "" if name == "fp64" else "_xdlops", "cuda": "_tc"}[device.kind]
    if device.kind == "cuda" and name in ("fp32", "fp64"):
        capability = torch.cuda.get_device_capability(device.handle)
        cores = "_tc" if name == "fp64" and capability in _FP64_TENSOR_CORES else ""
    return f"{name}{cores}_{'iops' if name == 'int8' else 'flops'}"

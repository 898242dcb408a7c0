"""SuperBench's gemm-flops: a large matrix product's rate in a burst and when it is sustained."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean

import torch

from seatrial.core.benchmark import Job
from seatrial.core.result import Outcome
from seatrial.core.system.devices import Device
from seatrial.suites.node import precisions, work
from seatrial.suites.node.compute import fp4
from seatrial.suites.node.in_step import InStep
from seatrial.suites.node.load import Loader, Span
from seatrial.suites.node.per_device import all_devices
from seatrial.suites.node.precisions import PRECISIONS, Precision
from seatrial.suites.node.recorder import Recorder
from seatrial.suites.node.specs import Gemm

_FP64_TENSOR_CORES = ((8, 0), (9, 0), (10, 0))  # A100, H100 and B200
_MOST_SAMPLES = 20
_PROBE_SIDE = 256


@dataclass(frozen=True)
class Product:
    a: torch.Tensor
    b: torch.Tensor
    out: torch.Tensor
    compute: Callable[[], object]

    @classmethod
    def of(cls, device: Device, precision: Precision, side: int) -> "Product":
        """The same inputs every time. This selects the precision, for the whole process."""
        precision.select()
        if precision.name == "fp4":
            x, y = fp4.factors(device.handle, side, is_mx=device.kind == "rocm")
            return cls._scaled(x.values, y.values.T, x.packed, y.packed.T, x.scales, y.scales)
        a, b = precisions.random(device, (2, side, side), precision.dtype_on(device), seed=0)
        # The kernels for one-byte types need their second matrix in column-major order.
        if precision.name == "int8":
            out = torch.empty_like(a, dtype=torch.int32)
            return cls(a, b.T, out, lambda: torch._int_mm(a, b.T, out=out))
        if precision.name == "fp8":
            one = torch.ones((), device=a.device)
            return cls._scaled(a, b.T, a, b.T, one, one)
        out = torch.empty_like(a)
        return cls(a, b, out, lambda: torch.mm(a, b, out=out))

    @classmethod
    def _scaled(cls, a: torch.Tensor, b: torch.Tensor, *operands: torch.Tensor) -> "Product":
        out = torch.empty_like(a, dtype=torch.bfloat16)
        scaled_mm: Callable[..., object] = torch._scaled_mm
        return cls(a, b, out, partial(scaled_mm, *operands, out_dtype=out.dtype, out=out))

    @property
    def gflop(self) -> float:
        return 2 * len(self.a) ** 3 / 1e9

    def poison(self) -> None:
        """Overwrite the output, so that an earlier correct result cannot pass for the next."""
        self.out.fill_(math.nan if self.out.is_floating_point() else -(2**31))

    def error(self) -> float:
        return precisions.product_error(self.a, self.b, self.out)

    def digest(self) -> list[int]:
        """The sum of each row's bits, which any one wrong element changes."""
        return self.out.view(torch.int64).sum(dim=1).tolist()


def measure(job: Job) -> Outcome:
    settings = job.spec.settings_as(Gemm)
    run = partial(_measure_on, settings, job.spec.scale or "full")
    return all_devices(job, run, is_at_once=settings.at_once)


def _measure_on(
    settings: Gemm, scale: str, device: Device, recorder: Recorder, step: InStep
) -> None:
    """All bursts come first, before the sustained load has heated the device."""
    timer, on_gpu = _Timer(Loader(device, recorder, step), scale), device.is_gpu
    warm_up = Span(work.GEMM_WARM_UPS[scale][on_gpu], work.GEMM_WARM_UP_S)
    burst = Span(work.GEMM_CALLS[scale][on_gpu], work.GEMM_BURST_S)
    for name in settings.precisions:
        timer.time(PRECISIONS[name], "", warm_up, burst)
    seconds = settings.seconds or work.GEMM_SUSTAINED_S[scale][on_gpu]
    settling = Span(seconds=work.GEMM_SETTLING * seconds)
    for name in settings.precisions:
        timer.time(PRECISIONS[name], "sustained_", settling, Span(seconds=seconds))


@dataclass(frozen=True)
class _Timer:
    loader: Loader
    scale: str
    verified: dict[str, list[int]] = field(default_factory=dict)  # digests, by precision

    def time(self, precision: Precision, prefix: str, warm_up: Span, timed: Span) -> None:
        device, recorder, name = self.loader.device, self.loader.recorder, precision.name
        # Torch's flags for TF32 belong to the process, so no device may run ahead and set them.
        self.loader.step.wait(device.part)
        if why := why_not(device, precision):
            recorder.skip(name, why)
            self.loader.sit_out()
            return
        is_slow = precisions.has_slow_fp64(device)
        side = work.gemm_side(name, self.scale, is_gpu=device.is_gpu, has_slow_fp64=is_slow)
        product = Product.of(device, precision, side)
        times_s = self.loader.time(product.compute, product.poison, warm_up, timed)
        # The reference in fp64 takes some GPUs as long as the timing. Equal bits need no second.
        if (digest := product.digest()) != self.verified.get(name):
            what = f"{prefix}{name} product".replace("_", " ")
            recorder.require_close(what, product.error(), precision.tolerance)
            self.verified[name] = digest
        metric, unit = prefix + metric_of(device, name), "GOP/s" if name == "int8" else "GFLOP/s"
        rate, rates = product.gflop / fmean(times_s), _course(product.gflop, times_s)
        recorder.add(metric, rate, unit, "higher", rates, precision=name, side=side)


def _course(gflop: float, times_s: list[float]) -> list[float]:
    """The rate over a few equal stretches, as there may be thousands of products."""
    count = math.ceil(len(times_s) / _MOST_SAMPLES)
    return [gflop / fmean(times_s[x : x + count]) for x in range(0, len(times_s), count)]


def why_not(device: Device, precision: Precision) -> str:
    """Why the device cannot run this precision. Empty if it can."""
    if not precision.is_on(device):
        return f"{device.model} lacks it."
    if precision.name != "fp4":
        return ""
    if device.kind == "rocm" and torch.cuda.tunable.is_enabled():
        return "TunableOp has no kernel for it on ROCm, and would compute nothing."
    try:
        Product.of(device, precision, _PROBE_SIDE).compute()
    except (torch.OutOfMemoryError, torch.AcceleratorError):
        raise
    except (RuntimeError, ValueError) as error:  # It depends on how torch was built.
        return f"torch {torch.__version__} refuses it: {str(error).strip().splitlines()[0]}"
    return ""


def metric_of(device: Device, name: str) -> str:
    """`tc` and `xdlops` mean matrix cores, which torch uses wherever there are any."""
    cores = {"cpu": "", "rocm": "" if name == "fp64" else "_xdlops", "cuda": "_tc"}[device.kind]
    if device.kind == "cuda" and name in ("fp32", "fp64"):
        capability = torch.cuda.get_device_capability(device.handle)
        cores = "_tc" if name == "fp64" and capability in _FP64_TENSOR_CORES else ""
    return f"{name}{cores}_{'iops' if name == 'int8' else 'flops'}"

"""The number formats, which devices support them, and the error that each may have."""

import math
import os
from dataclasses import dataclass

import torch

from seatrial.core.system.devices import Device, allow_tf32

_CHECKED_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Precision:
    name: str
    dtype: torch.dtype
    # The largest error allowed in an element, relative to a typical element. Each is several
    # times the largest rounding error, and fp32's is too tight for TF32 to pass as fp32.
    tolerance: float
    min_capability: tuple[int, int] = (0, 0)  # where NVIDIA's tensor cores gained it

    def is_on(self, device: Device) -> bool:
        """Whether the device has it in hardware. An emulation says nothing, and may take hours."""
        if device.kind == "cuda":
            if self.name == "tf32" and os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
                return False  # NVIDIA's libraries then compute in fp32, whatever torch asks for.
            return torch.cuda.get_device_capability(device.handle) >= self.min_capability
        if device.kind == "rocm":
            return _architecture(device) in _AMD_ONLY_ON.get(self.name, [_architecture(device)])
        flags = torch.cpu.get_capabilities()
        return self.name in ("fp64", "fp32") or any(map(flags.get, _CPU_FLAGS.get(self.name, ())))

    def dtype_on(self, device: Device) -> torch.dtype:
        is_mi300 = device.kind == "rocm" and _architecture(device) == "gfx942"
        return torch.float8_e4m3fnuz if self.name == "fp8" and is_mi300 else self.dtype

    def select(self) -> None:
        """TF32 is a way of computing with fp32 tensors."""
        allow_tf32(self.name == "tf32")


_AMD_ONLY_ON = {
    "tf32": ["gfx942"],
    "fp8": ["gfx942", "gfx950", "gfx1200", "gfx1201"],
    "fp4": ["gfx950"],
}
# P100, V100, A100, H100 and B200. On others, the B300 among them, fp64 is 32 to 64 times slower
# than fp32.
_NVIDIA_FAST_FP64 = ((6, 0), (7, 0), (8, 0), (9, 0), (10, 0))
_CPU_FLAGS = {
    "fp16": ("avx512_fp16", "amx_fp16"),
    "bf16": ("avx512_bf16", "amx_bf16", "bf16"),
    "int8": ("avx512_vnni",),
}
PRECISIONS = {
    precision.name: precision
    for precision in (
        Precision("fp64", torch.float64, 1e-11),
        Precision("fp32", torch.float32, 2e-4),
        Precision("tf32", torch.float32, 1e-2, (8, 0)),
        Precision("fp16", torch.float16, 1e-2, (7, 0)),
        Precision("bf16", torch.bfloat16, 5e-2, (8, 0)),
        Precision("fp8", torch.float8_e4m3fn, 1e-1, (8, 9)),
        Precision("fp4", torch.float4_e2m1fn_x2, 1e-1, (10, 0)),
        Precision("int8", torch.int8, 0, (7, 5)),
    )
}


def _architecture(device: Device) -> str:
    return str(torch.cuda.get_device_properties(device.handle).gcnArchName).split(":")[0]


def has_slow_fp64(device: Device) -> bool:
    if device.kind == "cuda":
        return torch.cuda.get_device_capability(device.handle) not in _NVIDIA_FAST_FP64
    return device.kind == "rocm" and not _architecture(device).startswith("gfx9")


def fastest_fp32(device: Device) -> Precision:
    return PRECISIONS["tf32" if PRECISIONS["tf32"].is_on(device) else "fp32"]


def random(device: Device, shape: tuple[int, ...], dtype: torch.dtype, seed: int) -> torch.Tensor:
    """Zeros draw less power, and so run faster than any real job."""
    handle, generator = device.handle, torch.Generator(device.handle).manual_seed(seed)
    if dtype == torch.int8:
        return torch.randint(-128, 128, shape, generator=generator, dtype=dtype, device=handle)
    drawn = torch.float16 if dtype.itemsize == 1 else dtype
    return torch.randn(shape, generator=generator, dtype=drawn, device=handle).to(dtype)


def exact(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def product_error(a: torch.Tensor, b: torch.Tensor, product: torch.Tensor) -> float:
    """The largest error of any element, divided by √k, which is a typical element's size."""
    b = exact(b)
    blocks = zip(*(torch.split(x, _CHECKED_ROWS_AT_ONCE, -2) for x in (a, product)), strict=True)
    worst = torch.stack([(exact(rows) @ b - exact(out)).abs().max() for rows, out in blocks])
    return float(worst.max()) / math.sqrt(b.shape[-2])  # torch's max keeps a NaN; Python's may not

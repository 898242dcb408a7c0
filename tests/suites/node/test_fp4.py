"""Packing and reference, against the formats' definitions and cuBLAS's layout."""

import pytest
import torch

from seatrial.core.system.devices import Device
from seatrial.suites.node.compute import fp4, gemm
from seatrial.suites.node.precisions import PRECISIONS, Precision

CPU, SIDE, FP4 = torch.device("cpu"), 256, PRECISIONS["fp4"]


def decoded(packed, scales):
    """As a library reads them: E2M1 by its bits, and NVIDIA's scales by cuBLAS's formula."""
    stored = packed.view(torch.uint8).int()
    codes = torch.stack([stored & 15, stored >> 4], dim=2).flatten(1)
    exponent, mantissa = (codes >> 1) & 3, (codes & 1) / 2
    values = torch.where(exponent > 0, 2.0 ** (exponent - 1) * (1 + mantissa), mantissa)
    values *= 1 - 2 * (codes >> 3)
    if scales.dtype == torch.float8_e8m0fnu:
        return values * scales.float().view(len(codes), -1).repeat_interleave(32, dim=1)
    row, block = torch.arange(len(codes))[:, None], torch.arange(codes.shape[1]) // 16
    tile = row // 128 * (codes.shape[1] // 64) + block // 4
    return values * scales.float()[512 * tile + row % 32 * 16 + row % 128 // 32 * 4 + block % 4]


def scaled_mm(a, b, scale_a, scale_b, *, out_dtype, out):
    assert (a.stride(1), b.stride(0), out_dtype) == (1, 1, torch.bfloat16)
    torch._meta_registrations._check_scaled_mm_sizes(a, b, scale_a, scale_b, out_dtype=out_dtype)
    out.copy_(decoded(a, scale_a) @ decoded(b.T, scale_b).T)


@pytest.mark.parametrize("is_mx", [False, True])
def test_the_reference_is_exactly_what_is_stored(is_mx):
    a, b = fp4.factors(CPU, SIDE, is_mx=is_mx)
    assert a.values.float().equal(decoded(a.packed, a.scales))
    assert b.values.float().equal(decoded(b.packed, b.scales))
    assert float((a.values.float() @ b.values.float().T).std()) == pytest.approx(16, rel=0.1)


@pytest.mark.parametrize("kind", ["cuda", "rocm"])
def test_a_right_product_passes_and_one_wrong_element_does_not(monkeypatch, kind):
    monkeypatch.setattr(torch, "_scaled_mm", scaled_mm)
    product = gemm.Product.of(Device(kind, "gpu0", "stand-in", CPU), FP4, SIDE)
    product.compute()
    assert product.error() < FP4.tolerance / 4
    product.out[7, 9] += 4
    assert product.error() > FP4.tolerance


def test_a_torch_that_cannot_run_it_is_a_reason_and_no_fault(monkeypatch):
    def refuse(*operands, **options):
        raise RuntimeError("only supported for ROCm 7.0 and above\nException raised from")

    device = Device("rocm", "gpu0", "stand-in", CPU)
    monkeypatch.setattr(Precision, "is_on", lambda precision, device: True)
    monkeypatch.setattr(torch, "_scaled_mm", refuse)
    monkeypatch.setattr(torch.cuda.tunable, "is_enabled", lambda: False)
    assert gemm.why_not(device, FP4).endswith("refuses it: only supported for ROCm 7.0 and above")
    monkeypatch.setattr(torch, "_scaled_mm", scaled_mm)
    assert gemm.why_not(device, FP4) == ""
    monkeypatch.setattr(torch.cuda.tunable, "is_enabled", lambda: True)
    assert "TunableOp" in gemm.why_not(device, FP4)

"""Random matrices of four-bit floats with a scale for each block: NVFP4, or MXFP4 on AMD."""

from typing import NamedTuple

import torch

_MAGNITUDES = (0.0, 0.5, 1, 1.5, 2, 3, 4, 6)  # of E2M1, whose fourth bit is the sign
_NV_BLOCK, _MX_BLOCK = 16, 32
# The values' root mean square is 2.9. These scales bring it near 1, as the tolerance assumes.
_NV_SCALES = (0.25, 0.3125, 0.375, 0.4375)
_MX_EXPONENTS, _MX_BIAS = (-1, -2), 127


class Matrix(NamedTuple):
    packed: torch.Tensor  # two neighbours of a row in each byte, the first in the low half
    scales: torch.Tensor  # as the library reads them
    values: torch.Tensor  # what they stand for, which bf16 holds exactly


def factors(handle: torch.device, side: int, *, is_mx: bool) -> tuple[Matrix, Matrix]:
    """A and the transpose of B. `side` is a multiple of 256, so that no scales are padded."""
    generator = torch.Generator(handle).manual_seed(0)

    def draw(choices: int, columns: int) -> torch.Tensor:
        shape = side, columns
        return torch.randint(choices, shape, generator=generator, dtype=torch.int32, device=handle)

    def matrix(exponent: int) -> Matrix:
        codes = draw(16, side)
        if is_mx:
            # ROCm 7.13 changed the order of the scales, and torch does not say which it expects.
            # Equal scales are right in either, so the check cannot blame a healthy GPU.
            scales = torch.full((side, side // _MX_BLOCK), 2.0**exponent, device=handle)
            stored = torch.full_like(scales, _MX_BIAS + exponent, dtype=torch.uint8)
            stored = stored.view(torch.float8_e8m0fnu)
        else:
            choices = torch.tensor(_NV_SCALES, device=handle)
            scales = choices[draw(len(choices), side // _NV_BLOCK)]
            stored = in_tiles(scales).to(torch.float8_e4m3fn)
        return Matrix(pack(codes), stored, dequantize(codes, scales))

    return matrix(_MX_EXPONENTS[0]), matrix(_MX_EXPONENTS[1])


def pack(codes: torch.Tensor) -> torch.Tensor:
    return (codes[:, ::2] + 16 * codes[:, 1::2]).to(torch.uint8).view(torch.float4_e2m1fn_x2)


def dequantize(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    signed = [*_MAGNITUDES, *(-x for x in _MAGNITUDES)]
    values = torch.tensor(signed, dtype=torch.bfloat16, device=codes.device)[codes]
    return (values.view(*scales.shape, -1) * scales.bfloat16()[..., None]).view(codes.shape)


def in_tiles(scales: torch.Tensor) -> torch.Tensor:
    """cuBLAS's order: tiles of 128 rows by 4 scales, in which rows 32 apart are neighbours."""
    rows, columns = scales.shape
    return scales.view(rows // 128, 4, 32, columns // 4, 4).permute(0, 3, 2, 1, 4).flatten()

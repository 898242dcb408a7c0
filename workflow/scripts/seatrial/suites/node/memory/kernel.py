# mypy: disable-error-code="no-untyped-def, misc, untyped-decorator"
"""Copies made by the GPU's cores, in Triton, whose arguments take no ordinary annotations."""

from collections.abc import Callable, Sequence

import torch
import triton
from triton import language as tl  # Its interpreter knows `tl.constexpr` by that spelling.

BLOCK = 4096


@triton.jit
def copy_block(source, target, count, block: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    inside = offsets < count
    tl.store(target + offsets, tl.load(source + offsets, mask=inside), mask=inside)


@triton.jit
def note_address(entry, tensor):
    tl.store(entry, tensor.to(tl.int64))


@triton.jit
def copy_block_of_several(addresses, pairs, count, block: tl.constexpr):
    pair = addresses + 2 * (tl.program_id(0) % pairs)
    target = tl.multiple_of(tl.load(pair).to(tl.pointer_type(tl.int32)), 16)
    source = tl.multiple_of(tl.load(pair + 1).to(tl.pointer_type(tl.int32)), 16)
    offsets = (tl.program_id(0) // pairs).to(tl.int64) * block + tl.arange(0, block)
    inside = offsets < count
    tl.store(target + offsets, tl.load(source + offsets, mask=inside), mask=inside)


def copy(target: torch.Tensor, source: torch.Tensor) -> None:
    """On the selected GPU. Either side may be mapped host memory, or a peer's."""
    count = source.numel()
    copy_block[(triton.cdiv(count, BLOCK),)](source, target, count, block=BLOCK)


def copier(
    handle: torch.device, pairs: Sequence[tuple[torch.Tensor, torch.Tensor]]
) -> Callable[[], object]:
    """One kernel for several targets and sources of int32, whose blocks take them in turn.

    A kernel for each pair would fill the GPU alone, and so use one link at a time. `handle` must
    be the selected GPU, here and at each launch, as Triton runs every kernel on that one.
    """
    count = pairs[0][0].numel()
    addresses = torch.empty(2 * len(pairs), dtype=torch.int64, device=handle)
    # A GPU may see pinned memory at another address than `data_ptr`. Triton's launcher asks.
    for index, tensor in enumerate(x for pair in pairs for x in pair):
        note_address[(1,)](addresses[index:], tensor)
    launch = copy_block_of_several[(len(pairs) * triton.cdiv(count, BLOCK),)]
    return lambda: launch(addresses, len(pairs), count, block=BLOCK)

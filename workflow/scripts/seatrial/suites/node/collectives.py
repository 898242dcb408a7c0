"""nccl-bw: torch.distributed's collectives over sizes, with bandwidth as in nccl-tests."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING

import torch
from torch import Tensor, distributed

from seatrial.core.benchmark import Job
from seatrial.core.result import Outcome
from seatrial.suites.node.clock import time_calls
from seatrial.suites.node.distributed import Rank, all_gather, on_all_devices, reduce_scatter
from seatrial.suites.node.specs import Collectives
from seatrial.suites.node.work import (
    COLLECTIVE_ITERATIONS,
    COLLECTIVE_LARGEST_BYTES,
    COLLECTIVE_WARM_UPS,
)

if TYPE_CHECKING:  # The GPU workers import this module, and must not start MPI.
    from seatrial.core.execution.world import World

_PERIOD, _REPEATS = 251, 4096


@dataclass(frozen=True)
class _Operation:
    call: Callable[[Tensor, Tensor], object]  # takes the output and the input
    # Given a rank and the group's size: for each output block, the (rank, block) that add up to it.
    sources: Callable[[int, int], list[list[tuple[int, int]]]]
    bus_factor: Callable[[int], float] = lambda n: (n - 1) / n
    scatters: bool = False  # its input has a block for every rank
    in_place: bool = False


OPERATIONS = {
    "allreduce": _Operation(
        lambda out, _: distributed.all_reduce(out),
        lambda rank, n: [[(x, 0) for x in range(n)]],
        bus_factor=lambda n: 2 * (n - 1) / n,
        in_place=True,
    ),
    "broadcast": _Operation(
        lambda out, _: distributed.broadcast(out, 0),
        lambda rank, n: [[(0, 0)]],
        bus_factor=lambda n: 1,
        in_place=True,
    ),
    "reduce": _Operation(
        lambda out, _: distributed.reduce(out, 0),
        lambda rank, n: [] if rank else [[(x, 0) for x in range(n)]],
        bus_factor=lambda n: 1,
        in_place=True,
    ),
    "allgather": _Operation(all_gather, lambda rank, n: [[(x, 0)] for x in range(n)]),
    "reducescatter": _Operation(
        reduce_scatter, lambda rank, n: [[(x, rank) for x in range(n)]], scatters=True
    ),
    "alltoall": _Operation(
        distributed.all_to_all_single,
        lambda rank, n: [[(x, rank)] for x in range(n)],
        scatters=True,
    ),
}


def measure(job: Job, world: "World") -> Outcome | None:
    sweep = partial(_sweep, job.spec.settings_as(Collectives), job.spec.scale or "full")
    return on_all_devices(job, world, sweep, "Lower node.collectives.max_size.")


def _sweep(settings: Collectives, scale: str, rank: Rank) -> None:
    largest_bytes = COLLECTIVE_LARGEST_BYTES[scale][rank.device.is_gpu]
    if rank.device.is_gpu:  # An input and an output have to fit.
        free_bytes = min(rank.allgather(torch.cuda.mem_get_info(rank.device.handle)[0]))
        largest_bytes = min(largest_bytes, free_bytes // 3)
    largest_bytes = settings.max_size_bytes or largest_bytes
    for name in settings.operations:
        blocks = 1 if OPERATIONS[name].in_place else rank.group_size
        sizes = (8 << n for n in range((largest_bytes // 8).bit_length()))
        # As in nccl-tests, a block is a multiple of 16 bytes: NCCL is far slower on any other.
        mask = -4 if blocks > 1 else -1
        counts = sorted({(size_bytes // 4 // blocks) & mask for size_bytes in sizes} - {0})
        for count in counts:
            _measure_size(rank, name, count, 4 * count * blocks)
        evidence = f"every element on every rank, at each of {len(counts)} sizes"
        rank.joint.require(bool(counts), f"the {name} is right", evidence)


def _measure_size(rank: Rank, name: str, count: int, size_bytes: int) -> None:
    """`count` is the number of elements in one block, and `size_bytes` the whole array's size."""
    operation, device, ranks = OPERATIONS[name], rank.device, rank.group_size
    sources = operation.sources(rank.index, ranks)
    source = torch.empty(count * (ranks if operation.scatters else 1), device=device.handle)
    out = source if operation.in_place else source.new_empty(count * len(sources))

    def fill() -> None:
        out.zero_()
        for index, block in enumerate(torch.split(source, count)):
            for piece, values in _pieces(block, [(rank.index, index)]):
                piece.copy_(values)

    def calls(times: int) -> None:
        for _ in range(times):
            operation.call(out, source)

    fill()
    calls(COLLECTIVE_WARM_UPS)
    distributed.barrier()
    (total_s,) = time_calls(device, lambda: calls(COLLECTIVE_ITERATIONS), 1)
    fill()  # Repeated in-place sums have grown too large to check exactly.
    calls(1)
    wrong = sum(
        int(torch.count_nonzero(piece != values))
        for block, terms in zip(torch.split(out, count), sources, strict=False)
        for piece, values in _pieces(block, terms)
    )
    if wrong:
        evidence = f"{wrong:,} element(s) of {size_bytes:,} bytes differ."
        rank.own.verify(False, f"the {name} is right", evidence)
    time_s = fmean(rank.allgather(total_s)) / COLLECTIVE_ITERATIONS
    rate = size_bytes / time_s / 1e9
    add = partial(rank.joint.add, operation=name, size_bytes=size_bytes)
    add(f"{name}_{size_bytes}_time", time_s * 1e6, "us", "lower")
    add(f"{name}_{size_bytes}_algbw", rate, "GB/s", "higher")
    add(f"{name}_{size_bytes}_busbw", rate * operation.bus_factor(ranks), "GB/s", "higher")


def _pieces(block: Tensor, terms: list[tuple[int, int]]) -> Iterator[tuple[Tensor, Tensor]]:
    """Each piece with its expected values: small integers, which add up exactly in any order."""
    length = min(len(block), _PERIOD * _REPEATS)
    offset = sum(1 + (31 * rank + 17 * index) % 509 for rank, index in terms)
    values = (torch.arange(length, device=block.device) % _PERIOD * len(terms) + offset).float()
    return ((piece, values[: len(piece)]) for piece in torch.split(block, length))

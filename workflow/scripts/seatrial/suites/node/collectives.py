"""nccl-bw: torch.distributed's collectives over sizes, with bandwidth as in nccl-tests."""

from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING

import torch
from torch import distributed

from seatrial.core.benchmark import Job
from seatrial.core.config.units import counted
from seatrial.core.result import Outcome
from seatrial.suites.node.checked import OPERATIONS, CheckedCollective
from seatrial.suites.node.clock import time_calls
from seatrial.suites.node.distributed import Rank, on_all_devices
from seatrial.suites.node.specs import Collectives
from seatrial.suites.node.work import (
    COLLECTIVE_ITERATIONS,
    COLLECTIVE_LARGEST_BYTES,
    COLLECTIVE_WARM_UPS,
)

if TYPE_CHECKING:  # The GPU workers import this module, and must not start MPI.
    from seatrial.core.execution.world import World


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
            _measure_size(rank, name, count)
        evidence = f"every element on every rank, at each of {len(counts)} sizes"
        rank.joint.require(bool(counts), f"the {name} is right", evidence)


def _measure_size(rank: Rank, name: str, count: int) -> None:
    collective = CheckedCollective(name, count, rank.device.handle)
    size_bytes = collective.size_bytes
    collective.call(COLLECTIVE_WARM_UPS)
    distributed.barrier()
    (total_s,) = time_calls(rank.device, lambda: collective.call(COLLECTIVE_ITERATIONS), 1)
    if wrong := collective.check():
        differ = counted(wrong, "element differs", "elements differ")
        evidence = f"{differ} in {size_bytes:,} bytes, as {rank.own.label} saw."
        rank.joint.verify(False, f"the {name} is right", evidence)
    time_s = fmean(rank.allgather(total_s)) / COLLECTIVE_ITERATIONS
    rate = size_bytes / time_s / 1e9
    add = partial(rank.joint.add, operation=name, size_bytes=size_bytes)
    add(f"{name}_{size_bytes}_time", time_s * 1e6, "us", "lower")
    add(f"{name}_{size_bytes}_algbw", rate, "GB/s", "higher")
    add(f"{name}_{size_bytes}_busbw", rate * collective.bus_factor, "GB/s", "higher")

"""llama-fsdp: size the model, time its steps on all ranks at once, and check that it trained."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import distributed

from seatrial.core.benchmark import Job
from seatrial.core.config.units import GIB, counted, format_bytes
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Outcome
from seatrial.core.system import machine
from seatrial.suites.node.distributed import Rank, on_all_devices
from seatrial.suites.node.fsdp.pace import BLOCKS, block_means, paces
from seatrial.suites.node.fsdp.settings import WARM_UPS, FsdpRun
from seatrial.suites.node.fsdp.stopwatch import StepTime
from seatrial.suites.node.fsdp.training import Trainer, counted_operations
from seatrial.suites.node.fsdp.workload import Capacity, Workload, choose, shard_count
from seatrial.suites.node.precisions import PRECISIONS, Precision

if TYPE_CHECKING:  # The GPU workers import this module, and must not start MPI.
    from seatrial.core.execution.world import World

_MOST_SAMPLES = 500
_LEAST_FALL = 1e-3  # of the loss: more than a kernel's order of summation can change it by
_SMALLER = "Choose a smaller model, batch_size or length in node.fsdp."


class _Member(NamedTuple):
    """What each rank tells the others of its device."""

    node: str
    part: str
    memory_bytes: int
    has_bf16: bool


@dataclass(frozen=True)
class Layout:
    members: Sequence[_Member]  # by rank
    workload: Workload  # of a rank
    precision: Precision
    shards: int
    devices: int

    @property
    def ranks_per_device(self) -> int:
        """Two on a lone CPU, which divide its batch."""
        return len(self.members) // self.devices


def measure(job: Job, world: "World") -> Outcome | None:
    work = partial(_measure_on, job.spec.settings_as(FsdpRun), job.spec.scale or "full")
    advice = f"See whether another program is using it. Otherwise: {_SMALLER}"
    return on_all_devices(job, world, work, advice, or_alone=True)


def lay_out(run: FsdpRun, scale: str, rank: Rank) -> Layout:
    """The same on every rank. The least of the nodes decides."""
    device, memory_bytes = rank.device, machine.memory_gib() * GIB
    if device.is_gpu:
        memory_bytes = torch.cuda.get_device_properties(device.handle).total_memory
    has_bf16 = device.is_gpu and PRECISIONS["bf16"].is_on(device)
    members = rank.allgather(_Member(rank.own.node, device.part, memory_bytes, has_bf16))
    precision = PRECISIONS["bf16" if all(x.has_bf16 for x in members) else "fp32"]
    counts = set(Counter(x.node for x in members).values())
    devices = len({(x.node, x.part) for x in members})
    alone = shard_count(min(counts), min(counts), run.max_shards) if device.is_gpu else 1
    least_bytes = min(x.memory_bytes for x in members)
    capacity = Capacity(device.is_gpu, least_bytes, alone, precision.dtype.itemsize)
    workload = choose(capacity, scale, run.model, run.length, run.batch_size)
    batch_size = math.ceil(workload.batch_size * devices / len(members))
    shards = shard_count(len(members), math.gcd(*counts), run.max_shards)
    return Layout(members, replace(workload, batch_size=batch_size), precision, shards, devices)


def _measure_on(run: FsdpRun, scale: str, rank: Rank) -> None:
    layout, joint = lay_out(run, scale, rank), rank.joint
    workload = layout.workload
    if not _fits(layout, rank):
        return
    by_torch = counted_operations(workload)
    evidence = f"{workload.operations:,} in a rank's step, and by torch's counter {by_torch:,}"
    joint.require(by_torch == workload.operations, "the count of operations is right", evidence)
    layout.precision.select()
    trainer = Trainer(rank.device, workload, layout.shards, layout.precision.dtype)
    (probe,) = trainer.batches(1)
    _, first_loss = trainer.train([probe])
    warm_ups, _ = trainer.train(trainer.batches(WARM_UPS - 1))
    (step_s,) = _slowest(rank, [min(x.whole_s for x in warm_ups)])  # The ranks also start together.
    times, timed_loss = trainer.train(trainer.batches(max(run.steps, round(run.seconds / step_s))))
    _, last_loss = trainer.train([probe])
    _check_losses(rank, torch.stack([first_loss, timed_loss, last_loss]), WARM_UPS + len(times))
    record_rates(rank, layout, times)
    _record_paces(rank, layout, times)


def _fits(layout: Layout, rank: Rank) -> bool:
    workload = layout.workload
    needed_bytes = workload.needed_bytes(layout.shards, layout.precision.dtype.itemsize)
    needed_bytes *= layout.ranks_per_device
    needs = f"needs about {format_bytes(needed_bytes)} of each device's memory"
    if needed_bytes > (least_bytes := min(x.memory_bytes for x in layout.members)):
        shards = counted(layout.shards, "shard")
        why = f"in {shards} it {needs}, which is {format_bytes(least_bytes)}."
        rank.joint.skip(workload.model, f"{why} {_SMALLER}")
        return False
    # A GPU that runs out says so. The kernel would end some process, and not always ours.
    if not rank.device.is_gpu and (free_bytes := machine.available_bytes()) < needed_bytes:
        free = f"{rank.own.node} has {format_bytes(free_bytes)} free"
        raise SeatrialError(f"{workload.model} {needs}, and {free}. {_SMALLER}")
    return True


def _slowest(rank: Rank, times_s: Sequence[float]) -> list[float]:
    slowest = torch.tensor(times_s, dtype=torch.float64, device=rank.device.handle)
    distributed.all_reduce(slowest, distributed.ReduceOp.MAX)
    return slowest.tolist()


def _check_losses(rank: Rank, losses: torch.Tensor, steps: int) -> None:
    """One rank's gradient reaches every rank's weights, so a failure blames no part."""
    distributed.all_reduce(losses)
    first, timed, last = (losses / rank.group_size).tolist()
    evidence = f"on one batch it went from {first:.3f} to {last:.3f} in {steps:,} steps"
    is_sound = math.isfinite(first + timed + last) and last < (1 - _LEAST_FALL) * first
    rank.joint.require(is_sound, "the loss is finite and falls", evidence)


def record_rates(rank: Rank, layout: Layout, times: Sequence[StepTime]) -> None:
    workload, joint, own_s = layout.workload, rank.joint, [x.whole_s for x in times]
    step_s, *samples_s = _slowest(rank, [fmean(own_s), *block_means(own_s, _MOST_SAMPLES)])
    joint.conditions |= {
        "model": workload.model,
        "length": workload.length,
        "batch_size": workload.batch_size * layout.ranks_per_device,
        "precision": layout.precision.name,
        "shards": layout.shards,
    }
    joint.details |= {"steps": len(times), "parameters": workload.shape.parameters}
    for metric, work, unit in (
        ("throughput", workload.tokens * rank.group_size, "tokens/s"),
        ("flops_per_gpu", workload.operations * layout.ranks_per_device / 1e12, "TFLOP/s"),
    ):
        joint.add(metric, work / step_s, unit, "higher", (work / x for x in samples_s))
    joint.add("step_time", 1e3 * step_s, "ms", "lower", (1e3 * x for x in samples_s))


def _record_paces(rank: Rank, layout: Layout, times: Sequence[StepTime]) -> None:
    found = paces(rank.allgather(block_means([x.own_s for x in times], BLOCKS)))
    rank.joint.details["waited_for"] = [
        {"rank": number, "node": member.node, "part": member.part, "pace": pace.percent}
        for number, (member, pace) in enumerate(zip(layout.members, found, strict=True))
        if pace.was_waited_for
    ]
    if layout.devices > 1:
        rank.own.add("pace", found[rank.index].percent, "%", "higher", role="detail")

"""matmul and sharding-matmul: one large product on each device, or split among all of them."""

import math
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, distributed

from seatrial.core.benchmark import Job
from seatrial.core.result import Outcome
from seatrial.core.system.devices import Device
from seatrial.suites.node.clock import time_calls
from seatrial.suites.node.distributed import Rank, all_gather, on_all_devices
from seatrial.suites.node.per_device import each_device
from seatrial.suites.node.precisions import fastest_fp32, product_error, random
from seatrial.suites.node.recorder import Recorder
from seatrial.suites.node.work import MATMUL_DIVISORS, MATMUL_SIDES, MATMUL_STEPS, MATMUL_WARM_UPS

_Step = Callable[[Tensor], object]  # leaves the product in its argument


def measure(job: Job) -> Outcome | None:
    scale = job.spec.scale or "full"
    if job.spec.benchmark == "matmul":
        return each_device(job, partial(_whole, scale))
    return on_all_devices(job, None, partial(_sharded, scale))


def _matrices(device: Device, scale: str, ranks: int) -> tuple[Tensor, Tensor]:
    """The two factors, which are the same on every rank."""
    fastest_fp32(device).select()
    n, m = (side // MATMUL_DIVISORS[scale][device.is_gpu] for side in MATMUL_SIDES)
    n -= n % ranks
    return random(device, (n, n), torch.float32, 0), random(device, (n, m), torch.float32, 1)


def _time_ms(
    device: Device, recorder: Recorder, scale: str, a: Tensor, b: Tensor, step: _Step
) -> tuple[list[float], dict[str, Any]]:
    """The time of each step, and the conditions of the measurement."""
    out, precision = torch.empty_like(b), fastest_fp32(device)
    time_calls(device, lambda: step(out), MATMUL_WARM_UPS)
    out.fill_(math.nan)
    times_s = time_calls(device, lambda: step(out), MATMUL_STEPS[scale][device.is_gpu])
    recorder.require_close("product", product_error(a, b, out), precision.tolerance)
    conditions = {"precision": precision.name, "shape": "×".join(map(str, (len(a), *b.shape)))}
    return [time_s * 1e3 for time_s in times_s], conditions


def _whole(scale: str, device: Device, recorder: Recorder) -> None:
    a, b = _matrices(device, scale, 1)
    times_ms, conditions = _time_ms(device, recorder, scale, a, b, lambda x: torch.mm(a, b, out=x))
    recorder.add("nosharding_time", fmean(times_ms), "ms", "lower", times_ms, **conditions)


def _sharded(scale: str, rank: Rank) -> None:
    index, ranks = rank.index, rank.group_size
    a, b = _matrices(rank.device, scale, ranks)
    columns, rows_of_b = a.chunk(ranks, dim=1)[index].contiguous(), b.chunk(ranks)[index]
    rows = a.chunk(ranks)[index]
    steps: dict[str, _Step] = {
        "allreduce_time": lambda x: distributed.all_reduce(torch.mm(columns, rows_of_b, out=x)),
        "allgather_time": lambda x: all_gather(x, rows @ b),
    }
    for metric, step in steps.items():
        times_ms, conditions = _time_ms(rank.device, rank.own, scale, a, b, step)
        rank.joint.add(metric, max(rank.allgather(fmean(times_ms))), "ms", "lower", **conditions)

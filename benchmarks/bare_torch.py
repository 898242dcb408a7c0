"""Torch loops with nothing of Seatrial's in them: `python -m benchmarks.bare_torch WORK`.

WORK is a JSON list of [device, metric, size, seconds]. It prints a JSON list of the rates.
"""

import json
import sys
import time
from collections.abc import Callable

import torch

Loop = tuple[Callable[[], object], float]  # one call, and its GFLOP or GB


def _product(device: torch.device, metric: str, side: int) -> Loop:
    dtype = torch.bfloat16 if "bf16" in metric else torch.float32
    a, b, c = (torch.randn(side, side, dtype=dtype, device=device) for _ in range(3))
    return lambda: torch.mm(a, b, out=c), 2 * side**3 / 1e9


def _copy(device: torch.device, metric: str, size_bytes: int) -> Loop:
    def array(place: str) -> torch.Tensor:
        is_pinned = place == "h" and device.type != "cpu"
        where = device if place == "d" else "cpu"
        empty = torch.empty(size_bytes // 4, dtype=torch.int32, device=where, pin_memory=is_pinned)
        return empty.random_()

    source, target = array(metric[0]), array(metric[2])
    passes = 2 if metric == "d2d_bw" else 1  # Within one memory, the read and the write count.
    return lambda: target.copy_(source, non_blocking=True), passes * size_bytes / 1e9


def _stream(device: torch.device, metric: str, size_bytes: int) -> Loop:
    a, b, c = (torch.rand(size_bytes // 4, device=device) for _ in range(3))
    call, arrays = {
        "copy_bw": (lambda: torch.mul(a, 1, out=c), 2),
        "scale_bw": (lambda: torch.mul(c, 3, out=b), 2),
        "add_bw": (lambda: torch.add(a, b, out=c), 3),
        "triad_bw": (lambda: torch.add(b, c, alpha=3, out=a), 3),
    }[metric]
    return call, arrays * size_bytes / 1e9


def rate(name: str, metric: str, size: int, seconds: float) -> float:
    device = torch.device(name)
    if device.type != "cpu":
        torch.cuda.set_device(device)
    make = _product if metric.endswith("flops") else _copy if metric[1] == "2" else _stream
    call, amount = make(device, metric, size)

    def mean_s(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        if device.type != "cpu":
            torch.cuda.synchronize(device)
        return (time.perf_counter() - start) / calls

    mean_s(2)  # This loads the kernel, and waits for the inputs.
    settled_s = mean_s(max(int(seconds / 5 / mean_s(3)), 1))
    return amount / mean_s(max(int(seconds / settled_s), 2))


if __name__ == "__main__":
    print(json.dumps([rate(*each) for each in json.loads(sys.argv[1])]))

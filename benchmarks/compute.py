"""A product, STREAM's triad and a model's training step, beside bare torch loops on the CPU."""

import sys
from collections.abc import Iterator
from typing import Any

from benchmarks.steps import Bench, output
from benchmarks.table import Row, Target, in_turns
from seatrial.core.system.gpus import gpus
from seatrial.core.system.machine import usable_cpus
from seatrial.suites.node.work import GEMM_SIDES, MEMORY_STREAM_BYTES, MEMORY_STREAM_CALLS

_TARGET, _BATCH, _SECONDS = Target.within(0.02), 4, 6
_LOOP = f"""
import time, torch
torch.set_num_threads({len(usable_cpus())})
def mean_s(step, warm_ups, calls):
    for _ in range(warm_ups):
        step()
    start = time.perf_counter()
    for _ in range(calls):
        step()
    return (time.perf_counter() - start) / calls
"""
_GEMM = f"""
side = {GEMM_SIDES["full"][0]}
a, b, c = (torch.randn(side, side) for _ in range(3))
step = lambda: torch.mm(a, b, out=c)
print(2 * side**3 / 1e9 / mean_s(step, 2, max(2, int({_SECONDS} / mean_s(step, 1, 1)))))
"""
_TRIAD = f"""
a, b, c = (torch.rand({MEMORY_STREAM_BYTES["full"][0]} // 4) for _ in range(3))
step = lambda: torch.add(b, c, alpha=3, out=a)
print(3 * a.nbytes / 1e9 / mean_s(step, 3, {MEMORY_STREAM_CALLS["full"][0]}))
"""
_STEPS = f"""
import torchvision
model = torchvision.models.resnet50()
optimizer = torch.optim.SGD(model.parameters(), 1e-5, 0.9, weight_decay=1e-4, nesterov=True)
images, labels = torch.randn({_BATCH}, 3, 224, 224), torch.randint(1000, ({_BATCH},))
def step():
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
print({_BATCH} / mean_s(step, 1, int({_SECONDS} / mean_s(step, 1, 1))))
"""


def rows(bench: Bench) -> Iterator[Row]:
    if gpus():
        print("Not run: the bare loops are for a machine with no GPU.", file=sys.stderr)
        return

    def row(work: str, node: dict[str, Any], metric: str, unit: str, loop: str) -> Row:
        pairs = in_turns(
            lambda: bench.run({"scale": "full", "node": node}).one(metric).value,
            lambda: float(output(sys.executable, "-c", _LOOP + loop)),
            2 * bench.rounds,
        )
        return Row(work, "a torch loop", unit, _TARGET, pairs)

    gemm = {"benchmarks": "gemm-flops", "precisions": "fp32", "gemm_duration": f"{_SECONDS} s"}
    yield row("GEMM in fp32, on the CPU", gemm, "sustained_fp32_flops", "GFLOP/s", _GEMM)
    yield row(
        "STREAM's triad, on the CPU", {"benchmarks": "gpu-memory"}, "triad_bw", "GB/s", _TRIAD
    )
    models = {"precisions": "fp32", "actions": "train", "modes": "device"}
    steps = {
        "benchmarks": "resnet50",
        "models": models | {"batch_size": _BATCH, "duration": f"{_SECONDS} s"},
    }
    metric = "pytorch-resnet50/fp32_train_throughput"
    yield row("resnet50 steps, on the CPU", steps, metric, "samples/s", _STEPS)

"""How long each benchmark takes: its work, over the rates of the hardware that is assumed.

docs/planning.md lists those rates. `seatrial plan` shows the time at the usual ones, and the
default time limit allows for the slowest.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from seatrial.core.benchmark import USUAL_GPUS, Scope
from seatrial.core.plan import Cost
from seatrial.suites.node import work
from seatrial.suites.node.compute.shapes import BLAS, CONVOLUTIONS
from seatrial.suites.node.programs import loopback
from seatrial.suites.node.specs import Burn, Collectives, Disk, Gemm, Load, ModelRun
from seatrial.suites.node.table import Entry

_TORCH_S = 3  # to import it
_CONTEXT_S = 1.5  # to open a GPU, and load its libraries' kernels
_CHECK_S = 0.5  # to fill one measurement's buffers, and to verify them
_NUMA_NODES = 2
_SHAPE_GFLOP = 5  # the mean of an operator's call
_LEAST_OPERATOR_CALLS = 6  # to size its batches, to time two of them, and to check it
_SPARE_PRODUCTS = 12  # of a precision: first calls, queued ones, and the least that are timed
_PATTERN_PASSES = 10  # over the memory: to write a pattern, to make it again, and to compare
_NCCL_INIT_S, _NCCL_INIT_RANK_S = 10, 0.02
_BLOCK_S = 200e-6  # to fill and to check one rank's block of a collective, from Python


@dataclass(frozen=True)
class _Rates:
    tflops: Mapping[str, float]  # of one device, by precision
    host_gb_s: float  # between the host's memory and a GPU
    peer_gb_s: float  # between a node's devices
    port_gb_s: float  # of one network port
    memory_gb_s: float = 100  # of a NUMA node
    gpu_memory_gb: float = 80
    gpu_memory_gb_s: float = 2500
    disk_gb_s: float = 0.5  # written
    hop_s: float = 5e-6  # that each rank adds to a collective
    launch_s: float = 15e-6  # of an awaited kernel


_H100_TFLOPS = {"fp64": 55, "fp32": 50, "tf32": 350, "fp16": 700, "bf16": 700, "fp8": 1300}
_T4_TFLOPS = {"fp64": 0.25, "fp32": 4, "tf32": 4, "fp16": 25, "bf16": 25, "fp8": 25}
_CPU_TFLOPS = {"fp64": 0.1, "fp32": 0.2, "tf32": 0.2, "bf16": 0.5}  # It lacks the others.
_GPU = _Rates(_H100_TFLOPS | {"int8": 1300}, host_gb_s=50, peer_gb_s=300, port_gb_s=0)
_CPU = _Rates(_CPU_TFLOPS, host_gb_s=1, peer_gb_s=1, port_gb_s=0, memory_gb_s=50, hop_s=200e-6)
_SLOW = {"port_gb_s": 1.1, "memory_gb_s": 5, "disk_gb_s": 0.04, "hop_s": 5e-5, "launch_s": 1e-4}
_SLOWEST_GPU = _Rates(
    _T4_TFLOPS | {"int8": 25, "fp4": 25},
    host_gb_s=5,
    peer_gb_s=3,
    gpu_memory_gb=300,
    gpu_memory_gb_s=1000,
    **_SLOW,
)
_SLOWEST_CPU = replace(
    _SLOWEST_GPU, tflops={x: y / 20 for x, y in _CPU_TFLOPS.items()}, peer_gb_s=0.1, hop_s=2e-3
)


@dataclass(frozen=True)
class _Run:
    """A case's nodes, and how fast they are taken to be."""

    scale: str
    nodes: int
    gpus: int  # of each node
    ports: int
    network_gb_s: float  # of each node
    rates: _Rates

    @property
    def has_gpus(self) -> bool:
        return self.gpus > 0

    @property
    def devices(self) -> int:
        return max(self.gpus, 1)

    @property
    def ranks(self) -> int:
        """A lone node without GPUs runs two."""
        return max(self.devices * self.nodes, 2)

    @property
    def has_slow_fp64(self) -> bool:
        return self.has_gpus and 4 * self.rates.tflops["fp64"] < self.rates.tflops["fp32"]

    def loaded_s(self, load: Load, device_s: float) -> float:
        return self.in_turn_s(0) + device_s * (1 if load.at_once else self.devices)

    def in_turn_s(self, device_s: float) -> float:
        return _TORCH_S + self.gpus * _CONTEXT_S + self.devices * device_s

    def together_s(self, work_s: float) -> float:
        """A node's rank imports torch, and then so do the processes that it starts."""
        init_s = _NCCL_INIT_S + self.ranks * _NCCL_INIT_RANK_S if self.has_gpus else 0
        return 2 * _TORCH_S + init_s + work_s


def cost_of(entry: Entry, settings: Any, scope: Scope) -> Cost:
    """`settings` are those of the case's spec."""
    node = scope.first_node
    seconds = _SECONDS.get(entry.name, _without_formula)
    rates = replace(_GPU if node.gpus else _CPU, port_gb_s=node.port_bytes_per_s / 1e9)
    network_gb_s = node.ports * rates.port_gb_s
    usual = _Run(scope.scale, len(scope.nodes), node.gpus, node.ports, network_gb_s, rates)
    rates = _SLOWEST_GPU if node.gpus else _SLOWEST_CPU
    # If RDMA fails, all traffic takes one Ethernet port. A node may have more ports than expected.
    ports = max(node.ports, USUAL_GPUS)
    slowest = replace(usual, rates=rates, network_gb_s=rates.port_gb_s, ports=ports)
    least_s = entry.least_allowed_s[scope.scale == "full"]
    return Cost(
        seconds=seconds(usual, settings), slowest_s=max(seconds(slowest, settings), least_s)
    )


def _gemm(run: _Run, gemm: Gemm) -> float:
    sustained_s = gemm.seconds or work.GEMM_SUSTAINED_S[run.scale][run.has_gpus]
    warm_ups, calls = (x[run.scale][run.has_gpus] for x in (work.GEMM_WARM_UPS, work.GEMM_CALLS))
    tflops, device_s = run.rates.tflops, 0.0
    for name in (x for x in gemm.precisions if x in tflops):
        side = work.gemm_side(name, run.scale, is_gpu=run.has_gpus, has_slow_fp64=run.has_slow_fp64)
        product_s, reference_s = (2 * side**3 / 1e12 / tflops[x] for x in (name, "fp64"))
        device_s += min((warm_ups + calls) * product_s, work.GEMM_WARM_UP_S + work.GEMM_BURST_S)
        device_s += (1 + work.GEMM_SETTLING) * sustained_s
        device_s += _SPARE_PRODUCTS * product_s + reference_s + _CHECK_S
    return run.loaded_s(gemm, device_s)


def _operators(shapes: int) -> Callable[[_Run, object], float]:
    def seconds(run: _Run, _: object) -> float:
        least_s = _LEAST_OPERATOR_CALLS * _SHAPE_GFLOP / 1e3 / run.rates.tflops["fp32"]
        return run.in_turn_s(shapes * (work.OPERATOR_SECONDS[run.scale] + least_s + _CHECK_S))

    return seconds


def _product(run: _Run) -> tuple[int, float, float]:
    """The number of steps, the time of a whole product, and the gigabytes of its result."""
    n, m = (side // work.MATMUL_DIVISORS[run.scale][run.has_gpus] for side in work.MATMUL_SIDES)
    steps = work.MATMUL_WARM_UPS + work.MATMUL_STEPS[run.scale][run.has_gpus]
    return steps, 2 * n * n * m / 1e12 / run.rates.tflops["tf32"], 4 * n * m / 1e9


def _matmul(run: _Run, load: Load) -> float:
    steps, product_s, _ = _product(run)
    return run.loaded_s(load, steps * product_s + _CHECK_S)


def _sharding_matmul(run: _Run, _: object) -> float:
    """Two ways: the all-reduce moves the result twice, and the all-gather once."""
    steps, product_s, result_gb = _product(run)
    step_s = 2 * product_s / run.ranks + 3 * result_gb / run.rates.peer_gb_s
    return run.together_s(steps * step_s + 2 * _CHECK_S)


def _on_gpus(run: _Run, gpu_s: float) -> float:
    return run.in_turn_s(gpu_s if run.has_gpus else 0)


def _kernel_launch(run: _Run, _: object) -> float:
    return _on_gpus(run, 2 * work.LAUNCHES[run.scale] * run.rates.launch_s)


def _copies_s(run: _Run, with_host: int, on_gpus: int) -> float:
    gb = sum(work.COPY_LOOPS[run.scale]) * work.COPY_BYTES / 1e9
    moving_s = with_host * gb / run.rates.host_gb_s + on_gpus * gb / run.rates.peer_gb_s
    return _on_gpus(run, moving_s + (with_host + on_gpus) * _CHECK_S)


def _mem_bw(run: _Run, _: object) -> float:
    return _copies_s(run, with_host=2, on_gpus=4)  # Its one copy on the GPU is four times as large.


def _gpu_copy_bw(run: _Run, _: object) -> float:
    """By engine and by kernel: to, from and both ways with each NUMA node, and to itself.

    Each peer adds three copies alone, and as much again both ways and together with the others.
    """
    peers, with_all = run.devices - 1, 3 if run.devices > 1 else 0
    return _copies_s(run, with_host=6 * _NUMA_NODES + with_all, on_gpus=2 + 6 * peers)


def _gpu_memory(run: _Run, load: Load) -> float:
    tested_gb, gb_s = work.MEMORY_SHARE * run.rates.gpu_memory_gb, run.rates.gpu_memory_gb_s
    if not run.has_gpus:
        tested_gb, gb_s = work.MEMORY_CPU_BYTES[run.scale] / 1e9, run.rates.memory_gb_s
    patterns = 2 * (2 + work.MEMORY_WALKS[run.scale])
    arrays = (
        sum(work.STREAM_ARRAYS_MOVED.values()) * work.MEMORY_STREAM_CALLS[run.scale][run.has_gpus]
    )
    stream_gb = arrays * work.MEMORY_STREAM_BYTES[run.scale][run.has_gpus] / 1e9
    gb = patterns * _PATTERN_PASSES * tested_gb + stream_gb
    return run.loaded_s(load, gb / gb_s + 2 * _CHECK_S)


def _cpu_stream(run: _Run, _: object) -> float:
    arrays = work.STREAM_PASSES[run.scale] * sum(work.STREAM_ARRAYS_MOVED.values())
    gb = arrays * work.STREAM_ARRAY_BYTES[run.scale] / 1e9
    return _TORCH_S + _NUMA_NODES * (gb / run.rates.memory_gb_s + _CHECK_S)


def _collectives(run: _Run, sweep: Collectives) -> float:
    largest_bytes = sweep.max_size_bytes or work.COLLECTIVE_LARGEST_BYTES[run.scale][run.has_gpus]
    sizes, rates = (largest_bytes // 8).bit_length(), run.rates
    calls = work.COLLECTIVE_WARM_UPS + work.COLLECTIVE_ITERATIONS + 1
    gb = calls * 2 * largest_bytes / 1e9  # Sizes double, so together they are twice the largest.
    work_s = 0.0
    for name in sweep.operations:
        inside = 2 if name == "allreduce" else 1
        # A ring leaves each node once. In an all-to-all, every GPU's data does.
        across = run.devices * (1 - 1 / run.nodes) if name == "alltoall" else inside
        network_s = across / run.network_gb_s if run.nodes > 1 else 0
        work_s += gb * max(inside / rates.peer_gb_s, network_s)
        work_s += sizes * run.ranks * (calls * rates.hop_s + _BLOCK_S)
    return run.together_s(work_s)


def _ib_loopback(run: _Run, settings: loopback.Loopback) -> float:
    return run.ports * loopback.port_s(settings, run.scale, run.rates.port_gb_s)


def _disk(run: _Run, disk: Disk) -> float:
    """The file is filled first. Each of six jobs has a ramp of a sixth of its time."""
    return disk.size_bytes / 1e9 / run.rates.disk_gb_s + 7 * disk.seconds + 7 * _CHECK_S


def _model(run: _Run, model: ModelRun) -> float:
    """At most: a small model ends its steps before `duration` does. The warm-up adds a tenth."""
    timed_s = 1.1 * model.seconds if run.scale == "full" else 1
    device_s = _TORCH_S + len(model.actions) * timed_s  # Its package takes as long as torch.
    return run.together_s(device_s) if model.data_parallel else run.in_turn_s(device_s)


def _burn(run: _Run, burn: Burn) -> float:
    return run.in_turn_s(0) + burn.seconds


def _without_formula(_: _Run, __: object) -> float:
    """For a row that a site has added to the table."""
    return 120


_SECONDS: dict[str, Callable[[_Run, Any], float]] = {
    "system-info": lambda run, _: 1 + run.gpus * _CHECK_S,
    "gemm-flops": _gemm,
    "cublas-function": _operators(len(BLAS)),
    "cudnn-function": _operators(len(CONVOLUTIONS)),
    "matmul": _matmul,
    "sharding-matmul": _sharding_matmul,
    "kernel-launch": _kernel_launch,
    "mem-bw": _mem_bw,
    "gpu-copy-bw": _gpu_copy_bw,
    "gpu-memory": _gpu_memory,
    "cpu-stream": _cpu_stream,
    "nccl-bw": _collectives,
    "rccl-bw": _collectives,
    "ib-loopback": _ib_loopback,
    "disk-benchmark": _disk,
    "model-benchmarks": _model,
    "gpu-burn": _burn,
}

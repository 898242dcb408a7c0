"""Plan dcgm-diag, nvbandwidth and nccl-tests: their cases, costs and metrics."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.config.units import GIB, MIB
from seatrial.core.metrics import Metric
from seatrial.core.plan import Case, Cost
from seatrial.core.spec import Spec
from seatrial.suites.commands.files import digests
from seatrial.suites.commands.parsers import nccl_tests
from seatrial.suites.commands.settings import Command
from seatrial.suites.node.programs.vendor_settings import (
    NCCL_PROGRAMS,
    DcgmSettings,
    NcclTestsSettings,
    NvbandwidthSettings,
    VendorRun,
)

_HOST_TESTS = (
    *("host_to_device_memcpy_ce", "device_to_host_memcpy_ce"),
    *("host_to_all_memcpy_ce", "all_to_host_memcpy_ce"),
)
_TWO_WAY = "device_to_device_bidirectional_"
_PEER_TESTS = (
    *("device_to_device_memcpy_read_ce", "device_to_device_memcpy_write_ce"),
    f"{_TWO_WAY}memcpy_read_ce",
)
_DCGM_LEVEL_S = {1: 10, 2: 300, 3: 1800, 4: 8100}
_DCGM_TEST_S = {"memtest": 1800, "pulse_test": 3600}  # Any other takes what level 2 does.
_START_S = 15.0  # to look at the node, and for the program to open its GPUs
_NVBANDWIDTH_COPIES = 3 * (4 + 16)  # three samples, each with its warm-up
_NCCL_CALLS = 2 * (5 + 20 + 1)  # in place and out of place: warm-up, timed and checked
# In bytes a second: the usual rate, and the slowest that the default time limit allows for.
_HOST_RATES, _PEER_RATES, _SLOWEST_NETWORK_RATE = (50e9, 5e9), (300e9, 3e9), 1.1e9


def dcgm_cases(benchmark: Benchmark, asked: DcgmSettings, scope: Scope) -> Iterator[Case]:
    level = asked.level or (3 if scope.scale == "full" else 1)
    tests = list(dict.fromkeys(asked.tests or ()))
    # Not its JSON, which prints a warning as a failure.
    run = VendorRun(program="dcgmi", arguments=("diag", "-r", ",".join(tests) or str(level)))
    seconds = sum(_DCGM_TEST_S.get(x, _DCGM_LEVEL_S[2]) for x in tests) or _DCGM_LEVEL_S[level]
    return _cases(benchmark, benchmark.name, run, scope, lambda _: Cost(seconds=seconds))


def nvbandwidth_cases(
    benchmark: Benchmark, asked: NvbandwidthSettings, scope: Scope
) -> Iterator[Case]:
    size_mib = (asked.buffer_size or 0) // MIB or (512 if scope.scale == "full" else 64)
    run = VendorRun(
        program=os.path.join(asked.folder or "", "nvbandwidth"),
        arguments=("--bufferSize", str(size_mib)),
        tests=tuple(dict.fromkeys(asked.tests or _HOST_TESTS)),
        peer_tests=() if asked.tests else _PEER_TESTS,
        conditions={"buffer_bytes": size_mib * MIB},
    )
    cost = partial(_nvbandwidth_cost, (*run.tests, *run.peer_tests), size_mib * MIB)
    return _cases(benchmark, benchmark.name, run, scope, cost)


def nccl_cases(benchmark: Benchmark, asked: NcclTestsSettings, scope: Scope) -> Iterator[Case]:
    largest_bytes = asked.max_size or (8 * GIB if scope.scale == "full" else 256 * MIB)
    # Its releases differ in their defaults for the warm-up.
    arguments = ("-b", "8", "-e", str(largest_bytes), "-f", "2", "-w", "5", "-n", "20", "-c", "1")
    for operation in dict.fromkeys(asked.operations):
        run = VendorRun(
            program=os.path.join(asked.folder or "", NCCL_PROGRAMS[operation]),
            arguments=arguments,
            conditions={"operation": operation},
        )
        cost = partial(_nccl_cost, operation, largest_bytes)
        yield from _cases(benchmark, f"{benchmark.name}-{operation}", run, scope, cost, asked.nodes)


def _cases(
    benchmark: Benchmark,
    name: str,
    run: VendorRun,
    scope: Scope,
    cost: Callable[[Scope], Cost],
    counts: Sequence[int | None] = (1,),
) -> Iterator[Case]:
    files = digests(Command(name=benchmark.name, run=(run.program,)))
    launched = run.model_copy(update={"launcher": (scope.mpi, *scope.launcher_flags)})
    for label, group in scope.running(benchmark.name).groups(counts).items():
        nodes = len(group.nodes)
        own = launched if nodes > 1 else run
        case = benchmark.case(f"{name}-{label}", own, group, cost=cost(group), ranks=nodes)
        yield case.model_copy(update={"files": files})


def _nvbandwidth_cost(tests: Sequence[str], size_bytes: int, group: Scope) -> Cost:
    gpus, moved_bytes = group.first_node.gpus, _NVBANDWIDTH_COPIES * size_bytes
    usual_s = slowest_s = _START_S
    for test in tests:
        rates = _HOST_RATES if "host" in test else _PEER_RATES
        # A test of all GPUs at once is repeated for each, with the others as its load.
        is_single = "host" in test and "all" not in test
        copies = gpus if is_single else gpus * gpus
        usual_s += copies * moved_bytes / rates[0]
        slowest_s += copies * moved_bytes / rates[1]
    return Cost(seconds=usual_s, slowest_s=slowest_s)


def _nccl_cost(operation: str, largest_bytes: int, group: Scope) -> Cost:
    node = group.first_node
    # Sizes double, so together they are twice the largest.
    sent_bytes = _NCCL_CALLS * 2 * largest_bytes * (2 if operation == "allreduce" else 1)
    usual_s, slowest_s = (sent_bytes / rate for rate in _PEER_RATES)
    if len(group.nodes) > 1:
        # A ring leaves each node once. In an all-to-all, every GPU's data does.
        sent_bytes *= max(node.gpus, 1) if operation == "alltoall" else 1
        usual_s = max(usual_s, sent_bytes / (node.ports * node.port_bytes_per_s))
        slowest_s = sent_bytes / _SLOWEST_NETWORK_RATE
    return Cost(seconds=_START_S + usual_s, slowest_s=_START_S + slowest_s)


def metrics_of(spec: Spec) -> Iterator[Metric]:
    """dcgm-diag has none: each of its tests is a check."""
    if spec.benchmark == "nccl-tests":
        yield from (Metric(x.name, x.unit, x.better) for x in nccl_tests.METRICS)
    run = spec.settings_as(VendorRun)
    for test in (*run.tests, *run.peer_tests):
        names = {test: "on several GPUs" if test in run.peer_tests else ""}
        if test.startswith(_TWO_WAY):
            names = {f"{test}_total": "in newer releases", test: "in older releases"}
        for name, when in names.items():
            if "latency" in name:
                yield Metric(name, "ns", "lower", when)
            else:
                yield from (Metric(x, "GB/s", "higher", when) for x in (name, f"{name}_sum"))

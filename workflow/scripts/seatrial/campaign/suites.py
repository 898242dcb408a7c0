"""Every benchmark there is, by the names in a spec."""

from seatrial.core.benchmark import Benchmark
from seatrial.core.errors import SeatrialError
from seatrial.core.settings import nearest
from seatrial.core.spec import Spec
from seatrial.suites.inference import cases as inference
from seatrial.suites.inventory import cases as inventory
from seatrial.suites.mpi import cases as mpi
from seatrial.suites.node import cases as node
from seatrial.suites.storage import cases as storage
from seatrial.suites.time_to_train import cases as time_to_train
from seatrial.suites.vectordb import cases as vectordb

_BENCHMARKS: dict[str, Benchmark] = {
    f"{benchmark.suite}/{benchmark.name}": benchmark
    for suite in (inventory, storage, mpi, node, inference, time_to_train, vectordb)
    for benchmark in suite.BENCHMARKS
}


def benchmark_of(spec: Spec) -> Benchmark:
    name = f"{spec.suite}/{spec.benchmark}"
    if name not in _BENCHMARKS:
        raise SeatrialError(
            f"Unknown benchmark '{name}'; the nearest is '{nearest(name, _BENCHMARKS)}'."
        )
    benchmark = _BENCHMARKS[name]
    if spec.method != benchmark.method:
        raise SeatrialError(
            f"The spec asks for version {spec.method} of the method of {name}, and this Seatrial "
            f"has version {benchmark.method}. Run the campaign to bring the spec up to date."
        )
    return benchmark

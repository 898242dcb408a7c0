"""cpu-stream: STREAM's four loops on every core of each NUMA node in turn."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import torch

from seatrial.core.benchmark import Job
from seatrial.core.config.units import format_bytes
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Outcome
from seatrial.core.system import machine, sysfs
from seatrial.suites.node.recorder import Recorder, outcome_of
from seatrial.suites.node.work import STREAM_ARRAY_BYTES, STREAM_ARRAYS_MOVED, STREAM_PASSES

_SCALAR = 3.0


def measure(job: Job) -> Outcome:
    scale, recorders = job.spec.scale or "full", []
    array_bytes = STREAM_ARRAY_BYTES[scale]
    if 4 * array_bytes > machine.available_bytes():
        raise SeatrialError(f"cpu-stream needs {format_bytes(4 * array_bytes)}, more than is free.")
    torch.set_num_threads(1)
    for numa, cpus in sysfs.numa_cpus().items():
        cores = sysfs.one_for_each_core(cpus)
        conditions = {"device": machine.cpu_model(), "cores": len(cores), "size_bytes": array_bytes}
        recorders.append(recorder := Recorder(job.node, f"numa{numa}", conditions))  # type: ignore[arg-type]
        _on_cores(recorder, cores, array_bytes // 8 // len(cores), STREAM_PASSES[scale])
    return outcome_of(recorders)


def _on_cores(recorder: Recorder, cores: list[int], count: int, passes: int) -> None:
    marks: list[float] = []
    together = threading.Barrier(len(cores), lambda: marks.append(time.perf_counter()))

    def stream(core: int) -> int:
        os.sched_setaffinity(0, [core])
        a, b, c = (torch.full((count,), x, dtype=torch.float64) for x in (1.0, 2.0, 3.0))
        for _ in range(passes):
            together.wait()
            c.copy_(a)
            together.wait()
            torch.mul(c, _SCALAR, out=b)
            together.wait()
            torch.add(a, b, out=c)
            together.wait()
            torch.add(b, c, alpha=_SCALAR, out=a)
        together.wait()
        # A pass multiplies a by s(s + 2), which stays a whole number that fp64 holds exactly.
        return int(torch.count_nonzero(a != (_SCALAR * (_SCALAR + 2)) ** passes))

    with ThreadPoolExecutor(len(cores)) as pool:
        wrong = sum(pool.map(stream, cores))
    recorder.verify(not wrong, "the arrays are right", f"{wrong:,} elements differ")
    for index, (name, arrays) in enumerate(STREAM_ARRAYS_MOVED.items()):
        # As in STREAM, the first pass is a warm-up, and the best of the rest counts.
        spans = [marks[x + 1] - marks[x] for x in range(4 + index, 4 * passes, 4)]
        rates = [arrays * 8 * count * len(cores) / span / 1e6 for span in spans]
        recorder.add(f"{name}_throughput", max(rates), "MB/s", "higher", rates)

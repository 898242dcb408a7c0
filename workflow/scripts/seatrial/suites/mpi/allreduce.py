"""IMB's Allreduce, a sum of floats, timed by a plain mpi4py loop."""

import mmap
from collections.abc import Iterator
from statistics import fmean, median

import numpy as np
import psutil
from mpi4py import MPI
from numpy.typing import NDArray

from seatrial.core import machine
from seatrial.core.benchmark import Job
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Check, Conditions, Measurement, Outcome
from seatrial.core.units import format_bytes
from seatrial.core.world import World, library
from seatrial.suites.mpi import imb
from seatrial.suites.mpi.cases import Sweep

Floats = NDArray[np.float32]
_ELEMENT_BYTES = 4
_TRIAL_ITERATIONS = 3
_BUFFERS = 5  # sent, received, the pattern, the expected sum, and the library's own


def measure(job: Job, world: World) -> Outcome | None:
    sweep = job.spec.settings_as(Sweep)
    needed_bytes = _BUFFERS * sweep.max_size_bytes * world.local_size
    if needed_bytes > psutil.virtual_memory().available:
        raise SeatrialError(
            f"The buffers need {format_bytes(needed_bytes)} on {world.host}, more than is free. "
            "Lower mpi.max_size."
        )
    elements = sweep.max_size_bytes // _ELEMENT_BYTES
    # Small whole numbers add up exactly in any order, so the sum can be compared bit for bit.
    pattern = np.resize(np.arange(1, 252, dtype=np.float32), elements)
    offsets = [rank % 13 for rank in range(world.size)]
    sent, received = _page_aligned(elements), _page_aligned(elements)
    np.add(pattern, offsets[world.rank], out=sent)
    expected = pattern * world.size + sum(offsets)

    conditions: Conditions = {
        "ranks": world.size,
        "nodes": len(set(world.hosts)),
        "type": "float32",
        "engine": "python",
        "library": library(),
    }
    measurements: list[Measurement] = []
    iterations = {}
    for size_bytes in imb.message_sizes(_ELEMENT_BYTES, sweep.max_size_bytes):
        count = size_bytes // _ELEMENT_BYTES
        times_s = _time_size(world.comm, sent[:count], received[:count], sweep.seconds_per_size)
        if wrong := np.count_nonzero(received[:count] != expected[:count]):
            raise SeatrialError(
                f"Allreduce of {size_bytes:,} bytes gave {wrong:,} wrong elements on rank "
                f"{world.rank} ({world.host}). Suspect its memory, the network or the MPI library."
            )
        iterations[size_bytes] = len(times_s)
        if means_s := world.comm.gather(fmean(times_s)):
            measurements += _figures(size_bytes, means_s, conditions)

    # With no one to talk to, all of a call's time is ours and the binding's.
    overhead_s = median(_time_calls(MPI.COMM_SELF, sent[:0], received[:0], 1000))
    cpus = world.gather(sorted(machine.usable_cpus()))
    if world.rank:
        return None
    overhead = Measurement(
        metric="loop_overhead",
        value=overhead_s * 1e6,
        unit="us",
        better="lower",
        conditions=conditions,
    )
    evidence = (
        f"every element on every rank, after the last call at each of {len(iterations)} sizes"
    )
    return Outcome(
        checks=(Check(name="the sums are right", evidence=evidence),),
        warnings=tuple(_oversubscription(world.hosts, cpus)),
        measurements=(*measurements, overhead),
        details={"iterations": iterations, "cpus_by_rank": cpus},
    )


def _page_aligned(elements: int) -> Floats:
    buffer = np.frombuffer(mmap.mmap(-1, elements * _ELEMENT_BYTES, mmap.MAP_PRIVATE), np.float32)
    buffer.fill(1)  # Untouched pages all share one frame, which would fake bandwidth.
    return buffer


def _time_size(comm: MPI.Intracomm, sent: Floats, received: Floats, limit_s: float) -> list[float]:
    # Every rank must make the same number of calls, so the slowest trial sets it for all.
    _time_calls(comm, sent, received, 1)
    start = MPI.Wtime()
    _time_calls(comm, sent, received, _TRIAL_ITERATIONS)
    trial_s = comm.allreduce((MPI.Wtime() - start) / _TRIAL_ITERATIONS, MPI.MAX)
    timed = max(1, min(imb.iterations(sent.nbytes), int(limit_s / trial_s)))
    # The warm-up's right answer must not stand in for the timed calls'.
    _time_calls(comm, sent, received, imb.warm_up_iterations(timed))
    received.fill(-1)
    comm.Barrier()
    comm.Barrier()
    return _time_calls(comm, sent, received, timed)


def _time_calls(comm: MPI.Intracomm, sent: Floats, received: Floats, calls: int) -> list[float]:
    allreduce, barrier, clock, add = comm.Allreduce, comm.Barrier, MPI.Wtime, MPI.SUM
    source, target = (sent.data, MPI.FLOAT), (received.data, MPI.FLOAT)
    times_s = []
    for _ in range(calls):
        start = clock()
        allreduce(source, target, add)
        times_s.append(clock() - start)
        barrier()
    return times_s


def _figures(size_bytes: int, means_s: list[float], shared: Conditions) -> Iterator[Measurement]:
    """As IMB's columns are: each rank averages its calls, and the spread is across ranks."""
    conditions = shared | {"size_bytes": size_bytes}
    means_us = tuple(mean * 1e6 for mean in means_s)
    for name, value in (("avg", fmean(means_us)), ("min", min(means_us)), ("max", max(means_us))):
        yield Measurement(
            metric=f"{name}_time",
            value=value,
            unit="us",
            better="lower",
            conditions=conditions,
            samples=means_us if name == "avg" else (),
        )
    if size_bytes:
        yield Measurement(
            metric="bus_bandwidth",
            value=imb.allreduce_bus_bandwidth(size_bytes, max(means_s), len(means_s)),
            unit="B/s",
            better="higher",
            conditions=conditions,
        )


def _oversubscription(hosts: tuple[str, ...], cpus_by_rank: list[list[int]]) -> Iterator[str]:
    for host in dict.fromkeys(hosts):
        masks = [tuple(cpus) for h, cpus in zip(hosts, cpus_by_rank, strict=True) if h == host]
        if len(masks) > len(cpus := set().union(*masks)):
            yield (
                f"{len(masks)} ranks shared {len(cpus)} CPUs on {host}, so these times are the "
                "operating system's and not MPI's."
            )

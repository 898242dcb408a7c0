"""One benchmark over all its sizes, on any communicator."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mpi4py import MPI

from seatrial.core.config.units import format_bytes
from seatrial.core.result import Conditions
from seatrial.core.system import machine
from seatrial.suites.mpi import buffers, gpu, tables
from seatrial.suites.mpi.exchange import blocks_of
from seatrial.suites.mpi.placement import observe
from seatrial.suites.mpi.recipes import Recipe
from seatrial.suites.mpi.rows import Row
from seatrial.suites.mpi.specs import Sweep
from seatrial.suites.mpi.timing import CollectiveError, Timer

Show = Callable[[str], None]
_THREAD_LEVELS = {
    MPI.THREAD_SINGLE: "single",
    MPI.THREAD_FUNNELED: "funneled",
    MPI.THREAD_SERIALIZED: "serialized",
    MPI.THREAD_MULTIPLE: "multiple",
}


class NoGpuBuffersError(CollectiveError):
    """The machine or the library does not support GPU buffers. That is not a fault."""


@dataclass(frozen=True)
class Table:
    rows: tuple[Row, ...]
    conditions: Conditions
    warnings: tuple[str, ...]
    cpus_by_rank: tuple[tuple[int, ...], ...]
    csv: str


def run(
    comm: MPI.Intracomm, hosts: Sequence[str], recipe: Recipe, sweep: Sweep, show: Show | None
) -> Table:
    """Every rank gets the table. Rank 0 passes each line of it to `show` as it is measured."""
    sizes = recipe.sizes(sweep.element_bytes, sweep.max_size_bytes)
    timer = Timer(comm, hosts, recipe, sweep, _allocator(comm, hosts, recipe, sweep, sizes[-1]))
    placement = observe(comm, hosts[comm.rank])
    warnings = (*placement.shared_cpus(), *placement.tcp_fallback())
    conditions: Conditions = {
        "ranks": comm.size,
        "nodes": len(set(hosts)),
        "type": sweep.dtype,
        "buffers": sweep.buffers,
        "engine": sweep.engine,
        **placement.conditions,
        "threads": _THREAD_LEVELS[MPI.Query_thread()],
    }
    if show and comm.rank == 0:
        for line in tables.heading(recipe, conditions, warnings):
            show(line)
    # A library first touches its own queues over a thousand messages or so, which is longer than
    # a warm-up. That would double the first size's time.
    timer.row(sizes[0])
    rows = []
    for size_bytes in sizes:
        rows.append(timer.row(size_bytes))
        if show and comm.rank == 0:
            show(tables.line(recipe, rows[-1]))
    cpus = tuple(tuple(sorted(rank.cpus)) for rank in placement.ranks)
    return Table(tuple(rows), conditions, warnings, cpus, tables.csv_text(recipe, rows))


def _allocator(
    comm: MPI.Intracomm, hosts: Sequence[str], recipe: Recipe, sweep: Sweep, size_bytes: int
) -> buffers.Allocator:
    """The allocator for this sweep, after checking that its largest buffers fit."""
    host = hosts[comm.rank]
    sent, received = blocks_of(recipe.operation, comm.rank, comm.size)
    # The library keeps partial sums of its own, and checking takes one more block.
    needed_bytes = (sent + received + (sent if recipe.operation.sums else 0) + 1) * size_bytes
    free_bytes = {host: machine.available_bytes()}
    allocate: buffers.Allocator = buffers.whole_pages if recipe.osu else buffers.from_library
    if sweep.buffers == "gpu":
        if reasons := [x for x in comm.allgather(gpu.why_unavailable(host)) if x]:
            raise NoGpuBuffersError(reasons[0])
        allocate, name, free_on_gpu = gpu.claim(hosts[: comm.rank].count(host))
        free_bytes[f"{name} of {host}"] = free_on_gpu
    everyone = comm.allgather((needed_bytes, free_bytes))
    totals: Counter[str] = Counter()
    for needed, memories in everyone:
        totals.update(dict.fromkeys(memories, needed))
    for _, memories in everyone:
        for memory, free in memories.items():
            if totals[memory] > free:
                raise CollectiveError(
                    f"The buffers need {format_bytes(totals[memory])} on {memory}, and "
                    f"{format_bytes(free)} is free. Lower the largest size."
                )
    return allocate

"""The loads on one device: products, memory patterns and all-reduces, in one process.

A GPU gives separate processes turns, and an all-reduce would crawl while each rank waited for its
peers' turn. Streams of one process overlap, as in training. So each load has a thread and a stream.
"""

import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from seatrial.core.config.units import GIB, MIB, counted, format_bytes
from seatrial.core.execution.agent_channel import Channel
from seatrial.core.execution.gpu_workers import Worker
from seatrial.core.system import machine, sysfs
from seatrial.core.system.devices import Device, failures_named
from seatrial.suites.burn_in import fabric, timing
from seatrial.suites.burn_in.load_threads import Load, LoadThreads, Order, SetUp, Step
from seatrial.suites.node.compute.repeated import RepeatedProduct
from seatrial.suites.node.memory import patterns

_WALKS = 8
_CPU_CHUNK_WORDS = 4 * MIB  # so that a step is short
_KERNELS_BYTES, _NCCL_BYTES = 2 * GIB, 3 * GIB  # that the patterns leave free
# `allocate` keeps one chunk more, and holds three meanwhile. To run out would fail the other loads.
_KEPT, _MEANWHILE = 1 / 128, 3 / 128
_BUFFERS = 3  # of the all-reduces
_LEAST_FREE = 0.8  # Our own products and context never hold a fifth of a large GPU.
_CALLS = 4  # all-reduces between two synchronizations
_VOTE = 1e6  # so large that a sum which is a little wrong still counts the votes right


def run(worker: Worker, channel: Channel, argument: dict[str, Any]) -> None:
    device, scale, names = worker.device, argument["scale"], argument["loads"]
    later_bytes = 0
    if "collectives" in names:
        later_bytes = _NCCL_BYTES + _BUFFERS * timing.ALLREDUCE_BYTES[scale][device.is_gpu]
        arguments = worker.nccl_log, channel
        threading.Thread(target=fabric.pass_on_warnings, args=arguments, daemon=True).start()
    # The patterns take what the products leave. Joining comes last, as it may hang. Freeing memory
    # and loading a kernel wait for all streams, so the others do both in their set-up, before it.
    every: dict[str, Load] = {
        "products": lambda _: products(device, scale),
        "memory": lambda _: memory(device, memory_to_test(device, scale, later_bytes)),
        "collectives": partial(allreduces, worker, scale),
    }
    threads = worker.threads // 2 if {"products", "memory"} <= {*names} else worker.threads
    torch.set_num_threads(1 if scale == "smoke" else max(threads, 1))
    loads = {x: partial(_on_own_stream, worker, x, every[x]) for x in every if x in names}
    LoadThreads(channel, Order(*argument["order"]), timing.LONGEST_STEP_S[scale]).run(loads)


def _on_own_stream(
    worker: Worker, name: str, load: Load, is_wanted: Callable[[], bool]
) -> Iterator[Step]:
    (device := worker.device).select()
    torch.init_num_threads()  # Later, it could change how a product is split, and so its bits.
    # A collective that queued behind the other kernels would hold up every other rank.
    priority = -1 if name == "collectives" else 0
    with failures_named(device, worker.node):
        if device.is_gpu:
            stream = torch.cuda.Stream(device.handle, priority)  # type: ignore[no-untyped-call]
            torch.cuda.set_stream(stream)  # of this thread
        yield from load(is_wanted)


def products(device: Device, scale: str) -> Iterator[Step]:
    side = timing.PRODUCT_SIDES[scale][device.is_gpu]
    repeated = RepeatedProduct(device, side)
    error, precision, wrong = repeated.first_error, repeated.precision, ""
    if not error <= precision.tolerance:
        wrong = f"Its largest error against fp64 is {error:.1e} (limit {precision.tolerance:.0e})."

    def step() -> Step:
        count, times_s = repeated.run()
        differ = counted(count, "element differs", "elements differ")
        wrong = f"{differ} from the first product." if count else ""
        return Step(len(times_s) * repeated.product.gflop / 1e3, wrong)

    first = step()
    about = f"{precision.name} matrices of side {side:,}"
    yield Step(wrong=wrong or first.wrong, set_up=SetUp(about))
    while True:
        yield step()


def memory_to_test(device: Device, scale: str, later_bytes: int) -> patterns.Memory:
    """`later_bytes` are for the loads that start afterwards."""
    known = patterns.memory_of(device, scale)
    if not device.is_gpu:
        share_bytes = min([machine.available_bytes(), *_cgroup_limits()]) // 4
        return known._replace(wanted_bytes=min(share_bytes, timing.HOST_MEMORY_BYTES[scale]))
    if not known.is_own:
        return known
    torch.cuda.empty_cache()
    free_bytes = torch.cuda.mem_get_info(device.handle)[0]
    return known._replace(wanted_bytes=for_patterns(free_bytes, later_bytes))


def for_patterns(free_bytes: int, later_bytes: int) -> int:
    usable_bytes = free_bytes - _KERNELS_BYTES
    most_bytes = min((1 - _MEANWHILE) * usable_bytes, (1 - _KEPT) * (usable_bytes - later_bytes))
    return max(int(most_bytes), free_bytes // 2)


def _cgroup_limits() -> Iterator[int]:
    """A job may be given far less memory than its node has free."""
    for line in (sysfs.text(Path("/proc/self/cgroup")) or "").splitlines():
        _, controllers, path = line.split(":", 2)
        name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers)
        for folder in (Path(path), *Path(path).parents) if name else ():
            with suppress(OSError, ValueError):  # "max" stands for no limit.
                yield int(Path(f"/sys/fs/cgroup/{controllers}/{folder}/{name}").read_text())


def memory(device: Device, to_test: patterns.Memory) -> Iterator[Step]:
    """Each step checks one chunk and gives it its next pattern, which then rests for a whole lap.

    Neighbours hold different patterns. Some cost more than others, and so the rate stays even.
    """
    fault = _held_by_another(device) if to_test.is_own else ""
    chunks, scratch = patterns.allocate(device, to_test.wanted_bytes)
    if not chunks:
        raise torch.OutOfMemoryError
    if not device.is_gpu:
        chunks = [piece for chunk in chunks for piece in torch.split(chunk, _CPU_CHUNK_WORDS)]
    listed, placed = list(patterns.patterns(_WALKS)), list(patterns.placed(chunks))
    for index, (chunk, first) in enumerate(placed):
        listed[index % len(listed)].fill(chunk, first)
    tested_bytes, total_bytes = sum(chunk.nbytes for chunk in chunks), to_test.total_bytes
    about = f"{format_bytes(tested_bytes)} of {format_bytes(total_bytes)}"
    wrong = patterns.differences(listed[0], chunks[:1], scratch, 0)
    yield Step(wrong=wrong, set_up=SetUp(about, "", fault, tested_bytes / total_bytes))
    for lap in itertools.count():
        for index, (chunk, first) in enumerate(placed, lap):
            wrong = patterns.differences(listed[index % len(listed)], [chunk], scratch, first)
            listed[(index + 1) % len(listed)].fill(chunk, first)
            yield Step(2 * chunk.nbytes / 1e9, wrong)


def _held_by_another(device: Device) -> str:
    free_bytes, total_bytes = torch.cuda.mem_get_info(device.handle)
    if free_bytes + torch.cuda.memory_reserved(device.handle) >= _LEAST_FREE * total_bytes:
        return ""
    share = f"{free_bytes / total_bytes:.0%}"
    return f"Only {share} of the memory of {device.part} was free to test, so it is in other use."


def allreduces(worker: Worker, scale: str, is_wanted: Callable[[], bool]) -> Iterator[Step]:
    """Every call is checked. Input and sum are kept whole, so that little time goes on that."""
    handle, ranks = worker.device.handle, len(worker.hosts)
    size_bytes = timing.ALLREDUCE_BYTES[scale][worker.device.is_gpu]
    # Small integers add up exactly in any order.
    common = torch.arange(size_bytes // 4, dtype=torch.int32, device=handle).remainder_(251).float()
    expected = (common * ranks).add_(sum(1 + rank % 509 for rank in range(ranks)))
    own = common.add_(1 + worker.rank % 509)
    buffer, vote = torch.empty_like(own), torch.empty(1, device=handle)
    bus_gb = _CALLS * size_bytes * 2 * (ranks - 1) / ranks / 1e9
    about = f"all-reduces of {format_bytes(size_bytes)} among {ranks:,} ranks"
    with worker.joined():
        for number in itertools.count():
            differing = torch.zeros((), dtype=torch.int64, device=handle)
            for _ in range(_CALLS):
                distributed.all_reduce(buffer.copy_(own))
                differing += buffer.ne_(expected).sum().long()
            distributed.all_reduce(vote.fill_(_VOTE if is_wanted() else 0))
            count = int(differing)
            wrong = f"{counted(count, 'element differs', 'elements differ')}." if count else ""
            set_up = SetUp(about)
            if not number and worker.device.is_gpu:
                crosses_nodes = worker.hosts[0] != worker.hosts[-1]
                set_up = fabric.set_up(about, worker.nccl_log, crosses_nodes=crosses_nodes)
            yield Step(bus_gb, wrong, float(vote) < _VOTE / 2, set_up)

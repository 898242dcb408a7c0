"""Run several copies at the same time, verify each, and time them together."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch

from seatrial.core.groups import grouped
from seatrial.core.system.devices import Device
from seatrial.suites.node.clock import mark, seconds_between
from seatrial.suites.node.memory.buffers import synchronize

_BATCH = 5  # copies queued at a time, since a change of stream takes the host longer than a launch


class Lane(NamedTuple):
    worker: Device  # which does the copying
    target: torch.Tensor
    source: torch.Tensor
    ends: tuple[str, str]  # the parts that hold the source and the target, or "cpu"


class Rates(NamedTuple):
    total_gb_s: float  # all bytes, over the time from the first launch to the last copy's end
    own_gb_s: dict[str, float]  # of each worker, by its part
    wrong: list[int]  # words, of each lane


class _Queue(NamedTuple):
    worker: Device
    launch: Callable[[], object]
    streams: Sequence[Any] = ()

    @contextmanager
    def selected(self) -> Iterator[None]:
        with ExitStack() as stack:
            for stream in self.streams:
                stack.enter_context(torch.cuda.stream(stream))
            self.worker.select()
            yield

    def mark(self) -> Any:
        with self.selected():
            return mark(self.worker)


def _by_engines(lanes: Sequence[Lane]) -> Iterator[_Queue]:
    """Torch has a copy wait for both GPUs' current streams, so each lane gets its own on both."""
    for worker, target, source, _ in lanes:
        handles = {tensor.device for tensor in (target, source) if tensor.is_cuda}
        streams = [torch.cuda.Stream(handle) for handle in handles]  # type: ignore[no-untyped-call]
        yield _Queue(worker, partial(target.copy_, source, non_blocking=True), streams)


def _by_kernels(lanes: Sequence[Lane]) -> Iterator[_Queue]:
    from seatrial.suites.node.memory import kernel  # Triton may be absent.

    for worker, own in grouped(lanes, lambda lane: lane.worker).items():
        worker.select()
        yield _Queue(worker, kernel.copier(worker.handle, [(x.target, x.source) for x in own]))


def time_lanes(lanes: Sequence[Lane], by: str, warm_ups: int, loops: int) -> Rates:
    """`by` is dma for the copy engines, or sm for kernels."""
    queues = list(_by_engines(lanes) if by == "dma" else _by_kernels(lanes))
    buffers = [x for lane in lanes for x in (lane.target, lane.source)]
    for number, lane in enumerate(lanes):
        lane.source.copy_(_content(lane, number))
    synchronize(*buffers)
    _launch(queues, warm_ups)
    synchronize(*buffers)
    for lane in lanes:
        lane.target.zero_()
    synchronize(*buffers)
    # By the host's clock, as the events of two GPUs cannot be subtracted.
    start, starts = time.perf_counter(), [queue.mark() for queue in queues]
    _launch(queues, loops)
    ends = [queue.mark() for queue in queues]
    times_s = [seconds_between(*marks) for marks in zip(starts, ends, strict=True)]
    total_s = time.perf_counter() - start
    synchronize(*buffers)

    def gb(part: str) -> float:
        return loops * sum(x.source.nbytes for x in lanes if x.worker.part == part) / 1e9

    timed = grouped(zip(queues, times_s, strict=True), lambda pair: pair[0].worker.part)
    own = {part: gb(part) / max(time_s for _, time_s in pairs) for part, pairs in timed.items()}
    wrong = [
        int(torch.count_nonzero(lane.target.to(lane.worker.handle) != _content(lane, number)))
        for number, lane in enumerate(lanes)
    ]
    return Rates(sum(map(gb, timed)) / total_s, own, wrong)


def _launch(queues: Sequence[_Queue], loops: int) -> None:
    for done in range(0, loops, _BATCH):
        for queue in queues:
            with queue.selected():
                for _ in range(min(_BATCH, loops - done)):
                    queue.launch()


def _content(lane: Lane, number: int) -> torch.Tensor:
    """Each lane has its own, so data that reaches the wrong target shows."""
    words = torch.empty_like(lane.source, device=lane.worker.handle)
    return words.random_(1, 2**31 - 1, generator=torch.Generator(words.device).manual_seed(number))

"""Time work on a device: by a GPU's own events, or by the host's clock for a CPU."""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from seatrial.core.system.devices import Device

Work = Callable[[], object]
_BATCH_S, _MAX_BATCH_CALLS = 0.01, 1000
# Enough work to outlast any pause of the host, and fewer launches than the driver queues.
_QUEUED_S, _LEAST_QUEUED, _MOST_QUEUED = 0.1, 2, 200


class Call(NamedTuple):
    time_s: float
    is_late: bool  # The GPU had run out of work, so the time may hold some of the host's.


def mark(device: Device) -> Any:
    """A timestamp for the moment at which the device finishes the work queued so far."""
    if not device.is_gpu:
        return time.perf_counter()
    event = torch.Event(device.handle, enable_timing=True)
    event.record(torch.accelerator.current_stream(device.handle))
    return event


def seconds_between(start: Any, end: Any) -> float:
    if isinstance(start, int | float):
        return float(end - start)
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3


def time_calls(device: Device, work: Work, calls: int) -> list[float]:
    """The duration of each call, in seconds. A GPU runs them back to back."""
    if device.is_gpu:
        work()  # Keeps the GPU busy, so that the first interval holds no launch delay.
    marks = [mark(device)]
    for _ in range(calls):
        work()
        marks.append(mark(device))
    return list(itertools.starmap(seconds_between, itertools.pairwise(marks)))


def back_to_back(device: Device, work: Work) -> Iterator[Call]:
    """Repeat the work for as long as calls are taken. A GPU's queue is kept filled meanwhile."""
    if device.is_gpu:
        work()  # Keeps the GPU busy, so that the first interval holds no launch delay.
    start, depth = mark(device), _LEAST_QUEUED if device.is_gpu else 1
    queued, last = deque[tuple[Any, bool]](), start
    while True:
        while len(queued) < depth:
            work()
            before, last = last, mark(device)
            queued.append((last, device.is_gpu and before.query()))
        end, is_late = queued.popleft()
        time_s, start = seconds_between(start, end), end
        if device.is_gpu:
            fitting = math.ceil(_QUEUED_S / max(time_s, 1e-6))
            depth = max(_LEAST_QUEUED, min(fitting, _MOST_QUEUED))
        yield Call(time_s, is_late)


def time_short_calls(device: Device, work: Work, seconds: float) -> list[float]:
    """Each batch's mean time a call, for calls so short that an event after each would count."""
    once_s = min(time_calls(device, work, 2))
    calls = max(1, min(_MAX_BATCH_CALLS, int(_BATCH_S / max(once_s, 1e-6))))

    def batch() -> None:
        for _ in range(calls):
            work()

    batches = max(2, min(100, int(seconds / max(once_s * calls, 1e-6))))
    return [time_s / calls for time_s in time_calls(device, batch, batches)]

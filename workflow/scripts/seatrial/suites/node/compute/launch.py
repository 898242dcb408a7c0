"""kernel-launch: how long a kernel that does nothing takes, by events and by the host's clock."""

import time
from functools import partial
from statistics import fmean

import torch

from seatrial.core.benchmark import Job
from seatrial.core.result import Outcome
from seatrial.core.system.devices import Device
from seatrial.suites.node.clock import mark, seconds_between
from seatrial.suites.node.per_device import each_device
from seatrial.suites.node.recorder import Recorder
from seatrial.suites.node.work import LAUNCHES

_WARM_UPS = 100


def measure(job: Job) -> Outcome:
    count = LAUNCHES[job.spec.scale or "full"]
    return each_device(job, partial(time_launches, count), needs_gpu=True)


def time_launches(count: int, device: Device, recorder: Recorder) -> None:
    # One thread that spins for no cycles: the shortest way from Python to a kernel.
    launch, wait = partial(torch.cuda._sleep, 0), torch.cuda.current_stream().synchronize
    # Creating an event takes as long as the launch, so these two are reused.
    start_event, end_event = mark(device), mark(device)
    stream = torch.accelerator.current_stream(device.handle)

    def by_events() -> float:
        start_event.record(stream)
        launch()
        end_event.record(stream)
        return seconds_between(start_event, end_event)

    def by_wall() -> float:
        start = time.perf_counter()
        launch()
        wait()
        return time.perf_counter() - start

    for metric, once in (("event_time", by_events), ("wall_time", by_wall)):
        times_s = [once() for _ in range(_WARM_UPS + count)][_WARM_UPS:]
        recorder.add(metric, fmean(times_s) * 1e3, "ms", "lower", launched_from="Python")

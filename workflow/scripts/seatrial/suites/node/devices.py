"""The devices that a node benchmark measures, and how work on them is timed."""

import itertools
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import psutil
import torch

from seatrial.core import machine
from seatrial.core.errors import SeatrialError
from seatrial.core.gpus import gpus_on_bus

Kind = Literal["cpu", "cuda", "rocm"]
# A scheduler or a container runtime uses these to hand out only some of a node's GPUs.
_NARROWING = [f"{stack}_VISIBLE_DEVICES" for stack in ("CUDA", "NVIDIA", "HIP", "ROCR")]


@dataclass(frozen=True)
class Device:
    kind: Kind
    part: str
    model: str
    handle: torch.device


def node_devices() -> tuple[list[Device], list[str]]:
    """Every GPU, with any warnings. Only a machine with none measures its CPU in their place."""
    on_bus = len(gpus_on_bus())
    usable = torch.cuda.device_count() if torch.cuda.is_available() else 0
    narrowed = [name for name in _NARROWING if os.environ.get(name, "all") != "all"]
    shortfall = (
        f"{machine.node_name()} has {on_bus} GPU(s) on its PCI bus, and torch "
        f"{torch.__version__} can use {usable}."
    )
    if usable < on_bus and not (usable and narrowed):
        raise SeatrialError(
            f"{shortfall} Check the driver, that this build of torch suits it, and "
            f"{' and '.join(narrowed) or 'the kernel log'}."
        )
    if usable == 0:
        # Snakemake sets OMP_NUM_THREADS to 1, which would measure one core.
        cpus = len(machine.usable_cpus())
        torch.set_num_threads(min(cpus, psutil.cpu_count(logical=False) or cpus))
        model = f"CPU ({machine.cpu_model()}, {torch.get_num_threads()} threads)"
        warning = "This node has no GPU. These figures are its CPU's."
        return [Device("cpu", "cpu", model, torch.device("cpu"))], [warning]
    kind: Kind = "rocm" if torch.version.hip else "cuda"
    gpus = [
        Device(kind, f"gpu{index}", torch.cuda.get_device_name(index), torch.device("cuda", index))
        for index in range(usable)
    ]
    return gpus, [f"{shortfall} {narrowed[0]} hides the others."] if usable < on_bus else []


def time_calls(device: Device, work: Callable[[], object], calls: int) -> list[float]:
    """The seconds of each call. A GPU runs them back to back, and its own events time them."""
    if device.kind == "cpu":
        marks = [time.perf_counter()]
        for _ in range(calls):
            work()
            marks.append(time.perf_counter())
        return [end - start for start, end in itertools.pairwise(marks)]
    with torch.cuda.device(device.handle):
        events = [torch.Event(device.handle, enable_timing=True) for _ in range(calls + 1)]
        work()  # Keeps the GPU busy, so that the first interval holds no launch delay.
        events[0].record()
        for event in events[1:]:
            work()
            event.record()
        torch.cuda.synchronize()
        return [start.elapsed_time(end) / 1e3 for start, end in itertools.pairwise(events)]

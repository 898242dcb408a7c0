"""Run a benchmark on a node's devices, in turn or all at once, while sampling their sensors."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from queue import Empty, SimpleQueue

import torch

from seatrial.core.benchmark import Job
from seatrial.core.config.units import counted
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Outcome
from seatrial.core.system.devices import Device, failures_named, node_devices
from seatrial.suites.node import sensors
from seatrial.suites.node.in_step import InStep, StoppedError
from seatrial.suites.node.recorder import Recorder, outcome_of

Work = Callable[[Device, Recorder], None]
WorkInStep = Callable[[Device, Recorder, InStep], None]
_STOPPING_S = 60  # for the other devices once one has failed, as its fault may hang them


@contextmanager
def working_on(device: Device, node: str, memory_advice: str = "") -> Iterator[Recorder]:
    recorder = Recorder(node, device.part, {"device": device.model})
    if device.bus_id:
        recorder.details["bus_id"] = device.bus_id
    device.select()
    with failures_named(device, node, memory_advice), sensors.watching(device.bus_id, recorder):
        yield recorder
    print(f"{device.part}: {counted(len(recorder.measurements), 'measurement')}", flush=True)


def in_turn(devices: Sequence[Device], node: str, work: Work, advice: str = "") -> list[Recorder]:
    """`advice` is shown if a device runs out of memory."""
    recorders = []
    for device in devices:
        with working_on(device, node, advice) as recorder:
            work(device, recorder)
        if device.is_gpu:
            torch.cuda.empty_cache()
        recorders.append(recorder)
    return recorders


def at_once(devices: Sequence[Device], node: str, work: WorkInStep) -> list[Recorder]:
    """A thread for each device. This suits only kernels that outlast all the threads' launches."""
    step = InStep(device.part for device in devices)
    if len(devices) == 1:
        return in_turn(devices, node, lambda device, recorder: work(device, recorder, step))
    recorders: dict[str, Recorder] = {}
    ended = SimpleQueue[BaseException | None]()

    def run(device: Device) -> None:
        try:
            with working_on(device, node) as recorders[device.part]:
                work(device, recorders[device.part], step)
        except StoppedError:
            ended.put(None)
        except BaseException as error:
            ended.put(error)
            step.stop()
        else:
            ended.put(None)

    for device in devices:
        threading.Thread(target=run, args=(device,), daemon=True).start()
    if errors := _errors(ended, len(devices)):
        raise _as_one(errors)
    return [recorders[device.part] for device in devices]


def _errors(ended: SimpleQueue[BaseException | None], threads: int) -> list[BaseException]:
    errors, deadline = [], None
    for _ in range(threads):
        try:
            error = ended.get(timeout=deadline and max(deadline - time.monotonic(), 0))
        except Empty:
            break
        if error:
            errors.append(error)
            deadline = deadline or time.monotonic() + _STOPPING_S
    return errors


def _as_one(errors: Sequence[BaseException]) -> BaseException:
    """A wrong result comes first, so that another GPU's error does not keep it off the record."""
    ours = sorted((x for x in errors if isinstance(x, SeatrialError)), key=lambda x: not x.defect)
    return SeatrialError(" ".join(map(str, ours)), ours[0].defect) if ours else errors[0]


def each_device(job: Job, work: Work, needs_gpu: bool = False, advice: str = "") -> Outcome:
    devices, warnings = node_devices(job.node)
    if needs_gpu and not devices[0].is_gpu:
        return Outcome.not_run(f"{job.node} has no GPU.")
    return outcome_of(in_turn(devices, job.node, work, advice), warnings)


def all_devices(job: Job, work: WorkInStep, *, is_at_once: bool) -> Outcome:
    devices, warnings = node_devices(job.node)
    groups = [devices] if is_at_once else [[device] for device in devices]
    return outcome_of([x for group in groups for x in at_once(group, job.node, work)], warnings)

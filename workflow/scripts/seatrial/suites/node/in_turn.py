"""Run a benchmark on each of a node's devices, with the GPU's sensors watched."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from seatrial.core.benchmark import Job
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Outcome
from seatrial.suites.node import sensors
from seatrial.suites.node.devices import Device, node_devices
from seatrial.suites.node.sheet import Sheet, outcome_of


@contextmanager
def working_on(device: Device, node: str, load: str = "") -> Iterator[Sheet]:
    """`load` says what was asked of it, should that not fit."""
    sheet = Sheet(node, device.part, {"device": device.model})
    place = f"{device.part} of {node}"
    if device.bus_id:  # Torch's number need not be the one that the maker's tools show.
        sheet.details["bus_id"], place = device.bus_id, f"{place} ({device.bus_id})"
    device.select()
    try:
        with sensors.watching(device.bus_id, sheet):
            yield sheet
    except RuntimeError as error:
        # The CPU's allocator has no exception of its own.
        if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            advice = load or "See whether another program is using it."
            raise SeatrialError(f"{place} ran out of memory. {advice}") from None
        raise SeatrialError(f"{place} failed: {error}") from None
    if device.is_gpu:
        torch.cuda.empty_cache()


def each_device(
    job: Job, work: Callable[[Device, Sheet], None], *, needs_gpu: bool = False, load: str = ""
) -> Outcome:
    devices, warnings = node_devices()
    if needs_gpu and not devices[0].is_gpu:
        return Outcome.not_run(f"{job.node} has no GPU.")
    sheets = []
    for device in devices:
        with working_on(device, job.node, load) as sheet:
            work(device, sheet)
        print(f"{device.part}: {len(sheet.measurements)} figure(s)", flush=True)
        sheets.append(sheet)
    return outcome_of(sheets, warnings)

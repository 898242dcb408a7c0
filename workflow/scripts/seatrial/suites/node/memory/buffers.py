"""What copies go between: buffers on a GPU, and pinned ones on a NUMA node of the host."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from seatrial.core.system import sysfs
from seatrial.core.system.devices import Device
from seatrial.suites.node.recorder import Recorder
from seatrial.suites.node.work import COPY_BYTES

_PORTABLE_AND_MAPPED = 3


def on_gpu(device: Device, size_bytes: int = COPY_BYTES) -> torch.Tensor:
    return torch.empty(size_bytes // 4, dtype=torch.int32, device=device.handle)


@contextmanager
def pinned(cpus: frozenset[int]) -> Iterator[torch.Tensor]:
    """Pinned memory near these CPUs. Torch's own pool would reuse another NUMA node's block."""
    with sysfs.running_on(cpus):
        array = np.frombuffer(mmap.mmap(-1, COPY_BYTES, mmap.MAP_PRIVATE), np.int32)
        array.fill(1)
        runtime, address = torch.cuda.cudart(), array.ctypes.data  # type: ignore[no-untyped-call]
        torch.cuda.check_error(runtime.cudaHostRegister(address, COPY_BYTES, _PORTABLE_AND_MAPPED))
        yield torch.from_numpy(array)
        torch.cuda.synchronize()
        runtime.cudaHostUnregister(address)


def nearest_numa(device: Device, recorder: Recorder, usable: dict[int, frozenset[int]]) -> int:
    own = sysfs.numa_node(sysfs.PCI / device.bus_id)
    if own not in usable:
        recorder.warnings.append(
            f"No CPU of NUMA node {own} was free to use, so {device.part} of {recorder.node} "
            "copied from a farther one."
        )
    recorder.details["numa_node"] = used = own if own in usable else min(usable)
    return used


def synchronize(*tensors: torch.Tensor) -> None:
    for handle in {tensor.device for tensor in tensors if tensor.is_cuda}:
        torch.cuda.synchronize(handle)

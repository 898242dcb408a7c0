"""Torch tensors as message buffers, where there is a GPU and the MPI library can reach it."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from seatrial.core.execution.world import library
from seatrial.suites.mpi.buffers import Allocator, Buffer
from seatrial.suites.mpi.symbols import function

_QUERIES = {"CUDA": ["cuda"], "ROCm": ["rocm", "hip"]}  # Open MPI says rocm, and MPICH hip.


def why_unavailable(host: str) -> str:
    """Why GPU buffers do not apply here; empty if they do."""
    if not importlib.util.find_spec("torch"):
        return f"torch is not installed on {host}."
    from seatrial.core.system.devices import node_devices

    # It raises for a wrong build of torch, which must not be taken for a lack in the MPI library.
    (device, *_), _ = node_devices(host)
    if not device.is_gpu:
        return f"{host} has no GPU."
    kind = "ROCm" if device.kind == "rocm" else "CUDA"
    queries = [function(f"MPIX_Query_{name}_support") for name in _QUERIES[kind]]
    if not any(query() for query in queries if query):
        return (
            f"{library()} on {host} does not report support for {kind} buffers. Name a GPU-aware "
            "library in cluster.mpi."
        )
    return ""


def claim(local_rank: int) -> tuple[Allocator, str, int]:
    """Select this rank's GPU. Returns its allocator, its unique name and its free bytes."""
    import torch

    index = local_rank % torch.cuda.device_count()
    torch.cuda.set_device(index)
    name = f"GPU {torch.cuda.get_device_properties(index).uuid}"
    return partial(tensor, f"cuda:{index}"), name, torch.cuda.mem_get_info(index)[0]


def why_hidden(host: str, bus_id: str) -> str:
    """Empty if this job may use that GPU. Another would measure the way between the sockets."""
    from seatrial.core.system.devices import open_gpus

    found, reason = open_gpus()
    if any(bus_id in ("", x.bus_id) for x in found):
        return ""
    which = f"GPU {bus_id}, which is next to the adapter," if bus_id else "any GPU"
    advice = reason or "The job needs all of the node's GPUs; check CUDA_VISIBLE_DEVICES."
    return f"torch cannot open {which} on {host}. {advice}"


def claim_on_bus(bus_id: str) -> tuple[Allocator, str]:
    """Select that GPU, or with no bus id the first. Returns its allocator and its bus id."""
    from seatrial.core.system.devices import open_gpus

    device = next(x for x in open_gpus()[0] if bus_id in ("", x.bus_id))
    device.select()
    return partial(tensor, str(device.handle)), device.bus_id


@contextmanager
def tensor(device: str, size_bytes: int) -> Iterator[Buffer]:
    import torch

    whole = torch.empty(max(size_bytes, 1), dtype=torch.uint8, device=device)
    array, host = whole[:size_bytes], np.empty(size_bytes, np.uint8)
    mirror = torch.from_numpy(host)

    def upload() -> None:
        array.copy_(mirror)
        if array.is_cuda:
            torch.cuda.synchronize()  # MPI knows nothing of torch's streams.

    yield Buffer(array, whole.data_ptr(), host, upload, lambda: mirror.copy_(array))

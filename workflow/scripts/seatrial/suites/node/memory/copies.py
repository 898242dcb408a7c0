"""mem-bw and gpu-copy-bw: copies by the copy engine (dma) and by a kernel (sm)."""

import importlib.util
import mmap
import os
import shutil
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from seatrial.core.benchmark import Job
from seatrial.core.config.units import GIB
from seatrial.core.result import Outcome
from seatrial.core.system import sysfs
from seatrial.core.system.devices import Device, node_devices
from seatrial.suites.node.clock import time_calls
from seatrial.suites.node.per_device import each_device
from seatrial.suites.node.recorder import Recorder
from seatrial.suites.node.work import COPY_BYTES, COPY_LOOPS

Mover = Callable[[torch.Tensor, torch.Tensor], object]  # takes the target and the source
WITHIN_BYTES = GIB  # far beyond any GPU's cache
_PORTABLE_AND_MAPPED = 3


def _by_engine(target: torch.Tensor, source: torch.Tensor) -> None:
    target.copy_(source, non_blocking=True)


def _synchronize(*tensors: torch.Tensor) -> None:
    for tensor in tensors:
        if tensor.is_cuda:
            torch.cuda.synchronize(tensor.device)


@dataclass(frozen=True)
class Copier:
    device: Device  # which does the copying, and times it
    recorder: Recorder
    scale: str

    def time(
        self, metric: str, move: Mover, target: torch.Tensor, source: torch.Tensor, passes: int = 1
    ) -> None:
        warm_ups, loops = COPY_LOOPS[self.scale]
        source.random_(1, 2**31 - 1)
        _synchronize(source, target)
        time_calls(self.device, lambda: move(target, source), warm_ups)
        target.zero_()
        _synchronize(source, target)
        times_s = time_calls(self.device, lambda: move(target, source), loops)
        wrong = int(torch.count_nonzero(target.cpu() != source.cpu()))
        self.recorder.verify(not wrong, f"the copy of {metric} is right", f"{wrong:,} words differ")
        gb = passes * source.nbytes / 1e9
        rate, rates = gb * loops / sum(times_s), (gb / time_s for time_s in times_s)
        self.recorder.add(metric, rate, "GB/s", "higher", rates, size_bytes=source.nbytes)


def measure(job: Job) -> Outcome:
    work = _mem_bw if job.spec.benchmark == "mem-bw" else _gpu_copy_bw
    scale = job.spec.scale or "full"
    return each_device(job, lambda x, recorder: work(Copier(x, recorder, scale)), needs_gpu=True)


def _buffer(device: Device, size_bytes: int) -> torch.Tensor:
    return torch.empty(size_bytes // 4, dtype=torch.int32, device=device.handle)


@contextmanager
def _pinned(cpus: frozenset[int]) -> Iterator[torch.Tensor]:
    """Pinned memory near these CPUs. Torch's own pool would reuse another NUMA node's block."""
    with sysfs.running_on(cpus):
        array = np.frombuffer(mmap.mmap(-1, COPY_BYTES, mmap.MAP_PRIVATE), np.int32)
        array.fill(1)
        runtime, address = torch.cuda.cudart(), array.ctypes.data  # type: ignore[no-untyped-call]
        torch.cuda.check_error(runtime.cudaHostRegister(address, COPY_BYTES, _PORTABLE_AND_MAPPED))
        yield torch.from_numpy(array)
        torch.cuda.synchronize()
        runtime.cudaHostUnregister(address)


def _mem_bw(copier: Copier) -> None:
    device, recorder, nodes = copier.device, copier.recorder, sysfs.numa_cpus()
    own = sysfs.numa_node(sysfs.PCI / device.bus_id)
    if own not in nodes:
        recorder.warnings.append(
            f"No CPU of NUMA node {own} was free to use, so {device.part} of {recorder.node} "
            "copied from a farther one."
        )
    recorder.details["numa_node"] = used = own if own in nodes else min(nodes)
    on_gpu = _buffer(device, COPY_BYTES)
    with _pinned(nodes[used]) as on_host:
        copier.time("h2d_bw", _by_engine, on_gpu, on_host)
        copier.time("d2h_bw", _by_engine, on_host, on_gpu)
    target, source = (_buffer(device, WITHIN_BYTES) for _ in range(2))
    copier.time("d2d_bw", _by_engine, target, source, passes=2)  # It counts read and write.


def _movers(recorder: Recorder) -> dict[str, Mover]:
    if not importlib.util.find_spec("triton"):
        recorder.skip("copies by a kernel", "Triton is not installed.")
    elif not any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang"))):
        recorder.skip("copies by a kernel", "Triton needs a C compiler for its launcher.")
    elif not Path(sysconfig.get_path("include"), "Python.h").exists():
        recorder.skip("copies by a kernel", "Triton needs Python's headers for its launcher.")
    else:
        from seatrial.suites.node.memory import kernel

        return {"dma": _by_engine, "sm": kernel.copy}
    return {"dma": _by_engine}


def _gpu_copy_bw(copier: Copier) -> None:
    device, movers = copier.device, _movers(copier.recorder)
    gpu, here = device.part, _buffer(device, COPY_BYTES)
    for numa, cpus in sysfs.numa_cpus().items():
        with _pinned(cpus) as host:
            for by, move in movers.items():
                copier.time(f"cpu_to_{gpu}_by_{by}_under_numa{numa}_bw", move, here, host)
                copier.time(f"{gpu}_to_cpu_by_{by}_under_numa{numa}_bw", move, host, here)
    for by, move in movers.items():
        copier.time(f"{gpu}_to_{gpu}_by_{by}_bw", move, _buffer(device, COPY_BYTES), here)
    for peer in (x for x in node_devices()[0] if x != device):
        # Otherwise torch would go through the host, which is a different path.
        if not torch.cuda.can_device_access_peer(device.handle, peer.handle):
            copier.recorder.skip(f"{gpu} to {peer.part}", "they have no peer access.")
            continue
        there = _buffer(peer, COPY_BYTES)
        for by, move in movers.items():  # Torch's own copy comes first, and enables peer access.
            copier.time(f"{gpu}_to_{peer.part}_write_by_{by}_bw", move, there, here)
        if "sm" in movers:
            copier.time(f"{peer.part}_to_{gpu}_read_by_sm_bw", movers["sm"], here, there)

"""A node's GPUs, or its CPU if it has none. Only a rank imports this module, as it loads torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal
from warnings import catch_warnings

import torch

from seatrial.core.errors import SeatrialError
from seatrial.core.system import gpu_access, machine, torch_build

Kind = Literal["cpu", "cuda", "rocm"]


@dataclass(frozen=True)
class Device:
    kind: Kind
    part: str
    model: str
    handle: torch.device
    bus_id: str = ""

    @property
    def is_gpu(self) -> bool:
        return self.kind != "cpu"

    def select(self) -> None:
        """Make it the device of this thread's kernels and events."""
        if self.is_gpu:
            # This makes the GPU's context, which fails if it is busy or awaits a reset.
            with failures_named(self, machine.node_name()):
                torch.cuda.set_device(self.handle)


@contextmanager
def failures_named(device: Device, node: str, memory_advice: str = "") -> Iterator[None]:
    """Turn torch's errors into ours, naming the device. Running out of memory adds the advice."""
    # Torch's index may differ from the one that the vendor's tools show, so add the bus id.
    name = f"{device.part} of {node}" + (f" ({device.bus_id})" if device.bus_id else "")
    try:
        yield
    except RuntimeError as error:
        # The CPU's allocator has no exception of its own.
        if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            advice = memory_advice or "See whether another program is using it."
            raise SeatrialError(f"{name} ran out of memory. {advice}") from None
        raise SeatrialError(f"{name} failed: {error}") from None


def allow_tf32(is_allowed: bool) -> None:
    """For the whole process. TunableOp raises unless torch's old and new flags agree."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = is_allowed
    # The old flag for cuDNN only unsets the new ones, which would then inherit a wider setting.
    mode = "tf32" if is_allowed else "ieee"
    torch.backends.cudnn.conv.fp32_precision = mode  # type: ignore[attr-defined]
    torch.backends.cudnn.rnn.fp32_precision = mode  # type: ignore[attr-defined]


def node_devices(node: str = "") -> tuple[list[Device], list[str]]:
    """Every GPU, with any warnings. Only a machine with no GPU gives its CPU instead.

    `node` is the campaign's name for this machine.
    """
    node = node or machine.node_name()
    if wrong_build := torch_build.mismatch():
        raise SeatrialError(f"{node} cannot run this on its GPUs: {wrong_build}")
    found, reason = open_gpus()
    access = gpu_access.read_access("AMD" if torch.version.hip else "NVIDIA")
    warnings = gpu_access.judge(access, [gpu.bus_id for gpu in found], node, reason)
    if found:
        return found, warnings
    # Snakemake sets OMP_NUM_THREADS to 1, which would measure one core.
    torch.set_num_threads(machine.usable_cores())
    model = f"CPU ({machine.cpu_model()}, {torch.get_num_threads()} threads)"
    warning = "This node has no GPU. These measurements are of its CPU."
    return [Device("cpu", "cpu", model, torch.device("cpu"))], [warning]


def open_gpus() -> tuple[list[Device], str]:
    """The GPUs that CUDA or ROCm itself has, or else its reason for having none."""
    if not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        return [], ""
    try:
        with catch_warnings(action="ignore"):  # `init` raises what the count only warns of.
            count = torch._C._cuda_getDeviceCount()
        # torch counts through NVML, which also lists a GPU that CUDA cannot open. Version 2.11
        # then fails as it starts, when it asks CUDA about each of those.
        torch.cuda._cached_device_count = count
        torch.cuda.init()  # type: ignore[no-untyped-call]
        return [_gpu(index) for index in range(count)], ""
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return [], str(error).strip().partition("\n")[0]


def _gpu(index: int) -> Device:
    facts: Any = torch.cuda.get_device_properties(index)
    bus_id = f"{facts.pci_domain_id:04x}:{facts.pci_bus_id:02x}:{facts.pci_device_id:02x}.0"
    kind: Kind = "rocm" if torch.version.hip else "cuda"
    return Device(kind, f"gpu{index}", facts.name, torch.device("cuda", index), bus_id)

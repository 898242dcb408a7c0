"""The flags that put perftest's buffers on a given GPU, and why that may be impossible."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from seatrial.core.system import perftest_build, sysfs

_KFD = Path("/sys/class/kfd/kfd/topology/nodes")
_PEER_MEMORY = ("module/nvidia_peermem", "module/nv_peer_mem", "module/efa_nv_peermem")
# What perftest prints when it cannot reach the GPU at all, which is no fault of a port.
_NO_GPU = re.compile(
    r"Failed to load CUDA library|cuInit\(0\) returned|cuDeviceGetByPCIBusId failed"
    r"|hipDeviceGetCount\(\) returned|Requested ROCm device \d+ but found only"
    r"|Unsupported memory type"
    # Both ends use one GPU, which the compute mode EXCLUSIVE_PROCESS or another job prevents.
    r"|Couldn't init GPU context|cuMemAlloc error=2\b"
)
_NO_REGISTRATION = re.compile(r"Couldn't allocate MR|failed to create mr", re.IGNORECASE)


class KfdGpu(NamedTuple):
    bus_id: str
    uuid: str


class GpuMemory(NamedTuple):
    """What the installed perftest offers for one maker's GPUs."""

    kind: str  # "cuda" or "rocm", as in its flags
    options: frozenset[str]

    @classmethod
    def of(cls, bus_id: str) -> "GpuMemory":
        is_amd = sysfs.text(sysfs.PCI / bus_id / "vendor") == "0x1002"
        return cls("rocm" if is_amd else "cuda", frozenset(perftest_build.gpu_options()))

    @property
    def _selector(self) -> str:
        # CUDA's numbers depend on CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER. A bus id does not.
        return "--use_cuda_bus_id" if self.kind == "cuda" else "--use_rocm"

    def why_unavailable(self, node: str) -> str:
        if self._selector in self.options:
            return ""
        how = "CUDA's headers (CUDA_H_PATH)" if self.kind == "cuda" else "--enable-rocm"
        return (
            f"The perftest on {node} cannot use GPU memory: it has no {self._selector}. Build it "
            f"with {how}."
        )

    def ways(self, bus_id: str) -> dict[str, tuple[str, ...]]:
        """The flags for each way to register the GPU's memory. Empty if the GPU is hidden."""
        device = bus_id
        if self.kind == "rocm":
            if bus_id not in (visible := hip_order(_kfd_gpus(), os.environ)):
                return {}
            device = str(visible.index(bus_id))
        ways: dict[str, tuple[str, ...]] = {"peer memory": (f"{self._selector}={device}",)}
        if (dma_buf := f"--use_{self.kind}_dmabuf") in self.options:
            ways["dma-buf"] = (*ways["peer memory"], dma_buf)  # It has to follow the GPU's flag.
        return ways

    def is_to_blame(self, output: str) -> bool:
        """Whether a failure lies with perftest or this job, and says nothing about the node."""
        if _NO_GPU.search(output):
            return True
        # NCCL would use dma-buf there, so the node needs no module for peer memory.
        needs_module = self.kind == "cuda" and "--use_cuda_dmabuf" not in self.options
        has_module = any(Path("/sys", name).exists() for name in _PEER_MEMORY)
        return needs_module and not has_module and bool(_NO_REGISTRATION.search(output))


def used_another_gpu(output: str, bus_id: str) -> bool:
    """With ROCm, perftest takes a number, and prints the bus of the GPU that this gave it."""
    printed = re.search(r"Using ROCm Device .* PCI Bus ID: 0x([0-9a-f]+)", output)
    return printed is not None and int(printed[1], 16) != int(bus_id.split(":")[1], 16)


def hip_order(gpus: Sequence[KfdGpu], environment: Mapping[str, str]) -> list[str]:
    """The bus ids in the order of HIP's numbers. HIP's variable picks from what ROCr's leaves."""
    of_hip = environment.get("HIP_VISIBLE_DEVICES") or environment.get("CUDA_VISIBLE_DEVICES")
    for listed in (environment.get("ROCR_VISIBLE_DEVICES"), of_hip):
        if listed is None:
            continue
        known = {name: gpu for index, gpu in enumerate(gpus) for name in (str(index), gpu.uuid)}
        chosen: list[KfdGpu] = []
        for name in listed.lower().split(","):
            if (gpu := known.get(name.strip())) is None or gpu in chosen:
                break  # The list ends at the first entry that is not valid.
            chosen.append(gpu)
        gpus = chosen
    return [gpu.bus_id for gpu in gpus]


def _kfd_gpus() -> list[KfdGpu]:
    """In ROCr's order. The kernel refuses the properties of a GPU outside this job's cgroup."""
    found = []
    for node in sorted(_KFD.glob("[0-9]*"), key=lambda path: int(path.name)):
        text = sysfs.text(node / "properties") or ""
        facts = {name: int(value) for name, value in re.findall(r"(\w+) (\d+)", text)}
        if facts.get("simd_count"):
            # The low three bits are the PCI function, or else the GPU's partition.
            bus, slot = divmod(facts.get("location_id", 0) >> 3, 32)
            bus_id = f"{facts.get('domain', 0):04x}:{bus:02x}:{slot:02x}.0"
            found.append(KfdGpu(bus_id, f"gpu-{facts.get('unique_id', 0):016x}"))
    return found

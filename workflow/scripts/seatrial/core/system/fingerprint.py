"""The facts about a node whose change makes its results out of date."""

import os
import platform
import shutil
from typing import Any

from seatrial.core.document import digest
from seatrial.core.system import machine, perftest_build, ports
from seatrial.core.system.client_facts import client_facts
from seatrial.core.system.gpus import gpus

TOOLS = ("mpi4py", "mpich", "torch")
EXTRAS = (
    *("torchvision", "transformers", "triton", "gguf", "openvino-genai", "mlx-lm", "onnx-ir"),
    *("onnxruntime-genai", "onnxruntime-genai-cuda", "pymilvus", "milvus-lite"),
)
# New ones go last, so that a node without them keeps its digest.
_PROGRAMS = (
    *("fio", "ib_write_bw", "docker", "podman", "apptainer", "llama-server", "dcgmi"),
    *("nvbandwidth", "all_reduce_perf", "all_gather_perf", "broadcast_perf", "reduce_perf"),
    *("reduce_scatter_perf", "alltoall_perf", "sendrecv_perf"),
)


def fingerprint() -> dict[str, Any]:
    """Hardware, drivers and tools. Nothing here may vary from one boot or job to the next."""
    return {
        "cpu": {
            "model": machine.cpu_model(),
            "architecture": platform.machine(),
            "cores": machine.cores(),
            "threads": os.cpu_count(),
        },
        "memory_gib": machine.memory_gib(),
        "os": machine.operating_system(),
        "kernel": platform.release(),
        "gpus": gpus(),
        "tools": machine.package_versions(*TOOLS),
        "optional": [
            *machine.package_versions(*EXTRAS),
            *filter(shutil.which, _PROGRAMS),
            *perftest_build.gpu_options(),
        ],
    }


def digest_for(facts: dict[str, Any] | None, *, measured: bool) -> str:
    """A new optional tool may let a case run that could not. It outdates no measurement."""
    if facts and measured:
        facts = {key: value for key, value in facts.items() if key != "optional"}
    return digest(facts)


def hardware(facts: dict[str, Any]) -> dict[str, Any]:
    """A fingerprint with more facts, which change too often to be part of it."""
    return facts | {
        "memory_bytes": machine.memory_bytes(),
        "rdma_ports": ports.rdma_ports(),
        "interfaces": ports.interfaces(),
        "client": client_facts(),
    }

"""The facts about a node whose change makes its results out of date."""

import os
import platform
from typing import Any

import psutil

from seatrial.core import machine
from seatrial.core.gpus import gpus

TOOLS = ("mpi4py", "mpich", "torch")


def fingerprint() -> dict[str, Any]:
    """Hardware, drivers and tools. Nothing here may vary from one boot or job to the next."""
    return {
        "cpu": {
            "model": machine.cpu_model(),
            "architecture": platform.machine(),
            "cores": psutil.cpu_count(logical=False),
            "threads": os.cpu_count(),
        },
        "memory_gib": machine.memory_gib(),
        "os": machine.operating_system(),
        "kernel": platform.release(),
        "gpus": gpus(),
        "tools": machine.package_versions(*TOOLS),
    }


def hardware(facts: dict[str, Any]) -> dict[str, Any]:
    """A fingerprint with the facts that are too fluid to be in one."""
    memory_bytes = psutil.virtual_memory().total
    return facts | {"memory_bytes": memory_bytes, "rdma_ports": machine.rdma_ports()}

"""Stand-ins for GPU nodes: a planted /sys and kernel log, and a stand-in for NVIDIA's library.

Their shapes come from the kernel's source, nvml.h, vendors' manuals and published output. None was
copied from a real machine, and CUDA finds no GPU on them.

    machine = build("dgx-h100", folder)
    gpu = machine.plant("remap-pending")
    subprocess.run([*machine.prefix, "seatrial", "check"])
"""

from tests.rigs.machines import host
from tests.rigs.machines.faults import FAULTS
from tests.rigs.machines.kinds import KINDS
from tests.rigs.machines.machine import Machine

__all__ = ["FAULTS", "KINDS", "build"]


def build(kind, folder, *, driver=580):
    """A healthy machine in a new folder. `driver` is a branch of NVIDIA's, from nvidia.DRIVERS."""
    machine = Machine(kind, folder, driver)
    KINDS[kind](machine)
    host.link_the_rest(machine)
    machine.originals = {}
    return machine

"""The step that lists each node's RDMA ports and network interfaces that are up."""

import psutil

from seatrial.core import machine
from seatrial.core.benchmark import Job
from seatrial.core.result import Outcome
from seatrial.core.world import World


def measure(job: Job, world: World) -> Outcome | None:
    ports = [port["name"] for port in machine.rdma_ports() if port["active"]]
    interfaces = [name for name, state in psutil.net_if_stats().items() if state.isup]
    found = world.gather([*ports, *interfaces])
    return None if world.rank else Outcome(details=dict(zip(world.hosts, found, strict=True)))

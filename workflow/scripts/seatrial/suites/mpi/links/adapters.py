"""The step that lists each node's RDMA ports and network interfaces, and which are rails."""

import psutil

from seatrial.core.benchmark import Job
from seatrial.core.execution.world import World
from seatrial.core.result import Outcome
from seatrial.core.system.ports import rdma_ports
from seatrial.core.system.rail_choice import choose


def measure(job: Job, world: World) -> Outcome | None:
    ports = rdma_ports()
    is_up = {port["name"]: port["active"] for port in ports}
    is_up |= {name: x.isup for name, x in psutil.net_if_stats().items()}
    found = world.gather({"is_up": is_up, "left_out": choose(ports).left_out})
    return None if world.rank else Outcome(details=dict(zip(world.hosts, found, strict=True)))

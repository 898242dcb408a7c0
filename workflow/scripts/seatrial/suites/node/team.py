"""One process for each GPU of a case's nodes, joined through torch.distributed.

A case has one rank on each node, which starts that node's members. So a plan need not know how
many GPUs a node has.
"""

import os
import pickle
import re
import socket
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import distributed
from torch._C._distributed_c10d import TCPStore
from torch.multiprocessing.spawn import ProcessException, spawn

from seatrial.core import machine
from seatrial.core.benchmark import Job
from seatrial.core.errors import SeatrialError
from seatrial.core.handover import Handover
from seatrial.core.result import Outcome
from seatrial.suites.node import sysfs
from seatrial.suites.node.devices import Device, node_devices
from seatrial.suites.node.in_turn import working_on
from seatrial.suites.node.sheet import Sheet, outcome_of

if TYPE_CHECKING:
    from seatrial.core.world import World

T = TypeVar("T")
_ON_A_CPU = 2  # members, where a lone node has no GPU
# Newer releases of torch renamed these.
all_gather = getattr(distributed, "all_gather_single", distributed.all_gather_into_tensor)
reduce_scatter = getattr(distributed, "reduce_scatter_single", distributed.reduce_scatter_tensor)


@dataclass(frozen=True)
class Member:
    device: Device
    rank: int
    ranks: int
    own: Sheet  # of its device
    joint: Sheet  # of the whole team. Every member fills it alike, and rank 0's is kept.

    def from_all(self, value: T) -> list[T]:
        values: list[T] = [value] * self.ranks
        distributed.all_gather_object(values, value)
        return values


@dataclass(frozen=True)
class _Orders:
    work: Callable[[Member, Any], None]
    settings: Any
    node: str
    nodes: tuple[str, ...]
    devices: list[Device]
    first_rank: int
    ranks: int
    store: tuple[str, int]
    threads: int
    load: str
    folder: Path


def run(
    job: Job,
    world: "World | None",
    work: Callable[[Member, T], None],
    settings: T,
    load: str = "",
) -> Outcome | None:
    """Without a world, on this node alone."""

    def from_nodes(value: Any) -> list[Any]:
        return world.allgather(value) if world else [value]

    (devices, warnings), place = node_devices(), world.rank if world else 0
    nodes, kinds = zip(*from_nodes((job.node, devices[0].kind)), strict=True)
    if len(set(kinds)) > 1:
        which = {kind: node for node, kind in zip(nodes, kinds, strict=True)}
        raise SeatrialError(f"Its nodes compute on different kinds of device: {which}.")
    if len(nodes) == 1 and not devices[0].is_gpu:
        devices *= _ON_A_CPU
    counts = from_nodes(len(devices))
    if sum(counts) < 2:
        return Outcome.not_run(f"{job.node} has one GPU, and this needs two or more.")

    host = socket.gethostname() if len(nodes) > 1 else "127.0.0.1"
    server = None if place else TCPStore(host, 0, None, True, wait_for_workers=False)
    store = from_nodes((host, server and server.port))[0]
    threads = max(1, torch.get_num_threads() // len(devices))
    with tempfile.TemporaryDirectory(prefix="seatrial-") as folder:
        ranks = sum(counts[:place]), sum(counts)
        orders = _Orders(
            work, settings, job.node, nodes, devices, *ranks, store, threads, load, Path(folder)
        )
        sheets = _start(orders)
    everyone = from_nodes((sheets, warnings))
    if place:
        return None
    return outcome_of(
        [sheet for sheets, _ in everyone for sheet in sheets],
        [warning for _, warnings in everyone for warning in warnings],
    )


def _start(orders: _Orders) -> list[Sheet]:
    count, folder = len(orders.devices), orders.folder
    try:
        spawn(_serve, (orders,), count)  # type: ignore[no-untyped-call]
    except ProcessException as error:
        if failure := Handover(folder).failure():
            raise SeatrialError(failure.cause, failure.defect) from None
        part = orders.devices[error.error_index].part
        ending = (
            f"The process on {part} of {orders.node} ended: {str(error).strip().splitlines()[-1]}"
        )
        raise SeatrialError(ending) from None
    return [x for index in range(count) for x in pickle.loads((folder / str(index)).read_bytes())]


def _serve(index: int, orders: _Orders) -> None:
    device, rank, log = orders.devices[index], orders.first_rank + index, f"{index}.log"
    os.environ |= {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_FILE": str(orders.folder / log)}
    os.environ["NCCL_DEBUG_SUBSYS"] = "INIT"
    if len(orders.nodes) == 1:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    if device.is_gpu and (
        near := sysfs.numa_cpus().get(sysfs.numa_node(sysfs.PCI / device.bus_id))
    ):
        os.sched_setaffinity(0, near)
    torch.set_num_threads(orders.threads)
    model = device.model if device.is_gpu else f"CPU ({machine.cpu_model()})"
    joint = Sheet(orders.node if len(orders.nodes) == 1 else "")
    joint.conditions = {"device": model, "ranks": orders.ranks, "nodes": len(orders.nodes)}
    try:
        with working_on(device, orders.node, orders.load) as own:
            distributed.init_process_group(
                "nccl" if device.is_gpu else "gloo",
                store=TCPStore(*orders.store),
                rank=rank,
                world_size=orders.ranks,
                device_id=device.handle if device.is_gpu else None,
            )
            member = Member(device, rank, orders.ranks, own, joint)
            orders.work(member, orders.settings)
            said = sysfs.text(orders.folder / log) or ""
            ways = member.from_all(transports(said) if device.is_gpu else {"TCP (gloo)"})
            distributed.destroy_process_group()
    except SeatrialError as error:
        Handover(orders.folder).fail(str(error), error.defect)
        os._exit(1)  # An orderly exit would wait for the others.
    _name_transport(joint, set().union(*ways))
    (orders.folder / str(index)).write_bytes(pickle.dumps([own] if rank else [joint, own]))


def transports(log: str) -> set[str]:
    """From the lines in which NCCL or RCCL says how it has connected each channel."""
    ways = re.findall(r" via (P2P|SHM|NET/[A-Za-z][\w ]*?(?=/))(\S*)", log)
    return {way + " with GPUDirect" * ("GDRDMA" in rest) for way, rest in ways}


def _name_transport(joint: Sheet, ways: set[str]) -> None:
    named = {"transport": ", ".join(sorted(ways)) or "unknown"}
    joint.measurements = [
        m.model_copy(update={"conditions": m.conditions | named}) for m in joint.measurements
    ]
    if "NET/Socket" in ways and any(port["active"] for port in machine.rdma_ports()):
        joint.warnings.append("The GPUs talked over TCP, though there are active RDMA adapters.")

"""The step for one rail: with a rank on each node, measure the pairs and name the culprits."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np
from ClusterShell.RangeSet import RangeSet

from seatrial.core.benchmark import Job
from seatrial.core.config.hosts import fold
from seatrial.core.execution.world import World, library
from seatrial.core.result import Check, Conditions, Measurement, Outcome, require
from seatrial.core.system import machine, ports, sysfs
from seatrial.core.system.rail_choice import gpu_of_each
from seatrial.suites.mpi import gpu
from seatrial.suites.mpi.buffers import Allocator, whole_pages
from seatrial.suites.mpi.links import rounds
from seatrial.suites.mpi.links.cases import is_port
from seatrial.suites.mpi.links.diagnosis import METRICS, Culprit, Diagnosis, Metric
from seatrial.suites.mpi.links.pair_test import LATENCY_BYTES, PairTests
from seatrial.suites.mpi.placement import Placement, observe
from seatrial.suites.mpi.specs import Links

_UNITS = {"bandwidth": "B/s", "latency": "us"}
_SPARE_S, _SPARE_ROUNDS = 120, 3
_MANY_LINKS = 8


def measure(job: Job, world: World) -> Outcome | None:
    links = job.spec.settings_as(Links)
    rail = "".join(links.rails)
    active = [port["name"] for port in ports.rails(ports.rdma_ports()) if port["active"]]
    if near := rail or "".join(active[:1]):
        _bind_near(near)
    allocate: Allocator = whole_pages
    gpus = []
    if links.buffers == "gpu":
        bus_id = _gpu_next_to(near)
        reason = gpu.why_unavailable(world.host) or gpu.why_hidden(world.host, bus_id)
        if reasons := [x for x in world.comm.allgather(reason) if x]:
            return Outcome.not_run(reasons[0])
        allocate, bus_id = gpu.claim_on_bus(bus_id)
        gpus = world.gather(bus_id)
    placement = observe(world.comm, world.host)
    tests = PairTests(world, links.size_bytes, job.spec.scale or "full", allocate)
    if world.rank:
        tests.follow()
        return None
    checks = [_on_its_rail(placement, rail)] if rail else []
    shared_cpus = list(placement.shared_cpus())
    diagnosis = Diagnosis(world.size, tests.measure)
    schedule = list(rounds.of(world.size, links.mode))
    start = time.monotonic()
    for done, pairs in enumerate(schedule):
        if done % 32 == 0:
            print(f"round {done + 1} of {len(schedule)}", flush=True)
        diagnosis.survey([pairs])
    # Measuring suspects alone holds up all the nodes, and must leave time to store the result.
    round_s = (time.monotonic() - start) / len(schedule)
    diagnosis.deadline = time.monotonic() + _SPARE_S + _SPARE_ROUNDS * world.size * round_s
    diagnosis.judge(["bandwidth"] if shared_cpus else METRICS)  # Sharing a CPU adds to latency.
    tests.end()

    conditions = {"engine": "native", **placement.conditions} | ({"buffers": "gpu"} if gpus else {})
    caveats = _caveats(diagnosis, world.hosts, cpus_shared=bool(shared_cpus))
    evidence = "every byte, after the last timed call in each direction of each pair"
    return Outcome(
        checks=(*checks, Check(name="the output is right", evidence=evidence)),
        warnings=(*shared_cpus, *placement.tcp_fallback(), *caveats),
        measurements=tuple(_medians(diagnosis, world.hosts, rail, links, conditions)),
        details={
            "findings": [_finding(x, world.hosts, rail) for x in diagnosis.culprits],
            "rail": {
                "name": rail,
                "nodes": world.hosts,
                "rounds": len(schedule),
                "suspects_cleared": diagnosis.cleared,
                "suspects_untried": diagnosis.unconfirmed,
                "pairs": _pairs_text(diagnosis),
                **({"gpus": gpus} if gpus else {}),  # the bus id on each node
            },
        },
    )


def _gpu_next_to(rail: str) -> str:
    """Its bus id. Empty for a network interface, as TCP goes through host memory from any GPU."""
    every = ports.rdma_ports()
    by_rail = gpu_of_each(ports.rails(every, [rail])) | gpu_of_each(ports.rails(every))
    return by_rail.get(rail, "")


def _bind_near(rail: str) -> None:
    """Run on the CPUs near the adapter: from the other socket, a healthy one would look slow."""
    folder = f"infiniband/{rail.split('/')[0]}" if is_port(rail) else f"net/{rail}"
    listed = sysfs.text(Path("/sys/class", folder, "device/local_cpulist"))  # None if it is virtual
    if near := machine.usable_cpus() & {*RangeSet(listed or None).intiter()}:
        os.sched_setaffinity(0, near)


def _on_its_rail(placement: Placement, rail: str) -> Check:
    """A library may ignore the variables that name the rail."""
    route = "RDMA" if is_port(rail) else "TCP", rail
    strays = {
        info.host: " and ".join(f"{kind} on {name}" for kind, name in placement.routes(rank))
        for rank, info in enumerate(placement.ranks)
        if not placement.used_route(rank, route)
    }
    evidence = f"each node received a probe over {rail}"
    if strays:
        instead = next(iter(strays.values())) or "a route that has no counter"
        evidence = f"{library()} did not keep to {rail} on {fold(strays)}; it used {instead}."
    return require(not strays, "the rail carried the messages", evidence)


def _caveats(diagnosis: Diagnosis, hosts: tuple[str, ...], *, cpus_shared: bool) -> Iterator[str]:
    if cpus_shared:
        yield "Only bandwidth was judged, because the ranks shared CPUs."
    if diagnosis.count < 3:
        yield "With only two nodes there are no peers to compare with, so neither can be blamed."
    if lone := diagnosis.lone - {x.nodes[0] for x in diagnosis.culprits if len(x.nodes) == 1}:
        yield (
            f"{fold(hosts[x] for x in lone)}: as slow to every peer as other nodes are across "
            "switches. That is a fault only if it shares its switch with a healthy node."
        )
    if sum(len(x.nodes) == 2 for x in diagnosis.culprits) >= _MANY_LINKS:
        yield "So many slow links probably share a cable between two switches; see the heat map."
    if diagnosis.unconfirmed:
        yield (
            f"There was no time to measure {diagnosis.unconfirmed:,} suspects again. So many "
            "point to congestion or to a fault in a switch; see the heat map."
        )


def _value(metric: Metric, speed: float) -> float:
    return float(speed if metric == "bandwidth" else 1e6 / speed)


def _finding(culprit: Culprit, hosts: tuple[str, ...], rail: str) -> dict[str, Any]:
    return {
        "kind": "node" if len(culprit.nodes) == 1 else "link",
        "nodes": [hosts[index] for index in culprit.nodes],
        "rail": rail,
        "metric": culprit.metric,
        "unit": _UNITS[culprit.metric],
        "value": _value(culprit.metric, culprit.speed),
        "healthy": _value(culprit.metric, culprit.healthy_speed),
    }


def _medians(
    diagnosis: Diagnosis, hosts: tuple[str, ...], rail: str, links: Links, shared: Conditions
) -> Iterator[Measurement]:
    for metric, speeds in diagnosis.speeds.items():
        size_bytes = links.size_bytes if metric == "bandwidth" else LATENCY_BYTES
        for host, row in zip(hosts, speeds, strict=True):
            yield Measurement(
                metric=f"{links.prefix}median_{metric}",
                # The high median: among three nodes, one slow node must not make all look slow.
                value=float(_value(metric, median_high(row[row > 0]))),
                unit=_UNITS[metric],
                better="higher" if metric == "bandwidth" else "lower",
                node=host,
                part=rail,
                conditions=shared | {"size_bytes": size_bytes},
            )


def _pairs_text(diagnosis: Diagnosis) -> str:
    """A line for each pair: two indices into the list of nodes, microseconds, and bytes a second.

    A thousand nodes have half a million pairs, which are too many for measurements.
    """
    rates, bandwidths = diagnosis.speeds["latency"], diagnosis.speeds["bandwidth"]
    return "".join(
        f"{a} {b} {1e6 / rates[a, b]:.4g} {bandwidths[a, b]:.4g}\n"
        for a, b in np.argwhere(np.triu(bandwidths)).tolist()
    )

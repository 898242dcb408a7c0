"""Performance outliers as findings: parts, nodes and racks that trail their healthy peers."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from seatrial.analysis.findings import Finding, on_parts, remedy_for, with_readings
from seatrial.analysis.noise import as_share
from seatrial.analysis.parts import dragging_nodes
from seatrial.analysis.peers import Peers
from seatrial.analysis.screening import SERIOUS, Rules, SlowRack, screen
from seatrial.analysis.series import Series
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import format_quantity
from seatrial.core.groups import grouped
from seatrial.core.health import Remedy


class _Slow(NamedTuple):
    """One measurement of a suspect."""

    is_confirmed: bool
    loss: float
    series: Series
    position: int


class Outliers(NamedTuple):
    findings: list[Finding]
    compared: int  # measurements
    nodes: set[str]  # that had peers
    alone: list[Peers]  # too few to compare


def outliers(listed: Iterable[Peers], rules: Rules) -> Outliers:
    """One finding for each node and family of cases, about its worst measurement."""
    every = {peers: peers.pool() for peers in listed}
    pools = {peers: pool for peers, pool in every.items() if pool}
    by_loss = sorted(screen(list(pools.values()), rules), key=lambda rack: rack.loss)
    racks = {rack.name: rack for rack in by_loss}.values()  # each in its worst benchmark
    slow = [
        _Slow(bool(pool.confirmed[x]), float(pool.losses[x]), *peers.at(x))
        for peers, pool in pools.items()
        for x in np.flatnonzero(pool.suspect).tolist()
    ]
    by_case = grouped(slow, lambda x: ((at := x.series.locations[x.position]).node, at.spec.folder))
    families = {(pool.kind, pool.family): pool for pool in pools.values()}
    return Outliers(
        [*map(_of_rack, racks), *map(_of_node, by_case.values())],
        compared=sum(len(pool.speeds) for pool in pools.values()),
        nodes={x.node for pool in families.values() for x in pool.locations},
        alone=[peers for peers, pool in every.items() if not pool],
    )


def _of_node(slow: Sequence[_Slow]) -> Finding:
    is_confirmed, loss, series, index = max(slow, key=lambda x: x[:2])
    location, evidence = series.locations[index], series.evidence(index)
    usual = evidence.value * math.exp(series.sign * loss)
    text = f"{location.part} {series.name} is {format_quantity(evidence.value, series.unit)}"
    if evidence.value > 0:
        text += f", {abs(evidence.value / usual - 1):.0%} worse than the usual "
        text += format_quantity(usual, series.unit)
    text = with_readings(text.strip(), evidence)
    parts = sorted({x.series.locations[x.position].part for x in slow})
    if len(slow) > 1:
        text += f"; {len(slow):,} measurements are worse"
        text += on_parts(parts)
    part = location.part if len(parts) == 1 else ""
    remedy: Remedy = "watch" if series.is_repeated(index) else "measure again"
    return Finding(
        *("outlier", location.node, text, location.spec.folder),
        remedy=remedy_for(part) if is_confirmed else remedy,
        part=part,
        is_confirmed=is_confirmed,
        is_serious=is_confirmed and loss >= SERIOUS,
        evidence=evidence,
        loss=as_share(loss),
        to_repeat=(location.spec.folder,),
    )


def _of_rack(rack: SlowRack) -> Finding:
    spec, loss = rack.pool.locations[0].spec, as_share(rack.loss)
    return Finding(
        "rack",
        "",
        f"rack {rack.name} ({fold(rack.nodes)}) is {loss:.0%} slower than the healthy ones",
        spec.family_folder,
        "check cooling and power",
        part=f"rack {rack.name}",
        ends=tuple(rack.nodes),
        is_serious=rack.loss >= SERIOUS,
        loss=loss,
    )


def of_collectives(listed: Sequence[Series]) -> Iterator[Finding]:
    """Each of its two groups is a reading of the node, so that they confirm each other."""
    for node, (series, loss, cases) in dragging_nodes(listed).items():
        yield Finding(
            "outlier",
            node,
            f"{series.metric} was {loss:.0%} slow, or more, in every group that held {node}",
            f"node/{series.family}",
            "check the cable",
            is_confirmed=True,
            is_serious=loss >= as_share(SERIOUS),
            loss=loss,
            to_repeat=cases,
        )

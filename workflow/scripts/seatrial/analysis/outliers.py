"""Performance outliers as findings: parts, nodes and racks that trail their healthy peers."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from seatrial.analysis.findings import Finding, many_times, on_parts, remedy_for, with_readings
from seatrial.analysis.noise import as_share, explains
from seatrial.analysis.peers import Peers
from seatrial.analysis.screening import SERIOUS, Rules, SlowRack, SlowSlot, screen
from seatrial.analysis.series import Series
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import format_beside, format_share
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
    alone: list[Peers]  # too few to compare


def outliers(listed: Iterable[Peers], rules: Rules, allowed: Sequence[float] = ()) -> Outliers:
    """One finding for each node and family of cases, about its worst measurement.

    `allowed` holds the losses that criteria allow, and only decides how many digits a text has.
    """
    every = {peers: peers.pool() for peers in listed}
    pools = {peers: pool for peers, pool in every.items() if pool}
    slow_racks, slots = screen(list(pools.values()), rules)
    by_loss = sorted(slow_racks, key=lambda rack: rack.loss)
    racks = {rack.name: rack for rack in by_loss}.values()  # each in its worst benchmark
    slow = [
        _Slow(bool(pool.confirmed[x]), float(pool.losses[x]), *peers.at(x))
        for peers, pool in pools.items()
        for x in np.flatnonzero(pool.suspect).tolist()
    ]
    by_case = grouped(slow, lambda x: ((at := x.series.locations[x.position]).node, at.spec.folder))
    return Outliers(
        [
            *map(_of_rack, racks),
            *(_of_node(own, allowed) for own in by_case.values()),
            *map(_of_slot, slots),
        ],
        compared=sum(len(pool.speeds) for pool in pools.values()),
        alone=[peers for peers, pool in every.items() if not pool],
    )


def _of_node(slow: Sequence[_Slow], allowed: Sequence[float]) -> Finding:
    is_confirmed, loss, series, index = max(slow, key=lambda x: x[:2])
    location, evidence = series.locations[index], series.evidence(index)
    usual = evidence.value * math.exp(series.sign * loss)
    value, of_peers = format_beside(evidence.value, usual, series.unit)
    text = f"{location.part} {series.name} is {value}"
    if evidence.value > 0:
        worse = format_share(abs(evidence.value / usual - 1), *allowed)
        worse = many_times(evidence.value, usual) or f"{worse} worse than"
        text += f", {worse} the usual {of_peers}"
    text = with_readings(text.strip(), evidence)
    parts = sorted({x.series.locations[x.position].part for x in slow} - {""})
    if len(slow) > 1:
        text += f"; {len(slow):,} measurements are worse"
        text += on_parts(parts)
    part = parts[0] if len(parts) == 1 else ""
    if part and not location.part:  # The worst is a measurement of the whole node.
        text += f", among them that of {part}"
        of_part = max(x.loss for x in slow if x.series.locations[x.position].part)
        if not explains(of_part, loss):
            text, part = f"{text}, which is not slow enough to be the cause", ""
    remedy: Remedy = "watch" if series.is_repeated(index) else "measure again"
    return Finding(
        *("outlier", location.node, text, location.spec.folder),
        remedy=remedy_for(part) if is_confirmed else remedy,
        part=part,
        parts=tuple(parts),
        is_confirmed=is_confirmed,
        is_serious=is_confirmed and loss >= SERIOUS,
        evidence=evidence,
        loss=as_share(loss),
        to_repeat=(location.spec.folder,),
        expected=usual if evidence.value > 0 else None,
        expected_is="the median of healthy peers",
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


def _of_slot(slot: SlowSlot) -> Finding:
    text = (
        f"{slot.name} is up to {as_share(slot.loss):.0%} slower than the other slots in nearly "
        "every node, which is a fault unless the board is built so"
    )
    family = slot.pool.locations[0].spec.family_folder
    return Finding("outlier", "", text, family, "check the set-up", slot.name)

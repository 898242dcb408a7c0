"""The burn-in in words and tables, which are the same in every form of the report."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from seatrial.analysis.burn_in.record import BurnIn
from seatrial.core.burn_in import QUANTITIES
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted, format_quantity, format_seconds
from seatrial.core.groups import grouped

_HOUR_S = 3600


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[tuple[str, ...]]


def format_time(seconds: float) -> str:
    """A burn-in is counted in hours, also if it takes weeks."""
    if seconds < _HOUR_S:
        return format_seconds(seconds)
    return f"{round(seconds / _HOUR_S, 1):,g} h"


def under_load(burn_in: BurnIn) -> str:
    times_s = [x.loaded_s for x in burn_in.hours.values()]
    least, most = format_time(min(times_s)), format_time(max(times_s))
    return least if least == most else f"{least} to {most}"


def progress(burn_in: BurnIn) -> str:
    return (
        f"{burn_in.finished:,} of {counted(burn_in.segments, 'segment')} done, and each node "
        f"{under_load(burn_in)} under load of {format_time(burn_in.asked_s)}"
    )


def hours(burn_in: BurnIn) -> str:
    nodes = counted(len(burn_in.hours), "node")
    return f"The burn-in kept {nodes} under load for {under_load(burn_in)}."


def of_hours(burn_in: BurnIn) -> Table:
    """Nodes that fared alike share a row. Those with the fewest hours come first."""

    def row(node: str) -> tuple[str, ...]:
        x, lacking_s = burn_in.hours[node], burn_in.lacking_s(node)
        state = "short" if burn_in.missing_s(node) else "in progress" if lacking_s else "complete"
        notes = [f"Lost at {loss.time:%Y-%m-%d %H:%M:%S} UTC." for loss in x.losses[-3:]]
        notes += ["Counted since its repair."] if node in burn_in.repaired else []
        notes += [x.absence] if x.absence and lacking_s else []
        if x.coverage is not None:
            share = f"{x.coverage:.0%}" if x.coverage >= 0.01 else "under 1%"
            notes.append(f"The patterns covered {share} of the memory.")
        return format_time(x.loaded_s), format_time(burn_in.asked_s), state, " ".join(notes)

    alike = grouped(sorted(burn_in.hours, key=lambda x: burn_in.hours[x].loaded_s), row)
    rows = [(fold(nodes), *cells) for cells, nodes in alike.items()]
    return Table(
        "Burn-in: time under load", ["Nodes", "Under load", "Asked", "State", "Notes"], rows
    )


def of_interference(burn_in: BurnIn) -> Table:
    rows: list[tuple[str, ...]] = []
    for kind, name, timeline in burn_in.measured():
        quantity, shares = QUANTITIES[name], timeline.shares
        if not (known := ~np.isnan(shares)).any():
            continue
        alone, beside = (float(np.mean(x[known])) for x in (timeline.alone, timeline.beside))
        lowest = ""
        if quantity.per_device and known.sum() > 1:
            where = " ".join(timeline.rows[np.nanargmin(shares)])
            lowest = f"{format_quantity(100 * np.nanmin(shares), '%')} on {where}"
        rates = (format_quantity(x, quantity.unit) for x in (alone, beside))
        share = format_quantity(100 * beside / alone, "%")
        rows.append((quantity.title, str(kind), *rates, share, lowest))
    headings = ["Load", "Device", "Alone", "Beside the others", "Share", "Lowest share"]
    return Table("Burn-in: interference", headings, rows)


def tables(burn_in: BurnIn) -> Iterator[Table]:
    if burn_in:
        yield of_hours(burn_in)
        yield of_interference(burn_in)

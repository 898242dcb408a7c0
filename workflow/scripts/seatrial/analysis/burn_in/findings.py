"""The burn-in's findings: one for each node and cause, however many segments show it.

Their source is the suite and no segment, so that an id stays while segments are added. `about`
holds what has to end a waiver: a repair, another part, or a fault that has grown serious.
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from seatrial.analysis.burn_in import trends
from seatrial.analysis.burn_in.episodes import BRIEF_S, SHORT_S
from seatrial.analysis.burn_in.record import BurnIn, Rise
from seatrial.analysis.burn_in.tables import format_time
from seatrial.analysis.burn_in.trends import Trend
from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.family import LEAST_PEERS
from seatrial.analysis.findings import Finding, remedy_for, tolerances
from seatrial.analysis.noise import as_loss, as_share
from seatrial.analysis.screening import GROSS, SERIOUS
from seatrial.analysis.series import Matched, Series
from seatrial.core.burn_in import QUANTITIES, SUITE
from seatrial.core.config.hosts import fold
from seatrial.core.config.quantities import share
from seatrial.core.config.units import counted, format_number, format_quantity, format_share
from seatrial.core.faults import Evidence
from seatrial.core.groups import grouped
from seatrial.core.health import Remedy

_MOST_COUNTERS_NAMED = 3


class Found(NamedTuple):
    slow: list[Finding]  # which a criterion against the fleet may turn into its own
    others: list[Finding]
    remarks: list[str]


class Compared(NamedTuple):
    findings: list[Finding]
    compared: int  # measurements
    lone: set[str]  # nodes with too few peers


def of_burn_in(results: CampaignResults, known: Iterable[Finding] = ()) -> Found:
    """`known` holds the recorded faults and the warnings, which these findings do not repeat."""
    burn_in, plan = results.burn_in, results.plan
    least = as_loss(share(plan.acceptance.outliers.least_effect))
    parts, fleets = _trends(burn_in, least)
    hot = (x for x in parts if x.name == "temperature")
    others = [
        *(_of_heat(own) for own in grouped(hot, lambda x: x.node).values()),
        *_of_errors(burn_in, known),
        *_of_hours(burn_in),
    ]
    remarks = [_about_the_fleet(x) for x in fleets if not _is_a_fall(x)]
    falls = grouped(filter(_is_a_fall, fleets), lambda x: (x.kind, x.name.partition("_")[0]))
    others += [_of_a_fall(max(own, key=lambda x: x.episode.loss)) for own in falls.values()]
    slow = _by_rack(_slow(burn_in, parts, tolerances(plan.acceptance)), plan.racks)
    return Found(slow, [_of_this_hardware(burn_in, x) for x in others], remarks)


def against_the_fleet(results: CampaignResults, matched: Matched, within: float) -> Compared:
    """For a criterion that matched these measurements, of any suite."""
    own = [x for x in matched if x.suite == SUITE and x.locations[0].node]
    named = {(x.metric, x.locations[index].node) for x in own for index in matched[x]}
    if not named:
        return Compared([], 0, set())
    parts, _ = _trends(results.burn_in, as_loss(within), is_a_limit=True)
    parts = [x for x in parts if (f"{x.name}_rate", x.node) in named or x.name == "temperature"]
    lone = {node for nodes in map(_nodes, own) if len(nodes) < LEAST_PEERS for node in nodes}
    compared = sum(len(matched[x]) for x in own if len(_nodes(x)) >= LEAST_PEERS)
    if results.burn_in.asked_s < BRIEF_S:  # Only a gross loss can show in so little time.
        compared = 0
    return Compared(_slow(results.burn_in, parts, [within]), compared, lone)


def _nodes(series: Series) -> set[str]:
    return {location.node for location in series.locations}


def over_segments(burn_in: BurnIn, warnings: Iterable[Finding]) -> Iterator[Finding]:
    """The segments' own warnings, with lasting ids, and without those about a counter that rose."""
    for x in warnings:
        if not x.source.startswith(f"{SUITE}/"):
            yield x
        elif (x.node, x.part, x.about) not in burn_in.repeated:
            yield _of_this_hardware(burn_in, replace(x, source=SUITE))


def _trends(
    burn_in: BurnIn, least: float, *, is_a_limit: bool = False
) -> tuple[list[Trend], list[Trend]]:
    """Those of parts, and those of fleets. A fleet of one node is that node."""
    parts, fleets = list(trends.of_parts(burn_in, least, is_a_limit=is_a_limit)), []
    for x in trends.of_fleets(burn_in, least):
        is_alone = len({node for node, _ in burn_in.timelines[x.kind, x.name].rows}) == 1
        if is_alone and QUANTITIES[x.name].per_device and _is_a_fall(x):
            parts.append(x._replace(node=x.nodes[0]))
        else:
            fleets.append(x)
    return parts, fleets


def _of_this_hardware(burn_in: BurnIn, finding: Finding) -> Finding:
    return replace(finding, about=f"{finding.about} {burn_in.repaired.get(finding.node)}")


def _slow(burn_in: BurnIn, parts: Sequence[Trend], allowed: Sequence[float]) -> list[Finding]:
    hot = {(x.node, x.part) for x in parts if x.name == "temperature"}
    rates = (x for x in parts if QUANTITIES[x.name].is_rate)
    by_node = grouped(rates, lambda x: x.node).values()
    # A node that is slow in itself is slow to read and write, too.
    own = ([x for x in listed if x.name in ("products", "memory")] or listed for listed in by_node)
    return [_of_this_hardware(burn_in, _of_a_slow_node(x, hot, allowed)) for x in own]


def _is_confirmed(trend: Trend) -> bool:
    """Ten minutes hold more readings than a suspect of any other benchmark is given."""
    x = trend.episode
    is_always = x.from_the_start and x.to_the_end and x.seconds >= BRIEF_S
    return x.seconds >= SHORT_S or is_always or (x.loss >= GROSS and x.to_the_end)


def _parts(listed: Iterable[Trend]) -> tuple[str, ...]:
    return tuple(sorted({x.part for x in listed} - {""}))


def _of_a_slow_node(
    listed: Sequence[Trend], hot: Collection[tuple[str, str]], allowed: Sequence[float]
) -> Finding:
    worst = max(listed, key=lambda x: (_is_confirmed(x), x.episode.loss))
    quantity, loss, parts = QUANTITIES[worst.name], worst.episode.loss, _parts(listed)
    is_confirmed = _is_confirmed(worst) and quantity.per_device
    usual = format_quantity(worst.usual, quantity.unit)
    than = f"its earlier {usual}" if worst.nodes else f"the fleet's {usual}"
    what = f"{quantity.title} on {worst.part}" if worst.part else quantity.title
    text = f"{what} ran {format_share(as_share(loss), *allowed)} slower than {than}, {worst.when}"
    if others := sorted({QUANTITIES[x.name].title for x in listed} - {quantity.title}):
        text += f"; so did {' and '.join(others)}"
    if parts[1:]:
        text += f"; {fold(parts)} are slow"
    part = parts[0] if len(parts) == 1 else ""
    remedy: Remedy = remedy_for(part) if is_confirmed else "watch"
    if is_confirmed and any((x.node, x.part) in hot for x in listed):
        remedy = "check cooling and power"
    is_serious = is_confirmed and loss >= SERIOUS
    return Finding(
        *("outlier", worst.node, text, SUITE, remedy, part),
        parts=parts,
        is_confirmed=is_confirmed,
        is_serious=is_serious,
        loss=as_share(loss),
        about=f"slow {parts} {is_serious}",
        expected=worst.usual,
        expected_is="its earlier rate" if worst.nodes else "the fleet's rate",
        measured=Evidence(
            case=SUITE,
            name=quantity.title,
            node=worst.node,
            part=worst.part,
            unit=quantity.unit,
            value=worst.usual * (1 - as_share(loss)),
        ),
    )


def _by_rack(slow: list[Finding], racks: Mapping[str, Sequence[str]]) -> list[Finding]:
    """If all nodes of a rack are slow, the evidence singles out none of them."""
    by_node = {x.node: x for x in slow}
    for name, nodes in racks.items():
        if len(nodes) < LEAST_PEERS or not all(x in by_node and not by_node[x].part for x in nodes):
            continue
        own = sorted((by_node.pop(node) for node in nodes), key=lambda x: x.loss)
        usual = own[len(own) // 2]
        by_node[f"rack {name}"] = Finding(
            "rack",
            "",
            f"All nodes of rack {name} ({fold(nodes)}) are slow. On {usual.node}, {usual.text}",
            *(SUITE, "check cooling and power", f"rack {name}", tuple(nodes)),
            is_serious=any(x.is_serious for x in own),
            loss=usual.loss,
            about=usual.about,
        )
    return list(by_node.values())


def _of_heat(listed: Sequence[Trend]) -> Finding:
    worst, parts = max(listed, key=lambda x: x.episode.loss), _parts(listed)
    than = f"its earlier {worst.usual:.0f}" if worst.nodes else f"the fleet's {worst.usual:.0f}"
    text = f"{worst.part} ran {worst.episode.loss:.0f} °C hotter than {than} °C, {worst.when}"
    if parts[1:]:
        text += f"; {fold(parts)} are hot"
    return Finding(
        *("health", worst.node, text, SUITE, "check cooling and power"),
        part=parts[0] if len(parts) == 1 else "",
        parts=parts,
        about=f"hot {parts}",
    )


def _is_a_fall(trend: Trend) -> bool:
    """Otherwise the fleet began at the lower level, and has only become better."""
    return not trend.episode.from_the_start or trend.episode.times > 1


def _about_the_fleet(trend: Trend) -> str:
    quantity, loss = QUANTITIES[trend.name], trend.episode.loss
    usual = format_quantity(trend.usual, quantity.unit)
    what = f"{quantity.title} ran {as_share(loss):.0%} slower"
    if not quantity.is_rate:
        what = f"the GPUs ran {loss:.0f} °C hotter"
    where = f"On all nodes under load ({trend.kind})"
    return f"{where}, {what} than their {usual} at other times of the burn-in, {trend.when}."


def _of_a_fall(trend: Trend) -> Finding:
    """Others may use the storage, so that never stands in the way."""
    least = {"products": SERIOUS, "memory": SERIOUS, "collectives": GROSS}.get(trend.name, math.inf)
    is_serious = trend.episode.seconds >= SHORT_S and trend.episode.loss >= least
    remedy: Remedy = "check cooling and power" if QUANTITIES[trend.name].per_device else "watch"
    return Finding(
        *("burn-in", "", _about_the_fleet(trend), SUITE),
        remedy="run nccl-search" if trend.name == "collectives" else remedy,
        part=trend.name.partition("_")[0],
        is_serious=is_serious,
        about=f"{trend.kind} {is_serious}",
    )


def _rise(rise: Rise) -> str:
    x = rise.total
    text = f"{x.part} counted {format_number(x.count)} {x.counter}".strip()
    first, last = (f"{time:%Y-%m-%d %H:%M:%S} UTC" for time in (x.first, x.last))
    text += f" at {first}" if first == last else f" from {first} to {last}"
    if rise.segments > 1:
        text += f", in {rise.segments:,} segments"
    if rise.last_count >= 2 * rise.first_count:
        text += f", rising from {rise.first_count:,} to {rise.last_count:,} a segment"
    return text


def _of_errors(burn_in: BurnIn, known: Iterable[Finding]) -> Iterator[Finding]:
    """Without the errors that have a finding of their own. Ten times as many end a waiver."""
    of_the_burn_in = (x for x in known if any(y.startswith(SUITE) for y in (x.source, *x.found_by)))
    by_part = grouped(of_the_burn_in, lambda x: (x.node, x.part))

    def is_known(rise: Rise) -> bool:
        name = re.escape(rise.total.counter.removesuffix(" events"))  # as in "Xid 79 events"
        others = by_part.get((rise.total.node, rise.total.part), ())
        return any(re.search(rf"\b{name}\b", x.text) for x in others)

    for node, own in grouped(burn_in.rises.values(), lambda x: x.total.node).items():
        own.sort(key=lambda x: -x.total.count)
        if not (shown := [rise for rise in own if not is_known(rise)]):
            continue
        text = "; ".join(map(_rise, shown[:_MOST_COUNTERS_NAMED]))
        if more := len(shown[_MOST_COUNTERS_NAMED:]):
            text += f"; {counted(more, 'more counter')} rose"
        # Its id rests on all counters, so that a waiver holds whichever of them are shown.
        parts = tuple(sorted({x.total.part for x in own} - {""}))
        seen = sorted((x.total.part, x.total.counter, len(str(x.total.count))) for x in own)
        yield Finding(
            *("health", node, text, SUITE),
            remedy="check the cable" if "/" in shown[0].total.part else "watch",
            part=parts[0] if len(parts) == 1 else "",
            parts=tuple(sorted({x.total.part for x in shown} - {""})),
            about=f"errors {seen}",
        )


def _of_hours(burn_in: BurnIn) -> Iterator[Finding]:
    for node, x in burn_in.hours.items():
        if not (missing_s := burn_in.missing_s(node)):
            continue
        text = f"{node} was under load for {format_time(x.loaded_s)}"
        text += " since its repair" if node in burn_in.repaired else ""
        text += " so far, and will be" if x.pending_s else ", which is"
        text += f" {format_time(missing_s)} short of the {format_time(burn_in.asked_s)} asked. "
        text += f"{x.absence.rstrip('.')}. " if x.absence else ""
        text += "Once it is back, run the campaign again."
        yield Finding(
            *("short burn-in", node, text, SUITE, "measure again"),
            is_serious=True,
            about=str(x.out_since),
        )

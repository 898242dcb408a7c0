"""Criteria for every link. A thousand nodes have too many pairs for a series."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from seatrial.analysis.campaign import CaseRecord
from seatrial.analysis.findings import Finding, past, with_readings
from seatrial.analysis.limits import Judgement
from seatrial.analysis.links import Rail, is_from_gpus, rails
from seatrial.analysis.noise import Values
from seatrial.analysis.series import Location
from seatrial.core.config.quantities import convert, share
from seatrial.core.config.slips import slip
from seatrial.core.config.units import format_beside
from seatrial.core.confirmation import LATER_READINGS
from seatrial.core.faults import Evidence

_OF_HOST = {"link_bandwidth": ("B/s", "higher"), "link_latency": ("us", "lower")}
LINK_METRICS = _OF_HOST | {f"gpu_{name}": kind for name, kind in _OF_HOST.items()}
_MOST_LINKS_NAMED = 200


def hold_links(judgement: Judgement, cases: Sequence[CaseRecord], metric: str) -> None:
    """Raises ValueError if the criterion does not suit the metric."""
    criterion, (unit, better) = judgement.criterion, LINK_METRICS[metric]
    if criterion.baseline_file or criterion.where or criterion.against:
        raise ValueError(f"{metric} takes at_least, at_most, or one baseline, and no `where`.")
    if problem := slip(criterion, metric, unit, better):
        raise ValueError(problem)
    floor = convert(criterion.at_least, unit) if criterion.at_least else -np.inf
    ceiling = convert(criterion.at_most, unit) if criterion.at_most else np.inf
    if criterion.baseline and criterion.within and better == "higher":
        floor = max(floor, convert(criterion.baseline, unit) * (1 - share(criterion.within)))
    elif criterion.baseline and criterion.within:
        ceiling = min(ceiling, convert(criterion.baseline, unit) * (1 + share(criterion.within)))
    sign, least = 1 if better == "higher" else -1, np.inf
    cases = [case for case in cases if is_from_gpus(case) != (metric in _OF_HOST)]
    if not any(case.status == "measured" for case in cases):
        memory = "host" if metric in _OF_HOST else "GPU"
        judgement.unjudged = f"No links were measured from {memory} memory."
    for case in cases:
        if failed := [x["rail"] for x in case.details.get("findings", ()) if x["kind"] == "failed"]:
            judgement.unjudged = f"The links on {', '.join(failed)} could not be measured."
        later = [{x.name: x for x in rails(replace(case, result=each))} for each in case.later]
        for rail in rails(case):
            readings = _readings(rail, [x[rail.name] for x in later if rail.name in x], metric)
            values = _medians(readings)
            judgement.checked += len(values)
            judgement.judged.update(Location(case.spec, x, rail.name) for x in rail.nodes)
            if len(values) < (every := len(rail.nodes) * (len(rail.nodes) - 1) // 2):
                judgement.unjudged = (
                    f"Only {len(values):,} of {every:,} links were measured; set links: all-pairs."
                )
            if sign * (value := values[index := int(np.argmin(sign * values))]) < least:
                nearest = floor if value - floor < ceiling - value else ceiling
                least, shown = sign * value, format_beside(value, nearest, unit)[0]
                judgement.worst = f"links {metric}: {shown} between {_ends(rail, index)}"
            missed = np.flatnonzero((values < floor) | (values > ceiling))
            judgement.missed += len(missed)
            for node, index, count in _culprits(rail, missed[np.argsort(sign * values[missed])]):
                limit = floor if values[index] < floor else ceiling
                taken = readings[~np.isnan(readings[:, index]), index].tolist()
                measured = Evidence(
                    case=case.spec.folder,
                    name=metric,
                    node=node,
                    part=rail.name,
                    unit=unit,
                    value=float(values[index]),
                    readings=tuple(taken) if taken[1:] else (),
                )
                shown, how_far = past(measured.value, limit, unit)
                text = f"{metric} between {_ends(rail, index)} is {shown}, {how_far}"
                text = with_readings(text, measured, limit)
                if count > 1:
                    text += f"; {count:,} {'of its' if node else 'more'} links miss the limit"
                ends = () if node or count > 1 else tuple(rail.nodes[x] for x in rail.pairs[index])
                finding = Finding(
                    *(
                        "criterion",
                        node,
                        text,
                        case.spec.folder,
                        "check the cable",
                        rail.name,
                        ends,
                    ),
                    loss=abs(values[index] / (limit or 1) - 1),
                    to_repeat=(case.spec.folder,),
                    about=str(criterion),
                    expected=limit,
                    expected_is="the limit",
                    measured=measured,
                )
                judgement.findings.append(finding)


def _ends(rail: Rail, index: int) -> str:
    names = " and ".join(rail.nodes[end] for end in rail.pairs[index])
    return f"{names} on {rail.name}" if rail.name else names


def _readings(first: Rail, later: list[Rail], metric: str) -> Values:
    """By reading, and by the pairs of the first. A later sample may lack a pair."""
    rows = []
    for rail in (x for x in (first, *later) if x.nodes == first.nodes):
        matrix = rail.matrix(rail.bytes_per_s if "bandwidth" in metric else rail.latency_us)
        rows.append(matrix[*first.pairs.T])
    return np.array(rows)


def _medians(readings: Values) -> Values:
    if len(readings) <= len(LATER_READINGS):
        return np.asarray(readings[0])
    medians = np.median(readings, axis=0)
    return np.where(np.isnan(medians), readings[0], medians)


def _culprits(rail: Rail, missed: np.ndarray) -> Iterator[tuple[str, int, int]]:
    """Each with its worst link and its count of links. `missed` has the worst first.

    A node is to blame if all its links miss, while most other nodes' links meet the limit.
    """
    links = np.bincount(rail.pairs.ravel(), minlength=len(rail.nodes))
    misses = np.bincount(rail.pairs[missed].ravel(), minlength=len(rail.nodes))
    slow = np.flatnonzero((misses == links) & (links > 1))
    for node in slow.tolist() if len(slow) < len(rail.nodes) - 1 else ():
        own = (rail.pairs[missed] == node).any(axis=1)
        yield rail.nodes[node], int(missed[own][0]), int(misses[node])
    if len(slow) < len(rail.nodes) - 1:
        missed = missed[~np.isin(rail.pairs[missed], slow).any(axis=1)]
    for index in missed[:_MOST_LINKS_NAMED].tolist():
        yield "", index, 1
    if len(rest := missed[_MOST_LINKS_NAMED:]):
        yield "", int(rest[0]), len(rest)

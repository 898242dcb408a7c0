"""What llama-fsdp's results say together: share of peak, scaling efficiency, and who waited."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple

from seatrial.analysis.findings import Finding
from seatrial.analysis.noise import as_loss, explains
from seatrial.analysis.series import Location, Series
from seatrial.core.config.quantities import convert
from seatrial.core.config.reference import Reference, built_in
from seatrial.core.groups import grouped

if TYPE_CHECKING:  # Loading a campaign adds the series that are derived here.
    from seatrial.analysis.campaign import CampaignResults, CaseRecord

BENCHMARK = "llama-fsdp"
_MOST_LOSS = 0.99  # A time can exceed its limit by more than the whole.
_WORKLOAD = ("device", "model", "length", "batch_size", "precision")


def derived(
    listed: Iterable[Series], surveys: Mapping[str, Any], files: Sequence[Reference]
) -> list[Series]:
    """They follow from other cases and from the reference files, so no result can hold them."""
    rates = [x for x in listed if (x.benchmark, x.metric) == (BENCHMARK, "flops_per_gpu")]
    known = [x for file in (*files, built_in()) for x in file.gpus] if rates else []
    peaks = {
        node: convert(gpu.peak_bf16, "TFLOP/s")
        for gpu in reversed(known)  # The site's files decide.
        for node, survey in surveys.items()
        if gpu.peak_bf16 and gpu.is_in(survey)
    }
    alone = {
        (location.node, _workload(series)): value
        for series in rates
        for location, value in zip(series.locations, series.column, strict=True)
        if location.node
    }

    def peak(series: Series, location: Location) -> float | None:
        own = {peaks.get(node) for node in location.spec.nodes}
        return own.pop() if len(own) == 1 and series.conditions["precision"] == "bf16" else None

    def on_one_node(series: Series, location: Location) -> float | None:
        keys = [(node, _workload(series)) for node in location.spec.nodes]
        own = [alone[key] for key in keys if key in alone]
        return median(own) if own and not location.node else None

    found = (
        _as_percent(series, metric, [whole(series, x) for x in series.locations])
        for series in rates
        for metric, whole in (("share_of_peak", peak), ("scaling_efficiency", on_one_node))
    )
    return [series for series in found if series.locations]


def _workload(series: Series) -> tuple[object, ...]:
    return tuple(series.conditions[key] for key in _WORKLOAD)


def _as_percent(rates: Series, metric: str, wholes: Sequence[float | None]) -> Series:
    origin = rates.suite, rates.benchmark, rates.family
    series = Series(*origin, metric, "%", "higher", None, rates.conditions)
    for index, whole in enumerate(wholes):
        if not whole:
            continue
        if readings := rates.readings.get(index):
            series.readings[len(series.column)] = tuple(100 * x / whole for x in readings)
        series.locations.append(rates.locations[index])
        series.column.append(100 * rates.column[index] / whole)
        series.errors.extend(100 * x / whole for x in rates.errors[index : index + 1])
    return series


def _slow_ranks(
    results: "CampaignResults", findings: Iterable[Finding]
) -> dict[str, list[Finding]]:
    """By the folder of their group's case."""
    groups = {x.spec.folder for x in results.measured("node", BENCHMARK) if x.spec.nodes[1:]}
    ranks = (x for x in findings if x.source in groups and x.evidence and x.evidence.name == "pace")
    return grouped(ranks, lambda finding: finding.source)


def held_up(results: "CampaignResults", findings: Sequence[Finding]) -> dict[str, Finding]:
    """Criteria that a group missed because of one node: by id, each as a finding of that node.

    This is only how they are shown. The findings keep their ids, and still drain no node.
    """
    by_case, found = _slow_ranks(results, findings), {}
    for group in (x for x in findings if x.kind == "criterion" and not x.node):
        ranks = [x for x in by_case.get(group.source, ()) if x.is_confirmed]
        if len({x.node for x in ranks}) != 1:
            continue
        rank = max(ranks, key=lambda x: x.loss)
        if explains(as_loss(min(rank.loss, _MOST_LOSS)), as_loss(min(group.loss, _MOST_LOSS))):
            text = f"{group.text}; the group waited for {f'{rank.node} {rank.part}'.strip()}"
            found[group.id] = replace(
                group,
                node=rank.node,
                part=rank.part,
                parts=rank.parts,
                text=text,
                remedy=rank.remedy,
            )
    return found


def without_those_that_waited(results: "CampaignResults", slow: list[Finding]) -> list[Finding]:
    """A slow rank slows its whole group. Where that explains a group, only the rank is blamed."""
    by_case = _slow_ranks(results, slow)

    def replaces(rank: Finding, group: Finding) -> bool:
        """A finding never gives way to one that would leave the verdict milder."""
        is_as_grave = (
            rank.is_confirmed >= group.is_confirmed and rank.is_serious >= group.is_serious
        )
        is_due = rank.remedy == "measure again" and bool(results.plan.acceptance.confirm_s)
        return explains(as_loss(rank.loss), as_loss(group.loss)) and (is_as_grave or is_due)

    def is_explained(group: Finding) -> bool:
        return any(replaces(rank, group) for rank in by_case.get(group.source, ()))

    return [x for x in slow if x.node or not is_explained(x)]


class Row(NamedTuple):
    """The cases of one count of nodes and one workload, for the report."""

    conditions: Mapping[str, object]
    cases: int
    metrics: dict[str, Series]


def rows(listed: Iterable[Series]) -> list[Row]:
    joint = (x for x in listed if x.benchmark == BENCHMARK and "model" in x.conditions)
    found = (
        Row(own[0].conditions, len(own[0].locations), {x.metric: x for x in own})
        for own in grouped(joint, lambda x: (x.family, *x.conditions.items())).values()
    )
    return sorted(found, key=lambda row: row.metrics["throughput"].conditions["nodes"])


class WaitedFor(NamedTuple):
    pace: float
    case: str
    rank: int
    node: str
    part: str


def waited_for(cases: Iterable["CaseRecord"]) -> list[WaitedFor]:
    """The ranks that most of a case's readings name. The slowest come first."""
    return sorted(x for case in cases for x in _waited_for(case))


def _waited_for(case: "CaseRecord") -> Iterator[WaitedFor]:
    readings = [x for x in (case.result, *case.later) if x]
    parts = (part for result in readings for part in result.details.get("parts", {}).values())
    named = (x for part in parts for x in part.get("waited_for", ()))
    for key, own in grouped(named, lambda x: (x["rank"], x["node"], x["part"])).items():
        if 2 * len(own) > len(readings):
            yield WaitedFor(median(x["pace"] for x in own), case.spec.case, *key)

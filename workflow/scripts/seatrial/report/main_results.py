"""A campaign's few main figures, for the page's cards, the terminal and Markdown."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.criteria import is_lower_by_design
from seatrial.analysis.findings import Finding
from seatrial.analysis.series import Series, is_like
from seatrial.core.config.quantities import convert
from seatrial.core.config.units import format_beside, format_quantity
from seatrial.core.result import Measurement
from seatrial.core.variant import is_called

_USUAL_COUNT = 8
TRAILING = 0.9  # of the median


@dataclass(frozen=True)
class MainResult:
    suite: str
    label: str  # what was measured. It also says if that was a smoke run, or on a CPU.
    value: str
    detail: str
    anchor: str  # the id of its section in the page, without the "#"
    is_at_fault: bool = False  # whether it shows a fault, a missed limit or a part that trails
    benchmark: str = ""  # that it stands for. Empty if it stands for its whole suite.


def main_results(results: CampaignResults, findings: Iterable[Finding] = ()) -> list[MainResult]:
    """A built-in suite gives them in its module `main_results`, which loads no matplotlib.

    With the verdict's findings, no healthy figure stands alone for a benchmark that misses a
    criterion in another figure.
    """
    found: list[MainResult] = []
    for suite in dict.fromkeys(case.spec.suite for case in results.cases):
        package = f"seatrial.suites.{suite}"
        if suite.isidentifier() and find_spec(package) and find_spec(f"{package}.main_results"):
            found += import_module(f"{package}.main_results").main_results(results)
    found = _few(_with_misses(found, results, findings))
    if results.plan.scale == "smoke":
        return [replace(x, label=f"{x.label} (smoke run)") for x in found]
    return found


def _with_misses(
    found: list[MainResult], results: CampaignResults, findings: Iterable[Finding]
) -> list[MainResult]:
    """Puts a benchmark's worst miss before its figures, unless one of those shows a fault."""
    found = list(found)
    for finding in sorted((x for x in findings if x.kind == "criterion"), key=lambda x: -x.loss):
        case, measured = results.by_folder.get(finding.source), finding.evidence or finding.measured
        if not (case and measured):
            continue
        spec = case.spec
        benchmark = case.details["of"] if spec.is_set else spec.benchmark
        own = [x for x in found if x.suite == spec.suite and x.benchmark in ("", benchmark)]
        if not own or any(x.is_at_fault for x in own):
            continue
        value = format_quantity(measured.value, measured.unit)
        if finding.expected is not None:
            value = format_beside(measured.value, finding.expected, measured.unit)[0]
        alike = (x for x in results.series if x.name == measured.name)
        label = f"{benchmark}, {measured.name}"
        if series := next((x for x in alike if _is_from(x, finding.source)), None):
            label = on_device(title_of(series), series.conditions.get("device"))
        miss = replace(own[0], label=label, value=value, detail=f"{finding.sentence}.")
        found.insert(found.index(own[0]), replace(miss, is_at_fault=True))
    return found


def _is_from(series: Series, folder: str) -> bool:
    return any(x.spec.folder == folder for x in series.locations)


def counted_value(results: CampaignResults, case: CaseRecord, first: Measurement) -> float:
    """The value that the verdict uses. If the case was measured again, it may not be the first."""
    for series in (x for x in results.series if x.metric == first.metric) if case.later else ():
        for index, readings in series.readings.items():
            is_its_own = series.locations[index].spec == case.spec and readings[0] == first.value
            if is_its_own and series.conditions.items() <= first.conditions.items():
                return series.column[index]
    return first.value


def _few(found: list[MainResult]) -> list[MainResult]:
    """All that are at fault. The others fill up, and each suite gets one before any gets two."""
    turns, ranked = Counter(x.suite for x in found if x.is_at_fault), []
    for index, x in enumerate(found):
        turns[x.suite] += not x.is_at_fault
        ranked.append((0 if x.is_at_fault else turns[x.suite], index))
    count = max(_USUAL_COUNT, sum(x.is_at_fault for x in found))
    return [found[index] for index in sorted(index for _, index in sorted(ranked)[:count])]


def title_of(series: Series) -> str:
    """In the node suite, all the site's commands share one benchmark, so each gives its name."""
    name = series.conditions.get("command") if series.benchmark == "command" else None
    return f"{name or series.benchmark}, {series.name}"


def on_device(label: str, device: object) -> str:
    """A CPU's figure must never pass for a GPU's."""
    return f"{label} on the CPU" if str(device).startswith("CPU") else label


class Worst(NamedTuple):
    """The worst value of a series."""

    value: str
    where: str  # and what it falls short of, as the end of a sentence
    standing: float  # its share of the median, but no more than TRAILING; 0 if it misses a limit

    @property
    def is_at_fault(self) -> bool:
        return self.standing < TRAILING


def worst_of(series: Series, results: CampaignResults) -> Worst:
    (location, worst), count = series.worst, len(series.locations)
    value, standing, where = format_quantity(worst, series.unit), TRAILING, f"on {location.label}"
    if count > 1:
        where += f", the worst of {count:,}; the median is "
        where += format_quantity(series.median, series.unit)
    if min(worst, series.median) > 0:
        standing = min((worst / series.median) ** series.sign, TRAILING)
    if (limit := _strictest_limit(series, results)) is not None:
        value, bound = format_beside(worst, limit, series.unit)
        if series.sign * worst < series.sign * limit:
            where += f"{', and' if count > 1 else ';'} the limit is {bound}"
            standing = 0
    return Worst(value, where, standing)


def shown(value: float, series: Series, results: CampaignResults) -> str:
    """One of its values, with digits enough to tell it from a criterion's limit."""
    if (limit := _strictest_limit(series, results)) is None:
        return format_quantity(value, series.unit)
    return format_beside(value, limit, series.unit)[0]


def _strictest_limit(series: Series, results: CampaignResults) -> float | None:
    """Of the criteria that match this metric, and hold its worst value to a figure."""
    spec, limits = series.worst[0].spec, []
    for x in results.plan.acceptance.criteria:
        group = results.plan.groups.get(x.group.lower(), ()) if x.group else spec.nodes
        if (
            (limit := x.at_least if series.better == "higher" else x.at_most)
            and is_like(series.metric, x.metric)
            and not is_lower_by_design(series, x)
            and (x.benchmark or "").lower() in ("", series.suite, series.benchmark)
            and is_called(x.case, spec.case, series.locations[0].variant)
            and series.holds(x.where)
            and set(spec.nodes) <= set(group)
        ):
            with suppress(ValueError):  # The verdict reports a unit that does not fit.
                limits.append(convert(limit, series.unit))
    return max(limits, key=lambda limit: series.sign * limit, default=None)

"""Statistics over nodes, and baselines, from the metrics that summary rules pool."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from seatrial.analysis.noise import Values
from seatrial.analysis.superbench.diagnosis import Flag, breaks, flags
from seatrial.analysis.superbench.expression import Expression
from seatrial.analysis.superbench.names import (
    baseline_of,
    benchmark_of,
    is_deterministic,
    without_rank,
)
from seatrial.analysis.superbench.raw import Raw
from seatrial.analysis.superbench.rules import DiagnosisRule, SummaryRule
from seatrial.core.config.units import counted
from seatrial.core.errors import SeatrialError
from seatrial.core.groups import grouped

Summary = dict[str, list[tuple[str, str, float]]]  # metric, statistic and value, by category
_Pool = tuple[list[str], list[str]]  # the names that get one baseline, and the metrics behind it
# By metric and rule: the criteria, and whether they apply to the variance.
_Limits = dict[str, dict[str, tuple[Expression, bool]]]
_Rows = NDArray[np.bool_]  # a choice of nodes


def _pool_of(metric: str, aggregate: bool | str) -> str:
    if isinstance(aggregate, str) and (match := re.search(aggregate, metric)):
        spans = {match.span(group) for group in range(1, match.re.groups + 1)} - {(-1, -1)}
        for start, end in sorted(spans, reverse=True):
            metric = f"{metric[:start]}*{metric[end:]}"
        return metric
    return without_rank(metric) if aggregate else metric


def _pools(raw: Raw, rule: SummaryRule) -> dict[str, tuple[list[str], Values]]:
    """The metrics in each, and their values without the gaps."""
    members = grouped(rule.metrics_in(raw), lambda metric: _pool_of(metric, rule.aggregate))
    joined = {x: np.concatenate([raw.columns[y] for y in members[x]]) for x in sorted(members)}
    return {name: (members[name], x[~np.isnan(x)]) for name, x in joined.items()}


def _statistic(name: str, values: Values) -> float:
    if name == "count":
        return len(values)
    if len(values) < 1 + (name == "std"):
        return math.nan
    if name.startswith("p"):
        return float(np.percentile(values, int(name[1:])))
    if name == "std":
        return float(np.std(values - values[0], ddof=1))  # exactly 0 if they are all equal
    return _mean(values) if name == "mean" else float(getattr(values, name)())


def summarize(raw: Raw, rules: Iterable[SummaryRule]) -> Summary:
    summary: Summary = {}
    for rule in rules:
        summary.setdefault(rule.categories, []).extend(
            (name, statistic, _statistic(statistic, values))
            for name, (_, values) in _pools(raw, rule).items()
            for statistic in rule.statistics
        )
    if not any(summary.values()):
        raise SeatrialError("No rule matches any metric.")
    return summary


@dataclass
class Baseline:
    means: dict[str, float]
    flags: list[Flag]  # of the nodes that were left out
    warnings: list[str]
    exact: set[str]  # the names whose baseline is a value that nodes gave, and must not be rounded


def generate_baseline(
    raw: Raw,
    rules: Iterable[SummaryRule],
    checks: Mapping[str, DiagnosisRule] | None,
    earlier: Mapping[str, float],
    suspects: Collection[str] = (),
) -> Baseline:
    """Each metric's mean over the nodes that neither the verdict nor the `checks` flag.

    With `checks`, only the metrics that they match get one.
    """
    limits = _limits(raw, checks or {})
    pools = [
        pool
        for rule in rules
        for pool in _baseline_pools(raw, rule)
        if checks is None or limits.keys() & pool[1]
    ]
    if not (pools or earlier):
        raise SeatrialError("The rules match no metric, so there is no baseline.")
    flagged = [Flag(node, "the verdict's suspects") for node in raw.nodes if node in suspects]
    if checks:
        rest = _only(raw, _measured(raw) & _without(raw, flagged))
        flagged += flags(rest, checks, _usual(rest, pools, limits))
    found = _means(raw, pools, limits, earlier, flagged)
    if not (found.means or earlier):
        causes = ", ".join(dict.fromkeys(flag.cause for flag in flagged)) or "the diagnosis rules"
        raise SeatrialError(
            f"Only flagged nodes have these metrics, so there is no baseline. See {causes}."
        )
    return found


def _baseline_pools(raw: Raw, rule: SummaryRule) -> Iterator[_Pool]:
    for name, (metrics, values) in _pools(raw, rule).items():
        if not len(values):
            continue
        if any(map(is_deterministic, metrics)):  # Each rank has a loss of its own.
            yield from (([metric], [metric]) for metric in metrics)
        else:
            yield metrics if isinstance(rule.aggregate, str) else [name], metrics


def _limits(raw: Raw, checks: Mapping[str, DiagnosisRule]) -> _Limits:
    limits: _Limits = {}
    for name, rule in checks.items():
        if rule.criteria and rule.function != "multi_rules":
            for metric in rule.metrics_in(raw):
                limits.setdefault(metric, {})[name] = rule.criteria, rule.function == "variance"
    return limits


def _measured(raw: Raw) -> _Rows:
    """Which nodes have any value. One that the campaign excluded has none."""
    return np.asarray(np.any([~np.isnan(column) for column in raw.columns.values()], axis=0))


def _without(raw: Raw, flagged: Iterable[Flag]) -> _Rows:
    nodes = {flag.node for flag in flagged}
    return np.array([node not in nodes for node in raw.nodes], bool)


def _only(raw: Raw, rows: _Rows) -> Raw:
    return Raw(list(compress(raw.nodes, rows)), {k: x[rows] for k, x in raw.columns.items()})


def _usual(raw: Raw, pools: list[_Pool], limits: _Limits) -> dict[str, float]:
    """A first baseline to judge the nodes by, also of the metrics that will get none."""
    pooled = {metric for _, metrics in pools for metric in metrics}
    relative = (x for x, own in limits.items() if any(variance for _, variance in own.values()))
    alone = [[metric] for metric in relative if metric not in pooled]
    usual: dict[str, float] = {}
    for metrics in (*(metrics for _, metrics in pools), *alone):
        if len(values := _healthy_values(raw, metrics, limits, slice(None))):
            usual |= dict.fromkeys(metrics, _typical(metrics[0], values))
    return usual


def _means(
    raw: Raw, pools: list[_Pool], limits: _Limits, earlier: Mapping[str, float], flagged: list[Flag]
) -> Baseline:
    by_benchmark, lacking = grouped(flagged, lambda flag: flag.benchmark), []
    means: dict[str, float] = {}
    relaxed: dict[str, None] = {}
    exact, disputed, undecided = set[str](), [], []

    @cache
    def rows(benchmark: str, *, with_slight: bool) -> _Rows:
        own = (*by_benchmark.get("", ()), *by_benchmark.get(benchmark, ()))
        return _without(raw, (x for x in own if not (with_slight and x.is_slight)))

    for names, metrics in pools:
        if not (new := [x for x in names if baseline_of(x, earlier) is None]):
            continue
        benchmark = benchmark_of(metrics[0])
        values = _healthy_values(raw, metrics, limits, rows(benchmark, with_slight=False))
        if not len(values):
            values = _healthy_values(raw, metrics, limits, rows(benchmark, with_slight=True))
            if len(values):
                relaxed[benchmark] = None
        if len(values):
            means |= dict.fromkeys(new, _typical(metrics[0], values))
            is_unanimous = values.min() == values.max()
            if is_unanimous or is_deterministic(metrics[0]):
                exact.update(new)
            if is_deterministic(metrics[0]):
                if _majority(raw.columns[metrics[0]]) is None:
                    undecided += new
                elif not is_unanimous:
                    disputed += new
        else:
            lacking += new
    warnings = [
        f"Every node is flagged in {benchmark}, so only the values that break a rule are left out."
        for benchmark in relaxed
    ]
    if lacking:
        count = counted(len(lacking), "metric gets", "metrics get")
        warnings.append(
            f"For lack of a node that is not flagged, {count} no baseline, such as {lacking[0]}."
        )
    for some, outcome in (
        (disputed, "The baseline is the value of more than half of them"),
        (undecided, "No value has a majority, so nothing tells which nodes are right"),
    ):
        if some:
            count = counted(len(some), "deterministic metric")
            warnings.append(f"The nodes disagree on {count}, such as {some[0]}. {outcome}.")
    return Baseline(means, flagged, warnings, exact)


def _healthy_values(raw: Raw, metrics: list[str], limits: _Limits, rows: _Rows | slice) -> Values:
    values = np.concatenate([raw.columns[metric][rows] for metric in metrics])
    values = values[~np.isnan(values)]
    own = {name: limit for metric in metrics for name, limit in limits.get(metric, {}).items()}
    for criteria, by_variance in own.values():
        if not by_variance:
            values = values[[not breaks(criteria, x) for x in values.tolist()]]
        # Where no difference is allowed, a median without a majority may be the corrupt value.
        elif not _allows_no_difference(criteria) or _majority(values) is not None:
            values = _near_their_mean(values, criteria)
    return values


def _allows_no_difference(criteria: Expression) -> bool:
    return breaks(criteria, math.ulp(1)) and breaks(criteria, -math.ulp(1))


def _majority(values: Values) -> float | None:
    """The value that more than half of the known ones have."""
    known = np.sort(values[~np.isnan(values)])
    if len(known) and 2 * np.sum(known == (middle := known[len(known) // 2])) > len(known):
        return float(middle)
    return None


def _near_their_mean(values: Values, criteria: Expression) -> Values:
    """First those go that are so far from the median that they would drag the mean along."""
    if len(values) and (usual := _median(values, criteria)):
        halves = ((values - usual) / usual / 2).tolist()
        values = values[[not (breaks(criteria, x) or breaks(criteria, -x)) for x in halves]]
    while len(values) and (usual := _mean(values)):
        kept = [not breaks(criteria, x) for x in ((values - usual) / usual).tolist()]
        if all(kept):
            break
        values = values[kept]
    return values


def _median(values: Values, criteria: Expression) -> float:
    """Of two middle values, the better one."""
    low, high = np.sort(values)[[(len(values) - 1) // 2, len(values) // 2]].tolist()
    return float(low if low and breaks(criteria, (high - low) / low) else high)


def _typical(metric: str, values: Values) -> float:
    """One corrupt node would move the mean of a deterministic metric off every healthy one's."""
    if is_deterministic(metric) and (most := _majority(values)) is not None:
        return most
    return _mean(values)


def _mean(values: Values) -> float:
    """Exact if they are all equal, as a rule for deterministic results needs."""
    return float(values[0] + (values - values[0]).mean())

"""Which nodes break SuperBench's diagnosis rules."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from seatrial.analysis.noise import Values
from seatrial.analysis.superbench.expression import Expression
from seatrial.analysis.superbench.names import baseline_of, benchmark_of, may_lack_a_baseline
from seatrial.analysis.superbench.raw import Raw
from seatrial.analysis.superbench.rules import DiagnosisRule
from seatrial.core.config.units import counted
from seatrial.core.errors import SeatrialError

_MISSED = "FailedTest"


@dataclass
class Record:
    """Of one node."""

    is_defective: bool = False
    categories: set[str] = field(default_factory=set)
    details: set[str] = field(default_factory=set)
    broken: set[str] = field(default_factory=set)  # metrics
    stored: dict[str, int | dict[str, float]] = field(default_factory=dict)
    unjudged: dict[str, str] = field(default_factory=dict)  # why, by rule
    # Each rule that it fails, with the metric that it breaks or lacks. A joint rule may have none.
    failures: list[tuple[str, str]] = field(default_factory=list)

    def fail(self, category: str, detail: str) -> None:
        self.is_defective = True
        self.categories.add(category)
        self.details.add(detail)


@dataclass
class Diagnosis:
    raw: Raw
    records: list[Record]
    columns: dict[str, Values] = field(default_factory=dict)  # each variance or value judged
    variances: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Flag:
    """Why a node is left out of a baseline."""

    node: str
    cause: str
    benchmark: str = ""  # Empty: it is left out of all of them.
    is_slight: bool = False  # whether its values may still serve, if no other node is left


def diagnose(
    raw: Raw, rules: Mapping[str, DiagnosisRule], baselines: Mapping[str, float]
) -> Diagnosis:
    found = _apply(raw, rules, baselines, needs_baselines=True)
    if not found.columns and not any(record.is_defective for record in found.records):
        raise SeatrialError("No rule matches any metric, so nothing was checked.")
    for node, record in zip(raw.nodes, found.records, strict=True):
        passes = not record.is_defective
        for name, why in record.unjudged.items():
            found.warnings.append(f"Rule {name} cannot be judged on {node}: {why}.")
            if passes:
                record.fail(_MISSED, f"{name}_miss")
    found.columns = dict(sorted(found.columns.items()))
    return found


def flags(
    raw: Raw, rules: Mapping[str, DiagnosisRule], baselines: Mapping[str, float]
) -> Iterator[Flag]:
    """For the nodes that the rules call defective.

    Among thousands of metrics, noise alone takes most nodes just past some tolerance. So only a
    clear failure, and one that not all nodes share, counts against a node's other benchmarks.
    """
    records = _apply(raw, rules, baselines, needs_baselines=False).records
    counts = Counter(failure for record in records for failure in record.failures)
    benchmarks = _benchmarks(rules)
    for index, (node, record) in enumerate(zip(raw.nodes, records, strict=True)):
        for name, metric in record.failures:
            cause, is_shared = f"the rule {name}", counts[name, metric] == len(records)
            # A rank that differs from the others on every node does so by design.
            is_slight = is_shared and rules[name].function == "variance"
            if metric and not is_slight:
                value, baseline = float(raw.columns[metric][index]), baseline_of(metric, baselines)
                is_slight = _is_slight(rules[name], value, baseline)
            if is_slight or is_shared:
                own = [benchmark_of(metric)] if metric else benchmarks[name]
                yield from (Flag(node, cause, benchmark, is_slight) for benchmark in own)
            else:
                yield Flag(node, cause)


def _benchmarks(rules: Mapping[str, DiagnosisRule]) -> dict[str, set[str]]:
    """Those that each rule names, itself or through the earlier rules that it joins."""
    found = {name: {*map(benchmark_of, rule.metrics)} for name, rule in rules.items()}
    for name, rule in rules.items():
        for key in rule.criteria.keys if rule.criteria else ():
            found[name] |= found.get(key, set())
    return found


def _is_slight(rule: DiagnosisRule, value: float, baseline: float | None) -> bool:
    """Whether the node only lacks the metric, or is within twice the tolerance."""
    if math.isnan(value):
        return rule.function != "failure_check"
    if rule.function == "variance" and rule.criteria and baseline:
        return not breaks(rule.criteria, (value - baseline) / baseline / 2)
    return False


def breaks(criteria: Expression, value: float) -> bool:
    try:
        return criteria(value)
    except ArithmeticError:
        return True


def _apply(
    raw: Raw,
    rules: Mapping[str, DiagnosisRule],
    baselines: Mapping[str, float],
    *,
    needs_baselines: bool,
) -> Diagnosis:
    """Without `needs_baselines`, a variance that cannot be computed is passed over."""
    found = Diagnosis(raw, [Record() for _ in raw.nodes])
    for name, rule in rules.items():
        try:
            if not rule.criteria:
                _store(found, name, rule)
            elif rule.function == "multi_rules":
                _join(found, name, rule, rule.criteria)
            else:
                _check(found, name, rule, rule.criteria, baselines, needs_baselines=needs_baselines)
        except ValueError as error:
            raise SeatrialError(f"Rule {name}: {error}.") from None
    return found


def _store(found: Diagnosis, name: str, rule: DiagnosisRule) -> None:
    columns = {metric: found.raw.columns[metric].tolist() for metric in rule.metrics_in(found.raw)}
    for metric in columns:
        found.columns.setdefault(metric, np.full(len(found.records), np.nan))
    for index, record in enumerate(found.records):
        record.stored[name] = {metric: column[index] for metric, column in columns.items()}


def _join(found: Diagnosis, name: str, rule: DiagnosisRule, criteria: Expression) -> None:
    for record in found.records:
        used = [x for key in criteria.keys if isinstance(x := record.stored.get(key), dict)]
        lacking = [metric for stored in used for metric in stored if math.isnan(stored[metric])]
        is_broken = False
        try:
            if lacking:
                record.unjudged[name] = f"it lacks {min(lacking)}"
            else:
                is_broken = criteria(record.stored)
        except ArithmeticError as error:
            record.unjudged[name] = str(error)
        if rule.store:
            record.stored[name] = int(is_broken)
        if is_broken:
            record.categories.add(rule.categories)
            record.details.add(f"{name}:{criteria.text}")
            record.is_defective |= not rule.store
        if not rule.store and (is_broken or name in record.unjudged):
            record.failures.append((name, min(lacking, default="")))


def _said(value: float, baseline: float | None, variance: float) -> str:
    """As SuperBench words it, but with every digit where its rounding would hide the fault."""
    if not baseline:
        return f"VAL: {value!r}" if value and not round(value, 4) else f"VAL: {value:.4f}"
    if variance and (f"{value:.4f}" == f"{baseline:.4f}" or not round(variance, 4)):
        return f"B/L: {baseline!r} VAL: {value!r} VAR: {variance * 100:.3g}%"
    return f"B/L: {baseline:.4f} VAL: {value:.4f} VAR: {variance * 100:.2f}%"


def _check(
    found: Diagnosis,
    name: str,
    rule: DiagnosisRule,
    criteria: Expression,
    baselines: Mapping[str, float],
    *,
    needs_baselines: bool,
) -> None:
    raw, counts = found.raw, [0] * len(found.records)
    matches = rule.matches(raw) if rule.function == "failure_check" else {}
    idle = [pattern for pattern, metrics in matches.items() if not metrics]
    for index, record in enumerate(found.records if idle else ()):
        counts[index] += len(idle)
        record.details.update(f"{pattern}_miss" for pattern in idle)
        record.categories.add(rule.categories)
        record.is_defective |= not rule.store
    unlisted = []
    for metric in rule.metrics_in(raw):
        values = judged = raw.columns[metric]
        baseline = None
        found.variances.discard(metric)
        if rule.function == "variance":
            if not (baseline := baseline_of(metric, baselines)):
                if not needs_baselines:
                    continue
                if baseline is None and may_lack_a_baseline(metric):
                    unlisted.append(metric)
                    continue
                what = "no baseline" if baseline is None else "a baseline of 0"
                raise ValueError(f"{metric} has {what}; see --baseline-file")
            judged = (values - baseline) / baseline
            found.variances.add(metric)
        found.columns[metric] = judged
        for index, (record, x) in enumerate(zip(found.records, judged.tolist(), strict=True)):
            try:
                if math.isnan(x):
                    record.fail(_MISSED, f"{metric}_miss")
                    record.failures.append((name, metric))
                    counts[index] += rule.function == "failure_check"
                elif criteria(x):
                    said = _said(float(values[index]), baseline, x)
                    record.details.add(f"{metric}({said} Rule:{criteria.text})")
                    record.broken.add(metric)
                    if not rule.store:
                        record.categories.add(rule.categories)
                        record.is_defective = True
                        record.failures.append((name, metric))
                    counts[index] += 1
            except ArithmeticError as error:
                record.unjudged[name] = str(error)
                record.failures.append((name, metric))
    if unlisted:
        if len(unlisted) == len(list(rule.metrics_in(raw))):
            raise ValueError(f"{unlisted[0]} has no baseline; see --baseline-file")
        metrics = counted(len(unlisted), "metric that has", "metrics that have")
        text = f"{metrics} no baseline, such as {unlisted[0]}"
        found.warnings.append(f"Rule {name} leaves out {text}.")
    for record, count in zip(found.records, counts, strict=True):
        record.stored |= {name: count} if rule.store else {}

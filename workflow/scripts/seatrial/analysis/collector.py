"""Gather the measurements of many results into series."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any, NamedTuple

from seatrial.analysis.series import READINGS, Location, Series
from seatrial.core.plan import Case
from seatrial.core.result import Measurement, Result, Role

_Key = tuple[Any, ...]  # a series' metric, unit, direction and floor, and then its conditions
# Its role, and for each value: the index of its part, itself, and its standard error.
_Column = tuple[Role, list[int], list[float], list[float]]


class Columns(NamedTuple):
    """One result's measurements by series, in plain values that pass quickly between processes."""

    benchmark: str
    beside: int
    parts: list[tuple[str, str]]  # each with its node
    by_series: dict[_Key, _Column]
    readings: dict[_Key, dict[int, tuple[float, ...]]]  # of the values that were measured again


def columns_of(result: Result, later: Sequence[Result] = (), *, with_errors: bool) -> Columns:
    spec, again = result.spec, _later_values(result, later)
    parts: dict[tuple[str, str], int] = {}
    by_series: dict[_Key, _Column] = {}
    readings: dict[_Key, dict[int, tuple[float, ...]]] = {}
    for m in result.measurements:
        key = (m.metric, m.unit, m.better, m.floor, *m.conditions.items())
        if (column := by_series.get(key)) is None:
            column = by_series[key] = (m.role, [], [], [])
        _, own_parts, values, errors = column
        if later and (others := next(again)):
            readings.setdefault(key, {})[len(values)] = (m.value, *others)
        own_parts.append(parts.setdefault((m.node, m.part), len(parts)))
        values.append(m.value)
        if with_errors:
            errors.append(_standard_error(m.samples))
    benchmark = result.details["of"] if spec.is_set and result.measurements else spec.benchmark
    return Columns(benchmark, result.provenance.beside, list(parts), by_series, readings)


class Collector:
    def __init__(self) -> None:
        self._found: dict[tuple[object, ...], Series] = {}

    @property
    def series(self) -> list[Series]:
        return list(self._found.values())

    def add(self, case: Case, columns: Columns) -> None:
        spec = case.spec
        origin = spec.suite, columns.benchmark, spec.family
        locations = [
            Location(spec, *x, case.subject, columns.beside, case.variant) for x in columns.parts
        ]
        for key, (role, parts, values, errors) in columns.by_series.items():
            if (series := self._found.get((origin, key))) is None:
                metric, unit, better, floor, *conditions = key
                series = Series(*origin, metric, unit, better, floor, dict(conditions), role=role)
                self._found[origin, key] = series
            start = len(series.column)
            series.locations += [locations[index] for index in parts]
            series.column.fromlist(values)
            series.errors.fromlist(errors)
            for index, own in columns.readings[key].items() if key in columns.readings else ():
                series.readings[start + index] = own
                series.column[start + index] = _what_counts(series, own, locations[parts[index]])


def _identities(result: Result) -> Iterator[tuple[tuple[object, ...], Measurement]]:
    """By order and not by conditions, as a transport may differ from one reading to the next."""
    seen = Counter[tuple[str, ...]]()
    for m in result.measurements:
        seen[key := (m.metric, m.unit, m.node, m.part)] += 1
        yield (key, seen[key]), m


def _later_values(first: Result, later: Sequence[Result]) -> Iterator[list[float]]:
    known = [dict(_identities(result)) for result in later]
    for key, _ in _identities(first):
        yield [each[key].value for each in known if key in each]


def _what_counts(series: Series, readings: tuple[float, ...], location: Location) -> float:
    if series.is_a_count or (series.better == "lower" and min(readings) <= 0):
        return max(readings)
    if len(readings) < READINGS:
        return readings[0]
    if location.beside:  # Other groups can only have slowed the first, so it never counts against.
        return max(median(readings), median(readings[1:]), key=lambda x: series.sign * x)
    return median(readings)


def _standard_error(samples: tuple[float, ...]) -> float:
    if (count := len(samples)) < 2:
        return 0.0
    return math.dist(samples, [sum(samples) / count] * count) / math.sqrt(count * (count - 1))

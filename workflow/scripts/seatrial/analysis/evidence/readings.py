"""The numbers behind a finding, and what they were held against."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from seatrial.analysis import collective_search
from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.conditions import in_words
from seatrial.analysis.family import LEAST_PEERS
from seatrial.analysis.findings import Finding
from seatrial.analysis.series import Series
from seatrial.core.burn_in import SUITE as BURN_IN
from seatrial.core.collective_search import Search
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import format_beside, format_quantity
from seatrial.core.faults import Evidence
from seatrial.core.groups import grouped
from seatrial.core.result import Conditions

_MOST_LISTED = 64
_ENDINGS = {"done": "", "hung": "hung", "failed": "failed", "wrong": "wrong sums", "lost": "lost"}


class Reading(NamedTuple):
    value: float | None  # None for a test that did not finish
    time: datetime | None = None
    label: str = ""  # what was read, if the readings are not all of one part


@dataclass(frozen=True)
class Measured:
    metric: str
    unit: str
    value: float | None  # the one that counts, if one does
    readings: tuple[Reading, ...]
    expected: float | None = None
    expected_is: str = ""  # such as "the limit"
    median: float | None = None  # of all parts that were measured in the same way
    median_of: int = 0
    conditions: Conditions | None = None
    unlisted: int = 0  # readings beyond the listed ones
    slowest: str = ""  # the node, if the readings are those of a rack or a slot
    limit: float | None = None  # one that the value misses, whatever this finding compares it with

    def shown(self, value: float) -> str:
        """With enough digits to tell it from the limit."""
        bounds = (x for x in (self.expected, self.limit) if x is not None)
        texts = [format_beside(value, bound, self.unit)[0] for bound in bounds]
        return max(texts, key=len) if texts else format_quantity(value, self.unit)

    def rows(self) -> Iterator[tuple[str, str]]:
        """Labels and texts, for a table."""
        conditions = ", ".join(in_words(*x) for x in (self.conditions or {}).items())
        yield "Metric", f"{self.metric} ({conditions})" if conditions else self.metric
        texts = []
        for value, time, label in self.readings:
            about = f"{time:%Y-%m-%d %H:%M:%S} UTC" if time else label
            text = "no rate" if value is None else self.shown(value)
            texts.append(f"{text} ({about})" if about else text)
        texts += [f"and {self.unlisted:,} more"] if self.unlisted else []
        yield "Readings" if texts[1:] else "Reading", "\n".join(texts)
        if self.value is not None and texts[1:]:
            yield "Value that counts", self.shown(self.value)
        if self.value is not None and self.expected is not None:
            bound = format_beside(self.value, self.expected, self.unit)[1]
            yield "Compared with", f"{bound} ({self.expected_is})"
        if self.median is not None and "median" not in self.expected_is:
            yield "Fleet's median", f"{self.shown(self.median)}, of {self.median_of:,} measurements"

    def as_json(self) -> dict[str, Any]:
        readings = [
            {"value": x.value, "time": x.time and x.time.isoformat(), "label": x.label}
            for x in self.readings
        ]
        public = {key: x for key, x in vars(self).items() if key not in ("slowest", "limit")}
        return public | {"readings": readings, "conditions": self.conditions or {}}


class Measurements:
    def __init__(self, results: CampaignResults, findings: Iterable[Finding]) -> None:
        self._results = results
        self._limits = {x.evidence: x.expected for x in findings if x.expected_is == "the limit"}
        self._by_place: dict[tuple[str, str, str], dict[tuple[object, ...], Series]] = {}

    def of(self, finding: Finding) -> Measured | None:
        """None for a finding that rests on no number, as a wrong result does."""
        if evidence := finding.evidence or finding.measured:
            return self._of_one(finding, evidence)
        if search := self._searches.get(finding.source):
            return _of_search(finding, search)
        if finding.kind in ("rack", "outlier") and not finding.node:
            return _of_many(finding, self._families.get(finding.source, []))
        return None

    def _of_one(self, finding: Finding, evidence: Evidence) -> Measured:
        case, values = self._results.by_folder.get(evidence.case), evidence.readings
        results = [x for x in (case.result, *case.later) if x] if case else []
        times: list[datetime | None] = [x.provenance.started for x in results]
        values = values or (evidence.value,)
        if len(times) != len(values):  # A later reading lacks this measurement.
            times = [*times[:1], *[None] * len(values)]
        if case and case.spec.suite == BURN_IN:  # The value is of all segments, not of this one.
            times = [None]
        series = self._series(evidence)
        count = len(series.column) if series and len(series.column) >= LEAST_PEERS else 0
        return Measured(
            *(evidence.name, evidence.unit, evidence.value, tuple(map(Reading, values, times))),
            expected=finding.expected,
            expected_is=finding.expected_is,
            median=series.median if series and count else None,
            median_of=count,
            conditions=series.conditions if series else None,
            limit=self._limits.get(evidence),
        )

    def _series(self, evidence: Evidence) -> Series | None:
        case = self._results.by_folder.get(evidence.case)
        family = case.spec.family_folder if case else ""
        listed = self._by_name.get(key := (family, evidence.name, evidence.unit), [])
        if len(listed) == 1:
            return listed[0]
        if key not in self._by_place:  # as when the fleet has several models of GPU
            self._by_place[key] = {
                (at.spec.folder, at.node, at.part, value): series
                for series in listed
                for at, value in zip(series.locations, series.column, strict=True)
            }
        return self._by_place[key].get(
            (evidence.case, evidence.node, evidence.part, evidence.value)
        )

    @cached_property
    def _families(self) -> dict[str, list[Series]]:
        return grouped(self._results.with_sensors, lambda x: x.locations[0].spec.family_folder)

    @cached_property
    def _by_name(self) -> dict[tuple[str, str, str], list[Series]]:
        return grouped(
            self._results.with_sensors,
            lambda x: (x.locations[0].spec.family_folder, x.name, x.unit),
        )

    @cached_property
    def _searches(self) -> dict[str, Search]:
        return {x.case.spec.folder: x.search for x in collective_search.searches(self._results)}


def _of_search(finding: Finding, search: Search) -> Measured | None:
    conclusion = search.conclusion
    tests = [
        x.tests
        for x in conclusion.culprits
        if finding.nodes == (*x.nodes, *x.others) and x.evidence in finding.text
        if x.symptom == "wrong" or finding.text.startswith(f"{collective_search.heading(x)}. ")
    ]
    tests += [
        x.tests
        for x in conclusion.unsettled
        if x.nodes == finding.ends and x.evidence in finding.text
    ]
    readings = []
    for number, index in tests[0] if tests else ():
        read = search.rounds[number].readings[index]
        label = [f"round {number + 1}", fold(read.test.nodes), read.test.rail]
        label += ["without NVLink"] if read.test.nvlink_off else []
        label.append(_ENDINGS[read.ending])
        readings.append(Reading(read.rate, label=", ".join(filter(None, label))))
    if not readings:
        return None
    listed, unlisted = tuple(readings[:_MOST_LISTED]), len(readings[_MOST_LISTED:])
    return Measured("all-reduce bus bandwidth", "GB/s", None, listed, unlisted=unlisted)


def _of_many(finding: Finding, family: list[Series]) -> Measured | None:
    """A rack's or a slot's: the metric in which its parts trail the others the most."""
    ends, worst = set(finding.ends), None
    chosen = np.zeros(0, bool)
    last: Series | None = None
    for series in (x for x in family if x.role == "result" and x.median > 0):
        if not last or series.locations != last.locations:
            own = (x.node in ends if ends else x.part == finding.part for x in series.locations)
            chosen, last = np.fromiter(own, bool), series
        if chosen.any() and not chosen.all():
            value, others = (float(np.median(series.values[x])) for x in (chosen, ~chosen))
            gain = series.sign * (value - others) / series.median
            if not worst or gain < worst[0]:
                worst = gain, series, chosen, value, others
    if not worst:
        return None
    _, series, chosen, value, others = worst
    by_node = grouped(np.flatnonzero(chosen).tolist(), lambda x: series.locations[x].node)
    medians = {node: float(np.median(series.values[own])) for node, own in by_node.items()}
    slowest = sorted(medians, key=lambda node: series.sign * medians[node])
    return Measured(
        *(series.name, series.unit, value),
        readings=tuple(Reading(medians[x], label=x) for x in slowest[:_MOST_LISTED]),
        expected=others,
        expected_is="the median of the other nodes" if ends else "the median of the other slots",
        conditions=series.conditions,
        unlisted=len(slowest[_MOST_LISTED:]),
        slowest=slowest[0],
    )

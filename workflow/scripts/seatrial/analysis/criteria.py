"""Hold a campaign's figures to its acceptance criteria."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from statistics import median_high
from typing import Literal

import numpy as np

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.figures import Figure, Place
from seatrial.analysis.findings import Finding
from seatrial.analysis.noise import Values
from seatrial.analysis.superbench import names
from seatrial.core.acceptance import Criterion, share
from seatrial.core.hosts import fold
from seatrial.core.quantities import convert
from seatrial.core.settings import nearest
from seatrial.core.units import format_quantity, parse_bytes


@dataclass
class Judgement:
    criterion: Criterion
    checked: int = 0
    broken: int = 0
    worst: str = ""  # the figure that is nearest to its limit, or farthest past it
    findings: list[Finding] = field(default_factory=list)
    gap: str = ""  # where it should have been judged, and could not be
    error: str = ""  # why it cannot be judged as it is written
    notes: list[str] = field(default_factory=list)

    @property
    def status(self) -> Literal["met", "broken", "not judged", "error"]:
        if self.broken:
            return "broken"
        return "error" if self.error else "not judged" if self.gap else "met"


def _like(name: str, pattern: str | None) -> bool:
    return pattern is None or fnmatchcase(name.lower(), pattern.lower())


def _holds(condition: object, wanted: str) -> bool:
    if isinstance(condition, int | float):
        for parse in (float, parse_bytes):
            with suppress(ValueError):
                return parse(wanted) == condition
    return condition is not None and _like(str(condition), wanted)


class Judge:
    def __init__(self, results: CampaignResults) -> None:
        self._results = results
        cases = results.measured("inventory")
        surveys = {case.spec.nodes[0]: case.result.details for case in cases if case.result}
        self._gpus = {node: len(survey["gpus"]) for node, survey in surveys.items()}
        self._kinds = {x: (survey["cpu"]["model"], self._gpus[x]) for x, survey in surveys.items()}
        # A set's mean stands for its runs, and a warm-up for nothing.
        self._passed_over: dict[str, set[str] | None] = {
            run: {m.metric for m in case.result.measurements}
            for case in results.cases
            if case.spec.benchmark == "set"
            for run in (case.needs if case.result else ())
            if case.result
        }
        self._passed_over |= {
            case.spec.folder: None for case in results.cases if case.spec.settings.get("warm_up")
        }

    def __call__(self, criterion: Criterion) -> Judgement:
        judgement, wanted = Judgement(criterion), (criterion.benchmark or "").lower()
        offered = [x for x in self._results.figures if wanted in ("", x.suite, x.benchmark)]
        named = [x for x in offered if _like(x.metric, criterion.metric) and self._counts(x)]
        matched = {
            figure: chosen
            for figure in named
            if all(_holds(figure.conditions.get(k.lower()), v) for k, v in criterion.where.items())
            and (chosen := _in_cases(figure, criterion.case))
        }
        try:
            self._measure_up(judgement, matched)
        except ValueError as error:
            judgement.error = str(error)
            return judgement
        cases = [x for x in self._results.cases if _like(x.spec.case, criterion.case)]
        families = {(figure.suite, figure.family) for figure in matched}
        if matched:
            own = (x for x in cases if (x.spec.suite, x.spec.family) in families)
            judgement.gap = (
                self._gap(own, matched)
                or self._fewer(matched)
                or self._unmeasured(criterion, matched)
            )
            return judgement
        hint = ""
        if named:
            hint = f" Its first figure is of {named[0].family}, at {named[0].conditions}."
        elif offered:
            hint = (
                f" The nearest metric is {nearest(criterion.metric, {x.metric for x in offered})}."
            )
        cases = [x for x in cases if wanted in ("", x.spec.suite, x.spec.benchmark)]
        pending = any(case.status != "measured" and not case.prepares for case in cases)
        if pending or (wanted and not offered and not cases and self._results.plan.excluded):
            judgement.gap = f"No case that was measured gave it.{hint}"
        else:
            judgement.error = f"It matches no measurement.{hint}"
        return judgement

    def _counts(self, figure: Figure) -> bool:
        summed = self._passed_over.get(figure.places[0].spec.folder, set())
        return summed is not None and figure.metric not in summed

    def _measure_up(self, judgement: Judgement, matched: dict[Figure, list[int]]) -> None:
        criterion, least = judgement.criterion, np.inf
        broken: dict[tuple[str, str], list[tuple[float, Figure, int, float]]] = {}
        unlisted, far_better = [], 0
        for figure, chosen in matched.items():
            values, baselines = figure.values[chosen], self._baselines(criterion, figure, chosen)
            limits = [
                (side, np.full(len(values), _converted(text, figure)))
                for side, text in ((1, criterion.at_least), (-1, criterion.at_most))
                if text
            ]
            if baselines is not None and criterion.within:
                allowed = share(criterion.within) * np.abs(baselines)
                limits.append((figure.sign, baselines - figure.sign * allowed))
                far_better += int(np.sum(figure.sign * (values - baselines) > allowed))
            elif criterion.baseline:
                unlisted.append(figure.metric)
            if not limits:
                continue
            # Rounded, so that a value on the limit meets it.
            margins = np.round(
                [s * (values - x) / np.where(x, np.abs(x), 1) for s, x in limits], 12
            )
            margin = margins.min(axis=0)
            limit = np.array([x for _, x in limits])[margins.argmin(axis=0), range(len(values))]
            judgement.checked += len(values)
            if margin[index := int(margin.argmin())] < least:
                least, place = margin[index], figure.places[chosen[index]]
                value = _told_apart(values[index], limit[index], figure.unit)[0]
                judgement.worst = f"{value}: {figure.name} of {_where(place)}"
            for index in np.flatnonzero(margin < 0).tolist():
                place = figure.places[chosen[index]]
                key = place.owner, "" if place.owner else place.spec.folder
                broken.setdefault(key, []).append(
                    (margin[index], figure, chosen[index], limit[index])
                )
        if unlisted and len(unlisted) == len(matched):
            stem = names.stem(next(iter(matched)))
            raise ValueError(f"{criterion.baseline} has none of its metrics, such as {stem}.")
        if unlisted:
            judgement.notes.append(
                f"{len(unlisted):,} metric(s) have no baseline: {unlisted[0]}, …"
            )
        if far_better:
            judgement.notes.append(f"{far_better:,} figure(s) are better by more than that.")
        judgement.broken = sum(map(len, broken.values()))
        judgement.findings = [_finding(listed) for listed in broken.values()]

    def _baselines(self, criterion: Criterion, figure: Figure, chosen: list[int]) -> Values | None:
        if not (file := criterion.baseline_file):
            one = criterion.baseline and _converted(criterion.baseline, figure)
            return np.full(len(chosen), one) if criterion.baseline else None
        listed = self._results.plan.acceptance.baselines[file]
        own = names.of_parts(figure)
        found = {part: names.baseline_of(name, listed) for part, name in own.items()}
        if all(value is None for value in found.values()):
            return None
        if lacking := [own[part] for part, value in found.items() if value is None]:
            raise ValueError(f"{file} has no {lacking[0]}, though it has that of other parts.")
        return np.array([found[figure.places[index].part] for index in chosen], float)

    def _gap(self, cases: Iterator[CaseRecord], matched: dict[Figure, list[int]]) -> str:
        seen: dict[str, dict[str, set[str]]] = {}
        by_gpu = set()
        for figure in matched:
            part = figure.places[0].part
            if re.fullmatch(r"gpu\d+", part) and part not in figure.metric:
                by_gpu.add(figure.family)
        for place in {x.places[index] for x, chosen in matched.items() for index in chosen}:
            seen.setdefault(place.spec.folder, {}).setdefault(place.node, set()).add(place.part)
        lacking, short = set[str](), set[str]()
        for case in cases:
            parts = seen.get(case.spec.folder, {})
            nodes = (node for node, ranks in case.spec.ranks_by_node().items() if ranks)
            for node in () if "" in parts else nodes:
                if node not in parts:
                    lacking.add(node)
                elif case.spec.family in by_gpu and len(parts[node]) < self._gpus.get(node, 0):
                    short.add(node)
        gaps = [f"{fold(lacking)} gave no such figure."] * bool(lacking)
        return " ".join(gaps + [f"Not every GPU of {fold(short)} gave it."] * bool(short))

    def _fewer(self, matched: dict[Figure, list[int]]) -> str:
        """A node may lack a port, a disk or a pair of GPUs. Ranks are dealt out unevenly."""
        counts = Counter(
            (x.family, x.places[index].spec.case, x.places[index].node)
            for x, chosen in matched.items()
            for index in (chosen if x.suite != "storage" and x.places[0].node else ())
        )
        alike: dict[object, list[tuple[str, int]]] = {}
        for (family, _, node), count in counts.items():
            alike.setdefault((family, self._kinds.get(node)), []).append((node, count))
        short: set[str] = set()
        for members in alike.values():
            usual = median_high(count for _, count in members)
            short |= {node for node, count in members if count < usual}
        return f"{fold(short)} gave fewer such figures than their like." if short else ""

    def _unmeasured(self, criterion: Criterion, matched: dict[Figure, list[int]]) -> str:
        if not (file := criterion.baseline_file) or criterion.where or criterion.case:
            return ""
        given = {name for figure in matched for name in names.of_parts(figure).values()}
        given |= {x for name in given for x in (names.without_rank(name), name.partition("/")[0])}
        benchmarks = {names.benchmark_of(name) for name in given}
        absent = [
            name
            for name in self._results.plan.acceptance.baselines[file]
            if name not in given and "return_code" not in name
            if not criterion.benchmark or names.benchmark_of(name) in benchmarks
            if _like(names.without_rank(name).partition("/")[2], criterion.metric)
        ]
        if not absent:
            return ""
        return f"{file} lists {len(absent):,} metric(s) that no case gave, such as {absent[0]}."


def _in_cases(figure: Figure, pattern: str | None) -> list[int]:
    if pattern is None:
        return list(range(len(figure.places)))
    return [index for index, place in enumerate(figure.places) if _like(place.spec.case, pattern)]


def _converted(text: str, figure: Figure) -> float:
    try:
        return convert(text, figure.unit)
    except ValueError as error:
        raise ValueError(f"{error}, the unit of {figure.metric}.") from None


def _where(place: Place) -> str:
    return place.label if place.node else place.spec.case


def _told_apart(value: float, limit: float, unit: str) -> tuple[str, str]:
    """649.9 must not read as 650 beside a floor of 650."""
    shown = format_quantity(value, unit), format_quantity(limit, unit)
    if value != limit and shown[0] == shown[1]:
        return f"{value:,.12g} {unit}", f"{limit:,.12g} {unit}"
    return shown


def _finding(listed: list[tuple[float, Figure, int, float]]) -> Finding:
    _, figure, index, limit = min(listed, key=lambda x: x[0])
    place, side = figure.places[index], "below" if figure.column[index] < limit else "above"
    value, bound = _told_apart(figure.column[index], limit, figure.unit)
    what = f"{place.part if place.owner else place.spec.case + ':'} {figure.name}".strip()
    text = f"{what} is {value}, {side} the limit of {bound}"
    if len(listed) > 1:
        parts = sorted({x.places[i].part for _, x, i, _ in listed} - {""})
        text += f"; {len(listed):,} figures break it"
        text += f", on {', '.join(parts)}" * (1 < len(parts) <= 16)
    return Finding("criterion", place.owner, text, place.spec.folder)

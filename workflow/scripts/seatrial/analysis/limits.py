"""Compare measurements with a criterion's floor, ceiling and baselines."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from seatrial.analysis.findings import Finding
from seatrial.analysis.noise import Values
from seatrial.analysis.series import Series
from seatrial.analysis.superbench import names
from seatrial.core.config.acceptance import Criterion
from seatrial.core.config.quantities import convert, share
from seatrial.core.config.units import format_quantity

Matched = dict[Series, list[int]]  # for each, which of its locations count
Baselines = Mapping[str, Mapping[str, float]]  # each file's content


@dataclass
class Judgement:
    criterion: Criterion
    checked: int = 0
    missed: int = 0
    worst: str = ""  # the measurement that is nearest to its limit, or farthest past it
    findings: list[Finding] = field(default_factory=list)
    gap: str = ""  # where it should have been judged, and could not be
    error: str = ""  # why it cannot be judged as it is written
    notes: list[str] = field(default_factory=list)

    @property
    def status(self) -> Literal["met", "not met", "not judged", "error"]:
        if self.missed:
            return "not met"
        return "error" if self.error else "not judged" if self.gap else "met"


def apply_limits(judgement: Judgement, matched: Matched, files: Baselines) -> None:
    """Raises ValueError if the criterion does not suit these measurements."""
    criterion, least = judgement.criterion, np.inf
    missed: dict[tuple[str, str], list[tuple[float, Series, int, float]]] = {}
    unlisted, far_better = [], 0
    for series, chosen in matched.items():
        values, baselines = series.values[chosen], _baselines(criterion, series, chosen, files)
        limits = [
            (side, np.full(len(values), _converted(text, series)))
            for side, text in ((1, criterion.at_least), (-1, criterion.at_most))
            if text
        ]
        if baselines is not None and criterion.within:
            allowed = share(criterion.within) * np.abs(baselines)
            limits.append((series.sign, baselines - series.sign * allowed))
            far_better += int(np.sum(series.sign * (values - baselines) > allowed))
        elif criterion.baseline:
            unlisted.append(series.metric)
        if not limits:
            continue
        # Rounded, so that a value on the limit meets it.
        margins = np.round([s * (values - x) / np.where(x, np.abs(x), 1) for s, x in limits], 12)
        margin = margins.min(axis=0)
        limit = np.array([x for _, x in limits])[margins.argmin(axis=0), range(len(values))]
        judgement.checked += len(values)
        if margin[index := int(margin.argmin())] < least:
            least, location = margin[index], series.locations[chosen[index]]
            value, bound = _formatted(values[index], limit[index], series.unit)
            where = f"on {location.label}" if location.node else f"in {location.spec.case}"
            judgement.worst = f"{series.benchmark} {series.name}: {value} {where}"
            if least < 0:
                judgement.worst += f", {_side(values[index], limit[index])} the limit of {bound}"
        for index in np.flatnonzero(margin < 0).tolist():
            location = series.locations[chosen[index]]
            key = location.owner, "" if location.owner else location.spec.folder
            missed.setdefault(key, []).append((margin[index], series, chosen[index], limit[index]))
    if unlisted and len(unlisted) == len(matched):
        stem = names.stem(next(iter(matched)))
        raise ValueError(f"{criterion.baseline} has none of its metrics, such as {stem}.")
    if unlisted:
        judgement.notes.append(f"{len(unlisted):,} metric(s) have no baseline: {unlisted[0]}, …")
    if far_better:
        judgement.notes.append(f"{far_better:,} measurement(s) are better by more than that.")
    judgement.missed = sum(map(len, missed.values()))
    judgement.findings = [_finding(listed) for listed in missed.values()]


def _baselines(
    criterion: Criterion, series: Series, chosen: list[int], files: Baselines
) -> Values | None:
    if not (file := criterion.baseline_file):
        one = criterion.baseline and _converted(criterion.baseline, series)
        return np.full(len(chosen), one) if criterion.baseline else None
    own = names.of_parts(series)
    found = {part: names.baseline_of(name, files[file]) for part, name in own.items()}
    if all(value is None for value in found.values()):
        return None
    if lacking := [own[part] for part, value in found.items() if value is None]:
        raise ValueError(f"{file} has no {lacking[0]}, though it has that of other parts.")
    return np.array([found[series.locations[index].part] for index in chosen], float)


def _converted(text: str, series: Series) -> float:
    try:
        return convert(text, series.unit)
    except ValueError as error:
        raise ValueError(f"{error}, the unit of {series.metric}.") from None


def _side(value: float, limit: float) -> str:
    return "below" if value < limit else "above"


def _formatted(value: float, limit: float, unit: str) -> tuple[str, str]:
    """With more digits where rounding would hide the difference, as of 649.9 from 650."""
    shown = format_quantity(value, unit), format_quantity(limit, unit)
    if value != limit and shown[0] == shown[1]:
        return f"{value:,.12g} {unit}", f"{limit:,.12g} {unit}"
    return shown


def _finding(listed: list[tuple[float, Series, int, float]]) -> Finding:
    _, series, index, limit = min(listed, key=lambda x: x[0])
    location, side = series.locations[index], _side(series.column[index], limit)
    value, bound = _formatted(series.column[index], limit, series.unit)
    what = f"{location.part if location.owner else location.spec.case + ':'} {series.name}".strip()
    text = f"{what} is {value}, {side} the limit of {bound}"
    if len(listed) > 1:
        parts = sorted({x.locations[i].part for _, x, i, _ in listed} - {""})
        text += f"; {len(listed):,} measurements miss the limit"
        text += f", on {', '.join(parts)}" if 1 < len(parts) <= 16 else ""
    return Finding("criterion", location.owner, text, location.spec.folder)

"""Compare measurements with floors and ceilings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seatrial.analysis.findings import Finding, on_parts, past, remedy_for, with_readings
from seatrial.analysis.noise import Values
from seatrial.analysis.series import Location, Matched, Series
from seatrial.analysis.superbench import names
from seatrial.core.config.acceptance import Criterion
from seatrial.core.config.hosts import fold
from seatrial.core.config.quantities import convert, is_a_time, share
from seatrial.core.config.slips import slip
from seatrial.core.config.units import counted, format_quantity
from seatrial.core.groups import grouped

Baselines = Mapping[str, Mapping[str, float]]  # each file's content
Limits = list[tuple[int, Values]]  # 1 for a floor and -1 for a ceiling; NaN where there is none
Status = Literal["met", "met, with exceptions", "not met", "not judged", "error"]
_FAR_OFF = 300  # times; a wrong prefix makes it a thousand


@dataclass
class Judgement:
    criterion: Criterion
    checked: int = 0
    missed: int = 0
    worst: str = ""  # the measurement that is nearest to its limit, or farthest past it
    findings: list[Finding] = field(default_factory=list)
    unjudged: str = ""  # what it should have been judged on, and could not be
    # The nodes on which it could not be judged, by a sentence with {} for them.
    lacking: dict[str, set[str]] = field(default_factory=dict)
    error: str = ""  # why it cannot be judged as it is written
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    matched: Matched = field(default_factory=dict)
    in_doubt: list[Finding] = field(default_factory=list)  # misses that need a second reading
    is_excused: bool = False  # whether all who miss it are waived, or may fail by `nodes_passing`
    judged: set[Location] = field(default_factory=set)  # where a value was really held to it
    # The indexes of the values that miss a limit, and the limit of each.
    missed_limits: dict[Series, tuple[NDArray[np.intp], Values]] = field(default_factory=dict)

    @property
    def gap(self) -> str:
        lacking = (text.format(fold(nodes)) for text, nodes in self.lacking.items() if nodes)
        return " ".join(filter(None, [self.unjudged, *lacking]))

    @property
    def status(self) -> Status:
        if self.missed and not self.is_excused:
            return "not met"
        if self.error or self.gap:
            return "error" if self.error else "not judged"
        return "met, with exceptions" if self.is_excused else "met"


class _Miss(NamedTuple):
    margin: float
    series: Series
    position: int
    limit: float


@dataclass(slots=True)
class _Misses:
    """Those of one part in one case."""

    worst: _Miss
    count: int = 0
    is_in_doubt: bool = False


def apply_limits(judgement: Judgement, matched: Matched, files: Baselines) -> None:
    """Raises ValueError if the criterion does not suit these measurements."""
    criterion, unlisted, far_better = judgement.criterion, [], []

    def limits_of(series: Series, chosen: list[int]) -> Limits:
        if problem := slip(criterion, series.metric, series.unit, series.better):
            raise ValueError(problem)
        values, baselines = series.values[chosen], _baselines(criterion, series, chosen, files)
        limits = [
            (side, np.full(len(chosen), convert(text, series.unit)))
            for side, text in ((1, criterion.at_least), (-1, criterion.at_most))
            if text
        ]
        if baselines is not None and criterion.within:
            allowed = share(criterion.within) * np.abs(baselines)
            limits.append((series.sign, baselines - series.sign * allowed))
            far_better.append(int(np.sum(series.sign * (values - baselines) > allowed)))
            judgement.warnings = judgement.warnings or _far_off(series, values, baselines)
        elif criterion.baseline:
            unlisted.append(series.metric)
        return limits

    hold_to(judgement, matched, limits_of)
    if unlisted and len(unlisted) == len(matched):
        stem = names.stem(next(iter(matched)))
        raise ValueError(f"{criterion.baseline} has none of its metrics, such as {stem}.")
    if unlisted:
        lacking = counted(len(unlisted), "metric has", "metrics have")
        judgement.notes.append(f"{lacking} no baseline, such as {unlisted[0]}.")
    if count := sum(far_better):
        better = counted(count, "measurement beats", "measurements beat")
        judgement.notes.append(f"{better} the baseline by more than {criterion.within}.")


def _far_off(series: Series, values: Values, baselines: Values) -> list[str]:
    value, baseline = float(np.median(values)), float(np.median(baselines))
    if min(value, baseline) <= 0 or (times := max(value / baseline, baseline / value)) < _FAR_OFF:
        return []
    given, found = (format_quantity(x, series.unit) for x in (baseline, value))
    return [
        f"The baseline of {series.name}, {given}, is {times:,.0f} times off the usual {found}. "
        "Check its unit."
    ]


def hold_to(
    judgement: Judgement,
    matched: Matched,
    limits_of: Callable[[Series, list[int]], Limits],
    limit_is: str = "the limit",
) -> None:
    least = np.inf
    missed: dict[Location, _Misses] = {}
    for series, chosen in matched.items():
        if not (limits := limits_of(series, chosen)):
            continue
        values = series.values[chosen]
        # Rounded, so that a value on the limit meets it.
        margins = np.round([s * (values - x) / np.where(x, np.abs(x), 1) for s, x in limits], 12)
        margins[np.isnan(margins)] = np.inf
        if is_a_time(series.unit):
            margins[:, values <= 0] = np.inf
            _note_empty_times(judgement, series, np.array(chosen)[values <= 0].tolist())
        margin = margins.min(axis=0)
        limit = np.array([x for _, x in limits])[margins.argmin(axis=0), range(len(values))]
        judged = np.array(chosen)[np.isfinite(margin)].tolist()
        judgement.checked += len(judged)
        judgement.judged.update(map(series.locations.__getitem__, judged))
        if (is_missed := margin < 0).any():
            judgement.missed_limits[series] = np.array(chosen)[is_missed], limit[is_missed]
        if margin[index := int(margin.argmin())] < least:
            least, location = margin[index], series.locations[chosen[index]]
            value, how_far = past(values[index], limit[index], series.unit, limit_is)
            where = f"on {location.label}" if location.node else f"in {location.case_label}"
            judgement.worst = f"{series.benchmark} {series.name}: {value} {where}"
            if least < 0:
                judgement.worst += f", {how_far}"
        _tally(missed, series, np.array(chosen)[is_missed], margin[is_missed], limit[is_missed])
    judgement.missed += sum(x.count for x in missed.values())
    by_case = grouped(missed.items(), lambda x: (x[0].owner, x[0].spec.folder))
    judgement.findings += [
        _finding(judgement.criterion, dict(x), limit_is) for x in by_case.values()
    ]


def _tally(
    missed: dict[Location, _Misses],
    series: Series,
    indexes: NDArray[np.intp],
    margins: Values,
    limits: Values,
) -> None:
    """A whole fleet can miss a million limits, so each part keeps only its worst miss."""
    # A second reading cannot take back an error that was counted.
    may_be_noise = not series.is_a_count
    for index, margin, limit in zip(
        indexes.tolist(), margins.tolist(), limits.tolist(), strict=True
    ):
        if (own := missed.get(location := series.locations[index])) is None:
            own = missed[location] = _Misses(_Miss(margin, series, index, limit))
        elif margin < own.worst.margin:
            own.worst = _Miss(margin, series, index, limit)
        own.count += 1
        if may_be_noise and limit:
            own.is_in_doubt = True


def _note_empty_times(judgement: Judgement, series: Series, indexes: list[int]) -> None:
    for location in (series.locations[index] for index in indexes):
        cause = "gave a time of zero or less, which is no measurement."
        if location.owner:
            judgement.lacking.setdefault(f"{{}} {cause}", set()).add(location.owner)
        else:
            judgement.unjudged = f"{location.case_label} {cause}"


def _baselines(
    criterion: Criterion, series: Series, chosen: list[int], files: Baselines
) -> Values | None:
    if not criterion.baseline:
        return None
    if not (file := criterion.baseline_file):
        return np.full(len(chosen), convert(criterion.baseline, series.unit))
    own = names.of_parts(series)
    found = {part: names.baseline_of(name, files[file]) for part, name in own.items()}
    if all(value is None for value in found.values()):
        return None
    if lacking := [own[part] for part, value in found.items() if value is None]:
        raise ValueError(f"{file} has no {lacking[0]}, though it has that of other parts.")
    return np.array([found[series.locations[index].part] for index in chosen], float)


def _finding(criterion: Criterion, missed: dict[Location, _Misses], limit_is: str) -> Finding:
    margin, series, index, limit = min((x.worst for x in missed.values()), key=lambda x: x.margin)
    location, evidence = series.locations[index], series.evidence(index)
    value, how_far = past(evidence.value, limit, series.unit, limit_is)
    what = f"{location.part if location.owner else location.case_label + ':'} {series.name}".strip()
    text = with_readings(f"{what} is {value}, {how_far}", evidence, limit) + series.crowding(index)
    parts = sorted({x.part for x in missed} - {""})
    if (count := sum(x.count for x in missed.values())) > 1:
        text += f"; {count:,} measurements miss the limit"
        text += on_parts(parts)
    part = parts[0] if len(parts) == 1 else ""
    is_in_doubt = any(x.is_in_doubt for x in missed.values())
    remedy = remedy_for(part) if location.owner else "check the set-up"
    return Finding(
        *("criterion", location.owner, text, location.spec.folder),
        remedy="check cooling and power" if series.role == "sensor" else remedy,
        part=part,
        parts=tuple(parts),
        evidence=evidence,
        loss=-float(margin),
        to_repeat=(location.spec.folder,) if is_in_doubt else (),
        about=criterion.rule,
        expected=float(limit),
        expected_is=limit_is,
    )

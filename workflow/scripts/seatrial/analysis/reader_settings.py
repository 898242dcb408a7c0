"""A point of a sweep that missed its AU floor, where other reader settings hold it.

The same file system then carries the same load, so the miss is no evidence against it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from seatrial.analysis.au_floor import Shortfall
from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.case_settings import Point
from seatrial.analysis.conditions import setting_in_words
from seatrial.analysis.findings import Finding
from seatrial.analysis.storage_readings import Reading, reading
from seatrial.analysis.storage_sweeps import short, storage_points
from seatrial.core.config.units import format_quantity
from seatrial.core.groups import grouped

# Those that MLPerf lets a CLOSED run tune. None changes which bytes are read, or when they are due.
_NAMES = ("read_threads", "computation_threads", "transfer_size", "prefetch_size", "odirect")
_TUNABLE = tuple(f"reader.{name}" for name in _NAMES)


def excused(results: CampaignResults, missed: Iterable[Finding]) -> Iterator[Finding]:
    """The findings of missed floors. Those that only a reader setting explains just warn."""
    findings = list(missed)
    held = held_otherwise(results) if findings else {}
    for x in findings:
        if (sentence := held.get(x.source)) and x.measured:
            au, label = format_quantity(x.measured.value, "%"), results.by_folder[x.source].label
            text = f"{label}: AU is {au}, below its floor of {x.expected:g}%. {sentence}"
            yield replace(
                x, kind="reader setting", text=text, remedy="check the set-up", is_serious=False
            )
        else:
            yield x


def explained(missed: Shortfall, sentence: str | None) -> Shortfall:
    """`sentence` is the case's in `held_otherwise`, if it has one."""
    if not (sentence and missed.limit == "storage"):
        return missed
    return replace(missed, limit="reader setting", why=sentence)


def held_otherwise(results: CampaignResults) -> dict[str, str]:
    """For the folder of each such case, and of its runs: with which settings the floor is held."""
    found: dict[str, str] = {}
    readers = (x for x in storage_points(results) if x.first.spec.benchmark != "checkpointing")
    for alike in grouped((x for x in readers if x.variant), _load).values():
        held = {x: au for x in alike if (au := _au_if_held(x))}
        for point in (x for x in alike if x not in held):
            # A rate that may be that of memory vouches for nothing, unless both were to be warm.
            is_warm = point.settings.get("cache") == "warm"
            others = [x for x, au in held.items() if is_warm or not au.cache]
            # An entry without such a list asks that its very settings hold the floor.
            if _entries(point) and _entries(point) <= {y for x in others for y in _entries(x)}:
                best = max(others, key=lambda x: held[x].value)
                sentence = (
                    f"With {_differences(best, point)}, the same storage holds it, at "
                    f"{held[best].text}."
                )
                found |= {x.spec.folder: sentence for x in (point.case, *point.runs)}
    return found


def _settings(point: Point) -> dict[str, object]:
    return dict(point.variant.settings) if point.variant else {}


def _entries(point: Point) -> set[str]:
    return set(point.variant.sweeps) if point.variant else set()


def _load(point: Point) -> tuple[object, ...]:
    others = sorted((key, x) for key, x in _settings(point).items() if key not in _TUNABLE)
    return point.variant and point.variant.entry, *others


def _au_if_held(point: Point) -> Reading | None:
    """Each run of a set must hold the floor. A search has an AU only if a count holds it."""
    every = [au for run in point.runs for au in run.all("au")]
    return reading(point, "au") if all(x.value >= (x.floor or 0) for x in every) else None


def _differences(point: Point, other: Point) -> str:
    own, others = _settings(point), _settings(other)
    keys = (key for key in _TUNABLE if own.get(key) != others.get(key))
    return " and ".join(f"{short(key)}={setting_in_words(key, own.get(key))}" for key in keys)

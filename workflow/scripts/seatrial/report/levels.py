"""Values beside their median and their limit, sorted into the levels that a reader tells apart."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from seatrial.analysis.noise import Values
from seatrial.core.config.units import format_beside, format_quantity
from seatrial.report.packing import Codes, texts_of

_MOST_PERCENT = 1e12  # Beyond it, a float has no tenths that are worth showing.
_FEW_LIMITS = 16


class _Miss(NamedTuple):
    text: str
    remark: str


class Levels(NamedTuple):
    """Each list has an entry for each level."""

    texts: list[str]
    sides: list[int]  # 1 above the median, -1 below it, and 0 on it
    percents: list[float | None]  # the distance from the median; None if that is not positive
    misses: list[str]  # as "below the limit of 650 TFLOP/s"; empty if it misses none


def levels_of(
    values: Values, unit: str, median: float, limits: Values | None = None
) -> tuple[Levels, Codes]:
    """Also gives each value's level. `limits` has the limit that a value misses, or else NaN."""
    missed = np.zeros(len(values), bool) if limits is None else ~np.isnan(limits)
    text_codes, miss_codes = np.zeros((2, len(values)), np.intp)
    texts, text_codes[~missed] = texts_of(values[~missed], partial(format_quantity, unit=unit))
    misses = [""]
    if limits is not None and missed.any():
        pairs, codes = _beside_limits(values[missed], limits[missed], unit)
        text_codes[missed], miss_codes[missed] = codes + len(texts), codes + 1
        texts += [text for text, _ in pairs]
        misses += [miss for _, miss in pairs]
    with np.errstate(all="ignore"):
        sides = np.sign(values - median).astype(np.intp)
        tenths = np.round(np.abs(values - median) / median * 1000)
    tenths = np.where((median > 0) & (tenths < 10 * _MOST_PERCENT), tenths, -1)
    firsts, level_codes = _alike([text_codes, sides, tenths])
    levels = Levels(
        [texts[code] for code in text_codes[firsts].tolist()],
        sides[firsts].tolist(),
        [x / 10 if x >= 0 else None for x in tenths[firsts].tolist()],
        [misses[code] for code in miss_codes[firsts].tolist()],
    )
    return levels, level_codes


def _beside_limits(values: Values, limits: Values, unit: str) -> tuple[list[_Miss], Codes]:
    """The texts of the values that miss a limit, and which of them each value has."""
    if len(distinct := np.unique(limits)) > _FEW_LIMITS:
        return _beside_own_limits(values, limits, unit)
    found, codes = list[_Miss](), np.empty(len(values), np.intp)
    for limit in distinct.tolist():
        texts, own = texts_of(values[limits == limit], partial(_miss, limit=limit, unit=unit))
        codes[limits == limit] = own + len(found)
        found += texts
    return found, codes


def _beside_own_limits(values: Values, limits: Values, unit: str) -> tuple[list[_Miss], Codes]:
    """For limits that differ by part. Only a value near its limit needs more than usual digits."""
    is_near = np.abs(values - limits) <= (0.2 if unit == "%" else np.abs(limits) / 90)
    (texts, own), (bounds, of_limits) = (
        texts_of(x, partial(format_quantity, unit=unit)) for x in (values, limits)
    )
    firsts, codes = _alike([own, of_limits, np.where(is_near, np.arange(len(values)), -1)])
    found = [
        _miss(float(values[x]), float(limits[x]), unit)
        if is_near[x]
        else _Miss(texts[own[x]], _past(values[x], limits[x], bounds[of_limits[x]]))
        for x in firsts.tolist()
    ]
    return found, codes


def _miss(value: float, limit: float, unit: str) -> _Miss:
    text, bound = format_beside(value, limit, unit)
    return _Miss(text, _past(value, limit, bound))


def _past(value: float, limit: float, bound: str) -> str:
    return f"{'below' if value < limit else 'above'} the limit of {bound}"


def _alike(columns: Sequence[Codes | Values]) -> tuple[Codes, Codes]:
    """Group rows that are equal in every column. Gives one row of each group, and all groups."""
    order = np.lexsort(columns)
    is_new = np.zeros(len(order), bool)
    is_new[:1] = True
    for column in columns:
        is_new[1:] |= np.diff(column[order]) != 0
    groups = np.empty(len(order), np.intp)
    groups[order] = np.cumsum(is_new) - 1
    return order[is_new], groups

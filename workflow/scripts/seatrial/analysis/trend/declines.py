"""Which rows of a table have fallen below their own past, and stayed there. Pure arithmetic.

A table has a row for each part and a column for each campaign. It holds logarithms, higher is
better, and NaN stands for no reading. docs/trend.md gives the method.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seatrial.analysis import noise
from seatrial.analysis.noise import Values, middle

LEAST_READINGS = 4
_FALSE_ALARMS = 0.002  # in a whole trend, for each of the two tests
_LEAST_NOISE = 0.001
_SPIKE = 4  # standard deviations
_OWN_SIGMAS = 4  # by which a decline must exceed its own row's noise, where peers give the noise
_ASSUMED_BAD_READINGS = 0.02  # their share, where a table has too few readings to show it
_ENOUGH_LOW_READINGS, _ENOUGH_HIGH_READINGS = 6, 3
_SHORTEST_WINDOW, _LEAST_FOR_A_SPREAD, _LEAST_TO_WANDER = 6, 8, 16


class Decline(NamedTuple):
    row: int
    first: int  # the first column that shows it
    before: float  # the row's level until then
    loss: float  # by its last reading
    is_gradual: bool


@dataclass(frozen=True)
class Noise:
    """How a table's readings move by chance."""

    sigma: float
    freedom: float  # the degrees of freedom behind `sigma`; 0 if each row has to show its own
    # For each reading, how far it lies above both its neighbours or, if negative, below both.
    spikes: Values
    allows_for_dips: bool = True  # whether bad readings may line up by chance

    @classmethod
    def of(cls, table: Values, nodes: int) -> "Noise":
        """`nodes` is how many nodes the rows are of, or 1 if the rows are no peers."""
        packed = _packed(table)[0]
        steps = np.diff(packed)
        rise, fall = steps[:, :-1], -steps[:, 1:]
        spikes = np.clip(0, np.minimum(rise, fall), np.maximum(rise, fall))
        sizes = np.abs(steps[~np.isnan(steps)])
        if nodes < 2 or not len(sizes):
            return cls(0, 0, np.sort(spikes[~np.isnan(spikes)]))
        # The mean of the squares follows a long tail. The cap keeps the declines out of it.
        cap = _SPIKE * noise.spread(sizes)
        sigma = math.sqrt(np.mean(np.minimum(sizes, cap) ** 2) / 2)
        # Neighbouring steps share a reading, and the parts of one node share much of their noise.
        freedom = 0.6 * len(sizes) * math.sqrt(nodes / len(table)) * (nodes - 1) / nodes
        sigma = max(sigma, _wander(packed), _LEAST_NOISE)
        return cls(sigma, max(freedom, 1), np.sort(spikes[~np.isnan(spikes)]))

    def share_of_dips(self, depth: float) -> float:
        if not self.allows_for_dips:
            return 0
        count = max(len(self.spikes), 1)
        seen = int(np.searchsorted(self.spikes, -depth)) / count
        return max(seen, min(_ASSUMED_BAD_READINGS, 0.5 / count))

    def share_of_peaks(self, height: float) -> float:
        count = len(self.spikes)
        return (count - int(np.searchsorted(self.spikes, height))) / max(count, 1)


def _packed(table: Values) -> tuple[Values, NDArray[np.intp]]:
    """Each row with its gaps moved to the front, and the column that each reading came from."""
    columns = np.argsort(~np.isnan(table), axis=1, kind="stable")
    return np.take_along_axis(table, columns, axis=1), columns


def _wander(packed: Values) -> float:
    """The noise that explains how far the rows' later halves lie from their earlier halves.

    Slow noise, as from the seasons, hardly shows between neighbouring readings. Only the rows that
    gained most are used, so that many may decline.
    """
    half = int(np.median(np.sum(~np.isnan(packed), axis=1))) // 2
    if not half:
        return 0
    gains = packed[:, -half:].sum(axis=1) - packed[:, -2 * half : -half].sum(axis=1)
    if len(gains := gains[~np.isnan(gains)]) < _LEAST_TO_WANDER:
        return 0
    low, mid, high = np.quantile(gains, [0.5, 0.7, 0.9])
    # Under normal noise, these quantiles are so many standard deviations apart.
    return float(min((mid - low) / 0.524, (high - mid) / 0.757)) / math.sqrt(2 * half)


def student(sigmas: float, freedom: float) -> float:
    """The threshold that is as strict as `sigmas`, if the noise is estimated from few readings."""
    return math.sqrt(freedom * math.expm1(min(sigmas**2 / (freedom - 0.5), 100)))


def declines(table: Values, chance: Noise, least_loss: float, tests: int) -> list[Decline]:
    """At most one for each row. `tests` is the number of such rows in all tables.

    With peers, each reading is relative to the fleet, so that 0 is the level of a usual part.
    """
    packed, columns = _packed(table)
    counts, found = np.sum(~np.isnan(table), axis=1), dict[int, Decline]()
    # Most rows can be passed over at once, as their last two readings are not both low.
    is_low = np.fmax.reduce(packed, axis=1) - packed[:, -2:].max(axis=1) > least_loss / 2
    for count in np.unique(counts[is_low & (counts >= LEAST_READINGS)]).tolist():
        rows = np.flatnonzero(is_low & (counts == count))
        for length in _windows(count):
            for x in _in_window(packed[rows, -length:], chance, least_loss, tests):
                row, x = int(rows[x.row]), x._replace(first=x.first + count - length)
                readings = packed[row, -count:]
                if length < count and x.before > np.sort(readings)[-3] + least_loss / 4:
                    continue  # The window starts with a lucky reading.
                if row not in found and _lasts(readings, x, chance, least_loss, tests):
                    x = _from_its_start(readings, x, chance, least_loss)
                    found[row] = x._replace(row=row, first=int(columns[row, x.first - count]))
    return list(found.values())


def _from_its_start(readings: Values, x: Decline, chance: Noise, least: float) -> Decline:
    """A step may be only the greatest of several."""
    if x.is_gradual or x.first < LEAST_READINGS:
        return x
    for earlier in _in_window(readings[None, : x.first], chance, least, 1):
        if _lasts(readings[: x.first], earlier, chance, least, 1):
            return earlier._replace(loss=earlier.before - x.before + x.loss, is_gradual=True)
    return x


def _windows(count: int) -> Iterator[int]:
    """The latest readings by themselves too, as a bad time long ago would hide a new decline."""
    yield count
    while (count := count * 2 // 3) >= _SHORTEST_WINDOW:
        yield count


@cache
def _shapes(length: int) -> tuple[Values, list[tuple[int, bool]]]:
    """Steps and steady slopes from 0 to 1, each with its first reading above 0 and its kind."""
    at = np.arange(length)
    steps = [(first, False) for first in range(1, length - 1)]
    slopes = [(first, True) for first in range(1, length - 2)]
    shapes = [
        np.maximum(at - first + 1, 0) / (length - first) if is_slope else at >= first
        for first, is_slope in (*steps, *slopes)
    ]
    return np.array(shapes, float), [*steps, *slopes]


def _in_window(readings: Values, chance: Noise, least: float, tests: int) -> Iterator[Decline]:
    length, has_peers = readings.shape[1], bool(chance.freedom)
    steps = np.diff(readings)
    scatter = 1.05 * np.median(np.abs(steps - np.median(steps, axis=1)[:, None]), axis=1)
    sigma = np.full(len(readings), chance.sigma) if has_peers else 2 * scatter
    even = _without_spikes(readings, _SPIKE * np.maximum(sigma, _LEAST_NOISE), has_peers=has_peers)

    shapes, kinds = _shapes(length)
    centred = shapes - shapes.mean(axis=1)[:, None]
    norms = np.linalg.norm(centred, axis=1)
    fits = -even @ (centred / norms[:, None]).T  # Each has the noise of one reading.
    best, fit = fits.argmax(axis=1), fits.max(axis=1)
    losses = fit / norms[best]
    before = even.mean(axis=1) + losses * shapes.mean(axis=1)[best]

    own = np.sqrt(np.maximum(length * even.var(axis=1) - fit**2, 0) / (length - 2))
    if length >= _LEAST_FOR_A_SPREAD:  # A decline of another shape is no noise.
        own = np.minimum(own, 2.5 * scatter)
    sigmas = noise.sigmas(_FALSE_ALARMS, tests * length)
    if has_peers:
        bar = np.maximum(student(sigmas, chance.freedom) * chance.sigma, _OWN_SIGMAS * own)
    else:
        bar = student(sigmas, length - 2) * np.maximum(own, _LEAST_NOISE)
    for row in np.flatnonzero((losses >= least) & (fit > bar)).tolist():
        first, is_gradual = kinds[best[row]]
        loss = float(losses[row])
        if not is_gradual:  # It may have fallen further since the step.
            latest = before[row] - float(np.median(readings[row, max(first, length - 3) :]))
            loss = latest if latest > loss + _SPIKE * sigma[row] else loss
        yield Decline(row, first, float(before[row]), loss, is_gradual)


def _without_spikes(readings: Values, most: Values, *, has_peers: bool) -> Values:
    """A reading that is more than `most` away from its neighbours is replaced by the nearer."""
    even, inner = readings.copy(), readings[:, 1:-1]
    sides = readings[:, :-2], readings[:, 2:]
    nearest = np.clip(inner, np.minimum(*sides), np.maximum(*sides))
    even[:, 1:-1] = np.where(np.abs(inner - nearest) > most[:, None], nearest, inner)
    # An end has one neighbour, so it may go on in the direction in which the row was moving.
    for end, next_, third in ((0, 1, 2), (-1, -2, -3)):
        sides = even[:, next_], 2 * even[:, next_] - even[:, third]
        lowest, highest = np.minimum(*sides), np.maximum(*sides)
        if has_peers and end == 0:  # To have been as fast as the others is no spike.
            highest = np.maximum(highest, 0)
        nearest = np.clip(readings[:, end], lowest, highest)
        even[:, end] = np.where(np.abs(readings[:, end] - nearest) > most, nearest, even[:, end])
    # A dip beside two lucky readings must not become a third.
    low, high = np.quantile(readings, [0.25, 0.75], axis=1, keepdims=True)
    return np.clip(even, np.minimum(readings, low), np.maximum(readings, high))


def _lasts(readings: Values, x: Decline, chance: Noise, least: float, tests: int) -> bool:
    """Whether it has more low readings, and more high ones before, than chance would line up."""
    is_low = readings < x.before - x.loss / 2
    lows = int(is_low[x.first :].sum())
    highs = int(np.sum(~is_low[: None if x.is_gradual else x.first]))
    if not is_low[-2:].all() or not highs:
        return False
    earlier = readings[~is_low] if highs >= _SHORTEST_WINDOW else readings[: x.first]
    if np.median(earlier) - readings[-2:].max() < 0.75 * least:
        return False  # A few lucky or unlucky readings have tilted the fit.
    trails_its_peers = bool(chance.freedom) and x.before - x.loss < -least
    if highs == 1 and not trails_its_peers:
        return False  # It had one good day.
    depth = x.before - float(readings[x.first :][is_low[x.first :]].max())
    by_dips = tests * chance.share_of_dips(2 * depth / 3) ** lows
    by_peaks = tests * chance.share_of_peaks(x.loss * (2 if trails_its_peers else 1) / 3) ** highs
    return (lows >= _ENOUGH_LOW_READINGS or by_dips < _FALSE_ALARMS) and (
        highs >= _ENOUGH_HIGH_READINGS or by_peaks < _FALSE_ALARMS
    )


def fleet_levels(table: Values) -> Values:
    """The level of a usual part in each column, whichever parts come and go (median polish)."""
    # The start is each column's change from the parts' last readings. From the columns' medians,
    # the polish would never learn that many newcomers are simply slower.
    levels, offsets, level = np.full(table.shape[1], np.nan), np.full(len(table), np.nan), 0.0
    for column, own in enumerate(table.T):
        if (has := ~np.isnan(own)).any():
            if not np.isnan(known := float(middle(own - offsets, axis=0))):
                level = known
            levels[column], offsets[has] = level, own[has] - level
    for _ in range(2):
        offsets = middle(table - levels, axis=1)
        levels = middle(table - offsets[:, None], axis=0)
    return np.asarray(levels + middle(offsets, axis=0))

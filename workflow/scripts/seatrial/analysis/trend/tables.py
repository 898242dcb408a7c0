"""Each metric as a table, with a row for each part and a column for each campaign."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from seatrial.analysis.noise import Values, middle
from seatrial.analysis.trend.campaigns import Campaigns
from seatrial.analysis.trend.snapshot import Metric, Part

_NOTHING = 1e-3  # of the usual rate, in place of a rate of zero


@dataclass(frozen=True)
class Table:
    metric: Metric
    parts: list[Part]
    values: Values  # NaN where a part was not measured

    @cached_property
    def scores(self) -> Values:
        """Logarithms, turned so that higher is better and a difference is a share."""
        usable = np.where(self.values > 0, self.values, np.nan)
        if self.metric.sign > 0:
            usable[self.values == 0] = _NOTHING * middle(usable.ravel(), 0)
        return np.asarray(self.metric.sign * np.log(usable))

    @cached_property
    def nodes(self) -> NDArray[np.int64]:
        """How many nodes each campaign measured. Measurements of no node count as one."""
        names, rows = np.unique([part.node for part in self.parts], return_inverse=True)
        has = ~np.isnan(self.values)
        return np.array([np.count_nonzero(np.bincount(rows[x], None, len(names))) for x in has.T])

    def value_of(self, score: float) -> float:
        return float(np.exp(self.metric.sign * score))


def tables_of(campaigns: Campaigns) -> Iterator[Table]:
    """One at a time, since together they are large."""
    snapshots, parts = campaigns.snapshots, campaigns.parts
    is_copied = [
        np.array([part.case in cases for part in parts]) if cases else None
        for cases in campaigns.copied
    ]
    for metric in dict.fromkeys(metric for x in reversed(snapshots) for metric in x.readings):
        by_campaign = [snapshot.readings.get(metric, []) for snapshot in snapshots]
        numbers = np.unique(np.concatenate([x.parts for own in by_campaign for x in own]))
        values = np.full((len(numbers), len(snapshots)), np.nan)
        for column, own in enumerate(by_campaign):
            for readings in own:
                values[np.searchsorted(numbers, readings.parts), column] = readings.values
            if (copied := is_copied[column]) is not None:
                values[copied[numbers], column] = np.nan
        if not np.isnan(values).all():
            yield Table(metric, [parts[number] for number in numbers.tolist()], values)

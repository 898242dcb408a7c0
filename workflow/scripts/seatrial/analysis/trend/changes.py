"""The lasting changes in one metric's table, and whether each is a node's or the fleet's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from seatrial.analysis.family import LEAST_PEERS
from seatrial.analysis.noise import Values, middle
from seatrial.analysis.trend.declines import Decline, Noise, declines, fleet_levels
from seatrial.analysis.trend.snapshot import Metric, Part
from seatrial.analysis.trend.tables import Table
from seatrial.core.groups import grouped

_THE_FLEET = Part("", "", "")


@dataclass(frozen=True, eq=False)
class Change:
    """A lasting change of one metric: a node's drift or, without a node, a shift."""

    metric: Metric
    node: str
    part: str
    loss: float  # as a logarithm; negative for a gain
    # What the part would give today without the change, and what it does give.
    before: float
    now: float
    first: int  # the first campaign that shows it
    last: int  # the last that measured it
    is_gradual: bool
    values: Values  # in each campaign
    has_peers: bool = False  # whether it was measured against the fleet
    case: str = ""  # for a shift of one group of nodes among several

    @property
    def share(self) -> float:
        """By how much its value changed."""
        return self.now / self.before - 1


@dataclass(frozen=True)
class Search:
    least_loss: float
    parts: int  # in all tables together
    metrics: int
    repairs: dict[str, int]
    allows_for_dips: bool = True  # If not, two low readings of a part are enough.

    def _noise(self, scores: Values, peers: int) -> Noise:
        return replace(Noise.of(scores, peers), allows_for_dips=self.allows_for_dips)

    def in_fleet(self, table: Table) -> Iterator[Change]:
        """Each part against the fleet, and the fleet against its own past."""
        scores = np.where(table.nodes >= LEAST_PEERS, table.scores, np.nan)
        found, levels = self._among_peers(table, scores, [part.node for part in table.parts])
        for x in found:
            yield _change(table, x, table.parts[x.row], table.values[x.row], has_peers=True)
        yield from self._shifts(table, levels, _THE_FLEET)

    def _among_peers(
        self, table: Table, scores: Values, owners: list[str]
    ) -> tuple[list[Decline], Values]:
        """Also returns the peers' level in each campaign. Rows of one owner are one peer."""
        levels, peers = fleet_levels(scores), len(set(owners))
        found = self._behind(table, scores - levels, peers)
        # The peers that drift have pulled the level down with them.
        if found and peers - len(drifting := {owners[x.row] for x in found}) >= peers / 3:
            steady = fleet_levels(scores[[owner not in drifting for owner in owners]])
            levels = np.where(np.isnan(steady), levels, steady)
            found = self._behind(table, scores - levels, peers)
        fallen = []
        for x in found:
            latest = np.flatnonzero(~np.isnan(scores[x.row]))[-3:]
            peers_gain = middle(levels[latest], 0) - middle(levels[: x.first], 0)
            if peers_gain < x.loss / 2:  # Otherwise the others have become faster, and it has not.
                fallen.append(x._replace(before=x.before + levels[latest[-1]]))
        return fallen, levels

    def _behind(self, table: Table, relative: Values, peers: int) -> list[Decline]:
        """A new part may be slower than the old. A part that still trails its peers is not well."""
        chance = self._noise(relative, peers)
        since_repair = self._since_repair(table, relative)
        found = {x.row: x for x in declines(since_repair, chance, self.least_loss, self.parts)}
        rows = np.flatnonzero((np.isnan(since_repair) & ~np.isnan(relative)).any(axis=1))
        for x in declines(relative[rows], chance, self.least_loss, self.parts):
            if x.before - x.loss < -self.least_loss:
                found.setdefault(row := int(rows[x.row]), x._replace(row=row))
        return list(found.values())

    def _since_repair(self, table: Table, scores: Values) -> Values:
        if not self.repairs:
            return scores
        firsts = np.array([self.repairs.get(part.node, 0) for part in table.parts])
        return np.where(np.arange(scores.shape[1]) < firsts[:, None], np.nan, scores)

    def alone(self, table: Table) -> Iterator[Change]:
        """One or two nodes, or a measurement of no node: each part against its own past."""
        if not table.metric.node_type:
            has_groups = len({part.case for part in table.parts}) > 1
            for scores, part in zip(table.scores, table.parts, strict=True):
                where = part if has_groups else part._replace(case="")
                yield from self._shifts(table, scores, where)
            return
        scores = self._since_repair(table, table.scores)
        found = declines(scores, self._noise(scores, 1), self.least_loss, self.parts)
        nodes = {part.node for part in table.parts}
        if len(nodes) > 1:
            shifts = list(self._shifts(table, fleet_levels(table.scores), _THE_FLEET))
            shifts = [x for x in shifts if _is_on_every_node(table, x)]
            if shifts and {table.parts[x.row].node for x in found} in (nodes, set()):
                yield from shifts
                return
        elif len(set(names := [part.name for part in table.parts])) >= LEAST_PEERS:
            # A node's GPUs are each other's peers, which shows a smaller drift of one of them.
            beside = self._among_peers(table, table.scores, names)[0]
            found = list({x.row: x for x in (*beside, *found)}.values())
        for x in found:
            yield _change(table, x, table.parts[x.row], table.values[x.row])

    def _shifts(self, table: Table, scores: Values, part: Part) -> Iterator[Change]:
        tests = self.metrics * (1 if table.metric.node_type else len(table.parts))
        for way in (1, -1):  # losses, and then gains
            row = way * scores[None]
            for x in declines(row, Noise.of(row, 1), self.least_loss, tests):
                x = x._replace(before=way * x.before, loss=way * x.loss)
                yield _change(table, x, part, np.exp(table.metric.sign * scores))


def _is_on_every_node(table: Table, shift: Change) -> bool:
    """The median of two nodes also moves if only one of them does."""
    scores = table.scores
    shares = (
        middle(scores[:, : shift.first], 1) - middle(scores[:, shift.first :], 1)
    ) / shift.loss
    rows = grouped(np.flatnonzero(~np.isnan(shares)), lambda row: table.parts[row].node)
    return all(np.median(shares[own]) > 0.25 for own in rows.values())


def _change(
    table: Table, x: Decline, part: Part, values: Values, *, has_peers: bool = False
) -> Change:
    last = int(np.flatnonzero(~np.isnan(values))[-1])
    return Change(
        *(table.metric, part.node, part.name, x.loss),
        before=table.value_of(x.before),
        now=table.value_of(x.before - x.loss) if values[last] else 0,
        first=x.first,
        last=last,
        is_gradual=x.is_gradual,
        values=values.copy(),  # A view would keep the whole table.
        has_peers=has_peers,
        case="" if part.node else part.case,
    )

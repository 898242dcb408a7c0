"""A row of the one table: two programs' figures from interleaved runs, and their ratio."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Self, TypeVar

from seatrial.core.config.units import format_quantity

T = TypeVar("T")
HEADER = "| Work | Peer | Seatrial | The peer | Ratio (range) | Target |\n" + "|---" * 6 + "|"


@dataclass(frozen=True)
class Target:
    """For the ratio of our figure to the peer's."""

    text: str
    least: float = 0
    most: float = math.inf

    @classmethod
    def at_least(cls, ratio: float) -> Self:
        return cls(f"≥ {ratio:g}", least=ratio)

    @classmethod
    def at_most(cls, ratio: float) -> Self:
        return cls(f"≤ {ratio:.3g}", most=ratio)

    @classmethod
    def within(cls, share: float) -> Self:
        return cls(f"within {share:.0%}", 1 - share, 1 + share)

    def verdict(self, value: float) -> str:
        is_met = self.least <= value <= self.most
        return self.text and f"{self.text}: {'met' if is_met else '**missed**'}"


NO_TARGET = Target("")


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    unit: str
    target: Target
    pairs: Sequence[tuple[float, float]]  # ours, and that of the peer's run next to it

    def __str__(self) -> str:
        ratios = [ours / theirs for ours, theirs in self.pairs]
        ratio = median(ratios)
        figures = (format_quantity(median(x), self.unit) for x in zip(*self.pairs, strict=True))
        spread = f" ({min(ratios):.3g} to {max(ratios):.3g})" * (len(ratios) > 1)
        cells = [self.work, self.peer, *figures, f"{ratio:.3g}{spread}", self.target.verdict(ratio)]
        return f"| {' | '.join(cells)} |"


@dataclass(frozen=True)
class LimitRow:
    """For work that has a limit of its own, and no peer."""

    work: str
    unit: str
    limit: float
    figures: Sequence[float]
    is_floor: bool = False

    def __str__(self) -> str:
        values = (median(self.figures), min(self.figures), max(self.figures), self.limit)
        figure, least, most, limit = (format_quantity(x, self.unit) for x in values)
        target = Target(f"< {limit}", most=self.limit)
        if self.is_floor:
            target = Target(f"> {limit}", least=self.limit)
        verdict = target.verdict(median(self.figures))
        return f"| {self.work} | None | {figure} ({least} to {most}) | | | {verdict} |"


def in_turns(ours: Callable[[], T], peer: Callable[[], T], rounds: int) -> list[tuple[T, T]]:
    """They take turns to go first: speeds drift, and one run warms the next."""
    return [(peer(), ours())[::-1] if number % 2 else (ours(), peer()) for number in range(rounds)]

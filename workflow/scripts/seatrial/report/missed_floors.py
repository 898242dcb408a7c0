"""The words for a storage run that missed its AU floor. Every text output takes them from here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from seatrial.analysis.au_floor import Shortfall, shortfall
from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.reader_settings import explained, held_otherwise
from seatrial.analysis.reckoning import TOTAL, Figure, figures
from seatrial.analysis.storage import past_capacity
from seatrial.core.config.units import format_quantity
from seatrial.core.result import Result

_SHARES = {
    "computing": "computing",
    "data_wait": "waiting for data",
    "barrier_wait": "waiting for other ranks",
    "oversleep": "waking late",
}


@dataclass(frozen=True)
class MissedFloor:
    case: str  # its folder
    label: str
    missed: Shortfall
    au: Figure | None  # None for a search, which keeps no epochs of its trials

    @classmethod
    def of(cls, run: Result, label: str = "") -> Self | None:
        """None if this training run holds its floor."""
        if not (missed := shortfall(run)):
            return None
        return cls(run.spec.folder, label or run.spec.folder, missed, figures([run])[0])

    @property
    def how_far(self) -> str:
        au = format_quantity(self.missed.au, "%")
        return _joined(f"AU is {au}, below its floor of {self.missed.floor:g}%.", self.missed.rates)

    @property
    def other_way(self) -> str:
        """Empty if DLIO's way of reckoning gives the same AU."""
        if not (self.au and self.au.differs):
            return ""
        mean = format_quantity(self.au.mean, "%")
        outcome = "would meet the floor" if self.au.splits else "also misses the floor"
        return (
            f"The floor is judged by {TOTAL}. By the mean of epochs, as DLIO reckons, AU is "
            f"{mean}, which {outcome}."
        )

    @property
    def time_spent(self) -> str:
        """Empty if the times are not known."""
        if not self.missed.waits:
            return ""
        shares = self.missed.shares.items()
        listed = (f"{share:.1f}% {_SHARES[name]}" for name, share in shares if share >= 0.05)
        return f"Time spent: {', '.join(listed)}."

    @property
    def advice(self) -> str:
        return f"What to do: {self.missed.advice}"

    @property
    def beyond_its_finding(self) -> str:
        """What a finding about it leaves unsaid."""
        return _joined(self.time_spent, self.other_way)

    @property
    def lines(self) -> list[str]:
        """How far off it is, why, and what to do."""
        return [
            f"{self.label}: {_joined(self.how_far, self.other_way)}",
            _joined(self.time_spent, self.missed.cause),
            self.advice,
        ]

    @property
    def in_short(self) -> str:
        return f"{self.label} has {format_quantity(self.missed.au, '%')} AU. {self.missed.heading}."


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def missed_floors(results: CampaignResults) -> list[MissedFloor]:
    """At any scale, the furthest from its floor first. A warm-up need not hold the floor."""
    found = list(_missed(results))
    held = held_otherwise(results) if found else {}
    found = [replace(x, missed=explained(x.missed, held.get(x.case))) for x in found]
    return sorted(found, key=lambda x: x.missed.au - x.missed.floor)


def _missed(results: CampaignResults) -> Iterator[MissedFloor]:
    shown = results.plan.shown
    for run in (x.result for x in results.measured("storage", "training") if x.result):
        if not run.spec.is_warm_up and (found := MissedFloor.of(run, shown(run.spec.folder))):
            yield found
    for case in results.measured("storage", "search"):
        if not case.one("accelerators").value and (missed := past_capacity(results, case)):
            yield MissedFloor(case.spec.folder, shown(case.spec.folder), missed, None)

"""A ruling under MLPerf Storage's rules: a division, and every reason for it.

The rules also demand MLPerf's own code, so a ruling describes a run and is no official result.
"""

from collections.abc import Iterable
from typing import Literal, Self, get_args

from seatrial.core.document import Record

V2, V3 = "v2.0", "v3.0"
# The best comes first. WHATIF is mlpstorage's word for a workload that the rules do not cover.
# INVALID outranks it, so that such a run cannot hide a dataset that fits in the page cache.
Division = Literal["CLOSED", "OPEN", "WHATIF", "INVALID"]
_rank = get_args(Division).index


class Reason(Record):
    division: Division  # the best division that the run can still have
    text: str
    is_note: bool = False  # It costs no division, but a reader of the result should know it.
    number: str = ""  # of the rule in v3.0's Rules.md

    @property
    def is_shown(self) -> bool:
        """Whether it is shown even to a user who did not ask for every reason."""
        return self.is_note or self.division != "CLOSED"

    @property
    def label(self) -> str:
        if self.is_note:
            return "Note"
        return "Outside the rules" if self.division == "WHATIF" else self.division


class Ruling(Record):
    division: Division
    version: str  # of the rules
    reasons: tuple[Reason, ...]  # the worst first

    @classmethod
    def of(cls, version: str, reasons: Iterable[Reason]) -> Self:
        ordered = sorted(reasons, key=lambda x: (-_rank(x.division), not x.is_note))
        if version != V3:
            ordered = [reason.model_copy(update={"number": ""}) for reason in ordered]
        return cls(division=ordered[0].division, version=version, reasons=tuple(ordered))

    def and_also(self, reasons: Iterable[Reason]) -> Self:
        return self.of(self.version, (*self.reasons, *reasons))

    def allows(self, division: Division) -> bool:
        """Whether the ruling is this division or a better one."""
        return _rank(self.division) <= _rank(division)

    @property
    def heading(self) -> str:
        opening = "Outside" if self.division == "WHATIF" else f"{self.division} under"
        return f"{opening} the {self.version} rules (not an official MLPerf result)"


def rule(held: bool, text: str, number: str = "") -> Reason:
    return Reason(division="CLOSED" if held else "INVALID", text=text, number=number)


def note(text: str, number: str = "") -> Reason:
    return Reason(division="CLOSED", text=text, is_note=True, number=number)

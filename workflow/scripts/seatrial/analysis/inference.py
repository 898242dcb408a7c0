"""The inference suite's figures, as the report sets runtimes and devices side by side."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median, stdev

from seatrial.analysis.campaign import CaseRecord
from seatrial.analysis.figures import Figure

OVERALL = "Overall"
_NAMED_ELSEWHERE = ("provider", "model", "precision", "device", "category", "prompts")


@dataclass
class Contender:
    """One family of cases on one kind of device."""

    family: str
    figures: list[Figure] = field(default_factory=list)
    names_its_model: bool = False  # where its rivals call theirs otherwise

    @property
    def label(self) -> str:
        facts = self.figures[0].conditions
        told = (f"{key} {value}" for key, value in facts.items() if key not in _NAMED_ELSEWHERE)
        model = [self.model] * self.names_its_model
        return ", ".join([str(facts["provider"]), *model, str(facts["precision"]), *told])

    @property
    def model(self) -> str:
        return str(self.figures[0].conditions["model"])

    @property
    def device(self) -> str:
        return str(self.figures[0].conditions["device"])

    @property
    def categories(self) -> list[str]:
        named = (x.conditions.get("category", OVERALL) for x in self.figures)
        return [str(name) for name in dict.fromkeys(named) if name != OVERALL]

    @property
    def speeds(self) -> list[Figure]:
        return [figure for figure in self.figures if "category" in figure.conditions]

    def one(self, metric: str, category: str = OVERALL) -> Figure | None:
        named = (figure for figure in self.figures if figure.metric == metric)
        return next((x for x in named if x.conditions.get("category", OVERALL) == category), None)


def contests(figures: Iterable[Figure]) -> list[tuple[str, list[Contender]]]:
    """Those that answered the same prompts, the fastest first.

    MLPerf Client's files give one model another name for each runtime, so its tokens tell. Random
    tokens are the same for every model, and tell nothing.
    """
    found: dict[tuple[str, object], Contender] = {}
    for figure in (x for x in figures if x.suite == "inference"):
        key = figure.family, figure.conditions["device"]
        found.setdefault(key, Contender(figure.family)).figures.append(figure)
    alike: dict[tuple[str, ...], list[Contender]] = {}
    for one in sorted(found.values(), key=lambda x: -getattr(x.one("token_rate"), "median", 0)):
        is_random = all(re.fullmatch(r"\d+ in, \d+ out", name) for name in one.categories)
        prompts = sorted({str(x.conditions.get("prompts")) for x in one.speeds})
        alike.setdefault((one.model * is_random, *prompts), []).append(one)
    for rivals in alike.values():
        for one in rivals:
            one.names_its_model = any(rival.model != one.model for rival in rivals)
    return sorted(((rivals[0].model, rivals) for rivals in alike.values()), key=lambda x: x[0])


def spread_percent(cases: Iterable[CaseRecord], figure: Figure) -> float | None:
    """The standard deviation between iterations, as the median over its places."""
    own = (m for x in cases if x.spec.family == figure.family for m in x.all(figure.metric))
    shares = [
        stdev(m.samples) / m.value
        for m in own
        if m.samples[1:] and m.conditions == figure.conditions
    ]
    return 100 * median(shares) if shares else None

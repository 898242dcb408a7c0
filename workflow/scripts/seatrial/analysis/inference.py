"""The inference suite's figures, as the report sets runtimes and devices side by side."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median, stdev

from seatrial.analysis.campaign import CaseRecord
from seatrial.analysis.figures import Figure

OVERALL = "Overall"


@dataclass
class Contender:
    """One family of cases on one kind of device."""

    family: str
    figures: list[Figure] = field(default_factory=list)

    @property
    def label(self) -> str:
        facts = self.figures[0].conditions
        layers = f", {facts['gpu_layers']} GPU layers" if "gpu_layers" in facts else ""
        return f"{facts['provider']}, {facts['precision']}{layers}"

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
    """Those that gave one model prompts of the same categories, the fastest first."""
    found: dict[tuple[str, object], Contender] = {}
    for figure in (x for x in figures if x.suite == "inference"):
        key = figure.family, figure.conditions["device"]
        found.setdefault(key, Contender(figure.family)).figures.append(figure)
    alike: dict[tuple[str, ...], list[Contender]] = {}
    for one in sorted(found.values(), key=lambda x: -getattr(x.one("token_rate"), "median", 0)):
        model = str(one.figures[0].conditions["model"])
        alike.setdefault((model, *sorted(one.categories)), []).append(one)
    return [(key[0], listed) for key, listed in sorted(alike.items())]


def spread_percent(cases: Iterable[CaseRecord], figure: Figure) -> float | None:
    """The standard deviation between iterations, as the median over its places."""
    own = (m for x in cases if x.spec.family == figure.family for m in x.all(figure.metric))
    shares = [
        stdev(m.samples) / m.value
        for m in own
        if m.samples[1:] and m.conditions == figure.conditions
    ]
    return 100 * median(shares) if shares else None

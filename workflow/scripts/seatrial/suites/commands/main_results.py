"""The main figures of the site's own programs: the first metric of each, from the worst node."""

from collections.abc import Iterator

from seatrial.analysis.campaign import CampaignResults
from seatrial.core.groups import grouped
from seatrial.report.main_results import MainResult, worst_of

_MOST_COMMANDS = 2


def main_results(results: CampaignResults) -> Iterator[MainResult]:
    """A metric that misses its limit, or in which some node trails, goes before the others."""
    listed = (x for x in results.series if x.suite == "commands" and x.role == "result")
    ranked = sorted(((x, worst_of(x, results)) for x in listed), key=lambda x: x[1].standing)
    shown = [own[0] for own in grouped(ranked, lambda x: x[0].benchmark).values()]
    for series, worst in shown[:_MOST_COMMANDS]:
        label, detail = f"{series.benchmark}, {series.name}", f"Measured {worst.where}."
        anchor = f"commands-{series.benchmark}"
        yield MainResult(
            "commands", label, worst.value, detail, anchor, worst.is_at_fault, series.benchmark
        )

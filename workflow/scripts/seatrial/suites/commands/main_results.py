"""The main figures of the site's own programs: the first metric of each, from the worst node."""

from collections.abc import Iterator

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.series import Series
from seatrial.core.groups import grouped
from seatrial.report.main_results import MainResult, worst_part, worst_value

_MOST_COMMANDS = 2
_TRAILING = 0.1  # from the median


def main_results(results: CampaignResults) -> Iterator[MainResult]:
    """A metric in which some node trails its peers goes before the others."""
    listed = (x for x in results.series if x.suite == "commands" and x.role == "result")
    shown = [max(own, key=_loss) for own in grouped(listed, lambda x: x.benchmark).values()]
    for series in sorted(shown, key=_loss, reverse=True)[:_MOST_COMMANDS]:
        label, detail = f"{series.benchmark}, {series.name}", f"Measured {worst_part(series)}."
        anchor = f"commands-{series.benchmark}"
        yield MainResult("commands", label, worst_value(series), detail, anchor)


def _loss(series: Series) -> float:
    return max(abs(series.worst[1] - series.median) / (abs(series.median) or 1), _TRAILING)

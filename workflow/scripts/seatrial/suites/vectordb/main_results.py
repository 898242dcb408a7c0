"""The vector database suite's main figure: the rate of queries at the best recall."""

import math
from collections.abc import Iterator

from seatrial.analysis.campaign import CampaignResults
from seatrial.core.config.units import format_quantity
from seatrial.report.main_results import MainResult

_MOST_CASES = 2


def format_recall(recall: float) -> str:
    """Rounded down, so that 0.9996 does not read as perfect."""
    return f"{math.floor(1000 * recall + 1e-6) / 1000:.3f}"


def main_results(results: CampaignResults) -> Iterator[MainResult]:
    """The collections with the lowest recall come first."""
    best = {
        case.spec.case: max(
            case.details["points"], key=lambda x: (x["recall"], x["throughput_qps"])
        )
        for case in results.measured("vectordb", "vector-search")
    }
    for name, point in sorted(best.items(), key=lambda x: x[1]["recall"])[:_MOST_CASES]:
        value = format_quantity(point["throughput_qps"], "queries/s")
        recall = format_recall(point["recall"])
        detail = f"At its best recall, {recall}, among {point['vectors']:,} vectors."
        yield MainResult("vectordb", f"Vector search, {name}", value, detail, "vectordb")

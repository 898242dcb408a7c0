"""The node suite's main figures, each from the worst part."""

from collections.abc import Iterator

from seatrial.analysis import parts
from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.series import Series
from seatrial.report.main_results import MainResult, Worst, on_device, title_of, worst_of


def main_results(results: CampaignResults) -> Iterator[MainResult]:
    listed = [x for x in results.series if x.suite == "node" and x.role == "result"]
    worst = {series: worst_of(series, results) for series in parts.headlines(listed)}
    titles = dict(filter(None, [_matrix_product(worst), _all_reduce(worst)]))
    # Those two may be healthy on a node that fails another benchmark.
    others = (x for x in worst if x not in titles and worst[x].is_at_fault)
    if odd := min(others, key=lambda x: worst[x].standing, default=None):
        titles[odd] = title_of(odd)
    for series, title in titles.items():
        device = series.conditions.get("device")
        label, own = on_device(title, device), worst[series]
        if any(x.conditions.get("device") != device for x in worst if x.name == series.name):
            label += f", {device}"  # The figure says nothing about the fleet's other devices.
        detail, anchor = f"Measured {own.where}.", f"node-{series.benchmark}"
        yield MainResult(
            "node", label, own.value, detail, anchor, own.is_at_fault, series.benchmark
        )


def _matrix_product(worst: dict[Series, Worst]) -> tuple[Series, str] | None:
    """The one that is most at fault. Or else in bf16, or the fastest precision, and sustained."""

    def preference(x: Series) -> tuple[float, bool, bool, float]:
        is_bf16 = x.conditions.get("precision") == "bf16"
        return -worst[x].standing, is_bf16, x.metric.startswith("sustained_"), x.median

    gemms = (x for x in worst if (x.benchmark, x.unit) == ("gemm-flops", "GFLOP/s"))
    if not (shown := max(gemms, key=preference, default=None)):
        return None
    sustained = " sustained" if shown.metric.startswith("sustained_") else ""
    return shown, f"Matrix product, {shown.conditions.get('precision', shown.name)}{sustained}"


def _all_reduce(worst: dict[Series, Worst]) -> tuple[Series, str] | None:
    """At the largest size. The one that is most at fault, or else that of the most nodes."""

    def preference(x: Series) -> tuple[float, int]:
        return -worst[x].standing, len(x.locations[0].spec.nodes)

    rates = (x for x in worst if x.metric.endswith("_busbw"))
    own = (x for x in rates if x.conditions.get("operation") == "allreduce")
    if not (shown := max(own, key=preference, default=None)):
        return None
    ranks = f", {shown.conditions['ranks']} ranks" if "ranks" in shown.conditions else ""
    return shown, f"All-reduce bus bandwidth{ranks}"

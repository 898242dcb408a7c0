"""The node suite's main figures, each from the worst part."""

from collections.abc import Iterator

from seatrial.analysis import parts
from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.series import Series
from seatrial.report.main_results import MainResult, on_device, worst_part, worst_value

_TRAILING = 0.9  # of the median


def main_results(results: CampaignResults) -> Iterator[MainResult]:
    listed = [x for x in results.series if x.suite == "node" and x.role == "result"]
    shown = {_matrix_product(listed): "Matrix product", _all_reduce(listed): "All-reduce"}
    shown.pop(None, None)
    for series, title in shown.items():
        if series:
            yield _result(title, series)
    # Those two may be healthy on a node that fails another benchmark.
    worst = min(parts.comparable(parts.headlines(listed)), key=_standing, default=None)
    if worst and worst not in shown and _standing(worst) < _TRAILING:
        yield _result(f"Furthest behind its peers, {worst.benchmark}", worst)


def _standing(series: Series) -> float:
    """The worst part's speed, as a share of the median."""
    _, worst = series.worst
    if series.median <= 0:
        return 1
    return worst / series.median if series.better == "higher" else series.median / worst


def _matrix_product(listed: list[Series]) -> Series | None:
    """In bf16 if that was measured, and otherwise in the fastest precision."""
    gemms = [x for x in listed if (x.benchmark, x.unit) == ("gemm-flops", "GFLOP/s")]
    if not gemms:
        return None
    fastest = max(gemms, key=lambda x: (x.conditions.get("precision") == "bf16", x.median))
    precision = fastest.conditions.get("precision")
    alike = (x for x in reversed(gemms) if x.conditions.get("precision") == precision)
    return min(alike, key=_standing)  # Of equals, the sustained rate, which comes last.


def _all_reduce(listed: list[Series]) -> Series | None:
    """The bus bandwidth at the largest size, of the groups among which one trails the most."""
    rates = (x for x in parts.headlines(listed) if x.metric.endswith("_busbw"))
    own = (x for x in rates if x.conditions.get("operation") == "allreduce")
    return min(own, key=_trailing_then_widest, default=None)


def _trailing_then_widest(series: Series) -> tuple[float, int]:
    return min(_standing(series), _TRAILING), -len(series.locations[0].spec.nodes)


def _result(title: str, series: Series) -> MainResult:
    metric = series.name
    if title == "All-reduce":
        metric = f"bus bandwidth of {series.conditions.get('ranks', 'all')} ranks"
    elif title == "Matrix product" and "precision" in series.conditions:
        sustained = " sustained" if series.metric.startswith("sustained_") else ""
        metric = f"{series.conditions['precision']}{sustained}"
    label = on_device(f"{title}, {metric}", series.conditions.get("device"))
    detail = f"Measured {worst_part(series)}."
    return MainResult("node", label, worst_value(series), detail, f"node-{series.benchmark}")

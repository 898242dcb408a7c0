"""The metrics that each of the suite's cases can give."""

from seatrial.core.metrics import Metric
from seatrial.core.spec import Spec

_OF_SEARCH = (
    Metric("load_rate", "vectors/s", "higher"),
    Metric("index_time", "s", "lower"),
    Metric("query_rate", "queries/s", "higher"),
    Metric("recall", "", "higher"),
    *(Metric(f"{x}_latency", "ms", "lower") for x in ("mean", "median", "p95", "p99", "p999")),
)


def metrics_of(spec: Spec) -> tuple[Metric, ...]:
    """What the steps before a search measure counts as the search's, which repeats it."""
    return _OF_SEARCH if spec.benchmark == "vector-search" else ()

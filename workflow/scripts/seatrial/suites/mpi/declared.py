"""The metrics that each of the suite's cases can give."""

from collections.abc import Iterator

from seatrial.core.metrics import Metric
from seatrial.core.result import Better
from seatrial.core.spec import Spec
from seatrial.suites.mpi.recipes import RECIPES, Recipe
from seatrial.suites.mpi.rows import PERCENTILES
from seatrial.suites.mpi.specs import Links

_OF_LINKS: tuple[tuple[str, str, Better], ...] = (
    ("median_bandwidth", "B/s", "higher"),
    ("median_latency", "us", "lower"),
    # The analysis derives these two for every link, from the result's details.
    ("link_bandwidth", "B/s", "higher"),
    ("link_latency", "us", "lower"),
)


def metrics_of(spec: Spec) -> Iterator[Metric]:
    if spec.benchmark in RECIPES:
        yield from _of_sweep(RECIPES[spec.benchmark])
    elif spec.benchmark in ("links", "pairs"):
        prefix = spec.settings_as(Links).prefix
        yield from (Metric(prefix + name, unit, better) for name, unit, better in _OF_LINKS)


def _of_sweep(recipe: Recipe) -> Iterator[Metric]:
    operation = recipe.operation
    if not operation.paired:
        yield from (Metric(f"{x}_time", "us", "lower") for x in ("avg", "min", "max"))
    elif recipe.layout in ("pair", "latency"):
        yield Metric("latency", "us", "lower")
    for percent in PERCENTILES:
        yield Metric(f"p{percent}_time", "us", "lower", "with enough iterations")
    if operation.directions and recipe.layout != "latency":
        yield Metric("bandwidth", "B/s", "higher")
    if operation.bus_factor:
        yield Metric("bus_bandwidth", "B/s", "higher")
    if recipe.layout == "rate":
        yield Metric("message_rate", "messages/s", "higher")

"""`measurements.csv`, with a row for each number, and the CSV with a row for each link."""

import csv
import io
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.figures import Figure
from seatrial.analysis.links import rails
from seatrial.core.files import replacing

COLUMNS = (
    *("suite", "benchmark", "case", "node", "part", "metric", "value", "unit", "better", "floor"),
    *("scale", "conditions"),
)


def rows(
    results: CampaignResults,
    conditions: Callable[[Figure], object],
    text: Callable[[str], object] = str,
) -> Iterator[tuple[object, ...]]:
    for figure in results.figures:
        metric, rest = text(figure.metric), (text(figure.unit), figure.better, figure.floor)
        shown = conditions(figure)
        for place, value in zip(figure.places, figure.column, strict=True):
            spec = place.spec
            where = text(spec.case), text(place.node), text(place.part)
            yield spec.suite, spec.benchmark, *where, metric, value, *rest, spec.scale, shown


def write_measurements(results: CampaignResults, path: Path) -> None:
    def conditions(figure: Figure) -> object:
        return inert("; ".join(f"{key}={value}" for key, value in figure.conditions.items()))

    with replacing(path, durable=False) as file, io.TextIOWrapper(file, "utf-8", newline="") as out:
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(COLUMNS)
        writer.writerows(rows(results, conditions, cache(inert)))


def pairs_csv(case: CaseRecord) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["rail", "node", "peer", "latency (us)", "bandwidth (MB/s)"])
    for rail in rails(case):
        name, nodes = inert(rail.name), [inert(node) for node in rail.nodes]
        figures = zip(rail.pairs.tolist(), rail.latency_us, rail.bytes_per_s / 1e6, strict=True)
        writer.writerows([name, nodes[a], nodes[b], f"{x:g}", f"{y:g}"] for (a, b), x, y in figures)
    return text.getvalue()


def inert(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if formula else cell

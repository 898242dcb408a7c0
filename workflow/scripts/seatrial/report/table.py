"""`measurements.csv`, with a row for each number, and the CSV with a row for each link."""

import csv
import io
from functools import cache
from pathlib import Path

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.figures import Place
from seatrial.analysis.links import rails
from seatrial.core.files import replacing

COLUMNS = (
    *("suite", "benchmark", "case", "node", "part", "metric", "value", "unit", "better", "floor"),
    *("scale", "conditions"),
)


def write_measurements(results: CampaignResults, path: Path) -> None:
    """The cells of a place, and those of a figure, are quoted once: rows run into millions."""

    @cache
    def where(place: Place) -> str:
        spec = place.spec
        return _cells(spec.suite, spec.benchmark, spec.case, place.node, place.part)

    with replacing(path, durable=False) as file:
        file.write(f"{_cells(*COLUMNS)}\n".encode())
        for figure in results.figures:
            conditions = "; ".join(f"{key}={value}" for key, value in figure.conditions.items())
            metric, scale = _cells(figure.metric), figure.places[0].spec.scale
            rest = _cells(figure.unit, figure.better, figure.floor, scale, conditions)
            pairs = zip(figure.places, figure.column, strict=True)
            file.write("".join(f"{where(x)},{metric},{y},{rest}\n" for x, y in pairs).encode())


def _cells(*cells: object) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(map(inert, cells))
    return text.getvalue().removesuffix("\r\n")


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

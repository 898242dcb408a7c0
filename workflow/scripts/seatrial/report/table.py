"""`measurements.csv`, with a row for each number, and the CSV with a row for each link."""

import csv
import io

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.links import rails

COLUMNS = "suite,benchmark,case,node,part,metric,value,unit,better,floor,scale,conditions"


def measurements_csv(results: CampaignResults) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS.split(","))
    for case in results.cases:
        spec = case.spec
        for m in case.result.measurements if case.result else ():
            conditions = "; ".join(f"{key}={value}" for key, value in m.conditions.items())
            row = [spec.suite, spec.benchmark, spec.case, m.node, m.part, m.metric, m.value]
            writer.writerow(map(inert, [*row, m.unit, m.better, m.floor, spec.scale, conditions]))
    return text.getvalue()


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

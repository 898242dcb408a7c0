"""`measurements.csv`: one row a number."""

import csv
import io

from seatrial.analysis.campaign import CampaignResults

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


def inert(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if formula else cell

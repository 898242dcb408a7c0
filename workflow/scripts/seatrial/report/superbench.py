"""The files of `sb result`, in each of its formats."""

import html
import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import xlsxwriter

from seatrial.analysis.superbench.diagnosis import Diagnosis
from seatrial.analysis.superbench.names import is_deterministic
from seatrial.analysis.superbench.raw import Raw
from seatrial.analysis.superbench.summary import Baseline, Summary
from seatrial.core.errors import SeatrialError
from seatrial.report.plain import escaped, markdown_table

Row = dict[str, Any]
_GAP = "N/A"
_JSON_KEYS = {
    "Accept": "diagnosis/accept",
    "Number Of Issues": "diagnosis/issue_num",
    "Category": "diagnosis/category",
    "Defective Details": "diagnosis/issue_details",
}
_EXCEL_COLUMNS, _EXCEL_CHARACTERS = 16_384, 32_767
_LEAST_BASELINE_DIGITS = 6  # Two could move a baseline by almost 5%, the usual tolerance.


def _rounded(value: float, digits: int) -> float:
    if not digits or not math.isfinite(value):
        return value
    return float(f"{value:.{digits}g}") if abs(value) < 1 else round(value, digits)


def _shown(metric: str, value: float, digits: int) -> float:
    return value if is_deterministic(metric) else _rounded(value, digits)


def _ten_places(value: float) -> float:
    return round(value, 10) or value


def _cells(values: list[float]) -> list[Any]:
    """A column of whole numbers has no decimals."""
    whole = all(x.is_integer() for x in values if math.isfinite(x))
    return [_GAP if not math.isfinite(x) else int(x) if whole else x for x in values]


def _rows(found: Diagnosis, *, every: bool, digits: int | None) -> list[Row]:
    """With `digits` it is for people, who read a variance as a percentage."""
    rows: dict[int, Row] = {}
    for index, record in enumerate(found.records):
        categories, details = (
            ",".join(sorted(x)) if record.is_defective else _GAP
            for x in (record.categories, record.details)
        )
        if every or record.is_defective:
            row = rows[index] = {"index": found.raw.nodes[index]}
            if every:
                row["Accept"] = not record.is_defective
                row["Number Of Issues"] = len(record.details) if record.is_defective else 0
            row |= {"Category": categories, "Defective Details": details}
    order = list(rows)
    if not every:
        order.sort(key=lambda x: (rows[x]["Category"], rows[x]["Defective Details"]), reverse=True)
    for metric, column in (found.raw.columns if every else found.columns).items():
        values = column[order].tolist()
        if digits is None:  # SuperBench keeps ten decimals, which can turn a fault into a 0.
            cells = _cells(values if is_deterministic(metric) else [_ten_places(x) for x in values])
        elif metric in found.variances and not every:
            cells = [_GAP if math.isnan(x) else f"{_rounded(100 * x, digits)}%" for x in values]
        else:
            cells = _cells([_shown(metric, x, digits) for x in values])
        for index, cell in zip(order, cells, strict=True):
            rows[index].setdefault(metric, cell)
    return [rows[index] for index in order]


def diagnosis_file(found: Diagnosis, form: str, *, every: bool, digits: int) -> bytes:
    rows = _rows(found, every=every, digits=digits if form in ("md", "html") else None)
    headings = list(rows[0]) if rows else ["index", "Category", "Defective Details"]
    cells = [list(row.values()) for row in rows]
    if form == "excel":
        broken = dict(zip(found.raw.nodes, (x.broken for x in found.records), strict=True))
        shares = set() if every else found.variances
        sheet: list[Sequence[Any]] = [["", *headings[1:]], *cells]
        return _workbook(found.raw, "Not Accept", sheet, shares, broken)
    if form == "json":
        text = json.dumps([{_JSON_KEYS.get(k, k): v for k, v in x.items()} for x in rows], indent=4)
    elif form == "jsonl":
        text = "".join(
            json.dumps(dict([*row.items()][1:], index=row["index"])) + "\n" for row in rows
        )
    elif form == "md":
        text = "".join(f"{line}\n" for line in markdown_table(headings, cells))
    else:
        text = _html_table(headings, cells)
    return text.encode(errors="replace")


def summary_file(raw: Raw, summary: Summary, form: str, digits: int) -> bytes:
    tables = {
        category: [
            (metric, name, _shown(metric, x, digits) if math.isfinite(x) else _GAP)
            for metric, name, x in rows
        ]
        for category, rows in summary.items()
    }
    if form == "excel":
        sheet = [(category, *row) for category, rows in tables.items() for row in rows]
        return _workbook(raw, "Summary", sheet, set(), {})
    headings, lines = ("metric", "statistics", "values"), []
    for category, rows in tables.items():
        if form == "md":
            lines += [f"## {escaped(category)}", *markdown_table(headings, rows), ""]
        else:
            lines += [f"<h2>{html.escape(category)}</h2>", _html_table(headings, rows)]
    return ("\n".join(lines) + ("\n" if form == "md" else "")).encode(errors="replace")


def baseline_file(found: Baseline, earlier: Mapping[str, float], digits: int) -> bytes:
    def kept(value: float) -> float:
        both = _rounded(value, digits), float(f"{value:.{_LEAST_BASELINE_DIGITS}g}")
        return min(both, key=lambda x: abs(x - value))

    new = {name: x if name in found.exact else kept(x) for name, x in found.means.items()}
    content = {**earlier, **new}
    return json.dumps(content, indent=2, sort_keys=True).encode()


def raw_file(raw: Raw) -> bytes:
    rows = ({"node": node, **raw.row(index)} for index, node in enumerate(raw.nodes))
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _html_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> list[str]:
        # As references, since the page declares no encoding.
        texts = (html.escape(str(x), False).encode("ascii", "xmlcharrefreplace") for x in cells)
        return ["<tr>", *(f"<{tag}>{text.decode()}</{tag}>" for text in texts), "</tr>"]

    body = [text for row in rows for text in line("td", row)]
    head = ["<table>", "<thead>", *line("th", headings), "</thead>"]
    return "\n".join([*head, "<tbody>", *body, "</tbody>", "</table>"])


def _workbook(
    raw: Raw,
    title: str,
    rows: Sequence[Sequence[Any]],
    shares: set[str],
    broken: Mapping[str, set[str]],
) -> bytes:
    if len(raw.columns) + len(_JSON_KEYS) >= _EXCEL_COLUMNS:
        raise SeatrialError(f"Excel has no room for {len(raw.columns):,} metrics; choose a format.")
    book = xlsxwriter.Workbook(file := io.BytesIO(), {"constant_memory": True})
    red, percent = {"bg_color": "#FFC7CE", "font_color": "#9C0006"}, {"num_format": "0.00%"}
    formats = [[book.add_format(a | b) for b in ({}, red)] for a in ({}, percent)]
    sheet = book.add_worksheet("Raw Data")
    for column, metric in enumerate(raw.columns, start=1):
        sheet.write_string(0, column, metric)
    for index, node in enumerate(raw.nodes):
        sheet.write_string(index + 1, 0, node)
        for column, values in enumerate(raw.columns.values(), start=1):
            if not math.isnan(values[index]):
                sheet.write_number(index + 1, column, values[index])
    sheet = book.add_worksheet(title)
    for number, row in enumerate(rows):
        for column, (heading, cell) in enumerate(zip(rows[0], row, strict=True)):
            if not isinstance(cell, str):
                style = formats[heading in shares][heading in broken.get(row[0], ())]
                sheet.write(number, column, cell, style)
            elif cell not in ("", _GAP):  # Never `write`, which would make a formula of it.
                cut = (
                    cell if len(cell) <= _EXCEL_CHARACTERS else cell[: _EXCEL_CHARACTERS - 1] + "…"
                )
                sheet.write_string(number, column, cut)
    book.close()
    return file.getvalue()

"""What the tables of both versions share."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from seatrial.report.table import inert
from seatrial.suites.storage.rules.ruling import Ruling

Row = dict[str, Any]


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    cells = ([_cell(row.get(column)) for column in columns] for row in rows)
    csv.writer(text, lineterminator="\n").writerows([map(inert, columns), *cells])
    return text.getvalue().encode(errors="replace").decode()  # A folder's name may be any bytes.


def _cell(value: object) -> object:
    """DLIO writes NaN for a phase that did not run, and mlpstorage leaves that cell empty."""
    return "" if isinstance(value, float) and math.isnan(value) else inert(value)


def reasons_text(ruling: Mapping[str, Any] | None) -> str:
    """What is held against a run or a set, and the notes."""
    reasons = Ruling.model_validate(ruling).reasons if ruling else ()
    return " ".join(x.text for x in reasons if x.is_shown)

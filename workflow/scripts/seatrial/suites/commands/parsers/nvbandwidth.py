"""nvbandwidth: the matrix of each test, as text or as JSON."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from seatrial.core.errors import SeatrialError
from seatrial.core.metrics import Metric
from seatrial.core.result import Check, Measurement
from seatrial.suites.commands.parsers.output import (
    first,
    json_objects,
    known_layout,
    lines_of,
    matches,
    merge_repeats,
    require_one_run,
    wrong_result,
)
from seatrial.suites.commands.parsers.parsed import Parsed

# A metric has its test's name, and each version adds tests. Their names start in these ways.
_STARTS = ("host_", "device_", "all_to_", "one_to_", "multinode_")
METRICS = (
    *(Metric(f"{start}*latency*", "ns", "lower") for start in _STARTS),
    *(Metric(f"{start}*", "GB/s", "higher") for start in _STARTS),
)
_ROW = re.compile(r"\d++(?: ?-> ?\d++)?((?: (?:\d++\.\d++|N/A))++)")
_SUM = re.compile(r"(?:SUM|&&&& PERF) (\w+) (\d+\.\d+)")
# A two-way test prints each direction and then their total. Its JSON names only the total.
_DIRECTIONS = ("_read1", "_read2", "_write1", "_write2")
_WAIVED = (
    "A test that did not run is no pass. Check that the GPUs can reach each other, "
    "or name the tests that this hardware supports."
)


@dataclass(frozen=True)
class _Matrix:
    name: str
    rows: list[list[str]]
    total: float


@known_layout("nvbandwidth")
def parse(text: str) -> Parsed:
    lines = lines_of(text)
    if wrong := first(r"Invalid value when checking the pattern|h_errorFlag == 0", lines):
        raise wrong_result(f"nvbandwidth found wrong data after a copy: {wrong}")
    documents = json_objects(lines, "nvbandwidth")
    versions = matches(r"nvbandwidth Version: v?(\d+)\.(\d+)", lines)
    require_one_run("nvbandwidth", max(len(documents), len(versions)))
    if error := first(r" in expression |^(?:ERROR|Error): (?!ld\.so)", lines):
        raise SeatrialError(f"nvbandwidth reported an error: {error}")
    if documents:
        matrices = list(_json_matrices(documents[0]["nvbandwidth"]))
    elif versions:
        matrices = _text_matrices(lines, (int(versions[0][1]), int(versions[0][2])))
    else:
        matrices = []
    if not matrices:
        raise SeatrialError("The output holds no complete result of nvbandwidth, as text or JSON.")
    measurements: list[Measurement] = []
    gaps = []
    for matrix in matrices:
        values = _values(matrix)
        if None in values.values():
            gaps.append(matrix.name)
        measurements += _measurements(matrix, values)
    warnings = []
    if gaps:
        warnings.append(f"nvbandwidth left out some GPUs or pairs of them in {', '.join(gaps)}.")
    ranks = [int(rank[1]) for rank in matches(r"Process (\d+) \(", lines)]
    return Parsed(
        merge_repeats(measurements),
        (Check(name="nvbandwidth finished", evidence="it waived no test and found no wrong data"),),
        tuple(warnings),
        max(ranks) + 1 if ranks else None,
    )


def _json_matrices(report: dict[str, Any]) -> Iterator[_Matrix]:
    if "error" in report:
        raise SeatrialError(f"nvbandwidth reported an error: {report['error'][:300]}")
    for test in report.get("testcases", ()):
        name, status = test["name"], test["status"]
        if status == "Waived":
            raise SeatrialError(f"nvbandwidth waived {name}. {_WAIVED}")
        if status != "Passed" or "error" in test:
            raise SeatrialError(
                f"nvbandwidth's test {name} ended with {test.get('error', status)}."
            )
        rows = test["bandwidth_matrix"]
        if " Total " in test["bandwidth_description"]:  # three square matrices in one list
            name, rows = f"{name}_total", rows[-len(rows[0]) :]
        yield _Matrix(name, rows, test["sum"])


def _text_matrices(lines: list[str], version: tuple[int, int]) -> list[_Matrix]:
    if waived := matches(r"Waived:|Waiving ", lines):
        raise SeatrialError(f"nvbandwidth waived {len(waived)} of its tests. {_WAIVED}")
    matrices, rows, running = [], [], 0
    for line in lines:
        if re.fullmatch(r"Running \w+\.", line):
            running += 1
        elif row := _ROW.fullmatch(line):
            rows.append(row[1].split())
        elif total := _SUM.match(line):
            if not total[1].endswith(_DIRECTIONS):
                matrices.append(_Matrix(total[1], rows, float(total[2])))
            rows = []
    lacks_end = (0, 6) <= version <= (0, 10) and not first(r"^NOTE: The reported results", lines)
    if lacks_end or running != len(matrices):
        raise SeatrialError("nvbandwidth's output ends before its last test, so it is incomplete.")
    return matrices


def _values(matrix: _Matrix) -> dict[str, float | None]:
    """By GPU or pair of GPUs. None where nvbandwidth measured nothing."""
    height, width = len(matrix.rows), len(matrix.rows[0])
    kind = "rank" if matrix.name.startswith("multinode") else "gpu"
    values = {}
    for i, row in enumerate(matrix.rows):
        for j, cell in zip(range(width), row, strict=True):
            if height == 1 or width == 1:
                part = f"{kind}{max(i, j)}"
            elif "host" in matrix.name:
                part = f"cpu{i}-gpu{j}"
            elif i != j:
                part = f"{kind}{i}-{kind}{j}"
            else:
                continue
            values[part] = None if cell == "N/A" else float(cell) or None  # old versions print 0
    total = sum(filter(None, values.values()))
    if not total:
        raise SeatrialError(f"nvbandwidth measured nothing in {matrix.name}. {_WAIVED}")
    if not math.isclose(total, matrix.total, rel_tol=1e-5, abs_tol=0.0051 * (len(values) + 1)):
        raise ValueError(f"the values of {matrix.name} do not add up to its sum")
    return values


def _measurements(matrix: _Matrix, values: dict[str, float | None]) -> Iterator[Measurement]:
    is_latency = "latency" in matrix.name
    for part, value in values.items():
        if value is not None:
            yield Measurement(
                metric=matrix.name,
                value=value,
                unit="ns" if is_latency else "GB/s",
                better="lower" if is_latency else "higher",
                part=part,
            )
    if not is_latency:
        yield Measurement(
            metric=f"{matrix.name}_sum",
            value=matrix.total,
            unit="GB/s",
            better="higher",
            role="context",
        )

"""nccl-tests 2 and rccl-tests: the table of any collective, or the JSON file of -J."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from seatrial.core.errors import SeatrialError
from seatrial.core.metrics import Metric
from seatrial.core.result import Check, Conditions, Measurement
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

METRICS = (
    Metric("bus_bandwidth", "GB/s", "higher"),
    Metric("algorithm_bandwidth", "GB/s", "higher"),
    Metric("time", "us", "lower", "without -C 1"),
)
_PLACEMENTS = ("out_of_place", "in_place")
_RANK = r"# Rank (\d+) (?:Group \d+ )?Pid \d+ on (\S+) device"
_LOG_LINE = re.compile(r":\d+:\d+ \[-?\d+\] NCCL INFO ")
_ROW = re.compile(r"(\d+) (\d+) ([a-z]\w*)(?: ([a-z]\w*))? (.*)")
_PIECE_OF_ROW = re.compile(r"^\d+ \d+ [a-z]|^[^#].* \d+\.\d\d \d+\.\d\d (?:N/A|\d)")
_WRONG = r'Out of bounds values : [1-9]|"nwrong": ?[1-9]|"out_of_bounds": ?\{ ?"count": ?[1-9]'
_LARGE_BYTES = 2**20  # below this, time tells more than a bandwidth with two decimals


@dataclass(frozen=True)
class _Run:
    rows: list[dict[str, Any]]  # as the JSON has them
    processes: int
    gpus: int


@known_layout("nccl-tests")
def parse(text: str) -> Parsed:
    lines = lines_of(_without_log(text))
    rows, broken = _table(lines)
    for row in rows:
        if count := sum(row[key]["nwrong"] or 0 for key in _PLACEMENTS if key in row):
            raise wrong_result(f"nccl-tests found {count:g} wrong values at {row['size']} bytes.")
    if first(_WRONG, lines):  # not quoted: the JSON is one line, with the whole environment in it
        raise wrong_result("nccl-tests found wrong values in the result of a collective.")
    if error := first(r"Test (?:NCCL |CUDA |HIP )?failure|^Invalid number of GPUs", lines):
        raise SeatrialError(f"nccl-tests reported an error: {error}")
    documents = json_objects(lines, "nccl_version")
    require_one_run("nccl-tests", max(len(documents), len(matches(r"# nThread ", lines))))
    run = _json_run(documents[0]) if documents else _text_run(lines, rows, broken)
    measurements = merge_repeats(m for row in run.rows for m in _measurements(row, run.gpus))
    if not measurements:
        raise SeatrialError("nccl-tests measured no message of more than 0 bytes. Check -b and -e.")
    checks, warnings = [], []
    if all(_is_checked(row) for row in run.rows):
        checks.append(Check(name="collective results", evidence="no value was wrong"))
    else:
        warnings.append("nccl-tests did not check its results. Run it with -c 1.")
    if run.gpus == 1:
        warnings.append("nccl-tests ran on one GPU, so it measured no link.")
    return Parsed(measurements, tuple(checks), tuple(warnings), run.processes)


def _without_log(text: str) -> str:
    """Mends the rows that NCCL_DEBUG=INFO cuts in two: its lines start wherever the cursor is."""
    hosts = {rank[2] for rank in matches(_RANK, lines_of(text))}
    kept = []
    for line in text.splitlines(keepends=True):
        before = line[: log.start()] if (log := _LOG_LINE.search(line)) else ""
        starts = range(max(0, len(before) - 64), len(before))
        start = next((index for index in starts if before[index:] in hosts), None)
        kept.append(line if start is None else before[:start])
    return "".join(kept)


def _table(lines: list[str]) -> tuple[list[dict[str, Any]], list[str]]:
    """The rows, and the lines that are only pieces of rows."""
    columns = first(r"^# size count ", lines).split()
    uneven = bool(first(r"^# Collective test starting: alltoallv", lines))
    rows, broken = [], []
    for line in lines:
        if columns and _PIECE_OF_ROW.search(line):
            try:
                rows.append(_row(line, columns, uneven))
            except ValueError:
                broken.append(line)
    return rows, broken


def _row(line: str, columns: list[str], uneven: bool) -> dict[str, Any]:
    match = _ROW.fullmatch(line)
    if not match:
        raise ValueError(line)
    size, count, cells = int(match[1]), int(match[2]), match[5].split()
    if count and size % count and not uneven:  # other text has cut off the first digits
        raise ValueError(line)
    root = int(cells.pop(0)) if "root" in columns else -1
    row = {"size": size, "type": match[3], "redop": match[4] or "none", "root": root}
    names = columns[columns.index("algbw") - 1 :]
    if names[-1] == "timestamp":
        names.append("time of day")
    halves: list[dict[str, str]] = []
    for name, cell in zip(names, cells, strict=True):
        if name == names[0]:
            halves.append({})
        halves[-1][name] = cell
    # rccl-tests can leave out the first half.
    for key, half in zip(_PLACEMENTS[-len(halves) :], halves, strict=True):
        # Older versions print the largest rounding error, and judge it only in the last lines.
        wrong = half.get("#wrong") or ("N/A" if half["error"] == "N/A" else "0")
        row[key] = {
            names[0]: float(half[names[0]]),
            "alg_bw": float(half["algbw"]),
            "bus_bw": float(half["busbw"]),
            "nwrong": None if wrong == "N/A" else float(wrong),
        }
    return row


def _text_run(lines: list[str], rows: list[dict[str, Any]], broken: list[str]) -> _Run:
    if not rows or not first(r"^# Out of bounds values : 0 OK", lines):
        raise SeatrialError("The output holds no complete table or JSON of nccl-tests.")
    if broken:
        raise SeatrialError(
            f"Other output has broken a row of nccl-tests' table: '{broken[0][:200]}'. "
            "Set NCCL_DEBUG_FILE, or read the JSON file of -J."
        )
    threads, gpus_per_thread = matches(r"# nThread (\d+) nGpus (\d+)", lines)[0].groups()
    gpus = 1 + max(int(rank[1]) for rank in matches(_RANK, lines))
    return _Run(rows, gpus // (int(threads) * int(gpus_per_thread)), gpus)


def _json_run(document: dict[str, Any]) -> _Run:
    if "out_of_bounds" not in document:
        raise SeatrialError("nccl-tests closed its JSON file before the end of its run.")
    config = document["config"]
    processes = len(config["devices"])  # it lists only the first GPU of each process
    return _Run(document["results"], processes, processes * config["nthreads"] * config["ngpus"])


def _is_checked(row: dict[str, Any]) -> bool:
    return any(row[key]["nwrong"] is not None for key in _PLACEMENTS if row.get(key))


def _measurements(row: dict[str, Any], gpus: int) -> Iterator[Measurement]:
    conditions: Conditions = {"size_bytes": row["size"], "type": row["type"], "gpus": gpus}
    if row["redop"] not in ("", "none"):
        conditions["op"] = row["redop"]
    if int(row["root"]) >= 0:
        conditions["root"] = int(row["root"])
    large = row["size"] >= _LARGE_BYTES
    for key in _PLACEMENTS:
        half = row.get(key)
        # alltoall and sendrecv cannot work in place: they print a time, but check nothing.
        if not half or not row["size"] or (half["nwrong"] is None and _is_checked(row)):
            continue
        placement = key.replace("_", "-")
        measured = partial(Measurement, conditions=conditions | {"placement": placement})
        rate = partial(measured, unit="GB/s", better="higher")
        yield rate(
            metric="bus_bandwidth", value=half["bus_bw"], role="result" if large else "context"
        )
        yield rate(metric="algorithm_bandwidth", value=half["alg_bw"], role="context")
        if "time" in half:  # -C 1 prints the CPU's time in its place
            yield measured(
                metric="time",
                value=half["time"],
                unit="us",
                better="lower",
                role="context" if large else "result",
            )

"""IOR 3 and 4: the summary of all tests, as text or as JSON."""

import re
from collections.abc import Iterator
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
    require_one_run,
    wrong_result,
)
from seatrial.suites.commands.parsers.parsed import Parsed

METRICS = tuple(
    metric
    for operation, when in (("write", "if it writes"), ("read", "if it reads"))
    for metric in (
        Metric(f"{operation}_bandwidth", "MiB/s", "higher", when),
        Metric(f"{operation}_bandwidth_min", "MiB/s", "higher", when),
        Metric(f"{operation}_iops", "IOPS", "higher", when),
        Metric(f"{operation}_time", "s", "lower", when),
    )
)
_Row = dict[str, Any]  # one operation of one test, under the keys of IOR's JSON
_JSON_KEYS = {
    "Operation": "operation",
    "Min(MiB)": "bwMinMIB",
    "Mean(MiB)": "bwMeanMIB",
    "Mean(OPs)": "OPsMean",
    "Mean(s)": "MeanTime",
    "Test#": "TestID",
    "#Tasks": "numTasks",
    "tPN": "tasksPerNode",
    "fPP": "filePerProc",
    "reord": "reorderTasks",
    "reordrand": "reorderTasksRandom",
    "segcnt": "segmentCount",
    "blksiz": "blockSize",
    "xsize": "transferSize",
}
_CONDITIONS = {
    "tasks": "numTasks",
    "transfer_bytes": "transferSize",
    "block_bytes": "blockSize",
    "segments": "segmentCount",
    "file_per_process": "filePerProc",
    "test": "TestID",  # the tests of a script may differ in ways that the summary does not show
}
_SUMMARY = "Summary of all tests:"
_SHORT_S = 10


@known_layout("IOR")
def parse(text: str) -> Parsed:
    lines = lines_of(text)
    if wrong := first(r"[Ii]ncorrect data on (?:read|write)|FAILED comparison of buffer", lines):
        raise wrong_result(f"IOR read back other data than it wrote: {wrong}")
    if error := first(r"^ior ERROR|^ERROR: .*\.c:\d+\)|: FAILED in ", lines):
        raise SeatrialError(f"IOR reported an error: {error}")
    commands = [m.string for m in matches(r'"?Command line', lines)]
    require_one_run("IOR", max(len(commands), lines.count(_SUMMARY)))
    rows = _text_rows(lines) if _SUMMARY in lines else _json_rows(lines)
    if not rows:
        raise SeatrialError(
            "The output holds no complete summary of IOR's tests, as text or JSON. "
            "IOR did not finish, or it wrote the summary elsewhere."
        )
    if first(r'^"?dryRun"? ?: 1', lines) or any(row["API"] == "DUMMY" for row in rows):
        raise SeatrialError("IOR moved no data: this is a dry run, or the API is DUMMY.")
    # With -N or a script, a test may use only some of the job's processes.
    uses_all = not first(r" -N| -f|(?i:numTasks)", commands)
    return Parsed(
        tuple(m for row in rows for m in _measurements(row)),
        (Check(name="IOR finished", evidence="it reported no I/O error and no incorrect data"),),
        tuple(dict.fromkeys(_warnings(rows, lines, commands))),
        int(rows[0]["numTasks"]) if uses_all else None,
    )


def _text_rows(lines: list[str]) -> list[_Row]:
    summary = lines[lines.index(_SUMMARY) :]
    if not first(r"^Finished ?:", summary):
        return []
    keys = [_JSON_KEYS.get(name, name) for name in first(r"^Operation ", summary).split()]
    rows = matches(r"(?:write|read) ", summary)
    return [dict(zip(keys, row.string.split(), strict=True)) for row in rows]


def _json_rows(lines: list[str]) -> list[_Row]:
    # IOR 3 opens a list without ending the line, so that its next message follows the bracket.
    documents = json_objects((re.sub(r"^\[ [A-Za-z].*", "[", line) for line in lines), "summary")
    return list(documents[0]["summary"]) if documents else []


def _measurements(row: _Row) -> Iterator[Measurement]:
    conditions: Conditions = {"api": row["API"]}
    conditions |= {name: int(row[key]) for name, key in _CONDITIONS.items()}
    if (operation := row["operation"]) not in ("write", "read"):
        raise ValueError(f"the operation {operation}")
    rate = partial(Measurement, better="higher", conditions=conditions)
    yield rate(metric=f"{operation}_bandwidth", value=row["bwMeanMIB"], unit="MiB/s")
    yield rate(
        metric=f"{operation}_bandwidth_min", value=row["bwMinMIB"], unit="MiB/s", role="detail"
    )
    if "OPsMean" in row:  # since IOR 3.1
        yield rate(metric=f"{operation}_iops", value=row["OPsMean"], unit="IOPS", role="detail")
    yield Measurement(
        metric=f"{operation}_time",
        value=row["MeanTime"],
        unit="s",
        better="lower",
        role="context",
        conditions=conditions,
    )


def _warnings(rows: list[_Row], lines: list[str], commands: list[str]) -> Iterator[str]:
    written = any(row["operation"] == "write" for row in rows)
    direct = first(r" -B|(?i:o_?direct)", commands)
    for row in rows:
        if (seconds := float(row["MeanTime"])) < _SHORT_S:
            yield (
                f"IOR's {row['operation']} phase took only {seconds:.2g} s, so caches may set its "
                "rate. Move more data."
            )
        reordered = int(row["reorderTasks"]) or int(row["reorderTasksRandom"])
        other_node = reordered and int(row["numTasks"]) > int(row["tasksPerNode"])
        if row["operation"] == "read" and written and not (direct or other_node):
            yield (
                "IOR read data on the node that wrote it, so it may have read the page cache. "
                "Use -C on several nodes, or --posix.odirect."
            )
    if first(r'^"?stonewallingTime', lines) and first(r'^"?stoneWallingWearOut"? ?: 0', lines):
        yield (
            "IOR stopped every task at a deadline, so slow tasks did less work and the rate hides "
            "them. Add -O stoneWallingWearOut=1."
        )
    if own := first(r"^(?:ior )?WARNING: ", lines):
        yield f"IOR's output has a warning: {own}"

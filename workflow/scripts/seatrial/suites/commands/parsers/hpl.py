"""HPL: netlib's, NVIDIA's, Intel's, rocHPL, and the HPL section of HPC Challenge."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from seatrial.core.errors import SeatrialError
from seatrial.core.metrics import Metric
from seatrial.core.result import Check, Conditions, Measurement
from seatrial.suites.commands.parsers.output import (
    first,
    lines_of,
    matches,
    merge_repeats,
    require_one_run,
    wrong_result,
)
from seatrial.suites.commands.parsers.parsed import Parsed

METRICS = (Metric("rate", "GFLOP/s", "higher"), Metric("time", "s", "lower"))
_LIMIT = 16.0  # TOP500's limit on the scaled residual. HPL.dat may set a looser one.
_ROW = re.compile(
    r"(?P<variant>W[RC]\w*) (?P<n>\d{1,12}) (?P<nb>\d{1,9}) (?P<p>\d{1,9}) (?P<q>\d{1,9}) "
    r"(?P<time>\d{1,12}\.\d+) (?P<rate>[1-9]\.\d+e[-+]\d\d)(?: |$)"
)
_RESIDUAL = re.compile(r"\|\|Ax-b\|\|[^=]*= ?(\d+\.\d+(?:e[-+]\d+)?|-?(?i:nan|inf)) \.+ PASSED")
_FAILED = (
    r"\.\.\. FAILED|Residual Check: FAILED|\b[1-9]\d* tests completed and failed residual"
    # HPC Challenge's PTRANS, RandomAccess, STREAM and ping-pong.
    r"|^(?:WALL|CPU) .* FAILED|^Found \d+ errors in \d+ locations \(failed\)"
    r"|^Failed Validation on array|as first and last byte, but got"
)
_ERROR = r"HPL ERROR|Memory allocation failed|Failed to allocate|Error code returned by solve"
_SKIPPED = r"\b[1-9]\d* tests skipped"
_UNCHECKED = r"tests completed without check"
# An allocation that failed, which HPC Challenge reports as it does a failed check: Success=0.
_NOT_RUN = r"^Node\(s\) with error [1-9]|^MPIFFT_Gflops=-1"


@dataclass
class _Solve:
    row: re.Match[str]
    residuals: list[float] = field(default_factory=list)  # HPL 1 prints three


def parse(text: str) -> Parsed:
    lines = lines_of(text)
    _raise_if_wrong(lines)
    if error := first(_ERROR, lines):
        reason = first(r"^>>> ", lines) or error
        raise SeatrialError(f"HPL reported an error: {reason}")
    finished = matches(r"Finished (\d{1,9}) tests with the following results", lines)
    banners = matches(r"This is the DARPA/DOE HPC Challenge", lines)
    require_one_run("HPL", max(len(finished), len(banners)))
    if skipped := first(f"{_SKIPPED}|{_NOT_RUN}", lines):
        raise SeatrialError(f"A test did not run: '{skipped}'. Check the input file and memory.")
    if first(_UNCHECKED, lines):
        raise SeatrialError("HPL checked no residual. Set the threshold in its input file to 16.0.")
    solves = _solves(lines)
    if not solves:
        raise SeatrialError(
            "The output holds no row of HPL's results. If HPL writes to a file (HPL.out, or "
            "hpccoutf.txt for hpcc), read that file."
        )
    if not finished or (banners and not first(r"^End of HPC Challenge tests", lines)):
        raise SeatrialError("HPL's output ends before its summary, so the run is incomplete.")
    if len(solves) != int(finished[0][1]):
        raise SeatrialError(f"HPL ran {finished[0][1]} tests, but {len(solves)} rows can be read.")
    worst = max(_residual(solve) for solve in solves)
    evidence = f"{len(solves)} of {len(solves)} passed; the largest scaled residual is {worst:g}"
    warnings = []
    if any(min(solve.residuals) == 0 for solve in solves):
        warnings.append("HPL's residual is exactly 0, which real arithmetic hardly ever gives.")
    return Parsed(
        merge_repeats(m for solve in solves for m in _measurements(solve.row)),
        (Check(name="HPL residual", evidence=evidence),),
        tuple(warnings),
        max(int(solve.row["p"]) * int(solve.row["q"]) for solve in solves),  # Other ranks idle.
    )


def _raise_if_wrong(lines: list[str]) -> None:
    if failed := first(_FAILED, lines):
        raise wrong_result(f"HPL's check of its result failed: {failed}")
    for residual in filter(None, map(_RESIDUAL.match, lines)):
        if not float(residual[1]) < _LIMIT:
            raise wrong_result(f"HPL's scaled residual is {residual[1]}; it must be below 16.")
    if "Success=0" in lines and not first(f"{_ERROR}|{_SKIPPED}|{_UNCHECKED}|{_NOT_RUN}", lines):
        raise wrong_result("A check of HPC Challenge failed: its summary says Success=0.")


def _solves(lines: list[str]) -> list[_Solve]:
    solves: list[_Solve] = []
    for line in lines:
        if row := _ROW.match(line):
            solves.append(_Solve(row))
        elif solves and (residual := _RESIDUAL.match(line)):
            solves[-1].residuals.append(float(residual[1]))
    return solves


def _residual(solve: _Solve) -> float:
    if not solve.residuals:
        raise SeatrialError(f"HPL gave a rate without its residual check: {solve.row[0]}")
    return max(solve.residuals)


def _measurements(row: re.Match[str]) -> Iterator[Measurement]:
    conditions: Conditions = {key: int(row[key]) for key in ("n", "nb", "p", "q")}
    conditions["variant"] = row["variant"]
    measured = partial(Measurement, conditions=conditions)
    yield measured(metric="rate", value=float(row["rate"]), unit="GFLOP/s", better="higher")
    yield measured(
        metric="time", value=float(row["time"]), unit="s", better="lower", role="context"
    )

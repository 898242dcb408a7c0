"""`seatrial score`: the score of each folder of MLPerf HPC logs at or below a folder."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from seatrial.cli import tables
from seatrial.cli.main import parser_for
from seatrial.core.config.units import KIB, counted
from seatrial.core.config.user_files import read_json
from seatrial.core.errors import SeatrialError, explain
from seatrial.core.plan import LOGS, SUPERSEDED
from seatrial.suites.time_to_train import scoring
from seatrial.suites.time_to_train.mllog import Run
from seatrial.suites.time_to_train.workloads import RECIPES

_LOG = re.compile(r"result_\w+\.(txt|log)", re.IGNORECASE)


def main(words: list[str]) -> int:
    parser = parser_for("score")
    parser.add_argument("folder", type=Path, metavar="DIR", help="with result_<n>.txt at any depth")
    parser.add_argument(
        "--mode",
        choices=["tts", "throughput"],
        help="default: throughput if the logs number their instances or lie under weak/",
    )
    parser.add_argument("--runs", type=int, metavar="N", help="accept fewer than the rules ask for")
    arguments = parser.parse_args(words)
    folder, mode, needed = arguments.folder, arguments.mode, arguments.runs
    if not folder.is_dir():
        raise SeatrialError(f"{folder} is not a folder. Name the one that holds the logs.")
    if needed is not None and needed < scoring.LEAST_RUNS:
        raise SeatrialError(f"--runs: a score needs {scoring.LEAST_RUNS} or more.")
    found = dict(_sets(folder))
    found = {x: paths for x, paths in found.items() if paths[1:] or not _is_in_a_set(x)} or found
    if not found:
        raise SeatrialError(f"{folder} holds no log named like result_1.txt.")
    status = 0
    for index, (logs, paths) in enumerate(found.items()):
        if index:
            print()
        try:
            _score(logs, [Run.read(path) for path in paths], mode, needed)
        except (SeatrialError, OSError) as error:
            where = "" if str(logs) in explain(error) else f"{logs}: "
            print(f"seatrial: {where}{explain(error)}", file=sys.stderr)
            status = 1
    return status


def _sets(top: Path) -> Iterator[tuple[Path, list[Path]]]:
    for folder, inner, names in os.walk(top):
        inner[:] = sorted(x for x in inner if x not in ("pruned_results", SUPERSEDED))
        if logs := sorted(filter(_LOG.fullmatch, names), key=lambda x: (len(x), x.lower())):
            yield Path(folder), [Path(folder, name) for name in logs]


def _is_in_a_set(logs: Path) -> bool:
    """Whether these are the logs of a campaign's run, which its set's folder also holds."""
    name = logs.absolute().parent.name.rpartition("-run")[0]
    return logs.name == LOGS and (logs.absolute().parents[1] / f"{name}-set" / LOGS).is_dir()


def _mode(folder: Path, runs: list[Run]) -> str:
    """Overlapping times do not identify throughput: time-to-solution runs may overlap too."""
    names = {name.lower() for name in folder.resolve().parts[-2:]}
    is_numbered = len({run.instance for run in runs}) > 1
    return "throughput" if "weak" in names or (is_numbered and "strong" not in names) else "tts"


def _score(folder: Path, runs: list[Run], mode: str | None, asked: int | None) -> None:
    is_throughput, required = (mode or _mode(folder, runs)) == "throughput", runs[0].workload.runs
    needed = asked or (scoring.LEAST_RUNS if runs[0].is_smoke else required)
    notes, units = [], f" on {counted(runs[0].units, 'unit')} each" if runs[0].units else ""
    if is_throughput:
        times, scored = scoring.time_to_train_all(runs, needed)
        title = f"throughput, the time to train all of {len(scored):,} models{units}"
    else:
        times, scored = scoring.time_to_solution(runs, needed), runs
        title = f"time to solution, the olympic mean of {len(runs):,} runs{units}"
    factor = 1.0 if is_throughput else _factor(folder / "scaling.json")
    print(f"{folder}: {runs[0].benchmark}, {title}")
    tables.show(["log", "as logged", "without staging", "with staging", "quality"], map(_row, runs))
    print(f"Score as logged: {factor * times.logged_s:.3f} s")
    if times.with_staging_s is None:
        is_partial = any(run.staging_ms for run in runs)
        notes.append("Not every log has staging events." if is_partial else "No staging is logged.")
    else:
        print(f"Without staging: {factor * times.without_staging_s:.3f} s")
        print(f"With staging:    {factor * times.with_staging_s:.3f} s")
    if factor != 1:
        notes.append(f"scaling.json multiplies these by {factor:g}.")
    if len(scored) < required or (len(scored) > required and not is_throughput):
        notes.append(f"The rules ask for {required} runs, so this is not a score by the rules.")
    whole = str(RECIPES["full"].samples[0])
    if runs[0].benchmark == "cosmoflow" and not runs[0].is_smoke:
        parts = sorted({x.samples for x in runs if x.samples and x.samples != whole})
        notes += [f"A run trained on {x} samples, where the dataset has {whole}." for x in parts]
    if runs[0].is_smoke:
        notes.append("These are smoke runs, of a small network on generated data.")
    for note in notes:
        print(note)


def _row(run: Run) -> list[str]:
    times = scoring.elapsed([run])
    without_s = times.without_staging_s if run.staging_ms else None
    seconds = times.logged_s, without_s, times.with_staging_s
    best = "none" if run.best is None else f"{run.best:.4f}"
    quality = best if run.converged else f"{best} (did not converge)"
    return [Path(run.name).name, *("" if x is None else f"{x:.3f}" for x in seconds), quality]


def _factor(path: Path) -> float:
    if not path.exists():
        return 1
    content = read_json(path, KIB, "a scaling factor", parse_int=float)
    with suppress(ValueError, KeyError, TypeError):
        if 0 < (factor := float(content["scaling_factor"])) < math.inf:
            return factor
    raise SeatrialError(f'{path} must hold a positive number, as in {{"scaling_factor": 1.02}}.')

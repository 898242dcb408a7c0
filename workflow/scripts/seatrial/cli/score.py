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
from seatrial.core.groups import grouped
from seatrial.core.plan import LOGS, SUPERSEDED
from seatrial.suites.time_to_train import scoring
from seatrial.suites.time_to_train.events import NoEventError, NoWholeRunError
from seatrial.suites.time_to_train.mllog import Run
from seatrial.suites.time_to_train.workloads import RECIPES

_LOG = re.compile(r"result_(.*\.txt|\w+\.log)", re.IGNORECASE)
_MOST_NAMED = 3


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
            _score(logs, paths, mode, needed)
        except (SeatrialError, OSError) as error:
            where = "" if str(logs) in explain(error) else f"{logs}: "
            advice = " --runs accepts fewer." if isinstance(error, scoring.TooFewRunsError) else ""
            print(f"seatrial: {where}{explain(error)}{advice}", file=sys.stderr)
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


def _read(paths: list[Path]) -> tuple[list[Run], dict[str, str], list[str]]:
    """The runs; by name, what is wrong with each log that holds no whole one; and stray files."""
    runs, crashed, eventless = [], {}, []
    for path in paths:
        try:
            runs.append(Run.read(path))
        except NoWholeRunError as error:
            crashed[path.name] = str(error)
            eventless += [path.name] if isinstance(error, NoEventError) else []
    if not runs:
        raise SeatrialError(crashed[paths[0].name])
    # An empty result_3.txt is a run that crashed. A result_summary.txt must not stand in for one.
    forms = {_form(Path(run.name).name) for run in runs}
    strays = [crashed.pop(name) for name in eventless if _form(name) not in forms]
    return runs, crashed, strays


def _form(name: str) -> str:
    return re.sub(r"\d+", "0", name.lower())


def _score(folder: Path, paths: list[Path], mode: str | None, asked: int | None) -> None:
    runs, crashed, strays = _read(paths)
    is_throughput, required = (mode or _mode(folder, runs)) == "throughput", runs[0].workload.runs
    needed = asked or (scoring.LEAST_RUNS if runs[0].is_smoke else required)
    try:
        if is_throughput:
            times, scored = scoring.time_to_train_all(runs, needed)
            count = len(scored)
            title = f"throughput, the time to train all of {count:,} models"
        else:
            times, scored = scoring.time_to_solution(runs, needed, list(crashed)), runs
            count = len(runs) + len(crashed)
            title = f"time to solution, the olympic mean of {count:,} runs"
    except SeatrialError as error:
        causes = [*crashed.values(), *strays][:_MOST_NAMED]
        raise type(error)(" ".join([*causes, str(error)])) from None
    title += f" on {counted(scored[0].units, 'unit')} each" if scored[0].units else ""
    fate = "is left out" if is_throughput else "counts as the slowest"
    notes = [f"{cause} It {fate}." for cause in crashed.values()]
    notes += [f"{cause} It is not named like the logs, and is ignored." for cause in strays]
    notes += [f"{Path(x.name).name} {x.failure}, and {fate}." for x in runs if x.failure]
    notes += _oddities(scored, is_throughput=is_throughput)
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
    if count < required or (count > required and not is_throughput):
        notes.append(f"The rules ask for {required} runs, so this is not a score by the rules.")
    whole = str(RECIPES["full"].samples[0])
    if runs[0].benchmark == "cosmoflow" and not runs[0].is_smoke:
        parts = sorted({x.samples for x in runs if x.samples and x.samples != whole})
        notes += [f"A run trained on {x} samples, where the dataset has {whole}." for x in parts]
    if runs[0].is_smoke:
        notes.append("These are smoke runs, of a small network on generated data.")
    for note in notes:
        print(note)


def _oddities(runs: list[Run], *, is_throughput: bool) -> Iterator[str]:
    def named(some: list[Run]) -> str:
        names = ", ".join(Path(run.name).name for run in some[:_MOST_NAMED])
        return f"{names} and {len(some) - _MOST_NAMED:,} more" if some[_MOST_NAMED:] else names

    pairs = [(text, run) for run in runs for text in run.oddities]
    for text, own in grouped(pairs, lambda pair: pair[0]).items():
        yield f"{'Each of ' if own[1:] else ''}{named([run for _, run in own])} {text}."
    if is_throughput:
        by_seed = grouped(runs, lambda run: run.seed)
        rule = "The rules ask for a different seed in each instance"
        if unseeded := by_seed.pop(None, []):
            yield f"{rule}, and none is logged in {named(unseeded)}."
        if alike := [run for own in by_seed.values() if own[1:] for run in own]:
            yield f"{rule}, and {named(alike)} repeat theirs."


def _row(run: Run) -> list[str]:
    times = scoring.elapsed([run])
    without_s = times.without_staging_s if run.staging_ms else None
    seconds = times.logged_s, without_s, times.with_staging_s
    best = "none" if run.best is None else f"{run.best:.4f}"
    quality = best if run.converged else f"{best} ({run.failure})"
    return [Path(run.name).name, *("" if x is None else f"{x:.3f}" for x in seconds), quality]


def _factor(path: Path) -> float:
    if not path.exists():
        return 1
    content = read_json(path, KIB, "a scaling factor", parse_int=float)
    with suppress(ValueError, KeyError, TypeError):
        if 0 < (factor := float(content["scaling_factor"])) < math.inf:
            return factor
    raise SeatrialError(f'{path} must hold a positive number, as in {{"scaling_factor": 1.02}}.')

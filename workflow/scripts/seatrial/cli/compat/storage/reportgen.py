"""`reports reportgen`: the runs of a results folder, their sets, and their rulings."""

import os
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from seatrial.analysis.reckoning import TOTAL
from seatrial.cli.compat.storage import terminal
from seatrial.cli.compat.storage.layout import METADATA, SUMMARY
from seatrial.cli.compat.storage.log import RESULT, CommandError, Exit, log
from seatrial.cli.compat.storage.reports import runs_table, sets_table
from seatrial.cli.compat.storage.reports.runs import Run, find
from seatrial.cli.compat.storage.reports.sets import RunSet, as_json, sets_of
from seatrial.cli.compat.storage.reports.system_cells import system_cells
from seatrial.cli.compat.storage.reports.table_text import Row
from seatrial.core.config.units import counted
from seatrial.core.document import json_text
from seatrial.core.files import holds, make_folder, write_whole
from seatrial.core.groups import grouped
from seatrial.core.plan import PLAN, SUPERSEDED
from seatrial.core.result import now

Files = Mapping[str, str]  # their texts, by their names
_HERE = Path()


def reportgen(options: Namespace) -> None:
    root, system_name = Path(options.results_dir), vars(options).get("systemname")
    if not root.is_dir():
        raise CommandError(f"The results folder {root} does not exist.", Exit.NO_RESULTS)
    found = find(root, system_name)
    unread = f"{counted(found.damaged, 'run')} could not be read"
    if found.damaged and not found.runs:
        raise CommandError(f"{unread}, and nothing was written.", Exit.FAILURE)
    if not found.runs:
        raise CommandError(_why_empty(root, system_name), Exit.NO_RESULTS)
    sets = sets_of(found)
    for run in found.runs:
        _show_run(run)
    for run_set in sets:
        _show_set(run_set)
    target = Path(options.output_dir or root)
    # v3.0's rules allow no other folder in the tree than a hidden one.
    is_newer = any(run.system for run in found.runs)
    shelf = target / ".mlps" / SUPERSEDED if is_newer else target / SUPERSEDED
    reports = _reports(root, found.runs, sets, is_elsewhere=bool(options.output_dir))
    for below, count, files in reports:
        if not options.what_if:
            _write(files, target / below, shelf / below)
        verb = "would go" if options.what_if else "went"
        log.log(RESULT, f"{count} {verb} to {', '.join(files)} in {target / below}")
    if found.damaged:
        raise CommandError(f"{unread}.", Exit.FAILURE)


def _why_empty(root: Path, system_name: str | None) -> str:
    if (root / PLAN).exists():
        return f"{root} holds a campaign's results. `seatrial report {root}` writes their report."
    of_system = f" of the system {system_name}" if system_name else ""
    return (
        f"{root} holds no finished run{of_system}, so nothing was written. A run of training or "
        f"checkpointing is a folder with a {SUMMARY} and a *{METADATA}. Give --results-dir the "
        "folder that `run` was given."
    )


def _show_run(run: Run) -> None:
    is_smoke = run.result and run.result.spec.scale == "smoke"
    log.log(RESULT, f"Run {run.folder}{' (smoke run)' if is_smoke else ''}")
    if run.result:
        terminal.show(run.result, "  ")
        return
    if run.figures:
        means = ", ".join(x.text(x.mean) for x in run.figures)
        log.log(RESULT, f"  By the mean of {run.figures[0].parts}, as DLIO reckons: {means}.")
    if any(x.differs for x in run.figures):
        log.log(RESULT, f"  By {TOTAL}: {', '.join(x.text(x.total) for x in run.figures)}.")
    log.log(RESULT, "  Seatrial did not make this run, and has no evidence to judge it by.")


def _show_set(run_set: RunSet) -> None:
    if not run_set.outcome:
        return
    first, is_smoke = run_set.runs[0], run_set.results[0].spec.scale == "smoke"
    runs = counted(len(run_set.runs), "smoke run" if is_smoke else "run")
    heading = f"Set of {runs} of {first.model} on {counted(first.ranks, 'rank')}"
    if first.system:
        heading += f" of {first.system.name}"
    log.log(RESULT, f"{heading}, ending with {run_set.runs[-1].folder.name}")
    terminal.show_set(run_set.outcome, run_set.results, "  ")
    for run in run_set.later:
        log.warning(f"  Warning: {run.folder} is not counted, as no call has read what it wrote.")


def _reports(
    root: Path, runs: Sequence[Run], sets: Sequence[RunSet], *, is_elsewhere: bool
) -> Iterator[tuple[Path, str, Files]]:
    """Each with its folder, relative to the results folder, and the count of its rows in words."""
    if older := [run for run in runs if not run.system]:
        judged = json_text(as_json([x for x in sets if not x.system]))
        yield _HERE, counted(len(older), "run"), runs_table.files(older) | {"sets.json": judged}
    newer = sorted((x for x in sets if x.system), key=lambda x: (x.system, x.runs[0].folder))
    rows = dict(zip(map(id, newer), _rows(newer), strict=True))

    def report(below: Path, own: Sequence[RunSet], *, is_whole: bool) -> tuple[Path, str, Files]:
        files = sets_table.files([rows[id(x)] for x in own])
        files |= {"sets.json": json_text(as_json(own))} if is_whole else {}
        return below, counted(len(own), "result"), files

    by_model = grouped(newer, lambda x: _below(root, x.runs[0].folder.absolute().parent))
    by_submitter = grouped(
        newer, lambda x: x.system and _below(root, x.system.submitter / "results")
    )
    yield from (report(x, own, is_whole=False) for x, own in by_model.items() if x)
    yield from (report(x, own, is_whole=True) for x, own in by_submitter.items() if x)
    organizations = {x.system.organization for x in newer if x.system}
    is_wanted = is_elsewhere or len(organizations) > 1 or None in by_model
    if newer and is_wanted and not older and _HERE not in (*by_model, *by_submitter):
        yield report(_HERE, newer, is_whole=True)


def _rows(sets: Sequence[RunSet]) -> Iterator[Row]:
    for system, own in grouped(sets, lambda x: x.system).items():
        if system:
            described = system_cells(system)
            yield from (sets_table.row(x, system, described) for x in own)


def _below(root: Path, folder: Path) -> Path | None:
    """None if it is outside the results folder, where a table would lack the other runs."""
    below = Path(os.path.relpath(folder, root))
    return None if os.pardir in below.parts else below


def _write(files: Files, folder: Path, shelf: Path) -> None:
    for name, text in files.items():
        if holds(folder / name, text):
            continue
        if (folder / name).exists():  # It may be another program's.
            make_folder(shelf)
            (folder / name).rename(shelf / f"{now():%Y%m%dT%H%M%S.%fZ}-{name}")
        write_whole(folder / name, text)

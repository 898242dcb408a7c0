"""`runs rm`, `purge` and `gc`. They move and delete only what Seatrial wrote."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

from seatrial.cli.compat.storage import runs
from seatrial.cli.compat.storage.layout import METADATA, stamp
from seatrial.cli.compat.storage.log import RESULT, CommandError, log
from seatrial.cli.compat.storage.option import PROGRAM
from seatrial.cli.compat.storage.runs import Run
from seatrial.core.config.units import counted
from seatrial.core.execution.locks import try_lock

_TRASH = ".mlps/trash"
_HOURS = {"h": 1, "d": 24, "w": 7 * 24}
# The names of a run's files. The steps of the vector database have a folder each.
_RECORDS = r"(spec|launch|result|manifest|datasize)\.json"
_OURS = re.compile(
    rf"(load/|index/)?({_RECORDS}|\.{_RECORDS}\.copy|attempts\.jsonl|log\.txt|\.running/.+)"
    r"|(summary|statistics|fs_separation|\d+_output|\d+_per_epoch_stats)\.json"
    r"|(training|checkpointing|vector_database)_\d{8}_\d{6}_metadata\.json"
    r"|(dlio|(training|checkpointing|vectordb)_(run|datagen)\.std(out|err))\.log"
    r"|dlio_config/(config|hydra|overrides)\.yaml|milvus_benchmark_p\d+\.csv"
)


@contextmanager
def in_use(folder: Path) -> Iterator[bool]:
    """Whether another process holds the run's folder. If none does, this one does meanwhile."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        is_held = False
        with suppress(OSError):  # Lustre may be mounted without locks.
            is_held = not try_lock(descriptor)
        yield is_held
    finally:
        os.close(descriptor)


def _limit(text: str) -> str:
    """As the name of a run's folder."""
    try:
        if age := re.fullmatch(r"(\d{1,4})([hdw])", text.lower()):
            when = datetime.now().astimezone() - timedelta(hours=int(age[1]) * _HOURS[age[2]])
        else:
            when = datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise CommandError(
            f"--older-than: expected an age such as 12h, 7d or 2w, or a date such as 2026-09-01, "
            f"not '{text}'."
        ) from None
    return f"{when.year:04}{when:%m%d_%H%M%S}"


def _confirm(options: Namespace, question: str) -> None:
    if options.yes:
        return
    if not sys.stdin.isatty():
        raise CommandError("Nothing was removed: there is no terminal to ask at. Add --yes.")
    print(f"{question} [y/N] ", end="", flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CommandError("Nothing was removed.")


def _selected(options: Namespace, root: Path) -> dict[int, Run]:
    ids, found = vars(options).get("run_ids"), runs.numbered(root)
    if not (ids or options.status or options.older_than or options.keep_last is not None):
        raise CommandError("runs rm needs numbers of runs, --status, --older-than or --keep-last.")
    chosen = {x: runs.by_number(found, x) for x in ids} if ids else found
    limit = _limit(options.older_than) if options.older_than is not None else "9" * 9
    oldest_first = [
        (number, run)
        for number, run in sorted(chosen.items(), key=lambda pair: pair[1].path.name)
        if run.path.name < limit and options.status in (None, run.status)
    ]
    chosen = dict(oldest_first[: max(len(oldest_first) - (options.keep_last or 0), 0)])
    if others := ", ".join(str(number) for number, run in chosen.items() if not run.is_ours):
        if ids:
            raise CommandError(f"Nothing was removed: Seatrial did not write run {others}.")
        log.warning(f"Warning: Seatrial did not write these runs, so they stay: {others}.")
    return {number: run for number, run in chosen.items() if run.is_ours}


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def remove(options: Namespace) -> None:
    root = runs.root_of(options)
    if not (chosen := _selected(options, root)):
        log.log(RESULT, "No run matches.")
        return
    runs.show_table(chosen)
    _confirm(options, f"Move {counted(len(chosen), 'run')} to the trash?")
    batch, moved = root / _TRASH / stamp(), []
    for number, run in chosen.items():
        with in_use(run.path) as is_running:
            if is_running:
                log.warning(f"Warning: run {number} is still going, so it stays.")
                continue
            (batch / run.leaf).parent.mkdir(parents=True, exist_ok=True)
            run.path.rename(batch / run.leaf)
            moved.append(run)
            # `validate` would take an empty folder for a result without runs.
            _remove_empty(root / x for x in Path(run.leaf).parents)
    log.log(RESULT, f"Moved {counted(len(moved), 'run')} to {batch}. Move one back to restore it.")
    above = {root / folder for run in moved for folder in Path(run.leaf).parents}
    if any((folder / "results.json").exists() for folder in above):
        log.warning(f"Warning: results.json is out of date. Run `{PROGRAM} reports reportgen`.")


def purge(options: Namespace) -> None:
    trash = runs.root_of(options) / _TRASH
    # The trash may be a link to a folder that holds results trees too.
    batches = [x for x in sorted(trash.glob("*")) if runs.STAMP.fullmatch(x.name)]
    found = [run for batch in batches for run in runs.runs_in(batch)]
    # A link in the trash leads to files that are not in it.
    inside = [x for x in found if x.path.resolve() == trash.resolve() / x.path.relative_to(trash)]
    if ours := [run for run in inside if run.is_ours]:
        _confirm(options, f"Delete {counted(len(ours), 'run')} for good?")
    for run in ours:
        names = list(filter(_OURS.fullmatch, run.files()))
        # The metadata goes last, so that a purge that is cut short can be repeated.
        for name in sorted(names, key=lambda x: x.endswith(METADATA)):
            (run.path / name).unlink()
        emptied = {run.root / x for name in names for x in Path(run.leaf, name).parents}
        _remove_empty(sorted(emptied, reverse=True))
    log.log(RESULT, f"Deleted {counted(len(ours), 'run')} from {trash}.")
    if left := sum(len(names) for _, _, names in os.walk(trash)):
        files = counted(left, "file")
        log.warning(
            f"Warning: the trash still holds {files} that Seatrial did not write or remove."
        )


def collect_garbage(options: Namespace) -> None:
    runs.root_of(options)
    log.log(RESULT, "Nothing to remove: Seatrial writes no code images, and leaves mlpstorage's.")

"""`runs list` and `runs show`: the runs of a v3.0 results tree, each with a lasting number."""

import fcntl
import os
import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from seatrial.cli.compat.storage.layout import METADATA, SUMMARY
from seatrial.cli.compat.storage.log import RESULT, CommandError, log
from seatrial.cli.compat.storage.option import PROGRAM
from seatrial.cli.compat.storage.results_dir import DIVISIONS, organization_of
from seatrial.core.config.units import MIB, format_bytes
from seatrial.core.config.user_files import read_json
from seatrial.core.document import json_text
from seatrial.core.errors import SeatrialError
from seatrial.core.files import append_line

_NUMBERS = ".mlps/seatrial-runs"  # one run's folder a line; its line is its number
STAMP = re.compile(r"\d{8}_\d{6}")
_BELOW_A_SYSTEM = ("training/*/*", "checkpointing/*", "vector_database/*/*/*", "kv_cache/*/*")
_BENCHMARKS = {"vector_database": "vectordb", "kv_cache": "kvcache"}
_COLUMNS = (
    *("id", "status", "mode", "ruling", "systemname"),
    *("benchmark", "model", "command", "run_datetime"),
)
_EXCERPT = ("written_by", "exit_status", "cause", "runtime", "executed_command")


@dataclass(frozen=True)
class Run:
    root: Path
    leaf: str  # its folder, from the root

    @property
    def path(self) -> Path:
        return self.root / self.leaf

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """Empty if it is missing or damaged."""
        for path in self.path.glob(f"*{METADATA}"):
            with suppress(SeatrialError, OSError):
                if isinstance(found := read_json(path, 256 * MIB, "metadata"), dict):
                    return found
        return {}

    @property
    def is_ours(self) -> bool:
        return str(self.metadata.get("written_by")).startswith("seatrial ")

    @property
    def status(self) -> str:
        if "exit_status" in self.metadata or not self.metadata:
            code = self.metadata.get("exit_status")
            return "incomplete" if code is None else "failed" if code else "complete"
        is_whole = self.place["command"] != "run" or (self.path / SUMMARY).exists()
        return "complete" if is_whole else "failed"

    @property
    def place(self) -> dict[str, str]:
        mode, organization, _, system, benchmark, *model, stamp = self.leaf.split("/")
        command = "run" if benchmark == "checkpointing" else model.pop()
        return {
            "mode": mode,
            "orgname": organization,
            "systemname": system,
            "benchmark": _BENCHMARKS.get(benchmark, benchmark),
            "model": "/".join(model),
            "command": command,
            "run_datetime": stamp,
        }

    def files(self) -> dict[str, int]:
        """Their sizes. Links are not followed."""
        paths = (Path(folder, x) for folder, _, names in os.walk(self.path) for x in names)
        return {str(x.relative_to(self.path)): x.lstat().st_size for x in sorted(paths)}


def runs_in(root: Path) -> Iterator[Run]:
    for division in DIVISIONS:
        for below in _BELOW_A_SYSTEM:
            for path in root.glob(f"{division}/*/results/*/{below}/*"):
                if STAMP.fullmatch(path.name) and path.is_dir() and str(path).isprintable():
                    yield Run(root, str(path.relative_to(root)))


def root_of(options: Namespace) -> Path:
    if not options.results_dir:
        raise CommandError(
            f"runs needs --results-dir, MLPSTORAGE_RESULTS_DIR, or an earlier `{PROGRAM} init`."
        )
    organization_of(root := Path(options.results_dir).absolute())
    return root


def numbered(root: Path) -> dict[int, Run]:
    """New runs get the next numbers, oldest first. A removed run's number is not used again."""
    found = {x.leaf: x for x in sorted(runs_in(root), key=lambda x: (x.path.name, x.leaf))}
    path = root / _NUMBERS
    with suppress(OSError):  # In a read-only tree the numbers hold for as long as it does.
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if new := _unlisted(path, found)[1]:
                append_line(path, "\n".join(new))
    listed, new = _unlisted(path, found)
    return {number: found[x] for number, x in enumerate(listed + new, 1) if x in found}


def _unlisted(path: Path, found: dict[str, Run]) -> tuple[list[str], list[str]]:
    """The file's lines, and the runs that it lacks."""
    listed = path.read_text("utf-8-sig", "replace").splitlines() if path.exists() else []
    known = set(listed)
    return listed, [leaf for leaf in found if leaf not in known]


def by_number(runs: dict[int, Run], number: int) -> Run:
    if number not in runs:
        raise CommandError(f"There is no run {number}. `{PROGRAM} runs list` shows the numbers.")
    return runs[number]


def _row(number: int, run: Run) -> dict[str, Any]:
    ruling = x.upper() if isinstance(x := run.metadata.get("verification"), str) else None
    facts = {"id": number, "leaf": run.leaf, "status": run.status, "ruling": ruling}
    return facts | run.place | {"size_bytes": sum(run.files().values())}


def show_table(runs: dict[int, Run]) -> None:
    rows = [_row(number, run) for number, run in runs.items()]
    lines = [[x.upper() for x in (*_COLUMNS, "size")]]
    for row in rows:
        lines.append([*(str(row[x] or "-") for x in _COLUMNS), format_bytes(row["size_bytes"])])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        log.log(RESULT, "  ".join(map(str.ljust, line, widths)).rstrip())


def list_runs(options: Namespace) -> None:
    wanted = {x: vars(options)[x] for x in ("mode", "benchmark", "model", "systemname")}
    runs = {
        number: run
        for number, run in numbered(root_of(options)).items()
        if all(value in (None, run.place[key]) for key, value in wanted.items())
        and options.status in (None, run.status)
    }
    if options.json:
        log.log(RESULT, json_text([_row(*pair) for pair in runs.items()]).rstrip())
    elif runs:
        show_table(runs)
    else:
        log.log(RESULT, "No run matches.")


def show(options: Namespace) -> None:
    run = by_number(numbered(root_of(options)), options.run_id)
    excerpt = {x: run.metadata[x] for x in _EXCERPT if run.metadata.get(x) is not None}
    for key, value in (_row(options.run_id, run) | excerpt).items():
        log.log(RESULT, f"{key + ':':18}{'-' if value is None else value}")
    log.log(RESULT, "files:")
    for name, size_bytes in run.files().items():
        log.log(RESULT, f"  {format_bytes(size_bytes):>10}  {name}")

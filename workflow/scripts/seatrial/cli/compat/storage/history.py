"""mlpstorage's history: `~/mlps_history`, with one `id,stamp,command` a line."""

import fcntl
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from seatrial.cli.compat.storage.layout import stamp
from seatrial.cli.compat.storage.log import RESULT, CommandError, log
from seatrial.cli.compat.storage.option import PROGRAM
from seatrial.core.errors import explain
from seatrial.core.files import append_line

_LINE = re.compile(r"^(\d{1,18}),([^,\n]*),(.*)$", re.MULTILINE)

_RUN = re.compile(r" (?:(closed|open|whatif) .*?)?(?:training|checkpointing)(?: .*)? run(?: |$)")


class Entry(NamedTuple):
    stamp: str
    command: str


def _path() -> Path:
    return Path.home() / "mlps_history"


def _entries() -> dict[int, Entry]:
    text = _path().read_text("utf-8-sig", "surrogateescape") if _path().exists() else ""
    return {int(number): Entry(when, line) for number, when, line in _LINE.findall(text)}


def record(arguments: Sequence[str]) -> None:
    line = f"{PROGRAM} {shlex.join(arguments)}"
    if re.search(r"[\r\n]", line):
        log.warning("Warning: a command with a line break in it is left out of the history.")
        return
    try:
        with _path().open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            append_line(_path(), f"{max(_entries(), default=0) + 1},{stamp()},{line}")
    except OSError as error:
        log.warning(f"Warning: the command is not in the history: {explain(error)}")


def last_run_had_v2s_form() -> bool:
    with suppress(OSError):
        for entry in reversed(_entries().values()):
            if found := _RUN.search(entry.command):
                return not found[1]
    return False


def _entry(number: int) -> Entry:
    if not (entry := _entries().get(number)):
        raise CommandError(f"{_path()} has no command {number}.")
    return entry


def show(limit: int | None, only: int | None) -> None:
    entries = [(only, _entry(only))] if only else list(_entries().items())[-(limit or 0) :]
    for number, entry in entries:
        log.log(RESULT, f"{number} : {entry.stamp} : {entry.command}")
    if not entries:
        log.log(RESULT, "The history is empty.")


def arguments_of(number: int) -> list[str]:
    """Drops the program's name: mlpstorage's own lines then run too, and no other program does."""
    try:
        arguments = shlex.split(_entry(number).command)[1:]
    except ValueError as error:
        raise CommandError(f"Command {number} of {_path()} cannot be read: {error}.") from None
    return arguments[1:] if arguments[:1] == ["storage"] else arguments

"""A case's earlier outputs. They may have taken days, so none is ever deleted."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from seatrial.core.document import DamagedFileError
from seatrial.core.execution.launch import Launch
from seatrial.core.files import make_folder, replacing, write_whole
from seatrial.core.plan import LAUNCH, LOGS, SUPERSEDED
from seatrial.core.result import Result, now

_DELETED = "deleted"


@dataclass(frozen=True)
class Earlier:
    path: Path
    result: Result
    is_deleted: bool  # by the user, who so asked for a new measurement

    def beside(self, name: str) -> Path:
        """What was set aside with it."""
        return self.path.with_name(f"{self.path.name.partition('-')[0]}-{name}")


def replace_output(output: Path, result: Result) -> None:
    set_aside(output)
    for name, text in result.logs.items():
        write_whole(output.with_name(LOGS) / name, text)
    write_whole(output, result.text())
    with suppress(OSError):  # On a full disk, the result is still a result.
        keep_copy(output)


def _copy_of(output: Path) -> Path:
    return output.with_name(f".{output.name}.copy")


def keep_copy(output: Path) -> None:
    """For the history, should the user delete the output. The copy of a deleted one joins it."""
    if not output.exists():
        if _copy_of(output).exists():
            set_aside(output)
    elif not _copy_of(output).exists():
        with replacing(_copy_of(output), durable=False) as file:
            file.write(output.read_bytes())


def set_aside(output: Path) -> Path | None:
    """Move an output to `superseded/`, with what belongs to it. Gives its new path."""
    stamp, shelf, copy = (
        f"{now():%Y%m%dT%H%M%S.%fZ}",
        output.with_name(SUPERSEDED),
        _copy_of(output),
    )
    moves = {x: shelf / f"{stamp}-{x.name}" for x in (output, output.with_name(LOGS)) if x.exists()}
    if output in moves and copy.exists() and copy.read_bytes() == output.read_bytes():
        copy.unlink()
    elif copy.exists():
        moves = {copy: shelf / f"{stamp}-{_DELETED}-{output.name}"} | moves
    if moves:
        make_folder(shelf)
    if output in moves and _launch_knows_more(output):
        write_whole(shelf / f"{stamp}-{LAUNCH}", output.with_name(LAUNCH).read_text("utf-8"))
    for path, kept in moves.items():
        path.rename(kept)
    return moves.get(output)


def _launch_knows_more(output: Path) -> bool:
    """The first release's results name neither the user's files nor their file systems."""
    with suppress(FileNotFoundError, DamagedFileError):
        launch, known = Launch.load(output.with_name(LAUNCH)), Result.load(output).provenance
        lacks_files = launch.files and known.files is None
        return bool(lacks_files or (launch.file_systems and not known.file_systems))
    return False


def earlier_outputs(output: Path) -> Iterator[Earlier]:
    paths = {x: _DELETED in x.name for x in output.parent.glob(f"{SUPERSEDED}/*-{output.name}")}
    if not output.exists():
        paths[_copy_of(output)] = True
    for path, is_deleted in paths.items():
        with suppress(FileNotFoundError, DamagedFileError):
            yield Earlier(path, Result.load(path), is_deleted)


def bring_back(earlier: Earlier, output: Path) -> None:
    set_aside(output)
    if earlier.beside(LOGS).exists():
        earlier.beside(LOGS).rename(output.with_name(LOGS))
    earlier.path.rename(output)
    output.touch()  # so that what was made from the other output counts as older
    earlier.beside(LAUNCH).unlink(missing_ok=True)

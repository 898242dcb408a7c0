"""Folders that only Seatrial writes to, each with a marker file. No other is ever removed."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from seatrial.core import in_use
from seatrial.core.authorship import Author, writer_name
from seatrial.core.errors import SeatrialError
from seatrial.core.files import make_folder
from seatrial.core.system import shared_names

_MARK = ".written-by-seatrial"


def is_ours(folder: Path) -> bool:
    shared_names.refresh(folder, _MARK)
    return (folder / _MARK).is_file() and not folder.is_symlink()


def writer_of(folder: Path) -> str | None:
    return (folder / _MARK).read_text("utf-8", "surrogateescape") if is_ours(folder) else None


def claim(folder: Path, campaign_dir: Path | None = None) -> None:
    """The folder then holds that campaign's data."""
    if (earlier := writer_of(folder)) is None and shared_names.listing(folder):
        raise SeatrialError(f"{folder} holds files that Seatrial did not write. Move them away.")
    make_folder(folder)
    writer = writer_name(campaign_dir) if campaign_dir else ""
    (folder / _MARK).write_text(writer, "utf-8", "surrogateescape")
    if earlier and earlier != writer:
        in_use.remember(folder, earlier)


def using(folder: Path | None, campaign_dir: Path) -> AbstractContextManager[None]:
    """Keeps other campaigns from removing it. A folder that is not ours is left untouched."""
    if not folder or (writer := writer_of(folder)) is None:
        return nullcontext()
    return in_use.using(folder, campaign_dir, is_writer=writer == writer_name(campaign_dir))


def remove(folder: Path) -> None:
    if not is_ours(folder):
        return
    for path in (path for path in shared_names.listing(folder) if path.name != _MARK):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    (folder / _MARK).unlink()  # Last, so that an interrupted removal can be repeated.
    folder.rmdir()


def clean(author: Author, named: Iterable[Path], dry_run: bool) -> Iterator[str]:
    """Remove each folder that the campaign wrote and no other uses, and say what was done."""
    for folder, place in author.places(named).items():
        if (writer := writer_of(folder)) is None:
            continue
        if not place.is_own(writer.__eq__, folder / _MARK):
            yield f"Left {folder}: another campaign or command wrote it{by(writer)}."
        elif user := in_use.other_user(folder, author.folder, between_jobs=True):
            yield f"Left {folder}: {user}"
        else:
            if not dry_run:
                remove(folder)
            yield f"{'Would remove' if dry_run else 'Removed'} {folder}"


def by(writer: str) -> str:
    """The end of a sentence that names the writer, if its folder is known."""
    return f" ({writer})" if writer.startswith("/") else ""

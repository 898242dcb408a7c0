"""The download cache. It records no absolute path of itself, so a copy works anywhere.

Sources that belong together share a folder. Each is fetched and checked beside that folder, then
moved in, and counts only once its record is there.
"""

import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from seatrial.core.document import DamagedFileError, Document, digest
from seatrial.core.errors import SeatrialError, explain
from seatrial.core.files import write_whole
from seatrial.suites.inference.files import sources
from seatrial.suites.inference.files.archive import unpack
from seatrial.suites.inference.files.download import download, download_model
from seatrial.suites.inference.files.hashes import Hashes
from seatrial.suites.inference.files.shapes import SHAPES
from seatrial.suites.inference.files.sources import HUB, RANDOM, local_path, name_of, sha256_of

_CONVERTED = "made:"
Hashed = dict[Path, str]  # files, with the SHA-256 of each


class Entry(Document):
    source: str
    files: dict[str, str]  # the SHA-256 of each, by its name in the folder
    archive: str = ""  # the SHA-256 of the archive that they came in
    commit: str = ""


@dataclass
class Cache:
    folder: Path
    behaviour: str = "normal"
    copies_local: bool = True
    _seen: dict[tuple[Path, str], Entry] = field(default_factory=dict)  # Each is hashed once.

    def get(self, kind: str, listed: Sequence[str], hashes: Hashes | None = None) -> list[Hashed]:
        """The files of each source, all in one folder."""
        local = self._local_folder(listed)
        folder = local or self.folder.absolute() / kind / digest(list(listed))
        found: list[Hashed] = []
        for source in listed:
            try:
                entry = self._seen.get((folder, source)) or (
                    _in_place(source) if local else self._entry(folder, source, hashes, found)
                )
                self._seen[folder, source] = entry
                if hashes and not source.startswith(RANDOM):
                    hashes.require(folder, entry.files, entry.archive)
            except (SeatrialError, OSError) as error:
                raise SeatrialError(f"{source}: {explain(error)}") from None
            found.append({folder / name: value for name, value in entry.files.items()})
        return found

    def converted(self, recipe: object, make: Callable[[Path], None]) -> Hashed:
        """Files that `make` derives from others, such as a model in another format."""
        source = _CONVERTED + digest(recipe)
        folder = self.folder.absolute() / "converted" / digest(recipe)
        entry = self._seen.get((folder, source)) or self._stored(folder, source)
        self._seen[folder, source] = entry = entry or self._store(folder, source, make, None, [])
        return {folder / name: value for name, value in entry.files.items()}

    def _local_folder(self, listed: Sequence[str]) -> Path | None:
        """The folder of local files that need no copy. A source that is a folder never does."""
        paths = [path for source in listed if (path := local_path(source))]
        if len(paths) < len(listed) or any(path.suffix.lower() == ".zip" for path in paths):
            return None
        if len(paths) == 1 and paths[0].is_dir():
            return paths[0]
        is_together = len({path.parent for path in paths}) == 1
        return paths[0].parent if is_together and not self.copies_local else None

    def _entry(
        self, folder: Path, source: str, hashes: Hashes | None, others: list[Hashed]
    ) -> Entry:
        entry, path = self._stored(folder, source), local_path(source)
        if entry and path and (path.exists() or self.behaviour != "skip_all"):
            is_same = sha256_of(path) == (entry.archive or entry.files.get(path.name))
            entry = entry if is_same else None
        if entry:
            return entry
        if not (path or source.startswith(RANDOM)):
            self._may_download(source)
        return self._store(folder, source, lambda x: _fetch(source, x, folder), hashes, others)

    def _stored(self, folder: Path, source: str) -> Entry | None:
        with suppress(FileNotFoundError, DamagedFileError):
            entry = Entry.load(_record(folder, source))
            if self.behaviour == "forced":
                return None
            now = {name: sha256_of(folder / name) for name in entry.files}
            if now == entry.files:
                return entry
            if self.behaviour == "skip_all" and not source.startswith((RANDOM, _CONVERTED)):
                return Entry(source=source, files=now)
        return None

    def _may_download(self, source: str) -> None:
        if self.behaviour == "skip_all":
            raise SeatrialError(
                f"It is not in {self.folder}, and skip_all downloads nothing. Fetch it with "
                "deps_only on a connected machine, and copy that folder here."
            )
        if self.behaviour == "prompt":
            if not sys.stdin.isatty():
                raise SeatrialError("It has to be downloaded, and there is no terminal to ask on.")
            print(f"Download {source}? [y/N] ", end="", flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise SeatrialError("Its download was declined.")

    def _store(
        self,
        folder: Path,
        source: str,
        fill: Callable[[Path], str | None],
        hashes: Hashes | None,
        others: list[Hashed],
    ) -> Entry:
        with _scratch(self.folder) as scratch:
            (fresh := Path(scratch, "files")).mkdir()
            commit, archive = fill(fresh) or "", ""
            if (packed := fresh / name_of(source)).suffix.lower() == ".zip":
                archive = sha256_of(packed)
                unpack(packed.rename(Path(scratch, packed.name)), fresh)
            paths = sorted(path for path in fresh.rglob("*") if path.is_file())
            files = {path.relative_to(fresh).as_posix(): sha256_of(path) for path in paths}
            if not files:
                raise SeatrialError("It holds no file.")
            if hashes and not source.startswith(RANDOM):
                hashes.require(fresh, files, archive)
            for name, value in files.items():
                if any(other.get(folder / name, value) != value for other in others):
                    raise SeatrialError(f"Another file of the same model is also named {name}.")
            _remove_old(folder, source, {path for other in others for path in other})
            for name in files:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (fresh / name).replace(folder / name)
        entry = Entry(source=source, files=files, archive=archive, commit=commit)
        write_whole(_record(folder, source), entry.text())
        return entry


def _scratch(folder: Path) -> "tempfile.TemporaryDirectory[str]":
    """Named after its process, so that the next download can remove what a killed one left."""
    folder.mkdir(parents=True, exist_ok=True)
    prefix = f".partial-{digest(socket.gethostname())}-"
    for left in folder.glob(f"{prefix}[0-9]*-*"):
        if not psutil.pid_exists(int(left.name.split("-")[2])):
            shutil.rmtree(left, ignore_errors=True)
    return tempfile.TemporaryDirectory(prefix=f"{prefix}{os.getpid()}-", dir=folder)


def _record(folder: Path, source: str) -> Path:
    return folder / f".{digest(source)}.json"


def _remove_old(folder: Path, source: str, needed: set[Path]) -> None:
    """A runtime may read every file of a folder, so none of an earlier version may stay."""
    with suppress(FileNotFoundError, DamagedFileError):
        entry = Entry.load(_record(folder, source))
        _record(folder, source).unlink()
        for path in {folder / name for name in entry.files} - needed:
            if path.resolve().is_relative_to(folder.resolve()):
                path.unlink(missing_ok=True)


def _in_place(source: str) -> Entry:
    path = Path(source.removeprefix(sources.LOCAL))
    paths = sources.files_in(path) if path.is_dir() else [path]
    if not paths:
        raise SeatrialError("It holds no file.")
    return Entry(source=source, files={file.name: sha256_of(file) for file in paths})


def _fetch(source: str, fresh: Path, folder: Path) -> str | None:
    if source.startswith(HUB):
        return download_model(source, fresh, tokenizer_only=folder.parent.name == "tokenizers")
    if source.startswith(RANDOM):
        try:
            from seatrial.suites.inference.files.random_model import write_model
        except ModuleNotFoundError as error:
            raise SeatrialError(f"Writing it needs {error.name}, which is not installed.") from None

        print(f"Writing {source}", file=sys.stderr, flush=True)
        write_model(SHAPES[source.removeprefix(RANDOM)], fresh)
    elif path := local_path(source):
        shutil.copyfile(path, fresh / path.name)
    else:
        download(source, fresh / name_of(source))
    return None

"""Files that are written whole or not at all, and errors that name their file."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from seatrial.core.system import shared_names

_SAMPLE_BYTES = 8 * 2**20


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Add the path to errors from calls that only know a file descriptor."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def make_folder(folder: Path) -> None:
    """Another host may have made it, while this one still remembers that it was missing."""
    if folder.is_dir():
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        shared_names.refresh(error.filename)
        if not Path(error.filename).is_dir():
            raise
        make_folder(folder)


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Replace a file in one step. `durable` is for content that cannot be made again."""
    make_folder(path.parent)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with naming(path), partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial(folder: Path) -> None:
    """What `replacing` had begun when it was killed. Nothing may be writing under it now."""
    for path in folder.rglob(f".*.{'[0-9a-f]' * 8}.partial"):
        path.unlink(missing_ok=True)


def write_whole(path: Path, text: str, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as file:
        file.write(text.encode())


def append_line(path: Path, line: str) -> None:
    """If the disk fills up, what was written of the line is taken back."""
    shared_names.refresh(path)
    with naming(path), path.open("a+b", buffering=0) as file:
        file.seek(max((size_bytes := file.tell()) - 1, 0))
        # A crash can leave half a line, which must not swallow this one.
        start = "" if file.read(1) in (b"", b"\n") else "\n"
        content, written = f"{start}{line}\n".encode(errors="surrogateescape"), 0
        try:
            while written < len(content):
                written += file.write(content[written:])
        except OSError:
            # Unless another process has appended meanwhile.
            if written and os.fstat(file.fileno()).st_size == size_bytes + written:
                file.truncate(size_bytes)
            raise


def holds(path: Path, text: str) -> bool:
    """Whether the file exists with exactly this content."""
    return path.is_file() and path.read_bytes() == text.encode()


def content_digest(path: Path) -> str:
    """Of a file's size and its first and last 8 MiB, so that planning reads no whole image."""
    with path.open("rb") as file:
        size_bytes, start = os.fstat(file.fileno()).st_size, file.read(_SAMPLE_BYTES)
        file.seek(max(size_bytes - _SAMPLE_BYTES, len(start)))
        content = f"{size_bytes} ".encode() + start + file.read(_SAMPLE_BYTES)
    return hashlib.sha256(content).hexdigest()[:16]

"""The user's files around a command: those that it reads, and the one that it writes."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from seatrial.core.config.units import MIB, format_bytes
from seatrial.core.errors import SeatrialError
from seatrial.core.files import content_digest
from seatrial.core.system import shared_names
from seatrial.suites.commands.settings import Command

MOST_OUTPUT_BYTES = 256 * MIB
_ALWAYS_CHANGING = ("/proc/", "/sys/", "/dev/", "/run/", "/var/log/")
_TAIL_BYTES = 4096


def named_in_arguments(command: Command) -> list[str]:
    """Words that may be files, as in `--dat HPL.dat` and `--dat=HPL.dat`. Some may be outputs."""
    words = (x for word in command.run[1:] for x in (word, word.partition("=")[2]))
    return [
        word
        for word in dict.fromkeys(words)
        if word not in (command.output, *command.inputs) and not word.startswith(_ALWAYS_CHANGING)
    ]


def digests(command: Command) -> dict[str, str]:
    """Of the program, its image and its inputs, as far as this machine can read them."""
    paths = {name: name for name in (*named_in_arguments(command), *command.inputs)}
    if command.container:
        paths["the image"] = command.container.image
    if folders := list(filter(os.path.isdir, command.inputs)):
        raise SeatrialError(f"the input {folders[0]} is a folder. Name the files in it.")
    if program := command.program:  # In a container, PATH is the image's.
        paths[program] = program if command.container else shutil.which(program) or ""
    found = {}
    for name, path in paths.items():
        with suppress(OSError):
            if os.path.isfile(path):
                found[name] = content_digest(Path(path))
    return found


@dataclass(frozen=True)
class FileState:
    """Enough of a file to tell later whether it was written, and whether by appending."""

    inode: int
    changed_ns: int
    size_bytes: int
    tail: bytes

    @classmethod
    def of(cls, path: str) -> Self | None:
        shared_names.refresh(path)
        if not (os.path.isfile(path) and os.access(path, os.R_OK)):
            return None
        with open(path, "rb") as file:  # Opening it makes NFS ask the server again.
            facts = os.fstat(file.fileno())
            file.seek(max(facts.st_size - _TAIL_BYTES, 0))
            return cls(facts.st_ino, facts.st_ctime_ns, facts.st_size, file.read(_TAIL_BYTES))


def written_since(path: str, before: FileState | None) -> str | None:
    """What this run wrote; None if nothing. hpcc, for one, appends to the output of the last."""
    if not (now := FileState.of(path)) or now == before:
        return None
    with open(path, "rb") as file:
        if before and before.inode == now.inode and before.size_bytes < now.size_bytes:
            file.seek(before.size_bytes - len(before.tail))
            if file.read(len(before.tail)) != before.tail:
                file.seek(0)
        if now.size_bytes - file.tell() > MOST_OUTPUT_BYTES:
            raise SeatrialError(f"{path} is over the limit of {format_bytes(MOST_OUTPUT_BYTES)}.")
        return file.read().decode(errors="replace")

"""Which file system holds a folder, told so that a reboot or a new connection changes nothing."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from seatrial.core.document import Record
from seatrial.core.system import machine

_VARYING_OPTIONS = {
    *("addr", "clientaddr", "mountaddr", "mountport", "mountproto", "mountvers", "mon_addr"),
    *("fd", "lowerdir", "lowerdir+", "upperdir", "workdir"),  # FUSE and overlays
    *("size", "nr_inodes"),  # A tmpfs gets a share of the memory that the kernel leaves.
}
_WITHOUT_SOURCE = ("tmpfs", "ramfs", "overlay")  # Theirs is a label that anyone may choose.
_BY_UUID = Path("/dev/disk/by-uuid")


class FileSystem(Record):
    type: str
    source: str
    options: tuple[str, ...]  # sorted

    @classmethod
    def mounted(cls, kind: str, source: str, options: str) -> Self:
        """From a line of the mount table."""
        kept = {x for x in options.split(",") if x and x.partition("=")[0] not in _VARYING_OPTIONS}
        has_source = kind not in _WITHOUT_SOURCE and not source.startswith("/dev/fd/")
        return cls(type=kind, source=source if has_source else "", options=tuple(sorted(kept)))

    def __str__(self) -> str:
        return f"{self.type} ({self.source})" if self.source else self.type

    def change_to(self, new: "FileSystem") -> str:
        if str(self) != str(new):
            return f"from {self} to {new}"
        lost, gained = (
            ",".join(sorted({*a.options} - {*b.options})) or "none"
            for a, b in ((self, new), (new, self))
        )
        return f"in its options, from {lost} to {gained}"


def file_system_of(folder: Path) -> FileSystem | None:
    """None if that cannot be told."""
    try:
        os.stat(f"{folder}/.")  # Only a look inside makes autofs mount it.
        found = machine.file_system(folder)
    except OSError:
        return None
    if found["type"] in ("unknown", "autofs"):
        return None
    return from_facts(found)


def from_facts(found: Mapping[str, Any]) -> FileSystem:
    """From what `machine.file_system` gives."""
    return FileSystem.mounted(found["type"], _lasting_name(found["source"]), found["options"])


def _lasting_name(source: str) -> str:
    """The kernel may number the disks differently at each boot."""
    if not source.startswith("/dev/"):
        return source
    device = Path(source).resolve()
    return next((f"UUID={x.name}" for x in _BY_UUID.glob("*") if x.resolve() == device), source)

"""See at once what another host has created, replaced or removed on a shared file system.

A client of NFS, or of a FUSE file system, remembers names, missing names and attributes for up to
a minute. So whoever takes over files from another host refreshes their names first.
"""

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

# Local, or kept coherent by the file system's own locks.
_NEVER_STALE = {"ext4", "xfs", "btrfs", "zfs", "tmpfs", "overlay", "autofs", "lustre", "gpfs"}


def refresh(path: Path | str, *names: str) -> None:
    """Refresh a path, every folder above it, and these names in it. None of them has to exist."""
    path = Path(os.path.abspath(path))
    for step in (*reversed(path.parents[:-1]), path):
        _refresh_in(step.parent, [step.name])
        if os.path.islink(step):
            if (target := Path(os.path.realpath(step))) != step and not os.path.islink(target):
                refresh(target)
        elif not os.path.lexists(step):
            return
    _refresh_in(path, names)


def listing(folder: Path, *maybe_gone: str) -> list[Path]:
    """A folder's entries, each refreshed. Empty if there is no such folder."""
    refresh(folder)
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    _refresh_in(folder, {*names, *maybe_gone})
    return [folder / name for name in names]


def may_be_stale(folder: Path) -> bool:
    with suppress(OSError):
        return sys.platform == "linux" and os.stat(folder).st_dev not in _coherent_devices()
    return False


def look_up_again(path: Path | str) -> None:
    """Have the kernel ask the server for one name, as it does before it creates that name.

    The call changes nothing, because Linux never makes a hard link to a folder. Unlike `refresh`,
    it lists no folder, and so may miss a file that has appeared.
    """
    with suppress(OSError):
        os.link(os.path.dirname(path), path)


def _refresh_in(folder: Path, names: Collection[str]) -> None:
    if names and may_be_stale(folder):
        with _being_listed(folder):
            for name in names:
                look_up_again(folder / name)


@contextmanager
def _being_listed(folder: Path) -> Iterator[None]:
    """Opening a folder makes NFS check it for changes.

    MooseFS remembers missing names outside the kernel too, and only an open listing overrules that.
    """
    try:
        entries = os.scandir(folder)
    except OSError:  # A user may enter a folder that they may not list.
        yield
        return
    with entries:
        with suppress(OSError):
            next(entries, None)
        yield


@cache
def _coherent_devices() -> frozenset[int]:
    devices = set()
    for line in Path("/proc/self/mountinfo").read_bytes().split(b"\n"):  # A name may hold a CR.
        mount, _, file_system = line.partition(b" - ")
        if os.fsdecode(file_system.partition(b" ")[0]) in _NEVER_STALE:
            devices.add(os.makedev(*map(int, mount.split()[2].split(b":"))))
    return frozenset(devices)


if __name__ == "__main__":  # for a shell script
    refresh(sys.argv[1])

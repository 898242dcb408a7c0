"""File systems whose client keeps data outside the page cache, where no user can evict it."""

from collections.abc import Mapping
from typing import Any

_BY_TYPE = {"gpfs": "GPFS's page pool", "zfs": "ZFS's ARC", "afs": "AFS's cache"}


def own_cache(file_system: Mapping[str, Any], *, direct: bool = False) -> str:
    """What that cache is called; empty if there is none, or if `direct` reads bypass it.

    `file_system` is as `machine.file_system` gives it.
    """
    kind = file_system.get("type", "")
    if kind.startswith("fuse"):  # Its daemon may cache anything, and may ignore O_DIRECT.
        return "a FUSE client's own cache"
    if direct and kind != "zfs":  # OpenZFS before 2.3 accepts O_DIRECT, and ignores it.
        return ""
    options = (x.partition("=")[0] for x in file_system.get("options", "").split(","))
    return "FS-Cache" if "fsc" in options else _BY_TYPE.get(kind, "")

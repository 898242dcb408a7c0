"""Read the host's memory errors, mounts and limits."""

import errno
import os
import resource
from collections.abc import Collection
from pathlib import Path
from typing import Any

from seatrial.core.system import sysfs
from seatrial.core.system.mount_table import Mount, mounts

LOCAL_PATHS = ("/", "/tmp")
_SHARED = {
    *("nfs", "nfs4", "lustre", "gpfs", "beegfs", "wekafs", "ceph", "panfs", "pvfs2"),
    *("cifs", "smb3", "virtiofs"),
}


def memory_controllers() -> list[dict[str, Any]]:
    found = []
    for folder in sorted(Path("/sys/devices/system/edac/mc").glob("mc[0-9]*")):
        counts, unread, modules = {}, {}, {}
        for key, word in (("ue", "uncorrected"), ("ce", "corrected")):
            check = f"memory-{word}"
            if (count := sysfs.number(folder, f"{key}_count")) is None:
                unread[check] = f"EDAC has no {key}_count"
                continue
            counts[check] = {f"{word} memory errors": int(count)}
            files = sorted(folder.glob(f"*/dimm_{key}_count")) if count else []
            bad = (x.parent for x in files if sysfs.number(x.parent, x.name))
            modules[check] = ", ".join(sysfs.text(x / "dimm_label") or x.name for x in bad)
        found.append({"part": folder.name, "counts": counts, "unread": unread, "where": modules})
    return found


def lockable_bytes() -> int | None:
    """None if there is no limit."""
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def shared_points(table: list[Mount]) -> list[str]:
    """One for each source. A FUSE mount that only its owner may use is not the node's affair."""
    points: dict[str, str] = {}
    for mount in table:
        if mount.type in _SHARED:
            points.setdefault(mount.source, mount.point)
        elif mount.type.partition(".")[0] == "fuse" and "allow_other" in mount.options:
            points[mount.point] = mount.point
    return list(points.values())


def paths_to_probe(named: Collection[str], skip: Collection[str]) -> list[str]:
    shared = [] if "mounts" in skip else shared_points(mounts())
    own = [] if {"mounts", "free-space"} <= {*skip} else [*LOCAL_PATHS, *named]
    return list(dict.fromkeys([*own, *shared]))


def mount(path: str) -> dict[str, Any]:
    try:
        # A client can answer stat from its cache, but asks its server for the free space.
        space = os.statvfs(path)  # It also makes autofs mount it.
        device = os.stat(path).st_dev
    except OSError as error:
        return {"error": error.strerror, "code": errno.errorcode.get(error.errno or 0)}
    real = Path(os.path.realpath(path))
    holders = (x.point for x in mounts() if real.is_relative_to(x.point) and x.type != "autofs")
    return {
        "point": max(holders, key=len, default="/"),
        "device": device,
        "is_writable": not space.f_flag & os.ST_RDONLY,
        "size_bytes": space.f_blocks * space.f_frsize,
        "free_bytes": space.f_bavail * space.f_frsize,
        "free_files": space.f_favail if space.f_files else None,
    }


def runs_fabric_manager() -> bool | None:
    """None where the host's processes cannot be seen: in a container, or under hidepid."""
    names = {sysfs.text(x) for x in Path("/proc").glob("[0-9]*/comm")}
    return "nv-fabricmanage" in names or (False if "kthreadd" in names else None)

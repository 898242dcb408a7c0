"""The variables that were really in force on each node of a case, and the version of NCCL.

A node's login scripts and NCCL's own files set variables too, so the campaign alone cannot say.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from seatrial.core.config.hosts import fold
from seatrial.core.files import write_whole
from seatrial.core.groups import grouped
from seatrial.core.system import shared_names

_RECORDED = ("NCCL_", "RCCL_", "TORCH_NCCL_", "OFI_NCCL_")
_VARIABLES, _VERSIONS = "variables-", "versions.json"


def with_nccl_files(environment: Mapping[str, str]) -> dict[str, str]:
    """As NCCL sees them: the environment wins, then the user's file, then the machine's."""
    found: dict[str, str] = {}
    own = environment.get("NCCL_CONF_FILE") or os.path.expanduser("~/.nccl.conf")
    for path in map(Path, (own, "/etc/nccl.conf")):
        with suppress(OSError):
            lines = path.read_text(errors="replace").splitlines() if path.is_file() else []
            for name, _, value in (x.partition("=") for x in lines if "=" in x and x[0] != "#"):
                found.setdefault(name, value)
    return found | dict(environment)


def note_variables(scratch: Path, node: str, asked: Mapping[str, str], *, gpus: bool) -> None:
    """For one process on each node. `asked` holds the spec's."""
    known = with_nccl_files(os.environ) if gpus else os.environ
    names = sorted(x for x in known if x in asked or (gpus and x.startswith(_RECORDED)))
    # A value that is not UTF-8 has no form in JSON.
    if found := {x: known[x].encode(errors="replace").decode() for x in names}:
        write_whole(scratch / f"{_VARIABLES}{node}", json.dumps(found), durable=False)


def variables(scratch: Path) -> dict[str, dict[str, str]]:
    """By the folded names of the nodes that had the same ones."""
    paths = [x for x in shared_names.listing(scratch) if x.name.startswith(_VARIABLES)]
    return {
        fold(x.name.removeprefix(_VARIABLES) for x in alike): json.loads(text)
        for text, alike in grouped(sorted(paths), Path.read_text).items()
    }


def note_versions(scratch: Path, found: Mapping[str, str]) -> None:
    write_whole(scratch / _VERSIONS, json.dumps(found), durable=False)


def versions(scratch: Path) -> dict[str, str]:
    path = scratch / _VERSIONS
    return json.loads(path.read_bytes()) if path in shared_names.listing(scratch) else {}

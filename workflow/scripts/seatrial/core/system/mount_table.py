"""The kernel's table of mounts, read with only the standard library, as `seatrial check` needs.

psutil refuses the whole table if the options of any mount in it are not UTF-8.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple


class Mount(NamedTuple):
    source: str
    point: str
    type: str
    options: list[str]


def mounts_in(table: str) -> list[Mount]:
    """Only getmntent's escapes are undone: stored results name their mounts as it does."""

    def plain(field: str) -> str:
        return re.sub(r"\\(040|011|012|134)", lambda match: chr(int(match[1], 8)), field)

    rows = ([*map(plain, line.split(" "))] for line in table.split("\n"))
    return [Mount(x[0], x[1], x[2], x[3].split(",")) for x in rows if len(x) >= 4]


def mounts() -> list[Mount]:
    return mounts_in(os.fsdecode(Path("/proc/self/mounts").read_bytes()))

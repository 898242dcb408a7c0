"""Make room for a campaign's reports, without losing a file that Seatrial did not write."""

import os
import re
import sys
from itertools import count
from pathlib import Path

from seatrial.core.plan import METRICS, REPORTS, VERDICT

# Earlier releases wrote neither, so a site's own script may have taken these names.
_OUR_STARTS = {
    VERDICT: re.compile(rb'\{\s*"version": \d+,\s*"seatrial": '),
    METRICS: re.compile(rb"# HELP seatrial_info The version of Seatrial "),
}


def keep_foreign_files(folder: Path) -> None:
    """Rename what has a report's name and is the user's."""
    for name, start in _OUR_STARTS.items():
        if not (path := folder / name).is_file():
            continue
        with path.open("rb") as file:
            if not (content := file.read(100)) or start.match(content):
                continue
        names = (f"{path}.yours" if x == 1 else f"{path}.yours-{x}" for x in count(1))
        kept = path.rename(next(x for x in names if not os.path.lexists(x)))
        print(f"{path} was not written by Seatrial. It is now {kept.name}.", file=sys.stderr)


def remove_reports(folder: Path) -> None:
    """Before the results change, so that no report of the earlier ones outlives a failure."""
    keep_foreign_files(folder)
    for name in REPORTS:
        (folder / name).unlink(missing_ok=True)

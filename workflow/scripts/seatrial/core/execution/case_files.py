"""A case's files, as seen by a host other than the one that wrote them last."""

import os
import time
from contextlib import suppress
from pathlib import Path

from seatrial.core.confirmation import SUSPECTED
from seatrial.core.execution.running import RUNNING
from seatrial.core.plan import LOGS, PLAN, REPORTS, RESULT
from seatrial.core.result import Result
from seatrial.core.system import shared_names

_RECENT_S = 600  # NFS remembers for a minute. The rest allows for clocks that differ.


def refresh_case(folder: Path, output: str = RESULT) -> None:
    """For a job before it starts, and for the driver once a job has ended."""
    if shared_names.may_be_stale(next(x for x in folder.absolute().parents if os.path.exists(x))):
        for entry in shared_names.listing(folder, output, f".{output}.copy", LOGS, RUNNING):
            if entry.name in (LOGS, RUNNING):
                shared_names.listing(entry)


def refresh_campaign(folder: Path) -> None:
    """For a command that takes over from a driver or from jobs on other hosts."""
    shared_names.refresh(folder)
    if not shared_names.may_be_stale(folder):
        return
    for suite in shared_names.listing(folder, PLAN, SUSPECTED, *REPORTS):
        for case in shared_names.listing(suite) if suite.is_dir() else ():
            with suppress(OSError):
                if case.is_dir() and case.stat().st_mtime > time.time() - _RECENT_S:
                    refresh_case(case)


def load_output(path: Path) -> Result:
    """What an earlier case has left for this one."""
    shared_names.refresh(path)
    return Result.load(path)

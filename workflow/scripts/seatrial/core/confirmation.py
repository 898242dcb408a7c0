"""Which cases are measured again before a part is blamed, and where those readings are kept."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from seatrial.core.document import DamagedFileError, Document

CONFIRM = "confirm"  # the folder of all later readings, beside those of the suites
SUSPECTED = "suspected.json"
# The first reading is the case's own result. With three, one odd reading cannot move the median.
LATER_READINGS = (2, 3)


class Suspected(Document):
    """The analysis writes this for the planner. It follows from the first readings alone."""

    cases: dict[str, str]  # why each is measured again, by its folder
    over_budget: tuple[str, ...] = ()  # those for which `confirm` leaves no time


def reading_folder(case: str, first_digest: str, number: int) -> str:
    """The name holds a digest of the first result, so a new result starts with no later reading."""
    return f"{CONFIRM}/{case.replace('/', '.')}.{first_digest[:8]}.{number}"


def case_of(folder: str) -> str:
    """The case's own folder, given that or the folder of one of its later readings."""
    parent, _, name = folder.partition("/")
    return name.rsplit(".", 2)[0].replace(".", "/", 1) if parent == CONFIRM else folder


def cases_with_readings(campaign_dir: Path) -> Iterator[str]:
    """Those that were measured again at some time, perhaps for an earlier result."""
    for name in os.listdir(folder) if (folder := campaign_dir / CONFIRM).is_dir() else ():
        yield case_of(f"{CONFIRM}/{name}")


def planned_readings(campaign_dir: Path) -> set[str]:
    """The cases that the latest run set out to measure again."""
    with suppress(FileNotFoundError, DamagedFileError):
        return set(Suspected.load(campaign_dir / SUSPECTED).cases)
    return set()

"""The log of every attempt at a case. Lines are only ever appended."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from seatrial.core.document import Record
from seatrial.core.errors import Defect, SeatrialError
from seatrial.core.files import append_line
from seatrial.core.health import HealthWarning

ATTEMPTS = "attempts.jsonl"


class Attempt(Record):
    started: datetime
    finished: datetime | None = None  # unknown when the job was killed outright
    hosts: tuple[str, ...]
    spec: str  # a digest, which tells attempts at the current spec from earlier ones
    status: Literal["measured", "not run", "failed"]
    cause: str = ""
    defect: Defect | None = None
    cut_short: bool = False  # an interruption, which says nothing against the case's data
    cleared: str = ""  # why its defect no longer counts, as the first release kept it
    faults: tuple[HealthWarning, ...] = ()  # those of its result, which a rerun replaces


def append_attempt(folder: Path, attempt: Attempt) -> None:
    append_line(folder / ATTEMPTS, attempt.model_dump_json())


def read_attempts(folder: Path) -> list[Attempt]:
    """A later line about the same attempt replaces the earlier one."""
    attempts = {}
    path = folder / ATTEMPTS
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), 1):
        try:
            attempt = Attempt.model_validate_json(line)
            attempts[attempt.started] = attempt
        except ValidationError:  # Skip a partial line, unless it records a fault.
            if b'"defect":{' in line:
                raise SeatrialError(
                    f"{path}, line {number}: the record of a fault is damaged. Read it, and "
                    "repair or delete that line."
                ) from None
    return list(attempts.values())

"""Word of a try that has begun, so that even one that is killed outright reaches the record."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import psutil

from seatrial.core.attempts import Attempt, append_attempt
from seatrial.core.document import Document
from seatrial.core.files import write_whole
from seatrial.core.machine import node_name

RUNNING = ".running"  # the scratch folder of a try that has not ended
_WORD = "attempt.json"
KILLED = "It was killed, or its machine went down, before it could finish."


class Running(Document):
    attempt: Attempt
    host: str  # of its supervisor
    pid: int
    slurm_job: str | None

    def is_alive_here(self) -> bool:
        with suppress(psutil.Error):
            return self.host == node_name() and "measure" in psutil.Process(self.pid).cmdline()
        return False


def announce(folder: Path, attempt: Attempt) -> None:
    job = os.environ.get("SLURM_JOB_ID")
    word = Running(attempt=attempt, host=node_name(), pid=os.getpid(), slurm_job=job)
    write_whole(folder / RUNNING / _WORD, word.text())


def running(folder: Path) -> Running | None:
    try:
        return Running.load(folder / RUNNING / _WORD)
    except FileNotFoundError:
        return None


def settle(folder: Path, cause: str = KILLED) -> bool:
    """Record a try whose supervisor is gone as failed. Says whether there was one."""
    if word := running(folder):
        append_attempt(folder, word.attempt.model_copy(update={"cause": cause}))
    shutil.rmtree(folder / RUNNING, ignore_errors=True)
    return bool(word)

"""Which campaigns use a folder of data, so that no other removes or rewrites it under them.

Each leaves a mark in the folder. A mark counts while its job renews it and, between jobs, while its
campaign has a driver. So one that a killed campaign has left stops counting by itself.
"""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from seatrial.core.document import Record, digest
from seatrial.core.errors import SeatrialError
from seatrial.core.files import write_whole
from seatrial.core.plan import PLAN
from seatrial.core.system import shared_names
from seatrial.core.system.machine import node_name

PREFIX = ".seatrial-user-"
_DRIVER_LOCK = ".driver.lock"
_RENEW_S, _LAPSE_S = 60, 600  # The gap allows for clocks that differ.


class User(Record):
    campaign: str  # its results folder
    host: str = ""  # of the job that is running, if one is
    is_locked: bool = False  # whether that job holds a lock on its mark


def _mark(root: Path, campaign: str) -> Path:
    return root / f"{PREFIX}{digest(campaign)}"


@contextmanager
def using(root: Path, campaign_dir: Path, *, is_writer: bool = True) -> Iterator[None]:
    """For one process of a job. A campaign that only reads the data leaves its mark afterwards."""
    campaign = os.path.abspath(campaign_dir)
    with ExitStack() as held:
        with suppress(OSError):  # The data may be read-only to this user.
            held.enter_context(_marked(_mark(root, campaign), campaign, stays=not is_writer))
        yield


@contextmanager
def _marked(path: Path, campaign: str, *, stays: bool) -> Iterator[None]:
    done = threading.Event()

    def renew() -> None:
        while not done.wait(_RENEW_S):
            with suppress(OSError):
                os.utime(path)

    shared_names.refresh(path)
    with path.open("wb", buffering=0) as file:
        try:
            is_locked = False
            with suppress(OSError):  # Lustre may be mounted without locks.
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_locked = True
            user = User(campaign=campaign, host=node_name(), is_locked=is_locked)
            file.write(user.model_dump_json().encode())
            os.fsync(file.fileno())
            threading.Thread(target=renew, daemon=True).start()
            yield
        finally:
            done.set()
            file.close()  # NFS would keep an open file under another name.
            with suppress(OSError):
                path.unlink()
            if stays:
                remember(path.parent, campaign)


def remember(root: Path, campaign: str) -> None:
    """Note that a campaign has used the data, and so may need it for as long as it runs."""
    with suppress(OSError):
        if os.path.isabs(campaign) and Path(campaign, PLAN).exists():
            write_whole(_mark(root, campaign), User(campaign=campaign).model_dump_json())


def other_user(root: Path, campaign_dir: Path, *, between_jobs: bool) -> str:
    """A sentence about another campaign that uses the data now. Empty if none does."""
    # Closing a file would end this process's own lock on it, so its own are not opened.
    own = _mark(root, os.path.abspath(campaign_dir))
    for path in (x for x in _marks(root) if x != own):
        with suppress(OSError, ValidationError):
            user = User.model_validate_json(path.read_bytes())
            if os.path.realpath(user.campaign) == os.path.realpath(campaign_dir):
                continue
            if user.host and _is_locked(path):
                return f"A job of {user.campaign} is using it on {user.host}."
            left_s = path.stat().st_mtime + _LAPSE_S - time.time()
            # Only on the job's own host does a free lock prove that the job is gone.
            if user.host and left_s > 0 and not (user.is_locked and user.host == node_name()):
                return (
                    f"A job of {user.campaign} is using it on {user.host}. If that job was "
                    f"killed, try again in {left_s // 60 + 1:.0f} min, or delete {path}."
                )
            if between_jobs and _is_locked(Path(user.campaign, _DRIVER_LOCK)):
                return f"The campaign {user.campaign} uses it, and is running."
    return ""


def require_unused(root: Path, campaign_dir: Path, change: str) -> None:
    if user := other_user(root, campaign_dir, between_jobs=False):
        raise SeatrialError(
            f"This case has to {change} {root}, and left it alone. {user} Run again once it has "
            "ended, or choose another folder."
        )


def forget(root: Path) -> None:
    """For a folder whose data is gone."""
    for path in _marks(root):
        with suppress(OSError):
            path.unlink()


def _marks(root: Path) -> list[Path]:
    return [x for x in shared_names.listing(root) if x.name.startswith(PREFIX)]


def _is_locked(path: Path) -> bool:
    """Only asks, so that it never stands in the way of the lock's owner."""
    with suppress(OSError), path.open("rb") as file:
        try:
            os.lockf(file.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return True
    return False

"""Find out whether a path's file system answers, without getting stuck in it."""

import subprocess
import sys
from collections.abc import Iterable

from seatrial.core.errors import SeatrialError
from seatrial.core.system.awake import AwakeClock
from seatrial.core.system.machine import node_name

PATIENCE_S = 20  # An automounter or an idle Lustre client can take several seconds.
# A client can answer stat from its cache, so it is asked for the free space and a listing too.
_LOOK = """
import os, sys
for path in sys.argv[1:]:
    try:
        os.stat(path), os.statvfs(path), next(os.scandir(path), None)
    except OSError:
        pass
    os.write(1, b".")
"""


def first_hung(paths: Iterable[str]) -> str | None:
    """A child looks, because a process that waits for a mount may be unable even to exit."""
    if not (paths := list(paths)):
        return None
    command = [sys.executable, "-I", "-S", "-c", _LOOK, *paths]
    quiet = subprocess.DEVNULL
    child = subprocess.Popen(command, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet, cwd="/")
    assert child.stdout
    with child.stdout:
        awake_s = AwakeClock(longest_gap_s=2)
        while awake_s() < PATIENCE_S:
            try:
                child.communicate(timeout=1)
                return None
            except subprocess.TimeoutExpired as timeout:
                answered = len(timeout.output or b"")
        child.kill()
    return paths[answered] if answered < len(paths) else None


def hung_message(path: str, node: str) -> str:
    return f"{path} did not answer on {node} within {PATIENCE_S} s. Check its mount and its server."


def require_answers(paths: Iterable[str]) -> None:
    if path := first_hung(paths):
        raise SeatrialError(hung_message(path, node_name()))

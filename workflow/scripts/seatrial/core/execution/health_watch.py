"""The health check around a GPU case: one process on each node reads it before and after.

That process hands over each Xid as it comes, so that a case which hangs and is killed loses none.
It is a process of its own because it can hang with the driver.
"""

import os
import select
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from seatrial.core.check import xids
from seatrial.core.check.findings import Finding, judge
from seatrial.core.check.reading import SECOND_WAIT_S, read_patiently
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.handover import Handover
from seatrial.core.execution.launch import Launch
from seatrial.core.health import HealthWarning
from seatrial.core.plan import LAUNCH
from seatrial.core.system.awake import AwakeClock
from seatrial.core.system.gpus import gpus_on_bus

_READY, _HUNG, _ENDED, _DONE = b"r", b"h", b"e", b"d"
_START_S = 30  # for Python to start from a busy file server


def is_needed(uses_gpus: bool) -> bool:
    return uses_gpus and bool(gpus_on_bus())


@contextmanager
def watching(handover: Handover, launch: Launch) -> Iterator[None]:
    """For one process on each node, around its part of a case."""
    node, limit_s = launch.this_node(), launch.health.limit("hang") + SECOND_WAIT_S + _START_S
    command = [sys.executable, "-P", "-m", __name__, str(handover.folder)]
    pipe = subprocess.PIPE
    # It gets none of our streams: a launcher waits for whoever holds them.
    watcher = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    assert watcher.stdin
    assert watcher.stdout
    try:
        if _next_word(watcher.stdout.fileno(), limit_s) == _HUNG:
            raise SeatrialError(f"The GPU driver of {node} does not answer, so it was not started.")
        yield
    finally:
        with suppress(BrokenPipeError):  # A worker that the case has forked keeps the pipe open.
            os.write(watcher.stdin.fileno(), _ENDED)
        watcher.stdin.close()
        # One that was slow to start has its first word still to say.
        if _DONE not in iter(partial(_next_word, watcher.stdout.fileno(), limit_s), b""):
            text = f"The health check around a case did not finish on {node}."
            warning = HealthWarning(node=node, text=text, remedy="measure again")
            handover.note_health(f"{node}.unfinished", [warning])
        watcher.stdout.close()
        watcher.kill()
        with suppress(subprocess.TimeoutExpired):
            watcher.wait(1)


def _next_word(descriptor: int, limit_s: float) -> bytes:
    awake_s = AwakeClock(longest_gap_s=2)
    while awake_s() < limit_s:
        if select.select([descriptor], [], [], 1)[0]:
            return os.read(descriptor, 1)
    return b""


def _watch(handover: Handover) -> None:
    launch = Launch.load(handover.folder / LAUNCH)
    # The checks before and after the run look at the mounts.
    options = replace(launch.health, mounts=(), skip=(*launch.health.skip, "mounts", "free-space"))
    node, has_ended, lock = launch.this_node(), threading.Event(), threading.Lock()
    raised: list[tuple[str, int]] = []
    risen: list[Finding] = []
    state = before = read_patiently(options)

    def of_xids() -> Iterable[Finding]:
        for bus_id, code in () if "xid" in options.skip else raised:
            if not xids.is_harmless(code, xids.gpu_at(bus_id, state).get("recovery")):
                yield xids.finding(bus_id, code, state)

    def hand_over() -> None:
        with lock:
            handover.note_health(node, [HealthWarning.of(node, x) for x in (*of_xids(), *risen)])

    def on_xid(bus_id: str, code: int) -> None:
        if (bus_id, code) not in raised:
            raised.append((bus_id, code))
            hand_over()

    if "gpus" in before["hung"]:
        os.write(1, _HUNG)
    else:
        is_listening = threading.Event()
        arguments = on_xid, has_ended.is_set, lambda _: is_listening.set()
        (listener := threading.Thread(target=xids.watch, args=arguments, daemon=True)).start()
        is_listening.wait(options.limit("hang"))
        os.write(1, _READY)
        os.read(0, 1)
        has_ended.set()
        state = read_patiently(options)
        listener.join(0 if "gpus" in state["hung"] else 2)
    risen += [x for x in judge(state, options, before).findings if x.is_event or x.check == "hang"]
    hand_over()
    os.write(1, _DONE)


if __name__ == "__main__":
    _watch(Handover(Path(sys.argv[1])))
    os._exit(0)  # The driver may hold the other thread.

"""The agent on a node, `python -m ...agent SCRATCH FOLDER`. It forks the supervisor's tasks.

It starts no thread and opens no GPU, as neither survives a fork.
"""

import importlib
import json
import os
import selectors
import shutil
import signal
import socket
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from seatrial.core.errors import CutShortError, SeatrialError
from seatrial.core.execution import health_watch, in_force
from seatrial.core.execution.agent_channel import ADDRESS, Channel, Connection, Message, serve
from seatrial.core.execution.cores import Affinity, require_cores
from seatrial.core.execution.handover import Failure, Handover
from seatrial.core.execution.launch import Launch
from seatrial.core.execution.locks import occupy_node
from seatrial.core.execution.process import Ending, end_with_parent
from seatrial.core.plan import LAUNCH, SPEC
from seatrial.core.spec import Spec
from seatrial.core.system.garbage import import_quickly
from seatrial.core.system.home import cache_elsewhere_if_read_only
from seatrial.core.system.interrupts import raise_again_if_dropped

_HEARTBEAT_S, _CONNECT_S = 2, 30
_UNACKNOWLEDGED_MS = 120_000  # after which the supervisor's host counts as gone


@dataclass
class _Child:
    pid: int
    connection: Connection
    scratch: str
    has_reported: bool = False


class _Agent:
    def __init__(self, node: str, supervisor: socket.socket) -> None:
        self._node, self._selector = node, selectors.DefaultSelector()
        self._children: dict[int, _Child] = {}
        self._is_over = False
        self.supervisor = Connection(self._selector, supervisor, self._obey)

    def serve(self, signals: list[int]) -> None:
        beat_s = 0.0
        while self.supervisor.is_open and not self._is_over:
            is_ending = any(not x.connection.is_open for x in self._children.values())
            serve(self._selector, 0.01 if is_ending else 0.5)
            if signals:  # Told before its tasks end, which fails the other nodes' collectives.
                self.supervisor.send({"kind": "signalled"})
                return
            self._reap()
            if time.monotonic() > beat_s:
                beat_s = time.monotonic() + _HEARTBEAT_S
                self.supervisor.send({"kind": "alive"})

    def _obey(self, order: Message) -> None:
        if order["kind"] == "start":
            for task, place in order["tasks"]:
                self._fork(task, order, place)
        elif order["kind"] == "end":
            self._is_over = True
        elif child := self._children.get(order["task"]):
            if order["kind"] == "stop":
                _kill(child.pid)
            else:
                child.connection.send(order)

    def _fork(self, task: int, order: Message, place: Any) -> None:
        (ours, theirs), scratch = socket.socketpair(), tempfile.mkdtemp(prefix="seatrial-")
        agent = os.getpid()
        if not (pid := os.fork()):
            # Whoever holds a socket keeps its peer from seeing the end.
            for other in (self.supervisor, *(x.connection for x in self._children.values())):
                other.socket.close()
            ours.close()
            _end_with(agent)
            _run_task(Channel(self._node, theirs), order, place, Path(scratch))
        theirs.close()
        with suppress(OSError):  # The child does the same, and either may come first.
            os.setpgid(pid, pid)
        connection = Connection(self._selector, ours, partial(self._pass_on, task))
        self._children[task] = _Child(pid, connection, scratch)

    def _pass_on(self, task: int, message: Message) -> None:
        self._children[task].has_reported |= message["kind"] in ("result", "failure")
        self.supervisor.send(message | {"task": task})

    def _reap(self) -> None:
        for task, child in list(self._children.items()):
            # Until it is reaped, no other process can get the number of its group.
            if not os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                continue
            _kill(child.pid)
            status = os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])
            while child.connection.read():
                pass
            child.connection.close()
            shutil.rmtree(child.scratch, ignore_errors=True)
            if not child.has_reported:
                cause = f"A process on {self._node} ended with {Ending(status, '')}."
                self._pass_on(task, _failure(CutShortError(cause)))
            self.supervisor.send({"kind": "ended", "task": task})
            del self._children[task]

    def end_tasks(self) -> None:
        for child in self._children.values():
            _kill(child.pid)
            shutil.rmtree(child.scratch, ignore_errors=True)


def _kill(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def _failure(error: BaseException) -> Message:
    return {"kind": "failure", "content": Failure.of(error).model_dump(mode="json")}


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """An exception could break off a message. Tasks inherit this, and so leave their end to us.

    SLURM signals every process of a step, and a task that went first would seem to have crashed.
    """
    signals: list[int] = []
    heeded = [x for x in (signal.SIGTERM, signal.SIGINT) if signal.getsignal(x) != signal.SIG_IGN]
    for number in heeded:
        signal.signal(number, lambda x, _: signals.append(x))
        signal.siginterrupt(number, False)
    yield signals
    for number in heeded:
        signal.signal(number, signal.default_int_handler)


def _end_with(agent: int) -> None:
    if die_with_agent := end_with_parent(signal.SIGKILL):
        die_with_agent()
    if os.getppid() != agent:
        os._exit(0)


def _run_task(channel: Channel, order: Message, place: Any, scratch: Path) -> NoReturn:
    try:
        os.setpgid(0, 0)
        os.environ |= order["env"]
        module, _, name = order["function"].partition(":")
        function = getattr(importlib.import_module(module), name)
        if place:
            from seatrial.core.execution.agent_workers import run_worker  # It loads torch.

            function = partial(run_worker, function, order["group"], place, scratch)
        channel.send(function(channel, order["argument"]), "result")
    except (SeatrialError, OSError) as error:
        channel.send(_failure(error)["content"], "failure")
    except Exception as error:
        traceback.print_exc()
        failure = SeatrialError(f"{type(error).__name__} on {channel.node}: {error}")
        channel.send(_failure(failure)["content"], "failure")
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(0)  # An orderly exit could wait for the other ranks of a group.


def _connect(address: dict[str, Any], launch: Launch) -> socket.socket:
    """The nodes may not know the supervisor's host by name, but its launcher came from there."""
    variable = {"slurm": "SLURM_LAUNCH_NODE_IPADDR", "ssh": "SSH_CONNECTION"}.get(launch.transport)
    hosts, cause = [address["host"], *os.environ.get(variable or "", "").split()[:1]], ""
    for host in hosts:
        try:
            peer = socket.create_connection((host, address["port"]), _CONNECT_S)
            hello = {"token": address["agent_token"], "node": launch.this_node()}
            peer.sendall(json.dumps(hello).encode() + b"\n")
            expected = address["supervisor_token"].encode()
            peer.settimeout(_UNACKNOWLEDGED_MS / 1000)
            with peer.makefile("rb", buffering=0) as answer:
                if answer.readline(len(expected) + 1).strip() != expected:
                    raise ConnectionError("another program answered")
        except OSError as error:
            cause = cause or str(error)
            continue
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MS)
        return peer
    raise SeatrialError(
        f"{launch.this_node()} cannot connect to port {address['port']} of {address['host']}, "
        f"which leads this case: {cause}. Look for a firewall between them."
    )


def _take_node(handover: Handover, launch: Launch, preload: list[str], around: ExitStack) -> None:
    node, spec = launch.this_node(), Spec.load(handover.folder / SPEC)
    require_cores([Affinity.own(node)], launch, launched=False)
    in_force.note_variables(handover.folder, node, spec.env, gpus=True)
    occupy_node()
    if health_watch.is_needed(uses_gpus=True):
        around.enter_context(health_watch.watching(handover, launch))
    for module in preload:
        import_quickly(module)


def main(scratch: str, folder: str) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    raise_again_if_dropped()
    handover = Handover(Path(scratch))
    handover.entries()  # This host may remember the folder of an earlier attempt.
    with suppress(OSError):  # Outside a campaign, the node may lack that folder.
        os.chdir(folder)
    cache_elsewhere_if_read_only(handover.folder / "cache")
    launch = Launch.load(handover.folder / LAUNCH)
    address = json.loads((handover.folder / ADDRESS).read_bytes())
    try:
        agent = _Agent(launch.this_node(), _connect(address, launch))
    except SeatrialError as error:
        handover.refuse(launch.this_node(), error)
        return 1
    with suppress(KeyboardInterrupt), ExitStack() as around:
        try:
            _take_node(handover, launch, address["preload"], around)
        except ModuleNotFoundError as error:
            agent.supervisor.send({"kind": "lacks", "content": error.name})
            return 0
        except (SeatrialError, OSError) as error:
            agent.supervisor.send(_failure(error))
            return 0
        around.callback(agent.end_tasks)
        agent.supervisor.send({"kind": "ready"})
        with _noting_signals() as signals:
            agent.serve(signals)
    return 0


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))  # torch takes a second to unload.

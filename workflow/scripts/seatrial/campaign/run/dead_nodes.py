"""Tell a node that gives no sign of life from one that turns us away."""

import socket
import subprocess
from collections.abc import Iterable

from seatrial.core.errors import SeatrialError
from seatrial.core.execution import slurm
from seatrial.core.execution.launch import Launch

_SSH_FAILED = 255  # ssh's own exit status, whether it found no host or was refused the login
_CONNECT_S = 5


def is_silent_over_ssh(launch: Launch, node: str, status: int | None) -> bool:
    """`status` is that of the ssh that brought no answer, or None if it timed out."""
    return status is None or (status == _SSH_FAILED and not _takes_connections(launch, node))


def _takes_connections(launch: Launch, node: str) -> bool:
    """Whether the port that ssh tried is open. Behind a proxy, we cannot look."""
    command = ["ssh", "-G", *launch.ssh_arguments(), "--", node]
    try:
        printed = subprocess.run(command, capture_output=True, errors="replace", timeout=_CONNECT_S)
        settings = dict(line.partition(" ")[::2] for line in printed.stdout.splitlines())
        if settings.keys() & {"proxycommand", "proxyjump"}:
            return False
        socket.create_connection((settings["hostname"], int(settings["port"])), _CONNECT_S).close()
    except (OSError, KeyError, ValueError, subprocess.TimeoutExpired):
        return False
    return True


def down_in_slurm(nodes: Iterable[str]) -> set[str]:
    try:
        known = slurm.nodes()
    except SeatrialError:
        return set()
    return {node for node in nodes if node in known and known[node].is_down}

"""Run one of perftest's programs as a server and a client on one port."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import IO

import psutil

from seatrial.core.config.units import format_seconds
from seatrial.core.errors import SeatrialError
from seatrial.core.system import machine, sysfs

_POLL_S, _LAST_WORDS_S, _KILL_S = 0.02, 2, 5
# mlx5 would have the CPU copy small messages to the buffer, which it cannot do on a GPU.
_FOR_GPU_MEMORY = {"MLX5_SCATTER_TO_CQE": "0"}


class PerftestError(SeatrialError):
    """One run failed. Other ports can still be measured."""

    def __init__(self, what: str, output: str = "") -> None:
        last_words = " ".join(output.split())[-400:]
        super().__init__(f"{what}: {last_words}" if last_words else what)
        self.output = output


@dataclass(frozen=True)
class _End:
    process: "subprocess.Popen[bytes]"
    log: IO[bytes]

    @property
    def output(self) -> str:
        size = os.fstat(self.log.fileno()).st_size
        return os.pread(self.log.fileno(), size, 0).decode(errors="replace")

    def ends_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.returncode is not None

    def listens(self, tcp_port: int) -> bool:
        with suppress(psutil.Error):
            sockets = psutil.Process(self.process.pid).net_connections("tcp")
            return any(x.status == psutil.CONN_LISTEN and x.laddr.port == tcp_port for x in sockets)
        return False


@dataclass(frozen=True)
class Pair:
    port: str  # such as mlx5_0/1
    gid_index: int
    connection: str
    iterations: int
    limit_s: float  # of each run
    gpu_flags: tuple[str, ...] = ()

    def command(self, program: str, tcp_port: int, size_bytes: int | None = None) -> list[str]:
        """The server's. With no size, it runs every power of two up to 8 MiB."""
        adapter, number = self.port.split("/")
        return [
            *(program, f"--size={size_bytes}" if size_bytes else "-a", "-F"),
            *(f"--iters={self.iterations}", "-d", adapter, "-i", number, "-p", str(tcp_port)),
            *("-x", str(self.gid_index), "-c", self.connection.upper(), "--report_gbits"),
            *self.gpu_flags,
        ]

    def run(self, program: str, size_bytes: int | None = None) -> str:
        """The client's output. Both ends run on cores near the adapter."""
        device = sysfs.RDMA / self.port.split("/")[0] / "device"
        near = sysfs.numa_cpus().get(sysfs.numa_node(device))
        cores = sysfs.one_for_each_core(near or machine.usable_cpus())[-2:]
        with socket.create_server(("", 0)) as free:
            tcp_port = free.getsockname()[1]
        command = self.command(program, tcp_port, size_bytes)
        deadline, failed = time.monotonic() + self.limit_s, f"{program} failed on {self.port}"
        hung = f"{program} did not finish on {self.port} in {format_seconds(self.limit_s)}"
        with ExitStack() as running:
            server = running.enter_context(self._started(command, cores[0]))
            while not server.listens(tcp_port):
                if server.ends_within(_POLL_S):
                    raise PerftestError(failed, server.output)
                if time.monotonic() > deadline:
                    raise PerftestError(hung, server.output)
            client = running.enter_context(self._started([*command, "127.0.0.1"], cores[-1]))
            while not client.ends_within(_POLL_S):
                # A client whose server has died may poll for its completions for ever.
                if server.process.poll() and not client.ends_within(_LAST_WORDS_S):
                    raise PerftestError(failed, server.output)
                if time.monotonic() > deadline:
                    raise PerftestError(hung, client.output)
            if client.process.returncode:
                # The client may only have seen the server leave, which then knows the reason.
                reason = server.output if server.ends_within(10 * _POLL_S) else ""
                raise PerftestError(failed, f"{client.output}\n{reason}")
            return client.output

    @contextmanager
    def _started(self, command: Sequence[str], core: int) -> Iterator[_End]:
        environment = (_FOR_GPU_MEMORY if self.gpu_flags else {}) | dict(os.environ)
        with tempfile.TemporaryFile() as log:
            with sysfs.running_on(frozenset([core])):
                process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment
                )
            end = _End(process, log)
            try:
                yield end
            finally:
                process.kill()
                end.ends_within(_KILL_S)  # One that hangs in its driver cannot be killed.

"""ib-loopback: perftest's server and client on one adapter, for each active port."""

import re
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from functools import partial

import psutil

from seatrial.core.benchmark import Job
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Outcome
from seatrial.core.system import machine, sysfs
from seatrial.suites.node.recorder import Recorder, outcome_of
from seatrial.suites.node.work import PERFTEST_ITERATIONS, PERFTEST_PROGRAMS, PERFTEST_SIZES

_ROW = re.compile(r"\s*(\d+)\s+\d+\s+[\d.]+\s+([\d.]+)\s+[\d.]+\s*")  # its size and its average
# perftest's MB is 2^20 bytes; newer releases call it MiB.
_GB_PER_UNIT = {"Gb/sec": 1 / 8, "MB/sec": 2**20 / 1e9, "MiB/sec": 2**20 / 1e9}


def measure(job: Job) -> Outcome:
    ports = [port for port in machine.rdma_ports() if port["active"]]
    if not ports:
        return Outcome.not_run(f"{job.node} has no active RDMA port.")
    if not all(map(shutil.which, PERFTEST_PROGRAMS)):
        return Outcome.not_run(f"perftest is not installed on {job.node}.")
    recorders, iterations = [], PERFTEST_ITERATIONS[job.spec.scale or "full"]
    for port in ports:
        recorders.append(recorder := Recorder(job.node, port["name"], {"iterations": iterations}))
        recorder.details["rate_gbps"] = port["rate_gbps"]
        for program in PERFTEST_PROGRAMS:
            rates = gb_per_s(_loop_back(program, port["name"], iterations))
            recorder.require(
                list(rates) == PERFTEST_SIZES, f"{program} ran", f"{len(rates)} sizes of 23"
            )
            add = partial(recorder.add, operation=program)
            for size, rate in rates.items():
                if rate:  # perftest prints two decimals, so the smallest sizes may show as 0.
                    add(f"{program}_{size}", rate, "GB/s", "higher", size_bytes=size)
    return outcome_of(recorders)


def _loop_back(program: str, port: str, iterations: int) -> str:
    """Run a server and a client on cores near the adapter, and return the client's output."""
    adapter, number = port.split("/")
    near = sysfs.numa_cpus().get(sysfs.numa_node(sysfs.RDMA / adapter / "device"))
    cores = sysfs.one_for_each_core(near or machine.usable_cpus())[-2:]
    with socket.create_server(("", 0)) as free:
        tcp_port = free.getsockname()[1]
    command = [program, "-a", "-F", f"--iters={iterations}", "-d", adapter, "-i", number]
    command += ["-p", str(tcp_port), "-x", "0", "--report_gbits"]

    def start(core: int, *more: str) -> "subprocess.Popen[str]":
        with sysfs.running_on(frozenset([core])):
            return subprocess.Popen(
                [*command, *more], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )

    with start(cores[0]) as server:
        while server.poll() is None and not _listens(server.pid, tcp_port):
            time.sleep(0.02)
        failed = server if server.returncode is not None else None
        with failed or start(cores[-1], "127.0.0.1") as process:
            output = process.communicate()[0]
        server.kill()  # If the client failed, the server would wait for ever.
    if failed or process.returncode:
        raise SeatrialError(f"{program} failed on {port}: {' '.join(output.split())[-400:]}")
    return output


def _listens(pid: int, tcp_port: int) -> bool:
    with suppress(psutil.Error):
        sockets = psutil.Process(pid).net_connections("tcp")
        return any(x.status == psutil.CONN_LISTEN and x.laddr.port == tcp_port for x in sockets)
    return False


def gb_per_s(output: str) -> dict[int, float]:
    """The average at each size, converted from the header's unit. A size's first row counts."""
    rates: dict[int, float] = {}
    factor = None
    for line in output.splitlines():
        if header := re.search(r"BW average\[(.*?)\]", line):
            if (factor := _GB_PER_UNIT.get(header[1])) is None:
                raise SeatrialError(f"perftest reports in {header[1]}, which is not a known unit.")
        elif factor and (row := _ROW.fullmatch(line)):
            rates.setdefault(int(row[1]), float(row[2]) * factor)
    return rates

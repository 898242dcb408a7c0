"""The time and memory of `seatrial check`, on the tests' stand-in for a DGX H100.

The stand-in's driver answers at once. A real one adds its own time and memory.
"""

import importlib
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.steps import Bench, output
from benchmarks.table import LimitRow

_SEATRIAL = Path(sys.executable).with_name("seatrial")


def _wall_s(command: list[str]) -> float:
    """It includes the few milliseconds that it takes to enter the stand-in."""
    start = time.perf_counter()
    output(*command)
    return time.perf_counter() - start


def _peak_bytes(command: list[str]) -> float:
    """The most that all its processes had resident at once. Shared pages count in each."""
    peak_bytes = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as check:
        while check.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = (check, *check.children(recursive=True))
                peak_bytes = max(peak_bytes, sum(x.memory_info().rss for x in family))
    return peak_bytes


def rows(bench: Bench) -> Iterator[LimitRow]:
    machines = importlib.import_module("tests.rigs.machines")  # The tests have no types for mypy.
    command = [*machines.build("dgx-h100", bench.scratch / "node").prefix, str(_SEATRIAL), "check"]
    output(*command)  # It fills the caches, and shows that the check passes.
    work, runs = "`seatrial check` on a stand-in for 8 GPUs", range(3 * bench.rounds)
    yield LimitRow(f"{work}: time", "s", 1, [_wall_s(command) for _ in runs])
    yield LimitRow(f"{work}: peak memory", "B", 60e6, [_peak_bytes(command) for _ in runs])

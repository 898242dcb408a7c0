"""The time, memory and size of the report of made-up fleets, as their nodes grow."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.fleet import write_fleet
from seatrial.core.acceptance import Acceptance, Criterion
from seatrial.core.plan import REPORT
from seatrial.core.units import KIB, format_bytes

_NODES = (128, 256, 512, 1024)
_MOST_S, _MOST_BYTES, _MOST_PAGE_BYTES = 60, 2e9, 15e6
_CRITERION = {"metric": "rate*", "at_least": "650 TFLOP/s"}


def _build(nodes: int) -> tuple[float, float, int, int]:
    """One node in 32 has a slow GPU."""
    slow = {(f"gpu{number:04}", "gpu3"): 0.9 for number in range(7, nodes, 32)}
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        acceptance = Acceptance(criteria=(Criterion.model_validate(_CRITERION),))
        write_fleet(folder := Path(scratch, "fleet"), nodes, slow=slow, acceptance=acceptance)
        os.sync()
        start = time.perf_counter()
        command = [sys.executable, "-m", "seatrial", "report", str(folder)]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        elapsed_s = time.perf_counter() - start
        if status:
            sys.exit("The report failed.")
        cpu_s = usage.ru_utime + usage.ru_stime
        return elapsed_s, cpu_s, usage.ru_maxrss * KIB, (folder / REPORT).stat().st_size


def main() -> None:
    print("| Nodes | Time | CPU | Memory | report.html | Target |\n|---|---|---|---|---|---|")
    for nodes in _NODES:
        elapsed_s, cpu_s, memory_bytes, page_bytes = _build(nodes)
        met = elapsed_s < _MOST_S and memory_bytes < _MOST_BYTES and page_bytes < _MOST_PAGE_BYTES
        target = f"< 60 s, 2 GB, 15 MB: {'met' if met else 'MISSED'}" * (nodes == _NODES[-1])
        sizes = f"{format_bytes(memory_bytes)} | {format_bytes(page_bytes)}"
        print(f"| {nodes:,} | {elapsed_s:.1f} s | {cpu_s:.1f} s | {sizes} | {target} |", flush=True)


if __name__ == "__main__":
    main()

"""The time and memory of a dry run of the example cluster campaign, as its nodes grow."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from seatrial.core.units import KIB, format_bytes

_CHECKOUT = Path(__file__).parents[1]
_NODES = (100, 256, 512, 1024)
_ROUNDS = 3
_MOST_S, _MOST_BYTES = 15, 1e9


def _dry_run(nodes: int) -> tuple[float, int]:
    """Seconds and peak memory. A dry run of listed nodes asks nothing of SLURM."""
    example = (_CHECKOUT / "config/gpu-cluster.yaml").read_text()
    command = [sys.executable, "-m", "seatrial", "run", "--profile", "slurm", "--", "--dry-run"]
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        Path(scratch, "campaign.yaml").write_text(example.replace("01-64", f"0001-{nodes:04}"))
        with (log := Path(scratch, "log")).open("w") as output:
            start = time.perf_counter()
            process = subprocess.Popen(command, cwd=scratch, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
            elapsed_s = time.perf_counter() - start
        if status or log.read_text().count("rule node_batch:") != nodes:
            sys.exit(log.read_text()[-2000:])
    return elapsed_s, usage.ru_maxrss * KIB


def main() -> None:
    print("| Nodes | Dry run | Memory | For each node past 100 | Target |\n|---|---|---|---|---|")
    base_s = 0.0
    for nodes in _NODES:
        elapsed_s, size_bytes = sorted(_dry_run(nodes) for _ in range(_ROUNDS))[_ROUNDS // 2]
        base_s = base_s or elapsed_s
        more = nodes - _NODES[0]
        slope = f"{1e3 * (elapsed_s - base_s) / more:.1f} ms" if more else ""
        met = "met" if elapsed_s < _MOST_S and size_bytes < _MOST_BYTES else "MISSED"
        target = f"< 15 s, < 1 GB: {met}" if nodes == _NODES[-1] else ""
        print(
            f"| {nodes:,} | {elapsed_s:.1f} s | {format_bytes(size_bytes)} | {slope} | {target} |"
        )


if __name__ == "__main__":
    main()

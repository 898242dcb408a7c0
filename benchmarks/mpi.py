"""Seatrial beside IMB-MPI1, on the same Intel MPI: `python -m benchmarks.mpi ENVIRONMENT`."""

import argparse
import operator
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from seatrial.core import machine, mpi_install
from seatrial.core.units import KIB, format_bytes
from seatrial.suites.mpi.recipes import RECIPES

_NAMES = {
    name: {"imb-pingpong": "PingPong", "imb-pingping": "PingPing"}.get(
        name, name.removeprefix("imb-").replace("-", "_").capitalize()
    )
    for name in RECIPES
    if name.startswith("imb-")
}
_SMALL_BYTES, _TARGETS = 64 * KIB, (1.2, 1.1)


def _times_us(command: list[str], peer: Path) -> dict[int, float]:
    """Both programs print the same columns. Where there are three times, this is the mean."""
    variables = {"LD_LIBRARY_PATH": str(peer / "lib"), "I_MPI_FABRICS": "shm"}
    variables["PATH"] = os.pathsep.join([str(peer / "bin"), *os.get_exec_path()])
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    lines = [line.split() for line in done.stdout.splitlines()]
    names = next(line for line in lines if "#repetitions" in line)
    rows = [dict(zip(names, x, strict=True)) for x in lines if x and x[0].isdigit()]
    return {int(x.get("#bytes", 0)): float(x.get("t_avg[usec]") or x["t[usec]"]) for x in rows}


def _medians(name: str, peer: Path, rounds: int, engine: str) -> dict[int, list[float]]:
    """At each size: our time, IMB's, and the ratio of one run to the run next to it.

    A host moves a virtual machine's cores apart and together every few seconds, which changes a
    time up to tenfold. Neighbouring runs mostly see the same. They take turns to go first.
    """
    seatrial = [sys.executable, "-m", "seatrial", "mpi", name, "-n", "2", "--mpi", str(peer)]
    pinned = [str(peer / "bin/mpiexec"), "-genv", "I_MPI_PIN_DOMAIN", "core", "-n", "2"]
    commands = [*seatrial, "--engine", engine], [*pinned, str(peer / "bin/IMB-MPI1"), _NAMES[name]]
    times: dict[int, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for number in range(rounds):
        for side in (0, 1) if number % 2 else (1, 0):
            for size, time_us in _times_us(commands[side], peer).items():
                times[size][side].append(time_us)
    return {
        size: [*map(statistics.median, (ours, theirs, map(operator.truediv, ours, theirs)))]
        for size, (ours, theirs) in times.items()
    }


def _summary(ratios: dict[int, float], target: float) -> str:
    if not ratios:
        return ""
    size, worst = max(ratios.items(), key=lambda item: item[1])
    place = f" at {format_bytes(size, binary=True)}" * (len(ratios) > 1)
    spread = f"{min(ratios.values()):.2f} to {worst:.2f}{place}"
    verdict = "met" if worst <= target else "MISSED"
    return f"{statistics.median(ratios.values()):.2f}× ({spread}): {verdict}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path, help="a Python environment with impi-rt")
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--benchmarks", nargs="+", choices=_NAMES, default=list(_NAMES))
    parser.add_argument("--engine", default="native")
    parser.add_argument("--sizes", action="store_true", help="also print each size")
    arguments = parser.parse_args()
    peer = arguments.peer.absolute()
    library = mpi_install.find(str(peer), None).name
    print(f"\n{len(machine.usable_cpus())} CPUs ({machine.cpu_model()}), 2 ranks of {library}\n")
    print("| Benchmark | Seatrial, µs | IMB, µs | To 64 KiB, ≤ 1.2× | Above, ≤ 1.1× |")
    print("|---" * 5 + "|")
    for name in arguments.benchmarks:
        medians = _medians(name, peer, arguments.rounds, arguments.engine)
        ratios = {size: ratio for size, (_, _, ratio) in medians.items()}
        small = {size: x for size, x in ratios.items() if size <= _SMALL_BYTES}
        large = {size: x for size, x in ratios.items() if size > _SMALL_BYTES}
        cells = [name, *(f"{x:.2f}" for x in medians.get(8, medians[0])[:2])]
        print(f"| {' | '.join([*cells, *map(_summary, (small, large), _TARGETS)])} |", flush=True)
        for size, (ours, theirs, ratio) in medians.items() if arguments.sizes else ():
            print(f"{size:>9} {ours:9.2f} {theirs:9.2f} {ratio:6.2f}", file=sys.stderr)


if __name__ == "__main__":
    main()

"""Seatrial beside its peers, and its error rates. `make bench` installs the peers and runs this."""

import argparse
import importlib
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks import error_rates, search
from benchmarks.steps import Bench
from benchmarks.table import HEADER
from seatrial.core.system import machine

_UNTIMED = {"error_rates": error_rates.table, "search": search.table}
PARTS = (
    *("cached", "accelerators", "startup", "agreement", "storage", "checkpoints"),
    *("mpi", "compute", "fsdp", "inference", "vectordb", "scale", "report", "check", "window"),
    *_UNTIMED,
)


def _run_part(part: str, arguments: argparse.Namespace) -> bool:
    """Whether it ran to its end. One part's failure does not cost the hours of the others."""
    start = time.monotonic()
    try:
        with tempfile.TemporaryDirectory(prefix="bench-", dir=arguments.dir.absolute()) as scratch:
            bench = Bench(Path(scratch), arguments.rounds, arguments.peers.absolute())
            for row in importlib.import_module(f"benchmarks.{part}").rows(bench):
                print(row, flush=True)
    except (Exception, SystemExit):
        traceback.print_exc()
        return False
    print(f"{part} took {(time.monotonic() - start) / 60:.0f} min.", file=sys.stderr)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--dir", type=Path, default=Path(), help="a folder with 9 GB free")
    parser.add_argument("--rounds", type=int, default=3, help="of the slowest pairs")
    parser.add_argument("--peers", type=Path, default=Path(".venv"), help="holds dlio/ and imb/")
    arguments = parser.parse_args()
    disk = machine.file_system(arguments.dir)["type"]
    print(f"{len(machine.usable_cpus())} CPUs ({machine.cpu_model()}), {disk}")
    if timed := [part for part in arguments.only if part not in _UNTIMED]:
        print(f"\n{HEADER}")
    failed = [part for part in timed if not _run_part(part, arguments)]
    for part in (x for x in arguments.only if x in _UNTIMED):
        print()
        for line in _UNTIMED[part]():
            print(line, flush=True)
    if failed:
        sys.exit(f"These parts failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()

"""What the benchmarks share: our steps, turns beside a peer, and the table."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from seatrial.campaign.settings import Campaign
from seatrial.campaign.site import Site
from seatrial.core import machine, pagecache
from seatrial.core.files import write_whole
from seatrial.core.plan import SPEC
from seatrial.core.result import Result

# A virtual machine hands freed memory back to its host for several seconds, and uses it more
# slowly afterwards. Until that is over, the program that starts sooner wins.
SETTLE_S = 10

Rate = Callable[[], float]
Row = tuple[str, str, str, str, str, bool]


def run_steps(scratch: Path, storage: dict[str, Any], *benchmarks: str) -> Result:
    """Run steps of a one-case campaign as its rules would. Gives the last one's result."""
    campaign = Campaign.model_validate({"storage": {"data_dir": str(scratch)} | storage})
    cases = Site(campaign, on_slurm=False).cases({})
    for case in (case for case in cases if case.spec.benchmark in benchmarks):
        folder = scratch / "results" / case.spec.folder
        write_whole(folder / SPEC, case.spec.text())
        output(sys.executable, "-m", "seatrial", "measure", folder, "--out", folder)
        result = Result.load(folder / case.output)
    return result


def output(*command: object) -> str:
    done = subprocess.run([*map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def _in_turns(work: str, ours: Rate, peer: Rate, rounds: int) -> tuple[float, float, float, str]:
    """Each one's median, and their ratio's. Speeds drift, and one run warms the next."""
    print(work, file=sys.stderr)
    pairs = [(peer(), ours())[::-1] if number % 2 else (ours(), peer()) for number in range(rounds)]
    ratios = [a / b for a, b in pairs]
    ratio, (a, b) = statistics.median(ratios), map(statistics.median, zip(*pairs, strict=True))
    return a, b, ratio, f"{ratio:.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"


def beside(work: str, ours: Rate, peer: Rate, target: float, rounds: int) -> Row:
    a, b, ratio, spread = _in_turns(work, ours, peer, rounds)
    return (
        work,
        f"{a / 1e9:.2f} GB/s",
        f"{b / 1e9:.2f} GB/s",
        spread,
        f"≥ {target}×",
        ratio >= target,
    )


def alike(work: str, ours: Rate, peer: Rate, unit: str, tolerance: float, rounds: int) -> Row:
    a, b, ratio, spread = _in_turns(work, ours, peer, rounds)
    is_met = abs(ratio - 1) <= tolerance
    return work, f"{a:,.1f} {unit}", f"{b:,.1f} {unit}", spread, f"within {tolerance:.0%}", is_met


def evict(paths: Iterable[Path], *, settle: bool = True) -> None:
    for path in paths:
        with path.open("rb") as file:
            pagecache.evict(file.fileno())
    time.sleep(SETTLE_S * settle)


def evicted(result: Result, metric: str) -> float:
    if (cache := result.one(metric).conditions["cache"]) != "evicted":
        sys.exit(f"The cache was '{cache}', not evicted: is the folder on a disk?")
    return result.one(metric).value


def show(rows: Iterable[Row], folder: Path, peer: str) -> None:
    disk = machine.file_system(folder)["type"]
    print(f"\n{len(machine.usable_cpus())} CPUs ({machine.cpu_model()}), {disk}\n")
    print(f"| Work | Seatrial | {peer} | Ratio | Target |\n|---|---|---|---|---|")
    for *cells, target, met in rows:
        verdict = target and f"{target}: {'met' if met else 'MISSED'}"
        print(f"| {' | '.join([*cells, verdict])} |")

"""This machine's GPUs beside bare torch loops and the reference floors.

`python -m benchmarks.gpu PART` exits with 1 if a target is missed. It needs no Snakemake.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.table import HEADER, Row, Target, in_turns
from seatrial.analysis.campaign import load_results
from seatrial.analysis.series import is_like
from seatrial.analysis.verdict import judge
from seatrial.campaign.run.run_plan import RunPlan
from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site
from seatrial.cli.one_case import supervise
from seatrial.core.config.reference import BUILT_IN, read_reference
from seatrial.core.errors import SeatrialError
from seatrial.core.files import write_whole
from seatrial.core.groups import grouped
from seatrial.core.plan import Case
from seatrial.core.result import Measurement, Result
from seatrial.core.system.gpus import gpus
from seatrial.core.system.machine import THREAD_VARIABLES, usable_cores

_TARGET, _ROUNDS, _LIMIT_S, _GEMM_S = Target.at_least(0.98), 3, 240, 10
_CHECKOUT = Path(__file__).absolute().parents[1]
Rates = dict[tuple[str, str], float]  # by part and metric


@dataclass(frozen=True)
class Comparison:
    node: dict[str, Any]  # the campaign's section
    metrics: str  # `*` stands for any text
    seconds: float  # of each bare loop. It is about as long as ours, so that both are as hot.
    is_at_once: bool  # on all GPUs, as ours is


COMPARISONS = {
    "gemm": Comparison(
        {"benchmarks": "gemm-flops", "precisions": "bf16", "gemm_duration": f"{_GEMM_S} s"},
        "sustained_*",
        _GEMM_S,
        is_at_once=True,
    ),
    "copies": Comparison({"benchmarks": "mem-bw"}, "*_bw", 0.3, is_at_once=False),
    "stream": Comparison({"benchmarks": "gpu-memory"}, "*_bw", 0.15, is_at_once=True),
}


@contextmanager
def _planned(campaign: dict[str, Any]) -> Iterator[RunPlan]:
    with tempfile.TemporaryDirectory(prefix="seatrial-") as folder, chdir(folder):
        campaign = {"scale": "full", "time_limit": f"{_LIMIT_S} s"} | campaign
        plan = RunPlan(Site(parse_campaign(campaign), on_slurm=False))
        for path, text in plan.changed_files():
            write_whole(path, text, durable=False)
        yield plan


def _measure(plan: RunPlan, case: Case) -> Result:
    launch, folder = plan.site.launch_of(case, {}), plan.folder.absolute()
    return supervise(case.spec, folder / case.spec.folder, launch, campaign_dir=folder)


def _bare(listed: list[Measurement], seconds: float) -> Rates:
    """The same work as in these measurements, in a process of its own."""
    sizes = (m.conditions.get("side") or m.conditions["size_bytes"] for m in listed)
    work = [
        (m.part.replace("gpu", "cuda:"), m.metric, size, seconds)
        for m, size in zip(listed, sizes, strict=True)
    ]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.bare_torch", json.dumps(work)],
        stdout=subprocess.PIPE,
        check=True,
        cwd=_CHECKOUT,
        env=os.environ | dict.fromkeys(THREAD_VARIABLES, str(usable_cores())),
        timeout=_LIMIT_S,
    )
    rates = json.loads(done.stdout.splitlines()[-1])
    return {(m.part, m.metric): rate for m, rate in zip(listed, rates, strict=True)}


def compare(comparison: Comparison, scale: str = "full", rounds: int = _ROUNDS) -> list[Row]:
    """A row for each device and metric, which names the device. Without a GPU that is the CPU."""
    latest: list[Measurement] = []
    with _planned({"scale": scale, "node": comparison.node}) as plan:
        (case,) = (x for x in plan.cases.values() if x.spec.suite == "node")

        def ours() -> Rates:
            result = _measure(plan, case)
            latest[:] = (m for m in result.measurements if is_like(m.metric, comparison.metrics))
            if not latest:
                raise SeatrialError(f"{case.spec.benchmark} gave nothing. {result.reason}")
            return {(m.part, m.metric): m.value for m in latest}

        def bare() -> Rates:
            groups = grouped(latest, lambda m: m.part if comparison.is_at_once else "").values()
            with ThreadPoolExecutor(len(groups)) as pool:
                each = pool.map(lambda listed: _bare(listed, comparison.seconds), groups)
                return {key: rate for rates in each for key, rate in rates.items()}

        pairs = in_turns(ours, bare, rounds)  # Ours runs first, and so gives the sizes.
    return [
        Row(
            f"{m.metric} on {m.part}, {m.conditions['device']}",
            "a torch loop",
            m.unit,
            _TARGET,
            [(own[m.part, m.metric], theirs[m.part, m.metric]) for own, theirs in pairs],
        )
        for m in latest
    ]


def show(rows: list[Row]) -> bool:
    """Whether every row meets its target."""
    print(HEADER, *rows, sep="\n")
    return all(median(ours / bare for ours, bare in x.pairs) >= x.target.least for x in rows)


def accepts(campaign: dict[str, Any]) -> bool:
    """Whether its one criterion is met, as a campaign's verdict would judge it."""
    with _planned(campaign) as plan:
        results = [_measure(plan, case) for case in plan.cases.values()]
        judgements = judge(load_results(plan.folder)).judgements
        (judged,) = (x for x in judgements if x.criterion in plan.site.acceptance.criteria)
    known = {x.metric for gpu in read_reference(BUILT_IN).gpus for x in gpu.figures}
    print("| Benchmark | Metric | Part | Device | Measured |\n|---|---|---|---|---|")
    for result in results:
        for m in (m for m in result.measurements if any(is_like(m.metric, x) for x in known)):
            cells = [result.spec.benchmark, m.metric, m.part, str(m.conditions["device"])]
            print(f"| {' | '.join(cells)} | {m.value:,.1f} {m.unit} |")
    print(f"\n{judged.status.capitalize()}: {judged.missed} of {judged.checked} are past a limit.")
    lines = [judged.error, judged.gap, judged.worst and f"The nearest or worst: {judged.worst}"]
    print(*filter(None, lines), sep="\n")
    return judged.status == "met"


def _floors() -> dict[str, Any]:
    """Every GPU benchmark that has reference figures. One GPU runs no collective."""
    node = {
        "benchmarks": ["gemm-flops", "mem-bw", "gpu-memory", "gpu-burn", "nccl-bw"],
        "precisions": ["fp32", "bf16", "fp8", "fp4"],
        "gemm_duration": "5 s",
        "burn_in": "30 s",
        "collectives": {"operations": "allreduce"},
    }
    own = [path] if (path := os.environ.get("REFERENCE")) else []
    more = [str(Path(path).absolute()) for path in own]
    return {"node": node, "accept": [{"against": "reference"}], "reference": more}


def main(part: str = "") -> int:
    if part not in (parts := [*COMPARISONS, "floors"]):
        sys.exit(f"error: Name one of: {', '.join(parts)}.")
    if not gpus():
        sys.exit("error: This machine has no GPU.")
    try:
        is_met = accepts(_floors()) if part == "floors" else show(compare(COMPARISONS[part]))
    except (SeatrialError, subprocess.SubprocessError) as error:
        sys.exit(f"error: {error}")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))

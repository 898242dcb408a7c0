"""Each suite, the plan and the report at ten times a size, beside themselves at that size."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.fleet import write_fleet
from benchmarks.steps import SEATRIAL, Bench
from benchmarks.table import Row, Target, in_turns
from seatrial.core.acceptance import Acceptance, Criterion
from seatrial.core.units import KIB

Commands = Callable[[Bench, int], list[list[object]]]  # for a job of 1 or 10 times the size
_EXAMPLE = Path(__file__).parents[1] / "config/gpu-cluster.yaml"
_NODES = {1: 102, 10: 1024}
_SMALL = {"dataset.record_length_bytes": 10_000, "dataset.record_length_bytes_stdev": 0}


def _training(times: int) -> dict[str, Any]:
    """Small files, so that our own cost for each one shows."""
    params = _SMALL | {"dataset.num_files_train": 5000 * times, "train.computation_time": 0}
    return {
        "storage": {"training": [{"model": "cosmoflow", "accelerator": "h100", "params": params}]}
    }


def _checkpoints(times: int) -> dict[str, Any]:
    entry = {"model": "llama3-8b", "ranks": 2, "writes": 1, "reads": 1}
    entry["params"] = {"checkpoint.shrink_to": 400_000_000 * times}
    return {"storage": {"checkpointing": [entry]}}


_CAMPAIGNS: dict[str, Callable[[int], dict[str, Any]]] = {
    "Training, 50,000 files": _training,
    "Checkpoints, 4 GB": _checkpoints,
    "MPI, 10,000 calls a size": lambda x: {
        "mpi": {"benchmarks": "imb-allreduce", "max_size": "256 KiB", "iterations": 1000 * x}
    },
    "Burn-in, 30 s": lambda x: {"node": {"benchmarks": "gpu-burn", "burn_in": 3 * x}},
    "Inference, 30 iterations": lambda x: {
        "inference": {"models": "random:tiny", "iterations": 3 * x, "cache_dir": "downloads"}
    },
    "Time to train, 10 runs": lambda x: {"time_to_train": [{"runs": x}]},
    "Vector search, 40,000 vectors": lambda x: {
        "vectordb": [{"index": "FLAT", "num_vectors": 4000 * x, "queries": 50}]
    },
}


def _cases(
    campaign: Callable[[int], dict[str, Any]], bench: Bench, times: int
) -> list[list[object]]:
    return [bench.command_for(case) for case in bench.cases(campaign(times))]


def _plan(bench: Bench, times: int) -> list[list[object]]:
    """A dry run of listed nodes asks nothing of SLURM."""
    text = _EXAMPLE.read_text().replace("01-64", f"0001-{_NODES[times]:04}")
    (bench.scratch / "campaign.yaml").write_text(text)
    return [[*SEATRIAL, "run", "--profile", "slurm", "--", "--dry-run"]]


def _report(bench: Bench, times: int) -> list[list[object]]:
    """One node in 32 has a slow GPU."""
    slow = {(f"gpu{number:04}", "gpu3"): 0.9 for number in range(7, _NODES[times], 32)}
    criterion = Criterion.model_validate({"metric": "rate*", "at_least": "650 TFLOP/s"})
    folder = bench.scratch / "fleet"
    write_fleet(folder, _NODES[times], slow=slow, acceptance=Acceptance(criteria=(criterion,)))
    os.sync()
    return [[*SEATRIAL, "report", folder]]


def _cost(commands_for: Commands, bench: Bench, times: int) -> tuple[float, int]:
    """Seconds, and the peak memory of the largest process."""
    folder, peak_bytes = Path(tempfile.mkdtemp(dir=bench.scratch)), 0
    (folder / "data").mkdir()
    with chdir(folder), (log := folder / "log").open("w") as output:
        commands = commands_for(replace(bench, scratch=folder), times)
        start = time.perf_counter()
        for command in commands:
            process = subprocess.Popen([*map(str, command)], stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(log.read_text()[-2000:])
            peak_bytes = max(peak_bytes, usage.ru_maxrss * KIB)
        elapsed_s = time.perf_counter() - start
    shutil.rmtree(folder)
    return elapsed_s, peak_bytes


def rows(bench: Bench) -> Iterator[Row]:
    jobs: dict[str, Commands] = {name: partial(_cases, x) for name, x in _CAMPAIGNS.items()}
    jobs |= {"Plan, 1,024 nodes": _plan, "Report, 1,024 nodes": _report}
    for name, commands_for in jobs.items():
        large, small = (partial(_cost, commands_for, bench, times) for times in (10, 1))
        pairs = in_turns(large, small, max(1, bench.rounds - 1))
        for index, (what, unit) in enumerate((("time", "s"), ("memory", "B"))):
            figures = [(a[index], b[index]) for a, b in pairs]
            yield Row(f"{name}: {what}", "a tenth of it", unit, Target.at_most(10), figures)

"""Each suite, the plan and the report at ten times a size."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import yaml

from benchmarks.report import peak_bytes, write_typical_fleet
from benchmarks.steps import SEATRIAL, Bench
from benchmarks.table import Row, Target

Commands = Callable[[Bench, int], list[list[object]]]  # for a job of 1, 5 or 10 times the size
_EXAMPLE = Path(__file__).parents[1] / "config/gpu-cluster.yaml"
_NODES = {1: 102, 5: 512, 10: 1024}
_HOLD_THEIR_INPUT = ("Vector", "Plan", "Dry run", "Report")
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
    "MPI, 50,000 calls a size": lambda x: {
        "mpi": {"benchmarks": "imb-allreduce", "max_size": "64 KiB", "iterations": 5000 * x}
    },
    "Burn-in, 30 s": lambda x: {"node": {"benchmarks": "gpu-burn", "burn_in": f"{3 * x} s"}},
    "Inference, 200 iterations": lambda x: {
        "inference": {"models": "random:tiny", "iterations": 20 * x, "cache_dir": "downloads"}
    },
    "Time to train, 10 models": lambda x: {
        "time_to_train": [{"runs": 1, "throughput": {"models": x, "devices": 2}}]
    },
    "Vector search, 40,000 vectors": lambda x: {
        "vectordb": [{"index": "FLAT", "num_vectors": 4000 * x, "queries": 50}]
    },
}


def _cases(
    campaign: Callable[[int], dict[str, Any]], bench: Bench, times: int
) -> list[list[object]]:
    return [bench.command_for(case) for case in bench.cases(campaign(times))]


def _plan(bench: Bench, times: int) -> list[list[object]]:
    """The example campaign, planned as on a machine without SLURM or the data folder."""
    campaign = yaml.safe_load(_EXAMPLE.read_text().replace("01-64", f"00001-{1000 * times:05}"))
    campaign["storage"]["data_dir"] = str(bench.scratch / "absent")
    (bench.scratch / "campaign.yaml").write_text(yaml.safe_dump(campaign))
    return [["env", f"PATH={bench.scratch}", *SEATRIAL, "plan"]]


def _dry_run(bench: Bench, times: int) -> list[list[object]]:
    """A dry run of listed nodes asks nothing of SLURM."""
    text = _EXAMPLE.read_text().replace("01-64", f"0001-{_NODES[times]:04}")
    (bench.scratch / "campaign.yaml").write_text(text)
    return [[*SEATRIAL, "run", "--profile", "slurm", "--", "--dry-run"]]


def _report(bench: Bench, times: int) -> list[list[object]]:
    write_typical_fleet(folder := bench.scratch / "fleet", _NODES[times])
    return [[*SEATRIAL, "report", folder]]


def _cost(commands_for: Commands, bench: Bench, times: int) -> tuple[float, int]:
    """Seconds, and the peak memory of the largest process."""
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder, chdir(folder):
        Path("data").mkdir()
        commands = commands_for(replace(bench, scratch=Path(folder)), times)
        start = time.perf_counter()
        peaks = [peak_bytes(*command) for command in commands]
        return time.perf_counter() - start, max(peaks)


def rows(bench: Bench) -> Iterator[Row]:
    jobs: dict[str, Commands] = {name: partial(_cases, x) for name, x in _CAMPAIGNS.items()}
    jobs |= {"Plan, 10,000 nodes": _plan, "Dry run, 1,024 nodes": _dry_run}
    jobs |= {"Report, 1,024 nodes": _report}
    for name, commands_for in jobs.items():
        yield from _growth(name, commands_for, bench)


def _growth(name: str, commands_for: Commands, bench: Bench) -> Iterator[Row]:
    slopes, peaks, wholes_s = [], [], []
    for _ in range(bench.rounds):
        (tenth_s, tenth_bytes), (half_s, _), (whole_s, whole_bytes) = (
            _cost(commands_for, bench, times) for times in _NODES
        )
        # Start-up would hide a square law in the totals. In these it gives 2.5, and a line 1.
        slopes.append(((whole_s - half_s) / 5, (half_s - tenth_s) / 4))
        peaks.append((whole_bytes, tenth_bytes))
        wholes_s.append(whole_s)
    work = f"{name}, in {median(wholes_s):.0f} s: a late tenth"
    yield Row(work, "an early tenth", "s", Target.at_most(1.5), slopes)
    target = Target.at_most(10 if name.startswith(_HOLD_THEIR_INPUT) else 1.5)
    yield Row(f"{name}: memory", "a tenth of it", "B", target, peaks)

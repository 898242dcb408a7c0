"""The time that `seatrial plan` gives, beside what the run then takes on the test clusters.

It needs root and the programs of the full tier of tests. The clusters' nodes share this machine's
cores, which the estimate does not know, so the campaigns hold little that computes.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from benchmarks.steps import SEATRIAL, Bench, output
from benchmarks.table import Row, Target

_RIGS = Path(__file__).parents[1] / "tests/rigs"
_WITHIN_TWICE = Target("0.5 to 2", 0.5, 2)
_NO_GPUS = {"expect": {"gpus": 0}}
_SSH = {"nodes": "host[1-4]", "ssh_user": "tester", "ssh_flags": "-F /run/sandbox/ssh_config"}
_CLUSTERS: dict[str, tuple[list[object], dict[str, Any]]] = {
    "SLURM": ([_RIGS / "slurm-sandbox", "-n", 4], {"slurm": {}}),
    "ssh": ([_RIGS / "ssh-sandbox", 4], _SSH),
}
_WAIT = {"name": "wait", "run": "sleep 5", "expected_time": "5 s"}
_CAMPAIGNS: dict[str, dict[str, Any]] = {
    "overheads alone": {"commands": [_WAIT | {"nodes": ["each", 2, "all"], "side_by_side": True}]},
    "nodes, groups and links": {
        "node": {
            "benchmarks": ["system-info", "gpu-burn", "nccl-bw"],
            "burn_in": "20 s",
            "collectives": {"nodes": [2, "all"], "operations": "allreduce"},
        },
        "mpi": {"benchmarks": "imb-allreduce", "nodes": 2, "ranks_per_node": 1, "links": "sampled"},
    },
}


def _planned_and_taken_s(folder: str) -> tuple[float, float]:
    """This runs inside the cluster, whose own start is not timed."""
    os.chdir(folder)
    os.environ["OMP_WAIT_POLICY"] = "passive"
    planned_s = json.loads(output(*SEATRIAL, "plan", "--json"))["elapsed_s"]
    start = time.perf_counter()
    output(*SEATRIAL, "run")
    return planned_s, time.perf_counter() - start


def _in_cluster(bench: Bench, sandbox: list[object], campaign: object) -> tuple[float, float]:
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        Path(folder, "campaign.yaml").write_text(yaml.safe_dump(campaign))
        planned_s, taken_s = output(*sandbox, sys.executable, "-m", __name__, folder).split()
    return float(planned_s), float(taken_s)


def rows(bench: Bench) -> Iterator[Row]:
    if os.geteuid() or not shutil.which("sbatch"):
        print(
            "The estimate is not checked: the test clusters need root and SLURM.", file=sys.stderr
        )
        return
    for way, (sandbox, cluster) in _CLUSTERS.items():
        for name, sections in _CAMPAIGNS.items():
            campaign = {"cluster": cluster | _NO_GPUS, "confirm": "off", **sections}
            pairs = [_in_cluster(bench, sandbox, campaign) for _ in range(bench.rounds)]
            yield Row(f"Planned time, {way}: {name}", "the run", "s", _WITHIN_TWICE, pairs)


if __name__ == "__main__":
    print(*_planned_and_taken_s(sys.argv[1]))

"""A made-up campaign's results folder, for trying the analysis on more nodes than are at hand."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json

from seatrial.core.config.acceptance import Acceptance
from seatrial.core.plan import PLAN, RESULT, Case, Plan
from seatrial.core.spec import Scale, Spec

GPUS, RATE = 8, 700_000.0
_BENCHMARKS = ("gemm-flops", "mem-bw", "cublas-function", "cudnn-function", "gpu-copy-bw")
_MOMENT = datetime(2026, 1, 1, tzinfo=UTC)
_SAMPLES = 20


def write_fleet(
    folder: Path,
    nodes: int,
    metrics: int = 200,
    *,
    slow: Mapping[tuple[str, str], float] | None = None,
    acceptance: Acceptance | None = None,
    scale: Scale = "full",
    seed: int = 0,
    rack_size: int = 0,
) -> None:
    """Every figure is RATE with 1% of noise. `slow` has a factor for some nodes' GPUs."""
    random, cases = np.random.default_rng(seed), []
    names = [f"gpu{number:04}" for number in range(1, nodes + 1)]

    def store(suite: str, benchmark: str, node: str, **outcome: Any) -> None:
        name = node if suite == "inventory" else f"{benchmark}-{node}"
        spec = Spec(
            suite=suite, benchmark=benchmark, case=name, method=1, scale=scale,
            nodes=(node,), ranks=1, settings={},
        )  # fmt: skip
        provenance = {"hosts": [node], "started": _MOMENT, "finished": _MOMENT, "command": []}
        provenance |= {"versions": {}, "fingerprints": {node: "made up"}}
        (folder / spec.folder).mkdir(parents=True, exist_ok=True)
        content = to_json(
            {"format": 1, "spec": spec, "provenance": provenance, **outcome}, indent=1
        )
        (folder / spec.folder / RESULT).write_bytes(content)
        cases.append(Case(spec=spec, cost=None))

    for node in names:
        store("inventory", "inventory", node, details=SURVEY)
        for benchmark, numbers in zip(_BENCHMARKS, np.array_split(range(metrics), 5), strict=True):
            places = [(f"gpu{gpu}", f"rate{number}") for gpu in range(GPUS) for number in numbers]
            values = random.normal(RATE, RATE / 100, len(places))
            values *= [(slow or {}).get((node, part), 1) for part, _ in places]
            samples = values[:, None] * random.normal(1, 0.01, (len(places), _SAMPLES))
            common = {"unit": "GFLOP/s", "better": "higher", "role": "result", "node": node}
            measurements = [
                {"metric": metric, "value": value, "part": part, "samples": each, **common}
                | {"conditions": {"device": "made-up GPU", "precision": "bf16", "side": 16384}}
                for (part, metric), value, each in zip(
                    places, values.tolist(), samples.tolist(), strict=True
                )
            ]
            checks = [
                {"name": f"{x} is right on {node} {y}", "evidence": "made up"} for y, x in places
            ]
            store("node", benchmark, node, measurements=measurements, checks=checks)
    starts = range(0, nodes, rack_size) if rack_size else ()
    plan = Plan(
        campaign=folder.name,
        scale=scale,
        seatrial="made up",
        fingerprints=dict.fromkeys(names, "made up"),
        acceptance=acceptance or Acceptance(),
        cases=tuple(cases),
        racks={f"rack{x // rack_size + 1:02}": tuple(names[x : x + rack_size]) for x in starts},
    )
    (folder / PLAN).write_text(plan.text())


SURVEY = {
    "cpu": {"model": "made-up CPU", "cores": 96, "threads": 192},
    "gpus": [{"model": "made-up GPU", "driver": "1.0"}] * GPUS,
    "rdma_ports": [{"active": True, "rate_gbps": 400}] * GPUS,
    "memory_gib": 2048,
    "os": "Linux",
    "kernel": "6.1",
    "tools": {},
    "mpi_library": None,
    "file_system": None,
}

"""How often the verdict and `compare` err, on seeded made-up fleets whose truth is known.

Each campaign goes through the product's own analysis: judge, choose suspects, read them twice
more, and judge again. It is held in memory, as thousands of them would not fit the time.
"""

import argparse
import math
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
from numpy.random import Generator

from benchmarks.fleet import GPUS, SURVEY
from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.compare import compare
from seatrial.analysis.confirmation import suspected
from seatrial.analysis.noise import Values
from seatrial.analysis.series import Location, Series
from seatrial.analysis.verdict import Verdict, judge
from seatrial.core.config.acceptance import Acceptance, Outliers
from seatrial.core.confirmation import LATER_READINGS
from seatrial.core.faults import FaultRecord
from seatrial.core.plan import Plan
from seatrial.core.result import Provenance, Result
from seatrial.core.spec import Spec

_METRICS = {"gemm-flops": 7, "mem-bw": 3, "matmul": 1}  # as many as the real ones have
_SURVEY = SURVEY | {"gpus": [], "rdma_ports": []}
_CAMPAIGNS = {3: 3000, 8: 2000, 64: 200, 1024: 100}  # of each kind, by the number of nodes
_FIRST_SEED = 100_000  # The method's thresholds were chosen on lower seeds.
_VARIATIONS = (0, 0.03)  # the standard deviation among GPUs, which every reading repeats
Shape = tuple[int, ...]
# Each has a scale of 1%. Under the last, 30% of the GPUs also lose up to 8% of their products.
NOISES: dict[str, Callable[[Generator, Shape], Values]] = {
    "normal": lambda random, shape: random.standard_normal(shape),
    "heavy-tailed": lambda random, shape: random.standard_t(5, shape),
    "skewed": lambda random, shape: 1 - random.lognormal(0, 0.75, shape),
    "power-capped": lambda random, shape: random.standard_normal(shape),
}


@cache
def _empty(nodes: int) -> tuple[CampaignResults, dict[str, list[Location]]]:
    """A campaign without its measurements, and each benchmark's locations."""
    names, moment = [f"gpu{number:04}" for number in range(nodes)], datetime.now(UTC)
    provenance = Provenance(
        hosts=(), started=moment, finished=moment, command=(), versions={}, fingerprints={}
    )
    cases, locations = [], dict[str, list[Location]]()
    for benchmark in ("inventory", *_METRICS):
        suite = "node" if benchmark in _METRICS else benchmark
        for node in names:
            spec = Spec(
                suite=suite, benchmark=benchmark, case=f"{benchmark}-{node}", method=1,
                scale="full", nodes=(node,), ranks=1, settings={},
            )  # fmt: skip
            result = Result(spec=spec, provenance=provenance, details=_SURVEY)
            cases.append(CaseRecord(spec, False, (), "measured", "", result, [], False, "node"))
            own = (Location(spec, node, f"gpu{gpu}") for gpu in range(GPUS))
            locations.setdefault(benchmark, []).extend(own)
    plan = Plan(
        campaign="made-up",
        scale="full",
        seatrial="made up",
        fingerprints=dict.fromkeys(names, "made up"),
        acceptance=Acceptance(outliers=Outliers(reject=True), confirm_s=3600),
        cases=(),
    )
    return CampaignResults(Path("made-up"), plan, cases, [], FaultRecord([], [])), locations


@dataclass
class Fleet:
    random: Generator
    noise: str
    speeds: dict[str, Values]  # the truth: for each benchmark, by node and GPU

    @classmethod
    def of(cls, nodes: int, noise: str, variation: float, seed: int) -> "Fleet":
        random = np.random.default_rng([seed, nodes])
        own = random.normal(1, variation, (nodes, GPUS))
        speeds = dict.fromkeys(_METRICS, own)
        if noise == "power-capped":
            is_capped = random.random(own.shape) < 0.3
            capped = own * (1 - is_capped * random.uniform(0, 0.08, own.shape))
            speeds |= {"gemm-flops": capped, "matmul": capped}
        return cls(random, noise, speeds)

    def slowed(self, where: tuple[int, int] | slice, factor: float) -> "Fleet":
        """Only gemm-flops is slow, so that no other benchmark helps to find it."""
        speeds = self.speeds["gemm-flops"].copy()
        speeds[where] *= factor
        return replace(self, speeds=self.speeds | {"gemm-flops": speeds})

    def _read(self, speeds: Values) -> Values:
        return speeds * np.exp(0.01 * NOISES[self.noise](self.random, speeds.shape))

    def measured(self) -> CampaignResults:
        empty, locations = _empty(len(self.speeds["mem-bw"]))
        series = [
            Series(
                *("node", name, f"{name}-*", f"rate{number}", "GB/s", "higher", None, {}),
                *(locations[name], array("d", self._read(self.speeds[name]).tobytes())),
            )
            for name, count in _METRICS.items()
            for number in range(count)
        ]
        return replace(empty, series=series)

    def confirmed(self, results: CampaignResults) -> tuple[Verdict, int]:
        """The verdict after confirmation, and how many nodes were measured again."""
        cases, again = suspected(results).cases, list[Series]()
        numbers = {node: number for number, node in enumerate(results.plan.fingerprints)}
        for first in results.series:
            again.append(series := replace(first, column=first.column[:], readings={}))
            for spec in (results.by_folder[name].spec for name in cases):
                node = numbers[spec.nodes[0]]
                if spec.benchmark != series.benchmark:
                    continue
                later = [self._read(self.speeds[spec.benchmark][node]) for _ in LATER_READINGS]
                for index, *others in zip(
                    range(node * GPUS, (node + 1) * GPUS), *later, strict=True
                ):
                    series.readings[index] = (series.column[index], *others)
                    series.column[index] = median(series.readings[index])
        nodes = {results.by_folder[name].spec.nodes for name in cases}
        return judge(replace(results, series=again)), len(nodes)


def _regressed(old: CampaignResults, new: CampaignResults) -> tuple[set[str], set[str]]:
    """The labels of the parts that `compare` calls regressed, and of all that it lists as worse."""
    worse = [move for move in compare(old, new, 0.05).moves if move.gain < 0]
    listed = {x.label for move in worse for x in move.locations}
    return {x.label for move in worse if move.is_confirmed for x in move.locations}, listed


def _nodes(labels: set[str]) -> set[str]:
    return {label.split()[0] for label in labels}


def rates(nodes: int, noise: str, variation: float, campaigns: int) -> dict[str, float]:
    """Shares of campaigns or of nodes, as `HEADINGS` names them."""
    hits, out_of = Counter[str](), Counter[str]()

    def count(name: str, found: int, among: int = 1) -> None:
        hits[name] += found
        out_of[name] += among

    for seed in range(_FIRST_SEED, _FIRST_SEED + campaigns):
        fleet = Fleet.of(nodes, noise, variation, seed)
        names = list((first := fleet.measured()).plan.fingerprints)
        verdict, repeated = fleet.confirmed(first)
        count("drains", bool(verdict.drain))
        count("suspects", len(verdict.suspects), nodes)
        count("repeated", repeated, nodes)
        regressed, listed = _regressed(first, fleet.measured())
        count("regresses", bool(regressed))
        count("listed", len(_nodes(listed)), nodes)

        node, gpu = int(fleet.random.integers(nodes)), int(fleet.random.integers(GPUS))
        bad = fleet.slowed((node, gpu), 0.8)
        findings = bad.confirmed(later := bad.measured())[0].suspects.get(names[node], [])
        count("gpu", any(f"gpu{gpu}" in finding.text for finding in findings))
        count("gpu regressed", f"{names[node]} gpu{gpu}" in _regressed(first, later)[0])

        if nodes >= 8:  # Every second rack is of the largest size, which is the hardest.
            most = int(0.6 * nodes)
            size = most if seed % 2 else int(fleet.random.integers(2, most))
            bad, rack = fleet.slowed(slice(size), 0.85), set(names[:size])
            count(
                "rack", len(rack & bad.confirmed(later := bad.measured())[0].suspects.keys()), size
            )
            count("rack regressed", len(rack & _nodes(_regressed(first, later)[0])), size)
    return {name: hits[name] / total for name, total in out_of.items()}


_UNDER_2_PERCENT = math.nextafter(0.02, 0)
# Each with the least and the most that it may be.
HEADINGS = {
    "drains": ("Healthy campaigns that drain", 0, 0.01),
    "suspects": ("Healthy nodes still suspect", 0, _UNDER_2_PERCENT),
    "repeated": ("Healthy nodes measured again", 0, 1),
    "gpu": ("20% slow GPU named", 0.99, 1),
    "rack": ("Nodes of a 15% slow rack named", 0.95, 1),
    "regresses": ("`compare`: healthy, regression", 0, 0.01),
    "listed": ("`compare`: healthy nodes listed", 0, _UNDER_2_PERCENT),
    "gpu regressed": ("`compare`: GPU named", 0.99, 1),
    "rack regressed": ("`compare`: rack's nodes named", 0.95, 1),
}


def missed(found: dict[str, float]) -> list[str]:
    return [x for x, rate in found.items() if not HEADINGS[x][1] <= rate <= HEADINGS[x][2]]


def table(share: float = 1, sizes: tuple[int, ...] = tuple(_CAMPAIGNS)) -> Iterator[str]:
    headings = ["Nodes", "Campaigns", "Noise", "GPUs vary", *(x[0] for x in HEADINGS.values())]
    yield f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|"
    settings = [
        (nodes, noise, variation, max(1, round(share * _CAMPAIGNS[nodes])))
        for nodes, noise, variation in product(sizes, NOISES, _VARIATIONS)
    ]
    with ProcessPoolExecutor() as pool:
        for (nodes, noise, variation, campaigns), found in zip(
            settings, pool.map(rates, *zip(*settings, strict=True)), strict=True
        ):
            cells = {name: f"{rate:.1%}" for name, rate in found.items()}
            cells |= {name: f"**{cells[name]}, missed**" for name in missed(found)}
            row = [f"{nodes:,}", str(campaigns), noise, f"{variation:.0%}"]
            yield f"| {' | '.join([*row, *(cells.get(name, '') for name in HEADINGS)])} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.error_rates", description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="of the usual number of campaigns")
    parser.add_argument("--nodes", type=int, nargs="+", choices=_CAMPAIGNS, default=_CAMPAIGNS)
    arguments = parser.parse_args()
    for line in table(arguments.share, tuple(arguments.nodes)):
        print(line, flush=True)

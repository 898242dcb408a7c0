"""How often `seatrial trend` errs, on seeded made-up fleets whose truth is known.

The campaigns are made in memory, and go through the product's own search for drifts.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from numpy.random import Generator

from benchmarks.fleet import GPUS
from seatrial.analysis.noise import Values
from seatrial.analysis.peers import NodeType
from seatrial.analysis.trend.campaigns import Campaigns
from seatrial.analysis.trend.drift import Trend, trend_of
from seatrial.analysis.trend.snapshot import Metric, Part, Readings, Snapshot

_METRICS = {"gemm-flops": 7, "mem-bw": 3, "matmul": 1}  # as many as the real ones have
_TRENDS = {1: 100, 8: 200, 64: 100, 1024: 20}  # of each kind, by the number of nodes
_FIRST_SEED = 100_000  # The method's thresholds were chosen on lower seeds.
_START = datetime(2026, 1, 4, tzinfo=UTC)
Shape = tuple[int, ...]  # weeks, metrics, nodes, GPUs


def _bad_weeks(random: Generator, shape: Shape) -> Values:
    """In 2% of its weeks, a node loses 5 to 30% in all of its metrics."""
    by_node = (shape[0], 1, shape[2], 1)
    losses = (random.random(by_node) < 0.02) * random.uniform(5, 30, by_node)
    return np.asarray(random.standard_t(5, shape) - losses)


def _wandering(random: Generator, shape: Shape) -> Values:
    """Each node also keeps 70% of last week's noise of its own."""
    own = random.standard_normal((shape[0], 1, shape[2], 1))
    for week in range(1, shape[0]):
        own[week] = 0.7 * own[week - 1] + (1 - 0.7**2) ** 0.5 * own[week]
    return np.asarray(random.standard_t(5, shape) + own)


# Each has a scale of 1%.
NOISES: dict[str, Callable[[Generator, Shape], Values]] = {
    "heavy-tailed": lambda random, shape: random.standard_t(5, shape),
    "skewed": lambda random, shape: 1 - random.lognormal(0, 0.75, shape),
    "bad weeks": _bad_weeks,
    "wandering": _wandering,
}
# What is left of one GPU's speed in one metric, by the number of weeks that are still to come.
FAULTS: dict[str, Callable[[Values], Values]] = {
    "1% a week for 8": lambda left: 0.99 ** np.maximum(8 - left, 0),
    "1% a week for 12": lambda left: 0.99 ** np.maximum(12 - left, 0),
    "10% for 3 weeks": lambda left: np.where(left < 3, 0.9, 1),
    "10% for 6 weeks": lambda left: np.where(left < 6, 0.9, 1),
    "20% for 3 weeks": lambda left: np.where(left < 3, 0.8, 1),
}


def readings(nodes: int, weeks: int, noise: str, seed: int) -> Values:
    """GPUs differ by 3% for good, and the whole fleet moves by 0.5% from week to week."""
    random = np.random.default_rng([seed, nodes, weeks])
    shape = (weeks, sum(_METRICS.values()), nodes, GPUS)
    lasting = random.normal(0, 3, shape[2:]) + random.normal(0, 0.5, (weeks, 1, 1, 1))
    return np.asarray(np.exp(0.01 * (lasting + NOISES[noise](random, shape))))


@cache
def _layout(nodes: int) -> tuple[list[Part], list[tuple[Metric, int]]]:
    """The parts, and each metric with the number of its first part."""
    places = list(product(_METRICS, (f"n{x}" for x in range(nodes)), range(GPUS)))
    metrics = [
        (Metric(name, f"rate{x}", "GB/s", 1, NodeType(""), (), ""), number * nodes * GPUS)
        for number, (name, count) in enumerate(_METRICS.items())
        for x in range(count)
    ]
    return [Part(f"{name}-{node}", node, f"gpu{gpu}") for name, node, gpu in places], metrics


def trend_from(values: Values) -> Trend:
    parts, metrics = _layout(values.shape[2])
    nodes, snapshots = frozenset(part.node for part in parts), []
    for week, own in enumerate(values.astype(np.float32)):
        time = _START + timedelta(weeks=week)
        found = {
            metric: [Readings(np.arange(first, first + x.size, dtype=np.int32), x.ravel())]
            for (metric, first), x in zip(metrics, own, strict=True)
        }
        snapshots.append(
            Snapshot(
                *(Path(str(week)), str(week), "full", time, time, "accept", nodes),
                *(frozenset(), frozenset(), [], {}, 0, 0, found),
            )
        )
    return trend_of(Campaigns(snapshots, parts, copied=[set() for _ in snapshots]), 0.05)


def rates(nodes: int, weeks: int, noise: str, seeds: range) -> dict[str, float]:
    counts, left = Counter[str](), np.arange(weeks - 1, -1, -1.0)
    for seed in seeds:
        healthy = readings(nodes, weeks, noise, seed)
        counts["false alarm"] += trend_from(healthy).has_regressed
        faulty = healthy.copy()
        for number, fault in enumerate(FAULTS.values()):  # Each has a metric to itself.
            faulty[:, number, 0, 3] *= fault(left)
        found = {(x.metric.name, x.node, x.part) for x in trend_from(faulty).changes}
        for number, name in enumerate(FAULTS):
            counts[name] += (f"rate{number}", "n0", "gpu3") in found
        shifted = trend_from(healthy * np.where(left < 4, 0.9, 1)[:, None, None, None])
        counts["fleet 10% for 4: seen"] += shifted.has_regressed
        counts["a node named"] += bool(shifted.drifts)
    return {name: count / len(seeds) for name, count in counts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=list(_TRENDS))
    parser.add_argument("--weeks", type=int, default=16)
    parser.add_argument("--trends", type=int, help="of each kind; default: by the number of nodes")
    parser.add_argument("--first-seed", type=int, default=_FIRST_SEED)
    given = parser.parse_args()
    for number, (nodes, noise) in enumerate(product(given.nodes, NOISES)):
        count = given.trends or _TRENDS.get(nodes, 100)
        found = rates(nodes, given.weeks, noise, range(given.first_seed, given.first_seed + count))
        if not number:
            print(f"| Nodes | Noise | Trends | {' | '.join(found)} |\n{'|---' * (len(found) + 3)}|")
        shares = " | ".join(f"{x:.1%}" for x in found.values())
        print(f"| {nodes:,} | {noise} | {count} | {shares} |", flush=True)


if __name__ == "__main__":
    main()

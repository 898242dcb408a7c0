"""How long a sweep and the links take. docs/planning.md lists the rates that are assumed."""

import math
from dataclasses import dataclass

from seatrial.core.benchmark import USUAL_GPUS, Scope
from seatrial.core.execution.overheads import start_s
from seatrial.core.plan import Cost
from seatrial.suites.mpi.recipes import Recipe
from seatrial.suites.mpi.specs import Links, Sweep

_START_S = 1.5  # to load LLVM and compile the loop
_GPU_START_S = 8  # to import torch and make a context
_CHECKED_BYTES_PER_S = 1e9  # of a rank that fills and verifies its buffers
_ROUND_S = 0.05  # of links, without its streams: barriers, buffers and the ping-pong
_STREAMED = 2 * 23 * 8  # messages of a pair: both directions, bursts with the warm-up, a burst
_SLOWEST_ROUND_S = 1  # A pair's three measurements each stop at 0.2 s.
_SAMPLED_ROUNDS = 28
_TRIALS_S = 120  # that a rail's suspects get, besides three times as long as all pairs take


@dataclass(frozen=True)
class _Rates:
    latency_s: float
    rank_bytes_per_s: float  # what one process moves
    node_bytes_per_s: float  # through the port that a node's ranks share


_SLOWEST = _Rates(latency_s=100e-6, rank_bytes_per_s=100e6, node_bytes_per_s=100e6)


def sweep_cost(recipe: Recipe, sweep: Sweep, scope: Scope, ranks: int) -> Cost:
    usual = _Rates(2e-6, 10e9, scope.first_node.port_bytes_per_s)
    seconds, slowest_s = (
        _sweep_s(recipe, sweep, len(scope.nodes), ranks, rates) for rates in (usual, _SLOWEST)
    )
    # Ranks that share a core wait for each other's time slices, and so every size reaches its cap.
    sizes = 1 + len(recipe.sizes(sweep.element_bytes, sweep.max_size_bytes))
    return Cost(seconds=seconds, slowest_s=max(slowest_s, 3 * sizes * sweep.seconds_per_size))


def _sweep_s(recipe: Recipe, sweep: Sweep, nodes: int, ranks: int, rates: _Rates) -> float:
    operation, total_s = recipe.operation, _START_S
    # What passes a rank for each byte of the size, and so how many ranks it has to hear from.
    moved = operation.bus_factor(ranks) if operation.bus_factor else operation.messages
    hops = operation.messages if operation.paired else max(moved, 2 * math.log2(ranks))
    bytes_per_s = rates.rank_bytes_per_s
    if nodes > 1:
        bytes_per_s = min(bytes_per_s, rates.node_bytes_per_s * nodes / ranks)
    for size_bytes in recipe.sizes(sweep.element_bytes, sweep.max_size_bytes):
        call_s = hops * rates.latency_s + moved * size_bytes / bytes_per_s
        fitting = max(1, int(sweep.seconds_per_size / call_s))
        timed = sweep.iterations or min(recipe.iterations(size_bytes), fitting)
        calls = 1 + recipe.warm_up(size_bytes, timed) + timed * (1 if recipe.clocks_each else 2)
        blocks = max(moved, 1) if operation.bus_factor else 1
        total_s += calls * call_s + 2 * blocks * size_bytes / _CHECKED_BYTES_PER_S
    return total_s


def links_cost(links: Links, scope: Scope) -> Cost:
    """One launch finds the rails, and one more measures each."""
    node, nodes = scope.first_node, len(scope.nodes)
    rounds = min(nodes, _SAMPLED_ROUNDS) if links.mode == "sampled" else nodes
    round_s = _ROUND_S + _STREAMED * links.size_bytes / node.port_bytes_per_s
    launch_s = _START_S + start_s(nodes) + (_GPU_START_S if links.buffers == "gpu" else 0)
    rails = len(links.rails) or node.ports
    # Even a sample pairs a slow node with every other. A node may have more ports than expected.
    slow_round_s = max(_SLOWEST_ROUND_S, 6 * 8 * links.size_bytes / 1e9)
    slowest_rail_s = launch_s + _TRIALS_S + nodes * max(slow_round_s, 4 * round_s)
    return Cost(
        seconds=rails * (launch_s + rounds * round_s),
        slowest_s=(len(links.rails) or max(rails, USUAL_GPUS)) * slowest_rail_s,
    )

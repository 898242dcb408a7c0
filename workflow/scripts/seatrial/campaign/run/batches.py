"""Cases that share one job: a node's own benchmarks under SLURM, and groups side by side.

Snakemake's groups cannot serve: when one job of a group fails, the others' results are removed.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from seatrial.campaign.site import Site
from seatrial.campaign.suites import benchmark_of
from seatrial.core.confirmation import CONFIRM
from seatrial.core.groups import grouped
from seatrial.core.plan import Case, Cost

LISTED, DONE = "cases.txt", "done"
# One machine holds a round's supervisors and launchers. Each pair has about eight threads, and
# srun a few ports. Users are often held to 4,096 threads.
MOST_AT_ONCE = 128
_ENDING_S = 30  # for a case that is stopped at its limit to end, before the next round starts
_LEAST_S, _SLOWDOWN = 300, 5

# Cases on disjoint nodes that run at the same time, by the folder that is to hold each result.
Round = dict[str, Case]


@dataclass(frozen=True)
class Batch:
    rounds: tuple[Round, ...]  # Each starts when the last has ended.
    time_limit_s: float

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {name: case for each in self.rounds for name, case in each.items()}

    @property
    def listing(self) -> str:
        """A line for each round."""
        return "".join(" ".join(each) + "\n" for each in self.rounds)

    @cached_property
    def as_one(self) -> Case:
        """The batch as one case, which says what its job has to ask for."""
        cases = list(self.cases.values())
        nodes = tuple(dict.fromkeys(node for case in cases for node in case.spec.nodes))
        per_node = max(math.ceil(case.spec.ranks / len(case.spec.nodes)) for case in cases)
        whole = {"nodes": nodes, "ranks": per_node * len(nodes), "shares": None}
        longest = (max(x.cost.seconds if x.cost else 0 for x in y.values()) for y in self.rounds)
        together = {
            "spec": cases[0].spec.model_copy(update=whole),
            "cost": Cost(seconds=sum(longest)),
            "time_limit_s": self.time_limit_s,
            "gpus": any(case.gpus or benchmark_of(case.spec).gpus for case in cases),
            "outlives_a_node": len(nodes) > 1,
        }
        return cases[0].model_copy(update=together)


def batches(pending: Mapping[str, Case], site: Site) -> dict[str, Batch]:
    """Each batch, by its folder."""
    needed = {need for case in pending.values() for need in case.needs}
    keys = {x: _job_of(x, case, site) for x, case in pending.items() if x not in needed}
    planned = [
        (key[0], batch)
        for key, names in grouped(keys, keys.__getitem__).items()
        if key
        for batch in _within_time_limit(_rounds({x: pending[x] for x in names}), site)
        if len(batch.cases) > 1
    ]
    return {
        f"batches/{label}" + (f"+{number}" if number > 1 else ""): batch
        for label, alike in grouped(planned, lambda x: x[0]).items()
        for number, (_, batch) in enumerate(alike, 1)
    }


def _job_of(name: str, case: Case, site: Site) -> tuple[str, object] | None:
    """Equal for cases that may share a job: a label for its folder, and what the job asks for."""
    spec, is_reading = case.spec, name != case.spec.folder
    if case.needs or case.prepares or case.shared_storage or benchmark_of(spec).on_driver:
        return None
    if len(spec.nodes) > 1:
        if is_reading or not case.side_by_side:  # A suspect is confirmed alone.
            return None
        return f"{spec.suite}+{spec.family.removesuffix('-*')}", _allocation(case, site)
    if site.transport != "slurm" or case.subject != "node" or spec.ranks > 1:
        return None
    # Later readings are kept apart by suite, since a report may ask for one suite alone.
    return spec.nodes[0] + (f"+{CONFIRM}-{spec.suite}" if is_reading else ""), None


def _allocation(case: Case, site: Site) -> object:
    """A job gets what its smallest node has, which must not shrink the steps of other groups.

    Memory is compared to within 7%, as equal nodes report slightly different amounts.
    """
    group = site.group_of(case.spec.nodes[0])
    if site.transport != "slurm":
        return group
    known = [site.slurm_nodes[node] for node in case.spec.nodes]
    memory_mib = max(min(node.memory_mib for node in known), 1)
    return group, min(node.gpus for node in known), round(10 * math.log2(memory_mib))


def _rounds(cases: Mapping[str, Case]) -> list[Round]:
    """Each case goes into the first round in which its nodes are free."""
    rounds: list[Round] = []
    with_room: dict[int, set[str]] = {}  # the busy nodes of each round that is not full
    for name, case in cases.items():
        nodes = case.spec.nodes
        index = next((x for x, busy in with_room.items() if busy.isdisjoint(nodes)), len(rounds))
        if index == len(rounds):
            rounds.append({})
        rounds[index][name] = case
        with_room.setdefault(index, set()).update(nodes)
        if len(rounds[index]) == MOST_AT_ONCE:
            del with_room[index]
    return rounds


def _within_time_limit(rounds: list[Round], site: Site) -> Iterator[Batch]:
    """In as few jobs as the partition's limit allows."""
    most_s = site.longest_case_s(next(iter(rounds[0].values())).spec.nodes[0])
    held: list[Round] = []
    certain_s = spare_s = 0.0
    for each in rounds:
        limit_s = max(map(site.time_limit_s, each.values()))
        own_s = min(limit_s, _certain_s(next(iter(each.values()))))
        longer_s = certain_s + _ENDING_S + own_s
        if held and longer_s + max(spare_s, limit_s - own_s) > most_s:
            yield Batch(tuple(held), certain_s + spare_s)
            held, spare_s = [], 0
        certain_s, spare_s = longer_s if held else own_s, max(spare_s, limit_s - own_s)
        held.append(each)
    yield Batch(tuple(held), certain_s + spare_s)


def _certain_s(case: Case) -> float:
    """How much of its limit a case is sure to get. A job adds the rest of it for one case alone.

    Groups get all, so that one that hangs costs no other nodes their results. The default limits
    of a node's own benchmarks add up to a day, and so long a job may never be let in.
    """
    if len(case.spec.nodes) > 1 or case.time_limit_s or not case.cost:
        return math.inf
    return _LEAST_S + _SLOWDOWN * case.cost.seconds

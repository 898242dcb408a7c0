"""Measure the rounds, measure suspects again alone, and keep those that stay slow."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Literal, NamedTuple

import numpy as np

from seatrial.suites.mpi.links import suspects
from seatrial.suites.mpi.links.rounds import Pair
from seatrial.suites.mpi.links.suspects import Speeds, Suspect

Metric = Literal["bandwidth", "latency"]
METRICS: tuple[Metric, ...] = ("bandwidth", "latency")
_CONFIRMED = 0.85  # a culprit is slower than this share of its control pairs' speed
_RECOVERED = 0.95  # one reading at this share of its expected speed clears a link
_ALIKE = 0.05  # suspects whose shortfalls differ by less count as alike
_SEVERAL_LINKS = 3  # so many slow links point to their common node


class Reading(NamedTuple):
    latency_s: float
    bytes_per_s: float

    def speed(self, metric: Metric) -> float:
        return self.bytes_per_s if metric == "bandwidth" else 1 / self.latency_s


MeasurePairs = Callable[[list[Pair]], list[Reading]]  # measures these pairs at the same time


@dataclass(frozen=True)
class Culprit:
    nodes: tuple[int, ...]
    metric: Metric
    speed: float
    healthy_speed: float

    @property
    def share(self) -> float:
        return self.speed / self.healthy_speed


@dataclass
class Diagnosis:
    count: int
    measure: MeasurePairs
    speeds: dict[Metric, Speeds] = field(init=False)
    culprits: list[Culprit] = field(default_factory=list)
    lone: set[int] = field(default_factory=set)  # slow nodes that may just be alone on a switch
    deadline: float = math.inf  # for measuring again, by `time.monotonic`
    cleared: int = 0
    unconfirmed: int = 0

    def __post_init__(self) -> None:
        self.speeds = {x: np.zeros((self.count, self.count), np.float32) for x in METRICS}

    def survey(self, rounds: Iterable[list[Pair]]) -> None:
        for pairs in rounds:
            for (a, b), reading in zip(pairs, self.measure(pairs), strict=True):
                for metric, speeds in self.speeds.items():
                    speeds[a, b] = speeds[b, a] = reading.speed(metric)

    def judge(self, metrics: Sequence[Metric] = METRICS) -> None:
        """Nodes first, because every link of a slow node is slow."""
        for metric in metrics:
            self._extend_sample(metric)
            nodes = list(suspects.nodes(self._without_culprits(metric)))
            self._confirm_all(nodes, metric)
            self._confirm_all(suspects.links(self._without_culprits(metric)), metric)
            # One stray reading can clear a slow node. If several of its links are slow, retry it.
            ends = Counter(node for link in self._named(metric, 2) for node in link.nodes)
            self._confirm_all([x for x in nodes if ends[x.nodes[0]] >= _SEVERAL_LINKS], metric)
            self._merge_links_into_nodes(metric)
            self._confirm_all(self._links_slower_than_their_node(metric), metric)

    def _named(self, metric: Metric, ends: int) -> list[Culprit]:
        """The slow nodes, which have one end, or the slow links, which have two."""
        return [x for x in self.culprits if x.metric == metric and len(x.nodes) == ends]

    def _merge_links_into_nodes(self, metric: Metric) -> None:
        """A node is slow if nearly all its links are. If fewer are, a switch's uplink may be.

        A slow node's link stays a culprit only if the node's loss does not explain it.
        """
        shares = {x.nodes[0]: x.share for x in self._named(metric, 1)}
        links = [x for x in self._named(metric, 2) if shares.keys().isdisjoint(x.nodes)]
        degrees = np.count_nonzero(self._without_culprits(metric, links=False), axis=1)
        for node, count in Counter(node for link in links for node in link.nodes).most_common():
            if count >= max(_SEVERAL_LINKS, min(degrees[node] - 1, 0.95 * degrees[node])):
                own = [link for link in links if node in link.nodes]
                speeds = median(x.speed for x in own), median(x.healthy_speed for x in own)
                self.culprits.append(Culprit((node,), metric, *speeds))
                shares[node] = self.culprits[-1].share
        explained = {
            link
            for link in self._named(metric, 2)
            if (ends := [shares[node] for node in link.nodes if node in shares])
            if link.share >= _CONFIRMED * math.prod(ends)
        }
        self.culprits = [x for x in self.culprits if x not in explained]

    def _links_slower_than_their_node(self, metric: Metric) -> Iterator[Suspect]:
        """A node that is a little slow must not hide a link that is nearly dead."""
        speeds, shares = self.speeds[metric].copy(), np.ones(self.count, np.float32)
        for culprit in self.culprits:
            if len(culprit.nodes) == 1:
                shares[culprit.nodes] = culprit.share
            else:
                speeds[culprit.nodes] = speeds[culprit.nodes[::-1]] = 0
        return suspects.links_of_slow_nodes(speeds, shares)

    def _without_culprits(self, metric: Metric, *, links: bool = True) -> Speeds:
        speeds = self.speeds[metric].copy()
        for culprit in (x for x in self.culprits if links or len(x.nodes) == 1):
            a, b = culprit.nodes if len(culprit.nodes) == 2 else (culprit.nodes[0], slice(None))
            speeds[a, b] = speeds[b, a] = 0
        return speeds

    def _extend_sample(self, metric: Metric) -> None:
        """In a sample, a node may seem slow only because none of its near peers was drawn."""
        speeds = self.speeds[metric]
        while pending := {
            suspect.nodes[0]: (suspect.expected, others)
            for suspect in suspects.nodes(self._without_culprits(metric))
            if (others := self._unmeasured_peers(suspect.nodes[0]))
        }:
            while pending:
                if time.monotonic() > self.deadline:
                    return
                busy: set[int] = set()
                pairs = []
                for node, (_, others) in pending.items():
                    if not busy & {node, others[-1]}:
                        pairs.append((node, others.pop()))
                        busy.update(pairs[-1])
                self.survey([pairs])
                for node, other in pairs:
                    expected, others = pending[node]
                    if not others or speeds[node, other] >= suspects.SUSPECT * expected:
                        del pending[node]

    def _unmeasured_peers(self, node: int) -> list[int]:
        """The nodes not yet paired with this one, with its neighbours in the node list last."""
        unmeasured = np.flatnonzero(self.speeds["bandwidth"][node] == 0).tolist()
        return sorted((x for x in unmeasured if x != node), key=lambda x: -abs(x - node))

    def _confirm_all(self, found: Iterable[Suspect], metric: Metric) -> None:
        """Congestion makes many suspects that look alike, so the unusual ones go first."""
        listed = list(found)
        shortfalls = [round(x.speed / x.expected / _ALIKE) for x in listed]
        counts = Counter(shortfalls)
        order = sorted(range(len(listed)), key=lambda x: (counts[shortfalls[x]], shortfalls[x]))
        named = {x.nodes for x in self.culprits if x.metric == metric}
        for suspect in (listed[index] for index in order):
            if suspect.nodes in named:
                continue
            if time.monotonic() > self.deadline:
                self.unconfirmed += 1
            elif not (culprit := self._confirm(suspect, metric)):
                self.cleared += 1
            elif culprit.nodes in named:
                continue
            elif culprit.nodes == suspect.nodes and self._is_a_tier(suspect, culprit):
                self.lone.update(suspect.nodes)
            else:
                self.culprits.append(culprit)
                named.add(culprit.nodes)

    def _is_a_tier(self, suspect: Suspect, culprit: Culprit) -> bool:
        speeds = [self._speed(pair, culprit.metric) for pair in suspect.tier]
        return bool(speeds) and culprit.speed >= _CONFIRMED * median(speeds)

    def _speed(self, pair: Pair, metric: Metric) -> float:
        return self.measure([pair])[0].speed(metric)

    def _confirm(self, suspect: Suspect, metric: Metric) -> Culprit | None:
        """Measure a suspect alone. It must lose every comparison, so that noise blames nobody."""
        own, healthy = [], []
        for pair, controls in suspect.trials:
            own.append(self._speed(pair, metric))
            if own[0] >= _RECOVERED * suspect.expected and len(suspect.nodes) == 2:
                return None
            healthy.append(min(self._speed(control, metric) for control in controls))
            if max(own) >= min(healthy):
                return None
        culprit = Culprit(suspect.nodes, metric, median(own), median(healthy))
        if culprit.share >= _CONFIRMED * suspect.explained:
            return None
        return self._node_or_link(suspect, culprit) if len(suspect.nodes) == 1 else culprit

    def _node_or_link(self, suspect: Suspect, culprit: Culprit) -> Culprit | None:
        """One slow pair does not single out a node. If it is fast to another, try the link."""
        (node, peer), _ = suspect.trials[0]
        halfway, metric = (1 + culprit.share) / 2, culprit.metric
        for pair, controls in suspect.other_pairs:
            if all(self._speed(pair, metric) > halfway * self._speed(x, metric) for x in controls):
                vias = [pair[1]] * suspects.TRIALS
                link = suspects.link(node, peer, vias, culprit.speed, culprit.healthy_speed)
                return self._confirm(link, metric)
        return culprit

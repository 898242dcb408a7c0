from itertools import combinations, cycle

import numpy as np
import pytest

from seatrial.suites.mpi.links import rounds
from seatrial.suites.mpi.links.diagnosis import Diagnosis, Reading

# The nodes on a switch, and the speed within it, within a pod of four switches, and beyond.
TREES = {
    "flat": (16, (1, 1, 1)),
    "close tiers": (16, (1, 0.9, 0.8)),
    "steep tiers": (32, (1, 0.7, 0.45)),
    "a node alone on the last switch": (17, (1, 0.6, 0.6)),
    "two nodes a switch": (2, (1, 0.8, 0.6)),
}


class Fabric:
    """Each reading has 3% noise. The tiers show in both figures, and whatever else is playing."""

    def __init__(self, tree, seed, count=256):
        self.draw, self.count = np.random.default_rng(seed), count
        per_switch, tiers = TREES[tree]
        switch = np.arange(count) // per_switch
        hops = sum(np.not_equal.outer(x, x).astype(int) for x in (switch, switch // 4))
        self.latency_s, self.bytes_per_s = 1e-6 / np.take(tiers, hops), 25e9 * np.take(tiers, hops)
        self.faults, self.crowded, self.plays = set(), np.ones((count, count)), 0
        self.hops = hops

    def slow(self, metric, *nodes):
        """By 30%: so much less bandwidth, or so much more latency."""
        a, b = nodes if len(nodes) == 2 else (nodes[0], slice(None))
        matrix, factor = (self.bytes_per_s, 0.7) if metric == "bandwidth" else (self.latency_s, 1.3)
        matrix[a, b] = matrix[b, a] = matrix[a, b] * factor
        self.faults.add((tuple(sorted(nodes)), metric))

    def play(self, pairs):
        assert len({node for pair in pairs for node in pair}) == 2 * len(pairs)
        self.plays += 1
        where = tuple(np.array(pairs).T)
        noise = self.draw.normal(1, 0.03, (2, len(pairs)))
        rates = self.bytes_per_s[where] * (self.crowded[where] if len(pairs) > 1 else 1)
        return list(map(Reading, self.latency_s[where] * noise[0], rates * noise[1]))

    def accused(self, mode="all-pairs"):
        self.diagnosis = Diagnosis(self.count, self.play)
        self.diagnosis.survey(rounds.of(self.count, mode))
        self.diagnosis.judge()
        return {(culprit.nodes, culprit.metric) for culprit in self.diagnosis.culprits}


@pytest.mark.parametrize("count", [*range(2, 12), 64, 255])
def test_every_pair_meets_once_in_the_fewest_rounds(count):
    turns = list(rounds.of(count, "all-pairs"))
    assert len(turns) == count - 1 + count % 2
    assert all(len({*np.ravel(pairs)}) == 2 * len(pairs) for pairs in turns)
    met = sorted(tuple(sorted(pair)) for pairs in turns for pair in pairs)
    assert met == list(combinations(range(count), 2))


@pytest.mark.parametrize("count", [2, 9, 100, 4096])
def test_a_sample_takes_few_rounds_and_leaves_no_node_out(count):
    turns = list(rounds.of(count, "sampled"))
    met = [frozenset(pair) for pairs in turns for pair in pairs]
    assert len(turns) <= 28
    assert len(met) == len(set(met))
    assert np.bincount([node for pair in met for node in pair]).min() >= min(count - 1, 4)


@pytest.mark.parametrize("tree", TREES)
@pytest.mark.parametrize("mode", ["all-pairs", "sampled"])
def test_a_healthy_tree_has_no_culprit(tree, mode):
    assert [Fabric(tree, seed).accused(mode) for seed in range(3)] == [set()] * 3


@pytest.mark.parametrize("tree", TREES)
@pytest.mark.parametrize("seed", range(4))
def test_every_30_percent_fault_among_256_nodes_is_named_and_nothing_else(tree, seed):
    fabric = Fabric(tree, seed)
    # One on each of several switches; see docs/links.md for what a matrix cannot tell apart.
    places = iter(fabric.draw.permutation(np.arange(0, 255, 4)).tolist())
    for metric in ("bandwidth", "latency"):
        for _ in range(2):
            fabric.slow(metric, next(places))
        for hops in (0, 1, 2) if TREES[tree][0] > 2 else (1, 2):
            a, healthy = next(places), np.arange(256) % 4 > 0
            peers = np.flatnonzero((fabric.hops[a] == hops) & healthy & (np.arange(256) < 255))
            fabric.slow(metric, a, int(fabric.draw.choice(peers)))
    assert fabric.accused() == fabric.faults


@pytest.mark.parametrize("count", [3, 4, 5])
@pytest.mark.parametrize("nodes", [(1,), (0, 2)])
@pytest.mark.parametrize("seed", range(5))
def test_a_few_nodes_are_enough_to_tell_a_node_from_a_link(count, nodes, seed):
    fabric = Fabric("flat", seed, count)
    fabric.slow("bandwidth", *nodes)
    assert fabric.accused() == fabric.faults


def scripted(survey, alone):
    """What is blamed among four nodes, given each pair's MB/s in the survey and alone."""

    def play(pairs):
        speed = alone if len(pairs) == 1 else survey
        return [Reading(1e-6, speed(tuple(sorted(pair))) * 1e6) for pair in pairs]

    diagnosis = Diagnosis(4, play)
    diagnosis.survey(rounds.of(4, "all-pairs"))
    diagnosis.judge()
    return sorted(culprit.nodes for culprit in diagnosis.culprits)


def test_a_slow_link_is_no_evidence_against_the_node_at_its_end():
    """After a real run, in which node 3 lost 13% to the others, and 21% in one reading."""
    survey = {(0, 3): 706, (1, 2): 537, (1, 3): 24, (0, 2): 896, (2, 3): 878, (0, 1): 1016}
    again = cycle([1635, 1480, 1700])

    def alone(pair):
        return next(again) if pair == (0, 3) else {(1, 3): 24, (2, 3): 1603}.get(pair, 1880)

    assert scripted(survey.get, alone) == [(1, 3)]


@pytest.mark.parametrize("slow", [[(1, 3)], [(0, 3), (1, 3), (2, 3)]], ids=["link", "node"])
def test_a_node_is_not_blamed_for_the_one_peer_that_seemed_its_best(slow):
    def alone(pair):
        return 700 if pair in slow else 1000

    def survey(pair):
        return 500 if pair in [(0, 1), (1, 2)] else alone(pair)

    assert scripted(survey, alone) == ([(3,)] if slow[1:] else slow)


@pytest.mark.parametrize("tree", ["flat", "steep tiers"])
@pytest.mark.parametrize("count", [4, 64])
def test_a_slow_node_does_not_hide_a_far_slower_link_of_its_own(tree, count):
    fabric = Fabric(tree, 0, count)
    fabric.slow("bandwidth", 1)
    for _ in range(3):
        fabric.slow("bandwidth", 1, count - 1)
    assert fabric.accused() == fabric.faults


@pytest.mark.parametrize(("ends", "metric"), [((1, 2), "bandwidth"), ((0, 1), "latency")])
def test_nor_is_a_link_hidden_by_two_slow_ends_or_by_the_other_metric(ends, metric):
    fabric = Fabric("flat", 0, 8)
    fabric.slow("bandwidth", 1)
    fabric.slow("bandwidth", 2)
    for _ in range(9):
        fabric.slow(metric, *ends)
    assert fabric.accused() == fabric.faults


def test_a_slow_node_with_one_sound_link_across_switches_is_named():
    fabric = Fabric("steep tiers", 0, 34)
    fabric.slow("bandwidth", 1)
    for _ in range(9):
        fabric.slow("bandwidth", 1, 33)
    assert fabric.accused() == fabric.faults


def test_two_nearly_dead_links_do_not_convict_a_node_whose_third_is_fast():
    def alone(pair):
        return 50 if pair in [(1, 2), (1, 3)] else 1000

    assert scripted(lambda pair: 700 if pair == (0, 1) else alone(pair), alone) == [(1, 2), (1, 3)]


@pytest.mark.parametrize("count", [4, 5, 8])
@pytest.mark.parametrize("nodes", [(1,), (1, 3)])
def test_a_crowded_survey_of_a_few_nodes_puts_no_blame_on_a_healthy_part(count, nodes):
    for seed in range(150):
        fabric = Fabric("flat", seed, count)
        fabric.crowded = fabric.draw.uniform(0.6, 1, (count, count))
        fabric.slow("bandwidth", *nodes)
        assert fabric.accused() <= fabric.faults, seed


def test_one_stray_reading_across_switches_makes_no_node_a_neighbour():
    fabric = Fabric("steep tiers", 0, 48)
    fabric.crowded[43, 8] = fabric.crowded[8, 43] = 1.6
    fabric.crowded[10:20, 10:20] = 1.3  # These set the fleet's best, so that node 43 is a suspect.
    assert fabric.accused() == set()


def test_a_slow_node_that_one_stray_reading_cleared_is_named_in_place_of_its_links():
    fabric = Fabric("steep tiers", 0, 48)
    fabric.slow("bandwidth", 5)
    diagnosis = Diagnosis(48, fabric.play)
    diagnosis.survey(rounds.of(48, "all-pairs"))
    strays = [[Reading(1e-6, 30e9)] for _ in range(4)]
    diagnosis.measure = lambda pairs: strays.pop() if strays else fabric.play(pairs)
    diagnosis.judge()
    assert [culprit.nodes for culprit in diagnosis.culprits] == [(5,)]


def test_a_node_at_half_rate_is_told_from_uplinks_that_halve_a_full_round():
    fabric = Fabric("flat", 0)
    fabric.crowded[fabric.hops > 0] = 0.5
    fabric.bytes_per_s[77] = fabric.bytes_per_s[:, 77] = 12.5e9
    fabric.crowded[77] = fabric.crowded[:, 77] = 1
    assert fabric.accused() == {((77,), "bandwidth")}


def test_a_node_with_all_but_one_of_its_links_slow_is_one_culprit():
    fabric = Fabric("flat", 0, 16)
    for peer in range(2, 16):
        fabric.slow("bandwidth", 0, peer)
    assert fabric.accused() == {((0,), "bandwidth")}


def test_a_slow_majority_is_named():
    fabric = Fabric("flat", 0, 8)
    fabric.bytes_per_s[:5] = fabric.bytes_per_s[:, :5] = 2.5e9
    assert fabric.accused() == {((node,), "bandwidth") for node in range(5)}


@pytest.mark.parametrize("seed", range(3))
def test_a_node_alone_in_its_pod_or_in_a_scattered_allocation_is_not_accused(seed):
    fabric = Fabric("steep tiers", seed, 161)
    assert (fabric.accused(), fabric.diagnosis.lone) == (set(), {160})
    fabric = Fabric("steep tiers", seed, 512)
    chosen, fabric.count = np.ix_(*[np.sort(fabric.draw.permutation(512)[:32])] * 2), 32
    fabric.latency_s, fabric.bytes_per_s = fabric.latency_s[chosen], fabric.bytes_per_s[chosen]
    assert fabric.accused() == set()


def test_a_slow_uplink_is_blamed_on_the_ways_across_it_and_on_no_node():
    fabric = Fabric("flat", 0, 64)
    for a, b in combinations(range(64), 2):
        if a < 16 <= b and 3 in (a % 8, b % 8):
            fabric.slow("bandwidth", a, b)
    accused = fabric.accused()
    assert accused <= fabric.faults
    assert len(accused) > 0.9 * len(fabric.faults)  # A few have no sound detour.


def test_suspects_are_counted_and_not_measured_again_once_the_time_is_up():
    fabric = Fabric("flat", 0, 16)
    fabric.slow("bandwidth", 3, 9)
    diagnosis = Diagnosis(16, fabric.play, deadline=0)
    diagnosis.survey(rounds.of(16, "all-pairs"))
    diagnosis.judge()
    assert (diagnosis.culprits, diagnosis.unconfirmed, fabric.plays) == ([], 1, 15)


def test_pairs_that_only_collided_are_cleared_alone():
    fabric = Fabric("flat", 1, 128)
    fabric.crowded[(fabric.draw.random((128, 128)) < 0.1) & (fabric.hops > 0)] = 0.5
    fabric.slow("bandwidth", 3, 9)
    assert fabric.accused() == fabric.faults
    assert fabric.diagnosis.cleared > 50


@pytest.mark.parametrize("seed", range(4))
def test_a_sample_finds_the_slow_node_though_names_do_not_follow_the_cables(seed):
    fabric = Fabric("steep tiers", seed)
    order = np.ix_(*[fabric.draw.permutation(256)] * 2)
    fabric.latency_s, fabric.bytes_per_s = fabric.latency_s[order], fabric.bytes_per_s[order]
    fabric.slow("bandwidth", 100)
    assert fabric.accused("sampled") == fabric.faults

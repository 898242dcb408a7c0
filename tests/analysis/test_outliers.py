"""Bad clusters that must not pass, and healthy ones that must not be accused."""

import numpy as np
import pytest

from benchmarks import error_rates
from seatrial.analysis.family import Pool
from seatrial.analysis.noise import as_loss
from seatrial.analysis.screening import Rules, screen
from seatrial.analysis.series import Location
from seatrial.analysis.verdict import judge
from seatrial.core.config.hosts import groups
from seatrial.core.spec import Spec
from tests.rigs.fleets import (
    FLOOR,
    add_case,
    edited,
    fleet,
    names,
    on_each,
    replan,
    verdict_of,
    whole,
)

LAX = FLOOR | {"at_least": "1 TFLOP/s"}


@pytest.fixture
def eight(tmp_path):
    return fleet(tmp_path / "fleet", LAX, nodes=8, outliers={"reject": True})


def screened(speeds, racks=None):
    """The suspect and the confirmed parts, of speeds by metric, node and GPU."""
    facts = {"suite": "node", "benchmark": "b", "method": 1, "scale": "full", "ranks": 1}
    _, nodes, gpus = speeds.shape
    specs = (Spec(case=f"b-n{x}", nodes=(f"n{x}",), settings={}, **facts) for x in range(nodes))
    locations = [Location(spec, spec.nodes[0], f"gpu{x}") for spec in specs for x in range(gpus)]
    once = np.zeros(len(locations), bool)
    pools = [Pool("", "b", locations, np.log(row).ravel(), once) for row in speeds]
    screen(pools, Rules(as_loss(0.05), racks or {}))
    masks = ([getattr(pool, name) for pool in pools] for name in ("suspect", "confirmed"))
    return [{locations[x].label for x in np.flatnonzero(np.any(each, 0))} for each in masks]


def healthy(metrics, nodes, gpus=8, *, noise=0.01, variation=0, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(1, variation, (nodes, gpus)) * random.normal(
        1, noise, (metrics, nodes, gpus)
    )


def nodes_of(labels):
    return {int(label.split()[0][1:]) for label in labels}


@pytest.mark.parametrize("noise", error_rates.NOISES)
def test_the_error_rates_of_a_few_campaigns(noise):
    found = error_rates.rates(64, noise, 0.03, campaigns=20)
    assert len(found) == len(error_rates.HEADINGS)
    assert error_rates.missed(found) == []


@pytest.mark.parametrize("noise", ["heavy-tailed", "power-capped"])
def test_one_reading_of_a_healthy_fleet_drains_nobody(noise):
    fleets = (error_rates.Fleet.of(64, noise, 0, seed) for seed in range(10))
    verdicts = [judge(each.measured()) for each in fleets]
    assert not any(verdict.drain for verdict in verdicts)
    assert sum(len(verdict.suspects) for verdict in verdicts) <= 0.04 * 640


@pytest.mark.parametrize("metrics", [1, 50])
def test_parts_that_are_a_tenth_slow_are_named(metrics):
    speeds, random = healthy(50, 256), np.random.default_rng(1)
    slow = random.choice(256 * 8, 100, replace=False)
    for index in slow:
        speeds[random.choice(50, metrics, replace=False), index // 8, index % 8] *= 0.9
    planted = {f"n{index // 8} gpu{index % 8}" for index in slow}
    assert len(found := screened(speeds)[0]) >= 98
    assert found <= planted


@pytest.mark.parametrize("gpus", [1, 8])
@pytest.mark.parametrize("slow", [26, 38])
def test_the_healthy_may_be_a_minority(slow, gpus):
    speeds = healthy(1, 64, gpus, variation=0.03)
    speeds[:, :slow] *= 0.7
    assert nodes_of(screened(speeds)[1]) == set(range(slow))


def test_a_few_faster_nodes_accuse_nobody():
    for nodes in (16, 32, 64):
        speeds = healthy(2, nodes, variation=0.02)
        speeds[:, :4] *= 1.3
        suspects, confirmed = screened(speeds)
        assert (len(suspects) <= 1, confirmed) == (True, set())


def test_a_better_part_and_a_small_effect_are_not_accused():
    speeds = healthy(20, 4, noise=0.001)
    speeds[:, 0, 3] *= 1.5
    speeds[:, 0, 4] *= 0.97
    assert screened(speeds)[0] == set()


def test_a_slot_that_is_slower_in_every_node_is_the_boards_design():
    speeds = healthy(20, 16)
    speeds[:, :, 7] *= 0.8
    speeds[:, 1, 7] *= 0.8
    assert screened(speeds)[0] == {"n1 gpu7"}


def test_the_noisy_sizes_of_a_sweep_seldom_confirm_a_node():
    def sweep(seed):
        parts = healthy(30, 6, 1, noise=0.08, seed=seed), healthy(60, 6, 1, seed=seed)
        return np.concatenate(parts)

    assert sum(bool(screened(sweep(seed))[1]) for seed in range(100)) <= 1


@pytest.mark.parametrize(
    ("metrics", "factor", "is_confirmed"),
    [([0], 0.75, False), ([0, 1], 0.75, True), ([0], 0.5, True)],
)
def test_metrics_that_agree_or_a_gross_loss_need_no_second_reading(metrics, factor, is_confirmed):
    speeds = healthy(7, 8)
    speeds[metrics, 2, 5] *= factor
    assert screened(speeds) == [{"n2 gpu5"}, {"n2 gpu5"} if is_confirmed else set()]


def test_a_time_and_its_rate_are_one_reading():
    speeds = healthy(1, 8, 1)
    speeds[0, 2] *= 0.75
    assert screened(np.concatenate([speeds] * 3)) == [{"n2 gpu0"}, set()]


def test_a_rack_shows_where_its_nodes_are_lost_in_the_noise():
    speeds = healthy(1, 64, 1, variation=0.04)
    speeds[:, :32] *= 0.9
    assert len(screened(speeds)[0]) < 5
    racks = {
        name: [f"n{x}" for x in range(start, start + 32)] for name, start in (("a", 0), ("b", 32))
    }
    assert len(named := nodes_of(screened(speeds, racks)[0])) >= 25
    assert max(named) < 32


def test_a_slow_rack_is_a_finding_of_its_own(tmp_path):
    nodes = names(8)
    fleet(tmp_path, LAX, nodes=8, slow=whole(nodes[:4], 0.85))
    replan(tmp_path, racks={"r1": nodes[:4], "r2": nodes[4:]})
    rack = verdict_of(tmp_path).shared[0]
    assert rack.text == "rack r1 (gpu[0001-0004]) is 15% slower than the healthy ones"


@pytest.mark.parametrize(
    ("key", "usual", "odd", "value"),
    [
        ("transport", "P2P", "SHM", 12),
        ("cores", 96, 24, 120),
        ("device", "CPU (96 threads)", "CPU (24 threads)", 120),
        ("file_system", "xfs", "nfs", 100),
    ],
)
def test_a_symptom_takes_no_node_out_of_the_comparison(eight, key, usual, odd, value):
    on_each(eight, "other", [(value, {key: odd}), *((480 + x, {key: usual}) for x in range(7))])
    verdict = verdict_of(eight)
    assert verdict.drain == {"gpu0001"}
    assert (
        verdict.suspects["gpu0001"][1].text == f"{key} is {odd}, while 7 other nodes have {usual}"
    )


def test_a_symptom_alone_warns(eight):
    on_each(eight, "other", [(480, {"transport": "SHM"}), *[(480, {"transport": "P2P"})] * 7])
    verdict = verdict_of(eight)
    assert (verdict.decision, list(verdict.suspects)) == ("accept", ["gpu0001"])


def test_sizes_and_kinds_of_device_are_not_compared_with_each_other(eight):
    for node in names(3):
        each = [("gpu0", "big", 1, 100), ("gpu0", "big", 2, 200), ("cpu", "small", 1, 1)]
        each += [("gpu1", "big", 1, 100), ("gpu1", "big", 2, 200), ("cpu", "small", 2, 2)]
        measurements = [
            {"metric": "rate", "node": node, "part": part, "value": value}
            | {"conditions": {"device": device, "size": size}}
            for part, device, size, value in each
        ]
        add_case(eight, f"node/other-{node}", [node], measurements)
    assert verdict_of(eight).findings == []


def test_nodes_with_another_cpu_model_are_compared_among_themselves(tmp_path):
    nodes = names(16)
    slow = whole(nodes[:3], 0.7) | {("gpu0002", "gpu1"): 0.35}
    fleet(tmp_path, LAX, nodes=16, slow=slow, outliers={"reject": True})
    for node in nodes[:3]:
        with edited(tmp_path, f"inventory/{node}") as result:
            result["details"]["cpu"] |= {"model": "older CPU", "cores": 64}
    verdict = verdict_of(tmp_path)
    assert verdict.drain == {"gpu0002"}
    assert [x.text[:30] for x in verdict.suspects["gpu0001"]] == ["CPU: older CPU, while 13 other"]


def test_each_group_is_compared_within_itself(tmp_path):
    nodes = names(8)
    fleet(tmp_path, LAX, nodes=8, slow=whole(nodes[:3], 0.5))
    assert set(verdict_of(tmp_path).suspects) == set(nodes[:3])
    replan(tmp_path, groups={"old": nodes[:3], "new": nodes[3:]})
    assert verdict_of(tmp_path).findings == []


def test_a_rate_of_zero_is_a_gross_loss(eight):
    on_each(eight, "other", [0, *[480] * 7])
    assert verdict_of(eight).drain == {"gpu0001"}


@pytest.mark.parametrize(("nodes", "slow"), [(8, 5), (64, 33)])
def test_a_slot_that_is_slow_in_most_nodes_is_no_design(nodes, slow):
    speeds = healthy(3, nodes)
    speeds[:, :slow, 3] *= 0.5
    assert screened(speeds)[1] == {f"n{node} gpu3" for node in range(slow)}


def test_half_of_all_gpus_may_be_slow():
    speeds, slow = healthy(3, 16), np.random.default_rng(0).random((16, 8)) < 0.5
    speeds[:, slow] *= 0.7
    assert screened(speeds)[1] == {f"n{node} gpu{gpu}" for node, gpu in np.argwhere(slow)}


def test_a_slot_that_is_far_slower_in_every_node_warns(tmp_path):
    verdict = verdict_of(fleet(tmp_path, LAX, nodes=8, slow={(x, "gpu3"): 0.5 for x in names(8)}))
    assert verdict.shared[0].text.startswith("gpu3 is up to 50% slower than the other slots")


def test_a_disk_is_compared_whatever_its_name(eight):
    for node in names(8):
        disk, rate = ("nvme1n1", 0.6) if node == "gpu0003" else ("nvme0n1", 6)
        one = {"metric": f"{disk}_seq_read_read_bw", "value": rate, "node": node, "part": disk}
        add_case(eight, f"node/disk-benchmark-{node}", [node], [one])
    assert verdict_of(eight).drain == {"gpu0003"}


@pytest.mark.parametrize(
    ("bad", "slow_groups"),
    [([], 0), ([3], 2), ([3, 30], 4), (range(1, 9), 1), ([1, 10, 19, 28, 37], 10)],
)
def test_slow_groups_are_findings_that_drain_no_node(tmp_path, bad, slow_groups):
    fleet(tmp_path, LAX, nodes=1, outliers={"reject": True})
    nodes = names(64)
    replan(tmp_path, fingerprints=dict.fromkeys(nodes, "made up"))
    for label, group in groups(tuple(nodes), 8).items():
        rate = 100 if any(nodes[x - 1] in group for x in bad) else 350
        conditions = {"operation": "allreduce", "size_bytes": 8}
        one = {"metric": "allreduce_8_busbw", "value": rate, "conditions": conditions}
        add_case(tmp_path, f"node/nccl-bw-{label}", list(group), [one], benchmark="nccl-bw")
    verdict = verdict_of(tmp_path)
    assert verdict.decision == ("reject" if bad else "accept")
    assert (verdict.drain, len(verdict.shared)) == (set(), slow_groups)


def test_parts_in_two_clumps_do_not_make_a_benchmark_noisy():
    """Their median deviation implies a spread of 8%, and their standard deviation is 5%."""
    speeds = np.tile(np.resize([1.05, 0.95], (3, 8)), (7, 1, 1))
    speeds[:, 1, 2], speeds[:, 1, 3] = 1, 0.8
    suspect, _ = screened(speeds)
    assert len(suspect) == 1

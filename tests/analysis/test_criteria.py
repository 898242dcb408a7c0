"""Criteria for groups and links, and those that name no figure."""

import itertools
import json

import pytest
import yaml

from seatrial.analysis.campaign import load_results
from seatrial.analysis.confirmation import suspected
from seatrial.core.config.quantities import convert, share
from seatrial.core.config.reference import BUILT_IN, read_reference
from seatrial.core.errors import SeatrialError
from seatrial.report.plain import for_terminal
from tests.rigs.fleets import (
    FLOOR,
    add_case,
    edited,
    fleet,
    names,
    on_each,
    read_again,
    replan,
    verdict_of,
    whole,
)

H100 = {"model": "NVIDIA H100 80GB HBM3", "memory_bytes": 85_520_809_984, "bus_id": "0000:1b:00.0"}
REFERENCE, FLEET = {"against": "reference"}, {"against": "fleet", "within": "10%"}


def of_gpus(folder, gpu, factor, *criteria, types=None, **more):
    """Six nodes whose bf16 products run at this share of 700 TFLOP/s."""
    fleet(folder, *criteria, slow=whole(names(6), factor), **more)
    for node in names(6):
        with edited(folder, f"inventory/{node}") as result:
            result["details"] |= {"gpus": [gpu] * 8, "gpu_types": {H100["bus_id"]: types or {}}}
        with edited(folder, f"node/gemm-flops-{node}") as result:
            for m in result["measurements"]:
                m["metric"] = "bf16_tc_flops"
    return verdict_of(folder)


def test_a_fleet_of_h100s_at_half_their_rate_is_called_out_with_no_criterion(tmp_path):
    verdict = of_gpus(tmp_path, H100, 0.5)
    assert {x.kind for x in verdict.findings} == {"reference"}
    said = for_terminal(verdict)
    assert (
        "Warning: Performance is below the hardware's reference figures on gpu[0001-0006]" in said
    )
    assert "below the reference floor of 556" in said
    assert len(suspected(load_results(tmp_path)).cases) == 6


@pytest.mark.parametrize(("factor", "word", "findings"), [(1, "accept", 0), (0.5, "reject", 6)])
def test_the_reference_can_be_a_criterion(tmp_path, factor, word, findings):
    verdict = of_gpus(tmp_path, H100, factor, REFERENCE, FLEET)
    assert (verdict.decision, len(verdict.findings)) == (word, findings)
    assert [x.checked for x in verdict.judgements] == [48, 240]


@pytest.mark.parametrize(
    ("gpu", "types"),
    [
        (H100 | {"model": "NVIDIA H100 NVL"}, None),
        (H100, {"pci_id": "10de:2321"}),
        (H100, {"pci_id": "10de:2330", "default_watts": 500}),
        (H100 | {"memory_bytes": 40e9}, None),
    ],
)
def test_unknown_hardware_says_that_it_has_no_figures(tmp_path, gpu, types):
    said = f"There are no reference figures for the {gpu['model']} of gpu[0001-0006]."
    assert of_gpus(tmp_path, gpu, 0.5, types=types).warnings == [said]
    verdict = of_gpus(tmp_path, gpu, 0.5, REFERENCE, types=types)
    assert (verdict.decision, said in verdict.shortfalls[0]) == ("incomplete", True)


def test_a_sites_figures_come_before_those_built_in(tmp_path):
    figure = {"benchmark": "gemm-flops", "metric": "bf16*", "usual": "0.4 PFLOP/s", "floor": "80%"}
    entry = {"name": "ours", "models": H100["model"], "figures": figure | {"source": "our tests"}}
    (path := tmp_path / "ours.yaml").write_text(yaml.safe_dump({"gpus": entry}))
    assert of_gpus(tmp_path / "a", H100, 0.5, REFERENCE, reference=[path]).decision == "accept"
    assert of_gpus(tmp_path / "b", H100, 0.4, REFERENCE, reference=[path]).decision == "reject"
    path.write_text(path.read_text().replace("80%", "0.8"))
    with pytest.raises(SeatrialError, match=r"gpus\[0\].figures\[0\].floor"):
        read_reference(path)


@pytest.mark.parametrize(("gbps", "word"), [(390, "accept"), (195, "reject")])
def test_a_port_is_held_to_its_own_rate(tmp_path, gbps, word):
    fleet(tmp_path, REFERENCE | {"benchmark": "ib-loopback"}, nodes=1)
    ports = {"mlx5_0/1": (400, gbps), "mlx5_1/1": (100, 97)}
    with edited(tmp_path, "inventory/gpu0001") as result:
        result["details"]["rdma_ports"] = [
            {"name": name, "active": True, "rate_gbps": x[0]} for name, x in ports.items()
        ]
    common = {"metric": "ib_write_bw_8388608", "node": "gpu0001"}
    rates = [common | {"part": name, "value": x[1] / 8} for name, x in ports.items()]
    add_case(tmp_path, "node/ib-loopback-gpu0001", ["gpu0001"], rates)
    assert verdict_of(tmp_path).decision == word


def test_every_built_in_figure_has_its_source_and_calls_out_a_loss_of_most_of_it():
    reference = read_reference(BUILT_IN)
    for figure in (x for each in (*reference.gpus, *reference.ports) for x in each.figures):
        assert figure.source in reference.sources
        assert convert(figure.usual, "GFLOP/s" if "flops" in figure.metric else "GB/s") > 10
        assert 0.45 <= share(figure.floor) <= 0.9


@pytest.mark.parametrize(("factor", "word"), [(0.94, "accept"), (0.87, "reject")])
def test_a_part_is_held_to_the_fleet(tmp_path, factor, word):
    verdict = verdict_of(fleet(tmp_path, FLEET, slow={("gpu0003", "gpu5"): factor}))
    assert (verdict.decision, verdict.drain) == (word, {"gpu0003"} if word == "reject" else set())


def test_one_odd_reading_leaves_the_fleet_criterion_open_until_it_is_read_again(tmp_path):
    on_each(fleet(tmp_path, FLEET), "own", [85, 100, 100, 101, 99, 100])
    assert "gpu0001 trailed in one reading" in verdict_of(tmp_path).shortfalls[0]
    assert list(suspected(load_results(tmp_path)).cases) == ["node/own-gpu0001"]
    read_again(tmp_path, "node/own-gpu0001", 1.17, 1.18)
    assert verdict_of(tmp_path).decision == "accept"


def test_a_node_without_peers_is_not_within_the_fleet(tmp_path):
    on_each(fleet(tmp_path, FLEET | {"benchmark": "own"}), "own", [100] * 6)
    replan(tmp_path, groups={"a": names(6)[:5], "b": names(6)[5:]})
    assert "gpu0006: too few nodes are of that type" in verdict_of(tmp_path).shortfalls[0]


@pytest.mark.parametrize(
    ("slow", "drained"),
    [({}, set()), (whole(names(8), 0.9), set(names(8))), (whole(["gpu0008"], 0.8), {"gpu0008"})],
)
def test_an_earlier_campaign_is_a_yardstick_also_for_new_nodes(tmp_path, slow, drained):
    criterion = {"against": "results/earlier", "within": "5%"}
    folder = fleet(tmp_path / "results/new", criterion, nodes=8, seed=1, slow=slow)
    assert "holds no plan.json" in verdict_of(folder).shortfalls[-1]
    fleet(tmp_path / "results/earlier")
    verdict = verdict_of(folder)
    assert (verdict.decision, verdict.drain) == ("reject" if slow else "accept", drained)
    assert verdict.judgements[0].checked == 8 * 8 * 5


def test_a_criterion_may_have_a_name_and_a_group(tmp_path):
    nodes = names(6)
    for group, word in (("new", "accept"), ("Old", "reject")):
        fleet(
            tmp_path, FLOOR | {"name": "Contract 4.2", "group": group}, slow=whole(nodes[:3], 0.5)
        )
        replan(tmp_path, groups={"old": nodes[:3], "new": nodes[3:]})
        assert (verdict := verdict_of(tmp_path)).decision == word
    assert (
        "Contract 4.2 (gemm-flops rate0 ≥ 650 TFLOP/s in group Old)' is not" in verdict.reasons[0]
    )


def with_links(folder, slow, *, nodes=6, sample=None):
    fleet(folder, {"benchmark": "links", "metric": "link_bandwidth", "at_least": "350 Gb/s"})
    pairs = list(itertools.combinations(range(nodes), 2))[:sample]
    lines = "".join(f"{a} {b} 2 {2e10 if slow(a, b) else 4.8e10}\n" for a, b in pairs)
    details = {"findings": [], "rails": [{"name": "", "nodes": names(nodes), "pairs": lines}]}
    add_case(folder, "mpi/links", names(nodes), benchmark="links", details=details)
    return verdict_of(folder)


@pytest.mark.parametrize(
    ("slow", "blamed"),
    [
        (lambda a, b: False, []),
        (lambda a, b: (a, b) == (1, 3), [("gpu0002", "gpu0004")]),
        (lambda a, b: 2 in (a, b), [("gpu0003",)]),
        (lambda a, b: True, list(itertools.combinations(names(6), 2))),
    ],
)
def test_every_link_is_held_to_a_limit(tmp_path, slow, blamed):
    verdict = with_links(tmp_path, slow)
    assert sorted(x.nodes for x in verdict.findings) == blamed
    assert (verdict.decision, verdict.judgements[0].checked) == (
        "reject" if blamed else "accept",
        15,
    )


def test_a_link_that_was_slow_once_is_cleared(tmp_path):
    with_links(tmp_path, lambda a, b: (a, b) == (1, 3))
    assert list(suspected(load_results(tmp_path)).cases) == ["mpi/links"]
    read_again(tmp_path, "mpi/links", 1, 1)
    for path in tmp_path.glob("confirm/*/result.json"):
        path.write_text(path.read_text().replace("20000000000", "48000000000"))
    assert verdict_of(tmp_path).decision == "accept"


def test_links_that_were_not_measured_are_no_pass(tmp_path):
    assert "Only 9 of 15 links" in with_links(tmp_path, lambda a, b: False, sample=9).shortfalls[0]
    verdict = with_links(tmp_path, lambda a, b: False, nodes=5)
    assert verdict.shortfalls == ["The links were measured without gpu0006."]


def test_a_time_of_zero_is_no_measurement(tmp_path):
    fleet(tmp_path, {"metric": "latency", "at_most": "3 us"})
    on_each(tmp_path, "own", [0, -1, 2, 2, 2, 2], "latency", unit="us", better="lower")
    verdict = verdict_of(tmp_path)
    assert "gpu[0001-0002] gave a time of zero or less" in verdict.shortfalls[0]
    assert verdict.findings == []


def test_a_baseline_that_is_a_thousand_times_off_draws_a_warning(tmp_path):
    (path := tmp_path / "baseline.json").write_text(json.dumps({"mem-bw/rate1": 700}))
    fleet(tmp_path, {"metric": "*", "baseline": str(path), "within": "5%"})
    assert "The baseline of rate1, 700 GFLOP/s, is" in verdict_of(tmp_path).warnings[0]


def test_a_partial_run_has_no_error_for_the_suites_that_it_left_out(tmp_path):
    replan(fleet(tmp_path, {"metric": "au", "at_least": "90%"}), is_partial=True)
    verdict = verdict_of(tmp_path)
    assert (verdict.decision, verdict.errors) == ("incomplete", [])
    replan(fleet(tmp_path, FLOOR, {"nodes_passing": 6}), is_partial=True, excluded=["gpu0007"])
    assert verdict_of(tmp_path).decision == "incomplete"


EARLIER = {"against": "results/earlier", "within": "5%"}


@pytest.mark.parametrize("criterion", [FLEET, EARLIER])
def test_gpus_that_were_not_measured_are_no_pass(tmp_path, criterion):
    fleet(tmp_path / "results/earlier")
    with edited(
        folder := fleet(tmp_path / "results/new", criterion), "node/mem-bw-gpu0002"
    ) as result:
        del result["measurements"][4:]
    assert "Fewer parts were measured on gpu0002" in verdict_of(folder).shortfalls[0]


def test_gpus_that_agree_only_with_each_other_are_not_within_the_fleet(tmp_path):
    with edited(fleet(tmp_path, FLEET, slow=whole(names(1), 0.5)), "inventory/gpu0001") as result:
        result["details"]["cpu"]["model"] = "another"
    assert "gpu0001: too few nodes are of that type" in verdict_of(tmp_path).shortfalls[0]


@pytest.mark.parametrize(("later", "word"), [(1, "reject"), (1.19, "accept")])
def test_later_readings_settle_a_loss_against_an_earlier_campaign(tmp_path, later, word):
    on_each(fleet(tmp_path / "results/earlier"), "own", [100] * 6)
    on_each(folder := fleet(tmp_path / "results/new", EARLIER), "own", [84, *[100] * 5])
    assert "gpu0001 trailed in one reading" in verdict_of(folder).shortfalls[0]
    read_again(folder, "node/own-gpu0001", later, later)
    assert verdict_of(folder).decision == word


def test_one_more_corrected_error_than_before_is_no_regression(tmp_path):
    for name, count in (("earlier", 0), ("new", 1)):
        folder = fleet(tmp_path / "results" / name, EARLIER)
        on_each(folder, "burn", [count, *[0] * 5], "ecc_corrected", unit="errors", better="lower")
    assert verdict_of(folder).decision == "accept"


def with_device(folder, node, device):
    with edited(folder, f"inventory/{node}") as result:
        result["details"]["gpus"] = [{"model": device, "driver": "1.0"}] * 8
    for case in folder.glob(f"node/*-{node}"):
        with edited(folder, case) as result:
            for measurement in result["measurements"]:
                measurement["conditions"]["device"] = device


@pytest.mark.parametrize("odd", ["gpu0001", "gpu0006"])
def test_one_node_of_unknown_gpus_is_not_above_the_reference(tmp_path, odd):
    fleet(tmp_path, REFERENCE)
    for node in names(6):
        with_device(tmp_path, node, "X1" if node == odd else "NVIDIA H100 80GB HBM3")
    assert f"no reference figures for the X1 of {odd}." in verdict_of(tmp_path).shortfalls[0]


@pytest.mark.parametrize("criterion", [FLEET, EARLIER])
def test_a_node_on_which_no_gpu_gave_the_metric_is_no_pass(tmp_path, criterion):
    fleet(tmp_path / "results/earlier", nodes=5)
    folder = fleet(tmp_path / "results/new", criterion | {"metric": "rate0"})
    with edited(folder, "node/gemm-flops-gpu0006") as result:
        for measurement in result["measurements"]:
            measurement["metric"] = "another"
    assert "Fewer parts were measured on gpu0006" in verdict_of(folder).shortfalls[0]


@pytest.mark.parametrize(("working", "word"), [(3, "reject"), (1, "incomplete"), (0, "incomplete")])
def test_rates_of_zero_are_not_within_the_fleet_though_most_give_them(tmp_path, working, word):
    on_each(fleet(tmp_path, FLEET, nodes=8), "own", [100] * working + [0] * (8 - working))
    assert verdict_of(tmp_path).decision == word


def test_what_an_earlier_campaign_measured_otherwise_is_not_judged(tmp_path):
    earlier, rate = fleet(tmp_path / "results/earlier", nodes=4), [{"metric": "bw", "value": 1}]
    folder = fleet(tmp_path / "results/new", EARLIER)
    add_case(folder, "storage/checkpoint-bbbbbb", names(1), rate, subject="storage")
    verdict = verdict_of(folder)
    assert verdict.decision == "accept"
    assert "Warning: Not compared, as results/earlier lacks them" in for_terminal(verdict)
    add_case(earlier, "storage/checkpoint-aaaaaa", names(1), rate, subject="storage")
    with_device(folder, "gpu0006", "X1")
    (gap,) = verdict_of(folder).shortfalls
    assert "no case with the settings of storage/checkpoint-bbbbbb" in gap
    assert "the devices of gpu0006" in gap


@pytest.mark.parametrize(("glob", "status"), [("*_flops", "met"), ("sustained_*", "not met")])
def test_a_floor_for_a_wildcard_leaves_out_the_sustained_rates(tmp_path, glob, status):
    fleet(tmp_path, FLOOR | {"metric": glob})
    for node in names(6):
        with edited(tmp_path, f"node/gemm-flops-{node}") as result:
            bursts = [m | {"metric": "bf16_tc_flops"} for m in result["measurements"]]
            lower = {"metric": "sustained_bf16_tc_flops", "value": 550_000}
            result["measurements"] = bursts + [m | lower for m in bursts]
    assert verdict_of(tmp_path).judgements[0].status == status

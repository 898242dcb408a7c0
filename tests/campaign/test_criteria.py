import itertools
import json
import re
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.suites import suites
from seatrial.core.errors import SeatrialError
from seatrial.core.metrics import Metric
from tests.rigs.site import cases_of, training

RATE = {"metric": "rate", "pattern": r"(\S+)", "unit": "GB/s", "better": "higher"}
CAMPAIGN = {
    "cluster": {"nodes": "n[1-4]"},
    "storage": {"training": [training(runs=2)]},
    "mpi": {"benchmarks": ["osu-latency", "imb-allreduce"], "links": "all-pairs"},
    "node": {
        "benchmarks": "all",
        "precisions": ["bf16", "fp32", "int8"],
        "collectives": {"operations": ["allreduce", "alltoall"], "max_size": "1 GiB"},
        "models": {"names": "lstm", "actions": "train"},
    },
    "commands": [
        {"name": "hpl", "run": "x", "parser": "hpl"},
        {"name": "nvb", "run": "x", "parser": "nvbandwidth"},
        {"name": "copy", "run": "x", "figures": [RATE]},
    ],
}
FLOPS, FLEET = {"at_least": "1 TFLOP/s"}, {"against": "fleet", "within": "5%"}
GB = {"at_least": "1 GB/s"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan(criterion, campaign=CAMPAIGN):
    return cases_of(parse_campaign(campaign | {"accept": [{"against": "reference"}, criterion]}))


def refusal(criterion, campaign=CAMPAIGN):
    with pytest.raises(SeatrialError, match=r"^accept\[1\]: ") as raised:
        plan(criterion, campaign)
    return str(raised.value)


@pytest.mark.parametrize(
    "criterion",
    [
        *({"metric": x} | FLOPS for x in ("BF16_tc_flops", "bf16_xdlops_flops", "bf16_flops")),
        {"metric": "*_flops"} | FLOPS,
        {"benchmark": "gemm-flops", "metric": "*"} | FLOPS,  # A V100 gives no int8.
        {"benchmark": "node", "metric": "nvme0n1_seq_read_read_bw"} | GB,
        {"metric": "nvme?n1_*_iops", "at_least": "100 kIOPS"},
        {"metric": "gpu[0-3]_to_gpu12_write_by_*"} | GB,
        {"metric": "allreduce_1073741824_busbw"} | GB,
        {"metric": "alltoall_1008_busbw"} | GB,
        {"metric": "pytorch-lstm/fp16_train_step_time", "at_most": "1 s"},
        {"metric": "link_downed", "at_most": 0},
        {"benchmark": "links", "metric": "link_latency", "at_most": "3 us"},
        {"benchmark": "osu-latency", "metric": "latency", "at_least": "1 us", "at_most": "3 us"},
        {"benchmark": "training", "case": "*-set", "metric": "au", "at_least": "90%"},
        {"benchmark": "HPL", "case": "hpl-N2", "metric": "rate"} | FLOPS,
        {"metric": "rate", "where": {"nb": 192}} | FLOPS,
        {"benchmark": "nvb", "metric": "host_*"} | GB,
        {"metric": "host_device_latency_sm", "at_most": "1 us"},
        {"benchmark": "mem-bw"} | FLEET,
        {"nodes_passing": 4},
        {"nodes_passing": "99%"},
    ],
    ids=str,
)
def test_a_criterion_that_some_hardware_can_meet_is_planned(criterion):
    assert plan(criterion)


@pytest.mark.parametrize(
    ("criterion", "cause"),
    [
        ({"metric": "bf16_flop"} | FLOPS, r"'bf16_flops' \(on CPUs\).*'bf16_tc_flops' \(on NVIDIA"),
        ({"metric": "h2d_bww"} | GB, "the nearest is 'h2d_bw'"),
        ({"metric": "fp8_tc_flops"} | FLOPS, "no metric 'fp8_tc_flops' with these settings"),
        ({"metric": "allreduce_2147483648_busbw"} | GB, "no metric"),
        ({"metric": "allreduce_1000000_busbw"} | GB, "no metric"),
        ({"metric": "alltoall_1G_busbw"} | GB, "no metric"),
        ({"metric": "reduce_8_busbw"} | GB, "no metric"),
        ({"metric": "*_inference_throughput", "benchmark": "node", "at_least": 1}, "no metric"),
        ({"metric": "h2d_bw", "benchmark": "gpu-copy-bw"} | GB, "of mem-bw, gives it"),
        ({"metric": "write_rate", "benchmark": "training"} | GB, "training gives no metric"),
        ({"metric": "data_wait", "case": "*-set", "at_most": "5%"}, "no metric"),
        ({"metric": "h2d_bww"} | FLEET, "the nearest is 'h2d_bw'"),
        ({"benchmark": "system-info"} | FLEET, "gives no measurement"),
        ({"benchmark": "gem-flops"} | FLEET, "the nearest is 'gemm-flops'"),
        ({"benchmark": "set"} | FLEET, "no benchmark 'set'"),
        ({"metric": "bf16_tc_flops"} | GB, "does not convert to GFLOP/s"),
        ({"metric": "bf61*"} | FLOPS, r"can match only names such as \*_seq_read"),
        ({"metric": "int8_tc_iops"} | FLOPS, "does not convert to GOP/s"),
        ({"metric": "h2d_bw", "baseline": 50, "within": "5%"}, "needs a unit, such as GB/s"),
        ({"metric": "rate"} | FLOPS, "If copy's rate is not meant"),
        ({"metric": "host_device_latency_sm"} | GB, "does not convert to ns"),
        ({"metric": "latency", "at_least": "2 us"}, "write at_most"),
        ({"metric": "*_seq_read_read_bw", "at_most": "6 GB/s"}, "write at_least"),
        ({"metric": "au", "at_least": 0.9}, "write 90%"),
        ({"case": "mem-bw"} | FLEET, r"matches 'mem-bw'; the nearest is 'mem-bw-\*'"),
        ({"case": "hpl-*", "benchmark": "copy"} | FLEET, "no planned case of copy"),
        ({"group": "gpu"} | FLEET, "no group 'gpu'; define it there"),
        ({"nodes_passing": 5}, "5 nodes cannot pass, as the campaign has 4"),
        ({"against": "referense", "within": "5%"}, "holds no plan.json.*write reference"),
        ({"against": "./results/default/", "within": "5%"}, "own folder"),
    ],
    ids=str,
)
def test_a_slip_is_refused_with_its_fix(criterion, cause):
    assert re.search(cause, refusal(criterion))


def test_an_earlier_campaign_must_have_the_same_scale(tmp_path):
    (tmp_path / "plan.json").write_text(json.dumps({"format": 1, "scale": "full"}))
    criterion = {"against": str(tmp_path), "within": "5%"}
    campaign = {"node": {"benchmarks": "mem-bw"}}
    assert plan(criterion, campaign | {"scale": "full"})
    assert "ran at full scale" in refusal(criterion, campaign | {"scale": "smoke"})


def test_a_group_is_held_to_its_own_nodes_and_benchmarks():
    groups = {"GPU": {"nodes": "g[1-3]"}, "cpu": {"nodes": "c1", "skip": "mem-bw"}}
    campaign = {"cluster": {"groups": groups}, "node": {"benchmarks": ["mem-bw", "cpu-stream"]}}
    assert plan({"group": "Gpu", "metric": "h2d_bw"} | GB, campaign)
    assert plan({"group": "gpu", "nodes_passing": 3}, campaign)
    assert "'gpu' has 3" in refusal({"group": "gpu", "nodes_passing": 4}, campaign)
    assert "the nearest is 'gpu'" in refusal({"group": "gpus"} | FLEET, campaign)
    assert "no metric" in refusal({"group": "cpu", "metric": "h2d_bw"} | GB, campaign)
    assert "`skip`" in refusal({"group": "cpu", "benchmark": "mem-bw"} | FLEET, campaign)


def test_an_excluded_node_still_counts_among_the_nodes():
    cluster = {"cluster": {"nodes": "n[1-4]", "exclude": "n4"}}
    assert plan({"nodes_passing": 4}, cluster | {"node": {"benchmarks": "mem-bw"}})


def test_every_built_in_suite_declares_its_metrics():
    assert [suite.name for suite in suites() if not suite.metrics] == []


def test_a_suite_is_asked_for_each_family_and_not_for_each_node(monkeypatch):
    campaign = {"cluster": {"nodes": "n[1-64]"}, "node": {"benchmarks": "gemm-flops"}}
    made = []
    monkeypatch.setattr(
        "seatrial.suites.node.declared.Metric", lambda *x: made.append(x) or Metric(*x)
    )
    plan({"metric": "bf16_tc_flops"} | FLOPS, campaign)
    assert 0 < made.count(made[0]) <= 2


@given(
    st.lists(st.sampled_from(["a", "1", "*", "<n>"]), max_size=3),
    st.lists(st.sampled_from(["a", "1", "*", "?", "[!a]", "[0-9]"]), max_size=3),
)
def test_a_pattern_matches_a_glob_if_some_name_fits_both(pattern, glob):
    pattern, glob = "".join(pattern), "".join(glob)
    regex = pattern.replace("*", ".*").replace("<n>", r"\d+")
    names = ("".join(x) for size in range(7) for x in itertools.product("a1", repeat=size))
    expected = any(re.fullmatch(regex, x) and fnmatchcase(x, glob) for x in names)
    assert Metric(pattern, "s", "lower").can_match(glob) == expected


def test_a_fraction_of_the_nodes_with_a_percent_sign_is_refused():
    with pytest.raises(ValueError, match="write 254 or 99%"):
        plan({"nodes_passing": "0.9%"})

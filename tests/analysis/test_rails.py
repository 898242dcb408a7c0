"""Verdicts on rails, and on figures from GPU memory."""

import itertools
import json

import pytest

from tests.rigs.fleets import add_case, edited, fleet, names, replan, verdict_of

NODES = names(6)


def add_links(folder, prefix, gbps, findings=()):
    name = "mpi/gpudirect-links" if prefix else "mpi/links"
    pairs = "".join(f"{a} {b} 2 {gbps * 1e9 / 8}\n" for a, b in itertools.combinations(range(6), 2))
    details = {"findings": findings, "rails": [{"name": "a/1", "nodes": NODES, "pairs": pairs}]}
    median = {"metric": f"{prefix}median_bandwidth", "value": gbps * 1e9 / 8, "unit": "B/s"}
    median |= {"part": "a/1", "conditions": {"transport": "RDMA"}}
    medians = [median | {"node": node} for node in NODES]
    add_case(folder, name, NODES, medians, benchmark="links", subject="cluster", details=details)
    if prefix:
        cases = json.loads((folder / "plan.json").read_text())["cases"]
        with edited(folder, name) as result:
            cases[-1]["spec"]["settings"] = result["spec"]["settings"] = {"buffers": "gpu"}
        replan(folder, cases=cases)


def limit(metric):
    return {"benchmark": "links", "metric": metric, "at_least": "350 Gb/s"}


@pytest.mark.parametrize(
    ("metric", "word"), [("link_bandwidth", "accept"), ("gpu_link_bandwidth", "reject")]
)
def test_a_limit_holds_only_its_own_kind_of_memory(tmp_path, metric, word):
    fleet(tmp_path, limit(metric))
    add_links(tmp_path, "", 390)
    add_links(tmp_path, "gpu_", 100)
    assert (verdict := verdict_of(tmp_path)).decision == word
    assert any("from GPU memory and 48.8 GB/s from host" in x.text for x in verdict.findings)


def test_a_limit_from_gpu_memory_is_not_met_from_host_memory(tmp_path):
    fleet(tmp_path, limit("gpu_link_bandwidth"))
    add_links(tmp_path, "", 390)
    assert verdict_of(tmp_path).decision == "incomplete"


def test_a_node_that_is_slow_only_from_its_gpu_has_a_gpudirect_fault(tmp_path):
    slow = {"kind": "node", "rail": "a/1", "metric": "bandwidth", "unit": "B/s"}
    both, gpu = (slow | {"nodes": [x], "value": 1e10, "healthy": 4.8e10} for x in NODES[:2])
    fleet(tmp_path, limit("link_bandwidth"))
    add_links(tmp_path, "", 390, [both])
    add_links(tmp_path, "gpu_", 380, [both, gpu])
    found = [(x.node, x.remedy, "GPUDirect" in x.text) for x in verdict_of(tmp_path).findings]
    assert sorted(found) == [
        (NODES[0], "check the cable", False),
        (NODES[1], "check the set-up", True),
    ]


def test_a_rail_that_could_not_be_measured_is_no_pass(tmp_path):
    fleet(tmp_path, {"against": "fleet", "within": "10%", "benchmark": "gemm-flops"})
    assert verdict_of(tmp_path).decision == "accept"
    add_links(tmp_path, "", 390, [{"kind": "failed", "nodes": [], "rail": "b/1", "cause": "Why."}])
    assert (verdict := verdict_of(tmp_path)).decision != "accept"
    assert [x.text for x in verdict.findings] == ["the links on b/1 could not be measured. Why."]


@pytest.mark.parametrize(
    ("expect", "is_culprit"),
    [({}, True), ({"rdma_ports": 1}, True), ({"rdma_ports": 2}, False), ({"rails": "a,b"}, False)],
)
def test_an_adapter_without_a_cable_is_no_fault_if_the_campaign_does_without_it(
    tmp_path, expect, is_culprit
):
    fleet(tmp_path, limit("link_bandwidth"))
    cases = json.loads((tmp_path / "plan.json").read_text())["cases"]
    for case in (x for x in cases if x["spec"]["suite"] == "inventory"):
        with edited(tmp_path, f"inventory/{case['spec']['case']}") as result:
            case["spec"]["settings"] = result["spec"]["settings"] = {"expect": expect}
            result["details"]["rdma_ports"] = [
                {"name": f"{x}/1", "active": x != "c", "rate_gbps": 400} for x in "abc"
            ]
    replan(tmp_path, cases=cases)
    add_links(tmp_path, "", 390, [{"kind": "down", "nodes": [x], "rail": "c/1"} for x in NODES])
    assert len(verdict_of(tmp_path).findings) == (len(NODES) if is_culprit else 0)


@pytest.mark.parametrize(
    ("metric", "distance", "rate", "word"),
    [
        ("ib_write_bw_8388608", "switch", 200, "reject"),  # It trained lower than its twins.
        ("gpu_ib_write_bw_8388608", "switch", 400, "reject"),
        ("gpu_ib_write_bw_8388608", "socket", 400, "incomplete"),  # No floor fits that platform.
    ],
)
def test_the_floor_of_a_rail_at_195_gbps(tmp_path, metric, distance, rate, word):
    fleet(tmp_path, {"against": "reference", "benchmark": "ib-loopback"}, nodes=1)
    ports = {"a/1": (400, 390), "b/1": (400, 390), "c/1": (rate, 195)}
    usual = {
        "active": True,
        "pci_id": "x",
        "board_id": "",
        "link_layer": "",
        "gpu_distance": distance,
    }
    with edited(tmp_path, "inventory/gpu0001") as result:
        listed = [usual | {"name": name, "rate_gbps": x[0]} for name, x in ports.items()]
        result["details"]["rdma_ports"] = listed
    one = {"metric": metric, "node": "gpu0001"}
    rates = [one | {"part": name, "value": x[1] / 8} for name, x in ports.items()]
    add_case(tmp_path, "node/ib-loopback-gpu0001", ["gpu0001"], rates)
    assert verdict_of(tmp_path).decision == word

"""What is derived from llama-fsdp's results, and who is blamed for a slow group."""

import pytest

from seatrial.analysis import fsdp
from seatrial.analysis.campaign import load_results
from seatrial.core.config.hosts import groups
from seatrial.report.summary import summarize
from seatrial.report.write import write_report
from tests.rigs.fleets import add_case, edited, fleet, names, read_again, verdict_of

NODES = tuple(names(9))
WORKLOAD = {"device": "a GPU", "model": "llama-8b", "length": 4096, "batch_size": 1}
WORKLOAD |= {"precision": "bf16", "shards": 8}
EFFICIENCY = {"benchmark": "llama-fsdp", "metric": "scaling_efficiency", "at_least": "90%"}


def train(folder, size, tflops=400, slow=None, cable="", only="", **workload):
    """`slow` has the pace of some nodes' gpu3. Only cases with `only` in their name suffer."""
    for label, nodes in groups(NODES, size).items():
        paces = {x: y for x, y in (slow or {}).items() if x in nodes and only in label}
        rate = tflops * min(paces.values(), default=100) / 100 * (0.3 if cable in nodes else 1)
        conditions = WORKLOAD | {"nodes": size} | workload
        joint = {"node": nodes[0] if size == 1 else "", "conditions": conditions}
        measurements = [
            {"metric": "throughput", "value": 150 * size * rate, "unit": "tokens/s", **joint},
            {"metric": "flops_per_gpu", "value": rate, "unit": "TFLOP/s", **joint},
        ]
        measurements += [
            {"metric": "pace", "unit": "%", "role": "detail", "node": node, "part": f"gpu{gpu}"}
            | {"value": paces[node] if gpu == 3 and node in paces else 100 - gpu / 10}
            for node in nodes
            for gpu in range(8)
        ]
        named = [
            {"rank": 8 * nodes.index(node) + 3, "node": node, "part": "gpu3", "pace": pace}
            for node, pace in paces.items()
        ]
        details = {"parts": {"": {"waited_for": named}}}
        case = f"node/llama-fsdp-{label}"
        add_case(folder, case, list(nodes), measurements, benchmark="llama-fsdp", details=details)


def values(folder, metric):
    return [y for x in load_results(folder).series if x.metric == metric for y in x.column]


def install(folder, model):
    for node in NODES:
        with edited(folder, f"inventory/{node}") as result:
            result["details"]["gpus"] = [
                gpu | {"model": model} for gpu in result["details"]["gpus"]
            ]


def test_a_criterion_can_name_the_efficiency_against_the_median_node_alone(tmp_path):
    fleet(tmp_path, EFFICIENCY, nodes=9)
    train(tmp_path, 1, slow={"gpu0002": 50})
    train(tmp_path, 9, tflops=320)
    assert values(tmp_path, "scaling_efficiency") == [80]
    read_again(tmp_path, "node/llama-fsdp-9nodes", 1.2, 1.15)
    assert values(tmp_path, "scaling_efficiency") == pytest.approx([92])
    assert verdict_of(tmp_path).judgements[0].status == "met"


@pytest.mark.parametrize("other", [{"model": "llama-3b"}, {"batch_size": 2}, {"length": 2048}])
def test_another_workload_gives_no_efficiency_and_no_pass(tmp_path, other):
    fleet(tmp_path, EFFICIENCY, nodes=9)
    train(tmp_path, 1)
    train(tmp_path, 9, **other)
    assert values(tmp_path, "scaling_efficiency") == []
    assert verdict_of(tmp_path).judgements[0].status != "met"


@pytest.mark.parametrize(
    ("model", "precision", "shares"),
    [
        ("NVIDIA H100 80GB HBM3", "bf16", [100 * 400 / 989]),
        ("NVIDIA H100 PCIe", "bf16", [100 * 400 / 756]),
        ("NVIDIA H100 PCIe", "fp32", []),
        ("NVIDIA H100 NVL", "bf16", []),
        ("NVIDIA B200", "bf16", [40]),
    ],
)
def test_the_share_is_of_a_known_peak_and_the_site_s_comes_first(
    tmp_path, model, precision, shares
):
    own = tmp_path / "own.yaml"
    own.write_text("gpus: {name: capped, models: NVIDIA B200, peak_bf16: 1 PFLOP/s}")
    install(folder := fleet(tmp_path / "results", nodes=9, reference=[str(own)]), model)
    train(folder, 9, precision=precision)
    assert values(folder, "share_of_peak") == pytest.approx(shares)


def blamed(folder):
    return {(x.node, x.part, x.ends) for x in verdict_of(folder).findings}


@pytest.mark.parametrize("size", [1, 3, 9])
def test_slow_ranks_are_blamed_and_those_that_waited_are_not(tmp_path, size):
    """In groups of three, two other nodes have only slow groups too."""
    train(fleet(tmp_path, nodes=9), size, slow={"gpu0001": 50, "gpu0005": 50})
    assert blamed(tmp_path) == {("gpu0001", "gpu3", ()), ("gpu0005", "gpu3", ())}
    assert all(x.is_serious for x in verdict_of(tmp_path).findings)


@pytest.mark.parametrize("division", "ab")
def test_a_rank_that_was_slow_in_one_of_its_groups_is_measured_again_there(tmp_path, division):
    train(fleet(tmp_path, nodes=9), 3, slow={"gpu0001": 75}, only=f"-{division}")
    (finding,) = verdict_of(tmp_path).findings
    assert (finding.node, finding.remedy) == ("gpu0001", "measure again")
    assert finding.to_repeat == (f"node/llama-fsdp-3nodes-{division}1",)


def test_a_slow_rank_does_not_hide_a_slower_network(tmp_path):
    train(fleet(tmp_path, nodes=9), 3, slow={"gpu0002": 70, "gpu0004": 70}, cable="gpu0001")
    assert "gpu0001" in verdict_of(tmp_path).suspects


def test_a_slightly_slow_gpu_is_not_blamed_for_a_far_slower_node(tmp_path):
    train(fleet(tmp_path, nodes=9), 1, slow={"gpu0001": 88}, cable="gpu0001")
    assert blamed(tmp_path) == {("gpu0001", "", ())}


def test_without_later_readings_a_suspect_rank_does_not_excuse_a_grossly_slow_group(tmp_path):
    train(fleet(tmp_path, nodes=9, confirm_s=0), 3, slow={"gpu0001": 55}, only="-a")
    with edited(tmp_path, "node/llama-fsdp-3nodes-a1") as result:
        next(x for x in result["measurements"] if x["value"] == 55)["value"] = 62
    assert any(x.is_serious for x in verdict_of(tmp_path).findings)


@pytest.mark.parametrize(("tflops", "pace", "is_shared"), [(400, 50, False), (150, 55, True)])
def test_a_missed_efficiency_is_shown_with_the_node_that_explains_it(
    tmp_path, tflops, pace, is_shared
):
    train(fleet(tmp_path, EFFICIENCY, nodes=9), 1)
    train(tmp_path, 9, tflops, slow={"gpu0002": pace})
    verdict = verdict_of(tmp_path)
    entry = summarize(verdict).entries[0]
    assert (entry.effect, entry.is_shared, bool(verdict.shared)) == ("rejects", *[is_shared] * 2)
    assert (entry.nodes, entry.parts) == (((), ()) if is_shared else (("gpu0002",), ("gpu3",)))
    cause = "the cluster misses" if is_shared else "a slow node makes its group miss"
    assert summarize(verdict).headline == f"Do not sign: {cause} a criterion."
    assert entry.findings[0] in verdict.judgements[0].findings
    assert (set(verdict.suspects), verdict.drain) == ({"gpu0002"}, set())


def test_the_report_names_the_rank_that_most_readings_name(tmp_path):
    train(fleet(tmp_path, nodes=9), 1)
    train(tmp_path, 9, slow={"gpu0002": 50})
    write_report(verdict_of(tmp_path))
    row = '<tr><td>rank 11 (<a href="#node=gpu0002">gpu0002</a> gpu3)'
    assert row in (tmp_path / "report.html").read_text()
    read_again(tmp_path, "node/llama-fsdp-9nodes", 2, 2)
    for folder in tmp_path.glob("confirm/*"):
        with edited(tmp_path, folder) as result:
            result["details"] = {}
    assert fsdp.waited_for(load_results(tmp_path).measured("node", "llama-fsdp")) == []

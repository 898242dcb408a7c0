import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from seatrial.core.benchmark import Scope
from seatrial.core.config.hosts import groups
from seatrial.core.config.settings import problems
from seatrial.suites.node.settings import NodeSettings
from seatrial.suites.node.suite import plan

FIGURE = {"metric": "m", "pattern": "(.)", "unit": "s", "better": "lower"}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"benchmarks": "gemm-flop"}, "gemm-flops"),
        ({"benchmarks": "gemm-flops", "precisions": "fp2"}, "precision 'fp2'"),
        ({"benchmarks": "model-benchmarks", "models": {"names": "resnet51"}}, "model 'resnet51'"),
        ({"benchmarks": "matmul", "burn_in": "1 h"}, "unless benchmarks has gpu-burn"),
        ({"benchmarks": "all", "disk": {"device": "/a", "erase": "/b"}}, "erase must repeat"),
        ({"commands": [{"name": "a", "figures": [FIGURE]}]}, "give run, container or both"),
        (
            {"commands": [{"name": "a", "run": "a", "figures": [FIGURE | {"pattern": "x"}]}]},
            "one pair of parentheses",
        ),
        ({}, "give benchmarks"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(given, cause):
    with pytest.raises(ValidationError) as refusal:
        NodeSettings.model_validate(given)
    assert cause in " ".join(problems(refusal.value))


def test_a_model_can_be_named_as_a_benchmark():
    settings = {"benchmarks": ["mem-bw", "ResNet50"], "models": {"precisions": "bf16"}}
    cases = plan(NodeSettings.model_validate(settings), Scope("full", ("a",)))
    names = ["mem-bw-a", "resnet50-bf16-a", "resnet50-bf16-parallel-a"]
    assert [case.spec.case for case in cases] == names


@given(st.integers(2, 8), st.integers(0, 70))
def test_groups_are_alike_in_size_and_each_division_covers_every_node(size, more):
    nodes = tuple(f"n{x}" for x in range(size + more))
    found = groups(nodes, size)
    assert {len(set(group)) for group in found.values()} == {size}
    assert set().union(*found.values()) == set(nodes)


@given(st.integers(2, 8), st.integers(0, 8))
def test_with_enough_nodes_the_two_groups_of_each_meet_only_in_it(size, more):
    nodes = tuple(f"n{x}" for x in range(size * (size + more)))
    found = groups(nodes, size).values()
    for node in nodes:
        first, second = (set(group) for group in found if node in group)
        assert first & second == {node}

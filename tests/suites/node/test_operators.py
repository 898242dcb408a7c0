import json

import pytest
import torch

from seatrial.core.errors import SeatrialError
from seatrial.suites.node.compute.shapes import BLAS, CONVOLUTIONS
from tests.rigs import needs
from tests.rigs.site import NODE

pytestmark = pytest.mark.full


def test_the_shapes_are_superbenchs_under_its_names():
    path = needs.public_data("superbench/config/function_shapes.json")
    ours = {f"cublas-function/{x.metric}" for x in BLAS}
    ours |= {f"cudnn-function/{x.metric}" for x in CONVOLUTIONS}
    assert ours == set(json.loads(path.read_text()))
    assert len(ours) == 37


@pytest.mark.parametrize(("name", "least"), [("cublas-function", 15), ("cudnn-function", 9)])
def test_each_shape_in_single_precision_is_timed_and_checked(site, measure_here, name, least):
    result = measure_here(site.node(name))
    assert sum(" is right " in x.name for x in result.checks) == len(result.measurements) >= least
    assert {(m.unit, m.better) for m in result.measurements} == {("us", "lower")}


@pytest.mark.parametrize(
    ("name", "function", "wrong"),
    [
        ("cublas-function", "matmul", lambda a, b, out: None),
        (
            "cudnn-function",
            "conv2d",
            lambda x, *y, right=torch.conv2d, **z: right(x, *y, **z) + (x.dtype != torch.double),
        ),
        ("matmul", "mm", lambda a, b, out: None),
    ],
)
def test_work_that_is_wrong_or_left_undone_fails_the_case(
    site, measure_here, monkeypatch, name, function, wrong
):
    monkeypatch.setattr(torch, function, wrong)
    with pytest.raises(SeatrialError, match=f"is right on {NODE}"):
        measure_here(site.node(name))


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="this machine has one GPU")
def test_a_sum_that_is_left_undone_fails_the_split_product(site):
    site.plant("import torch\ntorch.distributed.all_reduce = lambda x: None")
    assert f"is right on {NODE}" in site.refusal(site.node("sharding-matmul"))


@needs.without_gpu
def test_a_product_is_timed_whole_and_split_between_two_ranks(site):
    site.plant("import itertools, time, torch\ntime.perf_counter = itertools.count().__next__")
    whole, split = (site.measure(site.node(x)) for x in ("matmul", "sharding-matmul"))
    figures = [(m.metric, m.value, m.unit) for m in (*whole.measurements, *split.measurements)]
    assert figures == [(f"{x}_time", 1000, "ms") for x in ("nosharding", "allreduce", "allgather")]
    assert split.one("allgather_time").conditions["ranks"] == 2

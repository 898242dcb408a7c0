import pytest
from pydantic import ValidationError

from seatrial.campaign.settings import parse_campaign
from seatrial.suites.storage.training.workloads import is_mlperf_pair, outside_rules, workload
from tests.rigs.site import cases_of, storage

OWN = {"train.computation_time": 0.1}


def planned(model, accelerator, params=None):
    entry = {"model": model, "accelerator": accelerator} | ({"params": params} if params else {})
    return cases_of(parse_campaign(storage(entry)))[-1].spec


@pytest.mark.parametrize(
    ("model", "accelerator", "params", "step_time_s", "whose"),
    [
        ("unet3d", "H200", {}, 0.323, "that of h100, which has the same processor"),
        ("retinanet", "gb200", {}, 0.04755, "that of b200"),
        ("unet3d", "h200", OWN, 0.1, "the site's own"),
        ("resnet50", "b200", OWN, 0.1, "the site's own"),
        ("cosmoflow", "Gaudi-3", OWN, 0.1, "the site's own"),
    ],
)
def test_an_accelerator_that_mlperf_lacks_says_whose_step_time_it_has(
    model, accelerator, params, step_time_s, whose
):
    spec, name = planned(model, accelerator, params), accelerator.lower()
    assert spec.case.startswith(f"{model}-{name}-x1")
    assert spec.settings["workload"]["train.computation_time"] == step_time_s
    assert not is_mlperf_pair(model, name)
    said = outside_rules(model, name, workload(model, name, "full", params))
    assert f"{model} on {name} is outside MLPerf's rules" in said
    assert f"{step_time_s} s is {whose}" in said


def test_mlperfs_own_pair_is_not_marked():
    assert outside_rules("unet3d", "b200", workload("unet3d", "b200", "full", {})) == ""


@pytest.mark.parametrize(
    ("model", "accelerator", "params", "text"),
    [
        ("unet3d", "h10", {}, "the nearest is 'h100'.*set the parameter train.computation_time"),
        ("resnet50", "b200", {}, "it has one for a100, h100.*train.computation_time"),
        ("unet3d", "mi355", {"reader.read_threads": 2}, "no step time for unet3d on mi355"),
        ("retinanet", "h200", {}, "no step time for retinanet on h200"),
        ("unet3d", "../gpu", OWN, "at most 32 letters"),
        ("unet3d", "g" * 33, OWN, "at most 32 letters"),
        ("flux", "b200", {}, "flux is not supported: its dataset is Parquet"),
    ],
)
def test_no_step_time_is_made_up(model, accelerator, params, text):
    with pytest.raises(ValidationError, match=text):
        planned(model, accelerator, params)

"""Which rails the links case measures, and what it does when one of them fails."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from seatrial.campaign.settings import parse_campaign
from seatrial.core.benchmark import Job
from seatrial.core.errors import Defect, SeatrialError
from seatrial.core.result import Outcome
from seatrial.suites.mpi.links.run_steps import measure, rails_of
from tests.rigs.site import cases_of

PORTS = {"a/1": True, "b/1": True, "storage/1": True, "eth0": True}


def links_cases(cluster=None, **settings):
    cluster = {"nodes": "n[1-3]"} | (cluster or {})
    cases = cases_of(parse_campaign({"cluster": cluster, "mpi": {"links": "sampled", **settings}}))
    return {case.spec.case: case for case in cases if case.spec.suite == "mpi"}


def run(is_up, errors=None, **settings):
    """The outcome, with errors by the name of a step and its number of earlier runs."""
    ran = []

    def step(benchmark, case):
        error = (errors or {}).get((case.spec.case, ran.count(case.spec.case)))
        ran.append(case.spec.case)
        if error:
            raise error
        if benchmark.name == "adapters":
            own = {"is_up": is_up, "left_out": {"storage/1": "it is far"}}
            return Outcome(details=dict.fromkeys(case.spec.nodes, own))
        return Outcome(details={"findings": [], "rail": "".join(case.spec.settings["rails"])})

    job = Job(links_cases(**settings)["links"].spec, Path(), "n1")
    return measure(job, SimpleNamespace(stored=lambda _: None, run=step)).details


def test_the_rails_are_the_ports_that_half_the_nodes_have_if_any_is_up():
    usual = {"mlx5_0/1": True, "mlx5_1/1": False, "mlx5_2/1": False, "eth0": True}
    adapters = {"a": usual | {"mlx5_1/1": True, "mlx5_9/1": True}, "b": usual, "c": usual}
    assert rails_of([], adapters, {"mlx5_2/1": "spare"}) == ["mlx5_0/1", "mlx5_1/1"]
    assert rails_of([], {"a": {"mlx5_0/1": False, "eth0": True}}) == []
    assert rails_of(["MLX5_1", "mlx5_0:1", "eth0"], adapters) == ["mlx5_1/1", "mlx5_0/1", "eth0"]
    with pytest.raises(SeatrialError, match="ib0, which is up on 0 of the nodes"):
        rails_of(["eth0", "ib0"], adapters)


def test_a_lone_rail_is_kept_to_while_another_port_is_up():
    details = run({"a/1": True, "storage/1": True})
    assert (details["rails"], details["left_out"]) == (["a/1"], {"storage/1": "it is far"})
    assert run({"a/1": True, "storage/1": False})["rails"] == [""]


def test_a_rail_that_is_down_everywhere_is_not_forgotten():
    details = run(PORTS | {"b/1": False})
    assert [(x["kind"], x["rail"]) for x in details["findings"]] == [("down", "b/1")] * 3


def test_a_rail_that_fails_is_named_and_loses_no_other():
    details = run(PORTS, {("pairs-a-1", 0): SeatrialError("It stalled.")})
    assert details["rails"] == ["b/1"]
    assert details["findings"] == [
        {"kind": "failed", "nodes": [], "rail": "a/1", "cause": "It stalled."}
    ]


@pytest.mark.parametrize(
    "errors",
    [
        {("pairs-a-1", 0): SeatrialError("first", Defect("wrong result"))},
        {("pairs-a-1", 0): SeatrialError("first"), ("adapters", 1): SeatrialError("lost")},
        {("pairs-a-1", 0): SeatrialError("first"), ("pairs-b-1", 0): SeatrialError("second")},
    ],
)
def test_a_failure_that_is_not_one_rails_fails_the_case(errors):
    with pytest.raises(SeatrialError, match="first"):
        run(PORTS, errors)


def test_links_take_the_clusters_rails_unless_they_have_their_own():
    assert run(PORTS, cluster={"rails": "storage"})["rails"] == ["storage/1"]
    assert run(PORTS, cluster={"rails": "storage"}, rails="eth0")["rails"] == ["eth0"]


def test_a_library_that_is_not_gpu_aware_leaves_the_case_not_run():
    adapters = {node: {"is_up": PORTS, "left_out": {}} for node in ("n1", "n2", "n3")}
    outcomes = iter([Outcome(details=adapters), Outcome.not_run("No support.")])
    steps = SimpleNamespace(stored=lambda _: None, run=lambda *_: next(outcomes))
    job = Job(links_cases(link_buffers="gpu")["gpudirect-links"].spec, Path(), "n1")
    assert measure(job, steps) == Outcome.not_run("No support.")


def test_only_the_case_from_gpu_memory_asks_for_gpus():
    cases = links_cases({"groups": {"gpu": {"nodes": "n[1-3]"}}}, link_buffers=["host", "gpu"])
    found = {name: (x.gpus, x.spec.settings.get("buffers")) for name, x in cases.items()}
    assert found == {"links-gpu": (False, None), "gpudirect-links-gpu": (True, "gpu")}

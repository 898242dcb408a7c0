import pytest

from seatrial.campaign.run import preflight, probing
from seatrial.campaign.run.run_plan import RunPlan
from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site
from seatrial.core.execution.process import Ending

LINKS = "mpi/links"
CAMPAIGN = {"mpi": {"benchmarks": None, "links": "all-pairs"}}


def links_nodes(cluster):
    return cluster.driver.run_plan.cases[LINKS].spec.nodes


def test_links_go_on_without_a_dead_node_and_take_it_in_when_it_is_back(cluster):
    cluster.dead, cluster.unfit = {"n2"}, {"n3"}
    assert LINKS in cluster.run(CAMPAIGN)
    assert links_nodes(cluster) == ("n1", "n4")
    assert cluster.driver.run_plan.plan.dead == {"n2": "n2 is out."}
    assert not cluster.run(CAMPAIGN)

    cluster.unfit = set()
    assert cluster.run(CAMPAIGN) == {LINKS, "inventory/n3"}
    cluster.dead = set()
    assert cluster.run(CAMPAIGN) == {LINKS, "inventory/n2"}
    assert links_nodes(cluster) == cluster.nodes
    assert not cluster.driver.run_plan.plan.dead


@pytest.mark.parametrize("at_first", [set(), {"n4"}])
def test_finished_links_stand_when_a_node_dies_later(cluster, at_first):
    cluster.dead = at_first
    cluster.run(CAMPAIGN)
    cluster.dead = at_first | {"n1"}
    assert not cluster.run(CAMPAIGN)
    assert (cluster.folder / LINKS / "result.json").exists()
    assert cluster.driver.run_plan.plan.dead.keys() == at_first


def test_a_node_that_misses_only_the_links_is_dead(cluster):
    cluster.run({"mpi": {"benchmarks": "imb-allreduce"}})
    cluster.dead = {"n4"}
    assert cluster.run(CAMPAIGN) == {LINKS}
    assert list(cluster.driver.run_plan.plan.dead) == ["n4"]


def test_links_are_blocked_when_one_node_is_left(cluster):
    cluster.dead = {"n2", "n3", "n4"}
    assert LINKS in cluster.start(CAMPAIGN).blocked
    assert links_nodes(cluster) == cluster.nodes


@pytest.mark.parametrize(
    ("statuses", "silent"),
    [({"n1": None, "n2": 127}, {"n1"}), ({"n1": None}, {"n1"}), ({"n1": None, "n2": None}, set())],
)
def test_nodes_that_time_out_are_silent_unless_all_of_several_do(
    cluster, monkeypatch, statuses, silent
):
    monkeypatch.setattr(probing, "on_node", lambda _, node, __: node)
    monkeypatch.setattr(probing, "follow", lambda node, *_: Ending(statuses[node], ""))
    monkeypatch.setattr(probing, "end", lambda _: None)
    cluster.nodes = tuple(statuses)
    (site := cluster.site({"commands": [{"name": "a", "run": "true"}]})).folder.mkdir(parents=True)
    assert preflight.preflight(site, [], None).silent == silent


def test_the_plan_has_the_groups_and_racks_and_a_dry_run_keeps_slurms_racks(cluster):
    layout = {"groups": {"a": {"nodes": "n[1-4]"}}, "racks": {"r1": "n[1-2]", "r2": "n[3-4]"}}
    cluster.run(CAMPAIGN | {"cluster": layout})
    plan = cluster.driver.run_plan.plan
    assert plan.groups == {"a": cluster.nodes}
    assert plan.racks == {"r1": ("n1", "n2"), "r2": ("n3", "n4")}
    assert not plan.is_partial
    on_slurm = Site(parse_campaign(CAMPAIGN | {"cluster": {"nodes": "n[1-4]"}}), on_slurm=True)
    assert RunPlan(on_slurm).plan.racks == plan.racks
    assert cluster.start(CAMPAIGN | {"only": "n[1-2]"}).plan.is_partial

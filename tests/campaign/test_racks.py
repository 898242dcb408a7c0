"""Racks from the campaign file, and from lines in the forms that SLURM's topology plugins print."""

import pytest
from pydantic import ValidationError

from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import slurm

HALVES = {"a": ("n1", "n2"), "b": ("n3", "n4")}


def site_of(*, on_slurm=False, **cluster):
    campaign = {"cluster": {"nodes": "n[1-4]"} | cluster, "node": {"benchmarks": "cpu-stream"}}
    return Site(parse_campaign(campaign), on_slurm=on_slurm)


def switch(name, nodes, level=0):
    return f"SwitchName={name} Level={level} LinkSpeed=1 Nodes={nodes}"


def test_listed_racks_keep_excluded_nodes_and_need_not_hold_every_node():
    site = site_of(racks={"R1": "n[1-2]", 2: ["n3"]}, exclude="n1")
    assert site.racks() == {"R1": ("n1", "n2"), "2": ("n3",)}


def test_racks_change_no_case_and_no_digest():
    plain, racked = site_of(), site_of(racks=HALVES)
    assert plain.racks() == {}
    assert (plain.campaign.asked, plain.cases({})) == (racked.campaign.asked, racked.cases({}))


@pytest.mark.parametrize(
    ("racks", "message"),
    [
        ({"a": "n[1-3]", "b": "n[2-4]"}, r"a and b both hold n\[2-3\]"),
        ({"a": "n1 n44"}, "cluster.racks.a names n44, .* nearest is n4"),
        ({"a": None}, "at least 1"),
        ({"a/b": "n1"}, "is not a name"),
    ],
)
def test_a_mistake_in_the_racks_is_named(racks, message):
    with pytest.raises((SeatrialError, ValidationError), match=message):
        site_of(racks=racks)


@pytest.mark.parametrize(
    ("lines", "racks"),
    [
        ([switch("a", "n[0-2]"), switch("b", "n[3-4]"), switch("c", "n[5-6]")], HALVES),
        ([switch("top", "n[1-4]", 1) + " Switches=a,b", switch("a", "n[1-4]")], {}),
        ([switch("a", "n[1-4]"), switch("b", "n[5-8]")], {}),
        # Two rails, and a switch that all nodes share.
        (
            [switch("all", "n[1-4]")]
            + [switch(x + rail, ",".join(HALVES[x])) for rail in ("", "2") for x in HALVES],
            HALVES,
        ),
        (
            [
                "BlockName=a BlockIndex=0 Nodes=n[1-2] BlockSize=2",
                "BlockName=b BlockIndex=1 Nodes=n[3-4] BlockSize=2",
                "BlockName=empty BlockIndex=2 BlockSize=2",
                "AggregatedBlock=a,b BlockIndex=3 Nodes=n[1-4] BlockSize=4",
            ],
            HALVES,
        ),
        ([switch("a", "n[1-2]"), switch("b", "n[3-")], {}),
        ([], {}),
    ],
)
def test_slurms_leaves_are_the_racks_of_the_campaigns_nodes(monkeypatch, lines, racks):
    monkeypatch.setattr(slurm, "ask", lambda *command: "\n".join(lines))
    assert site_of(on_slurm=True, exclude="n4").racks() == racks
    assert site_of(on_slurm=True, racks={}).racks() == site_of().racks() == {}


def test_there_are_no_racks_if_slurm_cannot_be_asked(monkeypatch, tmp_path):
    site = site_of(on_slurm=True)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert site.racks() == {}

"""A reading that shared the fabric with other groups raises a suspicion, and blames nobody."""

import pytest

from seatrial.analysis.campaign import load_results
from seatrial.analysis.compare import compare
from seatrial.analysis.confirmation import suspected
from seatrial.core.config.hosts import groups
from tests.rigs.fleets import FLOOR, add_case, edited, fleet, names, read_again, replan, verdict_of

LAX = FLOOR | {"at_least": "1 TFLOP/s"}
LIMIT = {"metric": "allreduce_8_busbw", "at_least": "300 GB/s"}
SLOW = [f"node/nccl-bw-4nodes-{x}" for x in ("a1", "b1")]


def screened(folder, criterion, rate=lambda name: 100 if name in SLOW else 350, beside=3, **more):
    """By default, both groups of the first node are slow."""
    fleet(folder, criterion, nodes=1, outliers={"reject": True}, **more)
    replan(folder, fingerprints=dict.fromkeys(names(16), "made up"))
    for label, group in groups(tuple(names(16)), 4).items():
        name, conditions = f"node/nccl-bw-{label}", {"operation": "allreduce", "size_bytes": 8}
        one = {"metric": LIMIT["metric"], "value": rate(name)}
        add_case(folder, name, list(group), [one | {"conditions": conditions}], benchmark="nccl-bw")
        with edited(folder, name) as result:
            result["provenance"]["beside"] = beside


@pytest.mark.parametrize("criterion", [LAX, LIMIT])
@pytest.mark.parametrize(("alone", "decision"), [(1, "reject"), (3.5, "accept")])
def test_only_readings_alone_reject(tmp_path, criterion, alone, decision):
    screened(tmp_path, criterion)
    verdict = verdict_of(tmp_path)
    assert (verdict.decision, verdict.drain) == ("incomplete", set())
    assert any("beside 3 other groups" in finding.text for finding in verdict.findings)
    assert set(suspected(load_results(tmp_path, first_readings=True)).cases) == set(SLOW)
    for name in SLOW:
        read_again(tmp_path, name, alone, alone)
    verdict = verdict_of(tmp_path)
    assert verdict.decision == decision
    assert not any("beside" in finding.text for finding in verdict.findings)


def test_without_confirmation_a_slow_node_is_still_not_accepted(tmp_path):
    screened(tmp_path, LAX, confirm_s=0)
    assert verdict_of(tmp_path).decision == "incomplete"


def test_a_healthy_group_awaits_no_reading(tmp_path):
    screened(tmp_path, LAX)
    assert not load_results(tmp_path).unsettled


def test_a_crowded_reading_does_not_side_with_the_worse_of_those_alone(tmp_path):
    screened(tmp_path, LIMIT)
    for name in SLOW:
        read_again(tmp_path, name, 3.8, 2.9)
    assert verdict_of(tmp_path).decision == "accept"


def test_peers_that_were_cleared_alone_make_no_crowded_group_slow(tmp_path):
    crossing = {"b1": 200, "b2": 200, "b3": 280, "b4": 280}
    screened(tmp_path, LAX, lambda name: crossing.get(name[-2:], 380))
    for name in suspected(load_results(tmp_path, first_readings=True)).cases:
        read_again(tmp_path, name, 1.9, 1.9)
    assert verdict_of(tmp_path).decision == "accept"


@pytest.mark.parametrize(("alone", "decision"), [(1, "reject"), (1.9, "accept")])
def test_a_crowded_loss_against_an_earlier_campaign_is_read_alone(tmp_path, alone, decision):
    old, new = tmp_path / "results/old", tmp_path / "results/new"
    screened(old, LAX, lambda name: 380, beside=0)
    against = {"against": "results/old", "within": "5%"}
    screened(new, against, lambda name: 200 if "-b" in name[-3:] else 380)

    def comparison():
        return compare(*(load_results(x, with_errors=True) for x in (old, new)), 0.05)

    assert not comparison().has_regressed
    (move,) = comparison().moves
    assert "beside other groups" in move.means
    assert verdict_of(new).decision == "incomplete"
    cases = suspected(load_results(new, first_readings=True)).cases
    assert len(cases) == 4
    for name in cases:
        read_again(new, name, alone, alone)
    assert verdict_of(new).decision == decision
    assert comparison().has_regressed == (decision == "reject")

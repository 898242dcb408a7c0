"""What the report says became of a finding after a retest."""

import pytest

from seatrial.analysis.history import history
from seatrial.cli.decisions import decide
from seatrial.cli.main import main
from tests.rigs.fleets import FLOOR, fleet, on_each, read_again, verdict_of

LIMIT = {"benchmark": "own", "metric": "rate", "at_least": "90 GB/s"}


def retested(folder, rate, criterion=LIMIT):
    """The last of six nodes gave 60 GB/s, and gives this rate after its retest."""
    on_each(fleet(folder, LIMIT), "own", [*[100] * 5, 60])
    verdict = verdict_of(folder)
    decide(verdict, verdict.findings[:1], entry="retest", reason="x", nodes=["gpu0006"])
    on_each(fleet(folder, criterion), "own", [*[100] * 5, rate])
    return folder


def outcome(folder):
    (event,) = history(verdict_of(folder))
    (change,) = event.changes
    return change.is_resolved, change.after


@pytest.mark.parametrize("criterion", [LIMIT, FLOOR])
@pytest.mark.parametrize("rate", [60, 100])
def test_a_node_that_is_still_slow_is_open_even_if_the_limit_is_gone(tmp_path, criterion, rate):
    is_resolved, after = outcome(retested(tmp_path, rate, criterion))
    assert (is_resolved, f"rate is {rate} GB/s" in after) == (rate == 100, True)


def test_a_finding_is_open_until_the_retests_readings_are_in(tmp_path):
    assert main(["suspects", str(retested(tmp_path, 50))]) == 0
    assert outcome(tmp_path) == (False, "It is still to be measured again.")
    read_again(tmp_path, "node/own-gpu0006", 2, 2)
    assert outcome(tmp_path) == (True, "rate is 100 GB/s, and usually 100 GB/s")


@pytest.mark.parametrize(("nodes", "what"), [(5, "The node"), (6, "Its case")])
def test_what_is_no_longer_measured_is_not_resolved(tmp_path, nodes, what):
    fleet(retested(tmp_path, 60), FLOOR, nodes=nodes)
    assert outcome(tmp_path) == (False, f"{what} is now left out of the campaign.")

"""A reading that shared the fabric with other groups raises a suspicion, and blames nobody."""

import pytest

from seatrial.analysis.campaign import load_results
from seatrial.analysis.confirmation import suspected
from seatrial.core.config.hosts import groups
from tests.rigs.fleets import FLOOR, add_case, edited, fleet, names, read_again, replan, verdict_of

LAX = FLOOR | {"at_least": "1 TFLOP/s"}
LIMIT = {"metric": "allreduce_8_busbw", "at_least": "300 GB/s"}
SLOW = [f"node/nccl-bw-4nodes-{x}" for x in ("a1", "b1")]


def screened(folder, criterion, **more):
    """Both groups of the first node are slow."""
    fleet(folder, criterion, nodes=1, outliers={"reject": True}, **more)
    replan(folder, fingerprints=dict.fromkeys(names(16), "made up"))
    for label, group in groups(tuple(names(16)), 4).items():
        name, conditions = f"node/nccl-bw-{label}", {"operation": "allreduce", "size_bytes": 8}
        one = {"metric": LIMIT["metric"], "value": 100 if name in SLOW else 350}
        add_case(folder, name, list(group), [one | {"conditions": conditions}], benchmark="nccl-bw")
        with edited(folder, name) as result:
            result["provenance"]["beside"] = 3


@pytest.mark.parametrize("criterion", [LAX, LIMIT])
@pytest.mark.parametrize(("alone", "decision"), [(1, "reject"), (3.5, "accept")])
def test_only_readings_alone_reject(tmp_path, criterion, alone, decision):
    screened(tmp_path, criterion)
    verdict = verdict_of(tmp_path)
    assert (verdict.decision, verdict.drain) == ("incomplete", set())
    assert any("beside 3 other group(s)" in finding.text for finding in verdict.findings)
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

import pytest

from seatrial.report.plain import for_terminal
from tests.rigs.fleets import FLOOR, add_case, fleet, verdict_of

RULE = {"division": "INVALID", "text": "The dataset has 64 files; the memory takes 70,000."}


def trained(folder, *criteria, au=95, division="CLOSED", **percents):
    fleet(folder, *criteria, nodes=1)
    percents = {"au": au, "data_wait": 100 - au, "oversleep": 0, "client_cpu": 10} | percents
    measurements = [
        {"metric": name, "value": value, "unit": "%"}
        | ({"floor": 90} if name == "au" else {"better": "lower", "role": "detail"})
        for name, value in percents.items()
    ]
    details = {"rules": {"division": division, "reasons": [RULE]}}
    add_case(
        folder, "storage/run", ["gpu0001"], measurements, benchmark="training", details=details
    )
    return verdict_of(folder)


@pytest.mark.parametrize(
    ("criterion", "word"), [({"metric": "au", "at_least": "90%"}, "incomplete"), (FLOOR, "accept")]
)
def test_an_invalid_run_is_named_and_meets_no_criterion(tmp_path, criterion, word):
    verdict = trained(tmp_path, criterion, division="INVALID")
    assert verdict.decision == word
    assert f"call a run INVALID: run: {RULE['text']}" in for_terminal(verdict)


@pytest.mark.parametrize(
    ("percents", "kind", "word"),
    [
        ({"data_wait": 1.8, "oversleep": 20}, "client", "incomplete"),
        ({"client_cpu": 97}, "client", "incomplete"),
        ({"data_wait": 20, "oversleep": 1.8}, "AU floor", "reject"),
        ({"data_wait": 0.08, "oversleep": 0.3}, "AU floor", "reject"),  # All waited for one rank.
    ],
)
def test_a_busy_or_paused_client_is_not_slow_storage(tmp_path, percents, kind, word):
    verdict = trained(tmp_path, FLOOR, au=78.2, **percents)
    assert (verdict.decision, [x.kind for x in verdict.findings]) == (word, [kind])

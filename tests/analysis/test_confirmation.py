import pytest

from seatrial.analysis.campaign import load_results
from seatrial.analysis.confirmation import suspected
from seatrial.cli.main import main
from seatrial.report.plain import for_terminal
from tests.rigs.fleets import FLOOR, edited, fleet, on_each, read_again, verdict_of, whole

CASE = "node/own-gpu0001"
LIMIT = {"benchmark": "own", "metric": "rate", "at_least": "90 GB/s"}


def one_slow(folder, *criteria, **more):
    fleet(folder, *criteria, outliers={"reject": True}, **more)
    on_each(folder, "own", [75, 100, 101, 99, 100, 102])
    return folder


def to_repeat(folder):
    return suspected(load_results(folder, first_readings=True))


@pytest.mark.parametrize(("confirm_s", "word"), [(0, "accept"), (3600, "incomplete")])
def test_one_odd_reading_only_asks_for_another(tmp_path, confirm_s, word):
    verdict = verdict_of(one_slow(tmp_path, FLOOR, confirm_s=confirm_s))
    assert (verdict.decision, [x.remedy for x in verdict.findings]) == (word, ["measure again"])
    assert list(to_repeat(tmp_path).cases) == ([CASE] if confirm_s else [])


def test_a_damaged_later_reading_is_named_and_clears_nothing(tmp_path):
    read_again(one_slow(tmp_path, LIMIT), CASE, 2, 2)
    next(tmp_path.glob("confirm/*/result.json")).write_text("{")
    verdict = verdict_of(tmp_path)
    assert verdict.drain == {"gpu0001"}
    assert "1 case could not be measured again" in verdict.warnings[-1]


@pytest.mark.parametrize("criterion", [FLOOR, LIMIT])
@pytest.mark.parametrize(
    ("later", "is_slow"),
    [((1, 1.01), True), ((1.33, 1), True), ((1.33, 1.34), False)],
)
def test_the_median_counts_and_never_the_best(tmp_path, criterion, later, is_slow):
    read_again(one_slow(tmp_path, criterion), CASE, *later)
    verdict = verdict_of(tmp_path)
    assert (verdict.decision, bool(verdict.suspects)) == (
        "reject" if is_slow else "accept",
        is_slow,
    )
    shown = "(readings: 75 GB/s, " if is_slow else "found healthy: gpu0001"
    assert shown in for_terminal(verdict)
    assert list(to_repeat(tmp_path).cases) == [CASE]  # The choice does not change as it is met.


def test_one_good_reading_of_two_clears_nothing(tmp_path):
    read_again(one_slow(tmp_path, LIMIT), CASE, 2)
    assert verdict_of(tmp_path).drain == {"gpu0001"}


def test_a_new_result_has_no_later_readings(tmp_path):
    read_again(one_slow(tmp_path, LIMIT), CASE, 1.33, 1.34)
    with edited(tmp_path, CASE) as result:
        result["measurements"][0]["value"] = 76
    assert verdict_of(tmp_path).drain == {"gpu0001"}


def test_an_error_is_not_measured_away(tmp_path):
    fleet(tmp_path, {"metric": "link_downed", "at_most": "0"})
    on_each(tmp_path, "own", [1, 0, 0, 0, 0, 0], "link_downed", unit="errors", better="lower")
    assert to_repeat(tmp_path).cases == {}
    read_again(tmp_path, CASE, 0, 0)
    assert verdict_of(tmp_path).drain == {"gpu0001"}


@pytest.mark.parametrize(("budget_s", "repeated"), [(0, 0), (599, 0), (1300, 2), (3600, 5)])
def test_the_cost_is_bounded_and_a_missed_limit_goes_first(tmp_path, budget_s, repeated):
    floor = {"metric": "rate3", "at_least": "650 TFLOP/s"}
    fleet(tmp_path, floor, slow={("gpu0003", "gpu5"): 0.8}, confirm_s=budget_s)
    for path in tmp_path.glob("node/*-gpu0003"):
        with edited(tmp_path, path) as result:
            result["provenance"]["finished"] = "2026-01-01T00:05:00Z"
    found = to_repeat(tmp_path)
    assert (len(found.cases), len(found.over_budget)) == (repeated, 5 - repeated)
    assert [*found.cases, *found.over_budget][0] == "node/cudnn-function-gpu0003"


@pytest.mark.parametrize("criterion", [FLOOR, LIMIT])
def test_a_run_that_ends_before_its_later_readings_drains_nobody(tmp_path, capsys, criterion):
    on_each(fleet(tmp_path, criterion, outliers={"reject": True}), "own", [50, *[100] * 5])
    assert verdict_of(tmp_path).drain == {"gpu0001"}
    assert main(["suspects", str(tmp_path)]) == 0
    read_again(tmp_path, CASE, 2)
    verdict = verdict_of(tmp_path)
    assert (verdict.decision, verdict.drain) == ("incomplete", set())
    assert "To finish the campaign: seatrial run" in for_terminal(verdict)
    assert main(["status", str(tmp_path)]) == 0
    assert capsys.readouterr().out.endswith("43 done, 0 running, 0 failed, 1 waiting\n")


def test_a_small_loss_is_not_accepted_while_its_readings_are_due(tmp_path):
    lax = FLOOR | {"at_least": "1 TFLOP/s"}
    fleet(tmp_path, lax, nodes=8, outliers={"reject": True}, slow=whole(["gpu0003"], 0.85))
    assert main(["suspects", str(tmp_path)]) == 0
    assert verdict_of(tmp_path).decisive == ["5 suspect cases are still to be measured again."]


@pytest.mark.parametrize(("confirm_s", "word"), [(3600, "incomplete"), (0, "reject")])
def test_a_run_that_ends_before_it_lists_its_suspects_drains_nobody(tmp_path, confirm_s, word):
    one_slow(tmp_path, LIMIT, confirm_s=confirm_s)
    (tmp_path / "node/mem-bw-gpu0006/result.json").unlink()
    verdict = verdict_of(tmp_path)
    assert (verdict.decision, bool(verdict.drain)) == (word, word == "reject")
    assert list(to_repeat(tmp_path).cases) == ([CASE] if confirm_s else [])


def test_a_waiver_of_a_first_reading_does_not_cover_the_later_ones(tmp_path):
    assert main(["waive", str(one_slow(tmp_path, LIMIT)), "gpu0001", "--reason", "x"]) == 0
    assert verdict_of(tmp_path).decision == "accept"
    read_again(tmp_path, CASE, 0.3, 0.3)
    assert verdict_of(tmp_path).drain == {"gpu0001"}


def test_a_node_with_another_finding_is_not_called_healthy(tmp_path):
    read_again(one_slow(tmp_path, FLOOR, slow=whole(["gpu0001"], 0.5)), CASE, 1.33, 1.34)
    assert "found healthy" not in for_terminal(verdict_of(tmp_path))

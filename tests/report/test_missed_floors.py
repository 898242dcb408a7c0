"""A run of two epochs, each with 100 s of steps at 500 MB/s, and a floor of 90%."""

import json

import pytest

from seatrial.report.junit import junit
from seatrial.report.plain import for_terminal, markdown
from seatrial.report.summary import summarize
from seatrial.report.verdict_json import verdict_json
from seatrial.suites.storage.rules.ruling import Reason, note
from tests.rigs.fleets import FLOOR, add_case, fleet, verdict_of
from tests.rigs.storage_runs import training


def verdict_with(folder, scale, reasons=(), **waits_s):
    fleet(folder, FLOOR, nodes=1)
    for name, own in waits_s.items():
        content = training(*own, reasons=reasons).model_dump(
            mode="json", include={"measurements", "details"}
        )
        add_case(folder, f"storage/{name}", ["gpu0001"], benchmark="training", **content)
    plan = json.loads((folder / "plan.json").read_text())
    (folder / "plan.json").write_text(json.dumps(plan | {"scale": scale}))
    return verdict_of(folder)


@pytest.mark.parametrize("scale", ["smoke", "full"])
def test_every_text_output_explains_a_missed_floor(tmp_path, scale):
    verdict = verdict_with(tmp_path, scale, run=(0, 24))
    as_json = verdict_json(verdict, summarize(verdict))
    for text in (for_terminal(verdict), markdown(verdict, []), junit(verdict), as_json):
        assert "AU is 89.2%, below its floor of 90%. It needed 450 MB/s and got 446 MB/s." in text
        assert "Time spent: 89.2% computing, 10.7% waiting for data." in text
        assert "Storage set the limit." in text
        assert "By the mean of epochs, as DLIO reckons, AU is 90.3%, which would meet" in text
        assert "raise `reader.read_threads`" in text
    (missed,) = json.loads(as_json)["missed_floors"]
    assert (missed["case"], missed["limit"]) == ("storage/run", "storage")
    assert missed["needed_bytes_per_second"] == pytest.approx(450e6)


def test_a_smoke_runs_missed_floors_take_four_lines_with_the_worst_first(tmp_path):
    held = for_terminal(verdict_with(tmp_path / "held", "smoke", a=(0,), b=(0,), c=(0,)))
    said = for_terminal(verdict_with(tmp_path / "missed", "smoke", a=(25,), b=(300,), c=(100,)))
    assert len(said.splitlines()) == len(held.splitlines()) + 4
    assert "Missed floor: storage/b: AU is 25.0%" in said
    assert "2 more missed floors, explained in report.md: storage/c has 50.0% AU. Storage" in said


def test_a_rulings_notes_are_caveats_and_no_findings(tmp_path):
    reasons = [note("It prefetches far."), Reason(division="WHATIF", text="MLPerf has no h200.")]
    verdict = verdict_with(tmp_path, "full", reasons, a=(0,), b=(0,))
    assert not verdict.findings
    said = for_terminal(verdict)
    assert "Note: It prefetches far. (storage/a and 1 more)" in said
    assert "Note: MLPerf has no h200. (storage/a and 1 more)" in said


def test_a_reason_that_is_also_a_warning_is_said_once(tmp_path):
    verdict_with(tmp_path, "full", [note("MLPerf has no h200.")], a=(0,))
    path = tmp_path / "storage/a/result.json"
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"warnings": ["MLPerf has no h200."]})
    )
    assert for_terminal(verdict_of(tmp_path)).count("MLPerf has no h200.") == 1

"""The record of faults, warnings about hardware, and what a user may decide about them."""

import json
import shutil
from datetime import timedelta
from xml.etree import ElementTree

import pytest

from seatrial.cli.main import main
from seatrial.core.attempts import Attempt, append_attempt
from seatrial.core.errors import Defect
from seatrial.core.faults import keep_faults
from seatrial.core.plan import spec_digest
from seatrial.core.result import now
from seatrial.core.spec import Spec
from seatrial.report.plain import for_terminal
from tests.rigs.fleets import (
    FLOOR,
    add_case,
    edited,
    fleet,
    names,
    on_each,
    replan,
    verdict_of,
    whole,
)

CASE = "node/gemm-flops-gpu0002"
LAX = FLOOR | {"at_least": "1 TFLOP/s"}


def failed(folder, case, cause, defect=None, *, hosts=("gpu0002",), spec="", days_ago=0):
    (folder / case).mkdir(parents=True, exist_ok=True)
    started = now() - timedelta(days_ago)
    facts = {"hosts": hosts, "spec": spec, "status": "failed", "cause": cause, "defect": defect}
    append_attempt(folder / case, Attempt(started=started, **facts))


def decide(command, folder, name, reason="a reason"):
    return main([command, str(folder), name, "--reason", reason])


def throttled(folder, reason, percent, samples=100):
    """As the first release stored it."""
    sensors = {"samples": samples, "throttled_percent": {reason: percent}}
    with edited(folder, CASE) as result:
        sensors |= {"temperature_c": {"median": 90, "most": 92}, "power_w": None, "clock_mhz": None}
        result["details"] = {"parts": {"gpu0002 gpu3": {"sensors": sensors}}}
    return verdict_of(folder)


@pytest.mark.parametrize(("reject", "word"), [(False, "incomplete"), (True, "reject")])
def test_a_gpu_in_hardware_slowdown_is_not_accepted(tmp_path, reject, word):
    verdict = throttled(
        fleet(tmp_path, LAX, outliers={"reject": reject}), "a hardware slowdown", 40
    )
    assert verdict.decision == word
    said = "gpu3 of gpu0002 was slowed by a hardware slowdown for 40% of the time, at up to 92 °C. "
    assert said in for_terminal(verdict)
    assert "Remedy: Check cooling and power" in for_terminal(verdict)


@pytest.mark.parametrize(
    ("reason", "percent", "samples", "remedies"),
    [("heat", 2, 1000, ["watch"]), ("heat", 50, 2, ["watch"]), ("its power limit", 100, 100, [])],
)
def test_a_moment_of_heat_or_the_power_cap_is_no_fault(
    tmp_path, reason, percent, samples, remedies
):
    verdict = throttled(fleet(tmp_path, LAX, outliers={"reject": True}), reason, percent, samples)
    assert (verdict.decision, [x.remedy for x in verdict.findings]) == ("accept", remedies)


def test_every_warning_of_a_case_reaches_the_verdict(tmp_path):
    with edited(fleet(tmp_path, LAX), CASE) as result:
        result["warnings"] = ["GPU 0000:1b:00.0 has 8 of its 16 PCIe lanes.", "It was odd."]
    said = for_terminal(verdict_of(tmp_path))
    assert "PCIe lanes." in said
    assert "Remedy: Reseat" in said
    assert f"Note: It was odd. ({CASE})" in said


@pytest.mark.parametrize(("limit", "suspects"), [(None, ["gpu0001"]), ("10", [])])
def test_one_corrected_error_drains_nobody(tmp_path, limit, suspects):
    criteria = [{"metric": "ecc_corrected", "at_most": limit}] if limit else [LAX]
    fleet(tmp_path, *criteria, outliers={"reject": True})
    on_each(tmp_path, "burn", [1, 0, 0, 0, 0, 0], "ecc_corrected", unit="errors", better="lower")
    verdict = verdict_of(tmp_path)
    assert (verdict.decision, list(verdict.suspects)) == ("accept", suspects)


def test_corrupt_data_outlives_its_case_and_blames_no_client(tmp_path):
    old = "storage/unet3d-h100-x1-abcdef"
    failed(fleet(tmp_path, LAX), old, "A file is corrupt.", Defect("wrong result", part="storage"))
    assert verdict_of(tmp_path).decision == "reject"
    keep_faults(tmp_path)
    shutil.rmtree(tmp_path / old)
    verdict = verdict_of(tmp_path)
    assert (verdict.decision, verdict.drain) == ("reject", set())
    assert decide("clear", tmp_path, verdict.shared[0].id, "<b>disk replaced") == 0
    assert verdict_of(tmp_path).decision == "accept"
    page = (tmp_path / "report.html").read_text()
    assert ("&lt;b&gt;disk replaced" in page, "A file is corrupt." in page) == (True, True)


@pytest.mark.parametrize(
    ("cause", "part"),
    [
        ("gpu3 of gpu0002 failed: CUDA error: uncorrectable ECC error encountered", "gpu3"),
        ("It ended with status 1: cudaErrorECCUncorrectable", ""),
    ],
)
def test_an_uncorrectable_error_outlives_a_good_rerun_until_it_is_cleared(tmp_path, cause, part):
    for days_ago in (2, 1):
        failed(fleet(tmp_path, LAX), CASE, cause, days_ago=days_ago)
    (finding,) = (verdict := verdict_of(tmp_path)).findings
    assert (verdict.drain, finding.part, "seen 2 times" in finding.text) == (
        {"gpu0002"},
        part,
        True,
    )
    assert decide("clear", tmp_path, "gpu[0001-0002]") == 0
    assert verdict_of(tmp_path).decision == "accept"
    failed(tmp_path, CASE, cause)
    assert verdict_of(tmp_path).decision == "reject"


@pytest.mark.parametrize(
    ("now_expected", "word"),
    [({"gpus": 8}, "reject"), ({"gpus": 8, "rdma_ports": 8}, "reject"), ({"gpus": 4}, "accept")],
)
def test_a_failed_expect_outlives_a_good_rerun_while_it_is_expected(tmp_path, now_expected, word):
    case = "inventory/gpu0002"

    def expect(expected):
        plan = json.loads((tmp_path / "plan.json").read_text())
        with edited(tmp_path, case) as result:
            result["spec"]["settings"] = {"expect": expected}
        (own,) = (x for x in plan["cases"] if x["spec"]["case"] == "gpu0002")
        own["spec"] = result["spec"]
        replan(tmp_path, cases=plan["cases"])
        (tmp_path / case / "spec.json").write_text(json.dumps(own["spec"]))
        return spec_digest(Spec.model_validate(own["spec"]))

    fleet(tmp_path, LAX)
    defect = Defect("missing hardware", ("gpu0002",))
    failed(tmp_path, case, "it has 7 GPUs, not 8", defect, spec=expect({"gpus": 8}))
    keep_faults(tmp_path)
    expect(now_expected)
    assert verdict_of(tmp_path).decision == word


def test_a_damaged_record_gives_no_verdict(tmp_path, capsys):
    (fleet(tmp_path, LAX) / "faults.jsonl").write_text('\n{"entry":"fault","ki')
    assert main(["verdict", str(tmp_path)]) == 3
    assert "faults.jsonl, line 2" in capsys.readouterr().err


def test_a_waiver_gives_accept_and_every_output_shows_its_reason(tmp_path, capsys):
    fleet(tmp_path, FLOOR, slow={("gpu0003", "gpu5"): 0.7})
    assert decide("waive", tmp_path, "gpu0003", "Vendor credits it") == 0
    said = capsys.readouterr().out
    assert said.startswith("Verdict: accept. You can sign, if you agree to the exceptions.")
    outputs = [(tmp_path / x).read_text() for x in ("report.html", "report.md", "junit.xml")]
    assert all("Reason: Vendor credits it" in text for text in (said, *outputs))
    assert (tmp_path / "drain.txt").read_text() == ""
    root = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert (root.get("failures"), root.get("errors")) == ("0", "0")


def test_a_waiver_covers_only_what_its_author_saw(tmp_path):
    on_each(fleet(tmp_path, LAX), "own", [50, 100, 100, 100, 100, 100])
    (finding,) = verdict_of(tmp_path).findings
    assert decide("waive", tmp_path, finding.id) == 0
    assert verdict_of(tmp_path).decision == "accept"
    with edited(tmp_path, "node/own-gpu0001") as result:
        result["provenance"]["started"] = "2026-02-01T00:00:00Z"
        result["measurements"][0]["value"] = 5
    assert verdict_of(tmp_path).decision == "incomplete"


@pytest.mark.parametrize(
    ("name", "reason", "cause"),
    [("gpu0001", "why not", "names no finding"), ("gpu0003", "…", "Give the reason")],
)
def test_a_waiver_of_nothing_or_for_no_reason_is_refused(tmp_path, capsys, name, reason, cause):
    fleet(tmp_path, FLOOR, slow={("gpu0003", "gpu5"): 0.7})
    assert decide("waive", tmp_path, name, reason) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "faults.jsonl").exists()


def kill(folder, node):
    for path in folder.glob(f"*/*{node}/result.json"):
        path.unlink()
    replan(folder, dead={node: f"SLURM has {node} as DOWN."})


def test_a_dead_node_is_a_finding_and_it_and_an_excluded_one_can_be_waived(tmp_path):
    kill(fleet(tmp_path, FLOOR), "gpu0004")
    replan(tmp_path, excluded=["gpu0007"])
    verdict = verdict_of(tmp_path)
    assert (verdict.decision, [x.kind for x in verdict.findings]) == ("incomplete", ["dead node"])
    assert decide("waive", tmp_path, "gpu0004") == 0
    assert verdict_of(tmp_path).shortfalls == ["Excluded, and so untested: gpu0007."]
    assert decide("waive", tmp_path, "gpu0007") == 0
    verdict = verdict_of(tmp_path)
    assert (verdict.decision, len(verdict.waivers)) == ("accept", 2)


@pytest.mark.parametrize(
    ("needed", "word", "cause"),
    [
        ("4", "accept", "is not met on gpu0001, which nodes_passing allows"),
        ("57%", "accept", "Not fully tested, which nodes_passing allows: gpu[0004,0007]"),
        ("5", "incomplete", "not fully tested: gpu0007"),
        ("6", "reject", "4 of 7 nodes pass, and gpu[0001,0004] fail"),
    ],
)
def test_some_nodes_may_fail_if_enough_pass(tmp_path, needed, word, cause):
    criterion = {"name": "Contract 7", "nodes_passing": needed}
    kill(fleet(tmp_path, FLOOR, criterion, slow=whole(names(1), 0.5)), "gpu0004")
    replan(tmp_path, excluded=["gpu0007"])
    verdict = verdict_of(tmp_path)
    assert (verdict.decision, verdict.drain) == (word, {"gpu0001"})
    assert cause in for_terminal(verdict)


def test_nodes_passing_excuses_no_shared_fault_and_is_no_criterion_alone(tmp_path):
    assert verdict_of(fleet(tmp_path, {"nodes_passing": 5})).decision == "incomplete"
    fleet(tmp_path, FLOOR, {"nodes_passing": 5})
    failed(tmp_path, "storage/a", "A file is corrupt.", Defect("wrong result", part="storage"))
    assert verdict_of(tmp_path).decision == "reject"


def test_a_waiver_covers_no_other_case_and_no_other_gap(tmp_path):
    fleet(tmp_path, {"metric": "rate*", "at_least": "690 GFLOP/s"})

    def lose(case):
        with edited(tmp_path, case) as result:
            result["measurements"][0]["value"] = 1

    lose(CASE)
    (tmp_path / "node/mem-bw-gpu0003/result.json").unlink()
    assert main(["waive", str(tmp_path), "gpu0002", "gpu0003", "--reason", "known"]) == 0
    assert verdict_of(tmp_path).decision == "accept"
    (tmp_path / "node/gemm-flops-gpu0003/result.json").unlink()
    assert verdict_of(tmp_path).shortfalls[0] == "2 cases have no result yet."
    lose("node/mem-bw-gpu0002")
    assert "rate1 is 1 GFLOP/s" in verdict_of(tmp_path).findings[0].text


@pytest.mark.parametrize("seen", ["a missing case", "fewer GPUs", "its exclusion"])
def test_a_nodes_waiver_covers_no_gpus_that_a_later_result_lacks(tmp_path, seen):
    def measure(gpus, day):
        with edited(tmp_path, CASE) as result:
            result["provenance"]["started"] = f"2026-02-0{day}T00:00:00Z"
            del result["measurements"][gpus:]

    fleet(tmp_path, FLOOR)
    if seen == "a missing case":
        (tmp_path / "node/mem-bw-gpu0002/result.json").unlink()
    measure(7 if seen == "fewer GPUs" else 8, day=1)
    replan(tmp_path, excluded=["gpu0002"] if seen == "its exclusion" else [])
    assert decide("waive", tmp_path, "gpu0002") == 0
    assert verdict_of(tmp_path).decision == "accept"
    replan(tmp_path, excluded=[])
    measure(1, day=2)
    assert "Not every GPU of gpu0002" in verdict_of(tmp_path).shortfalls[-1]


def test_a_dead_node_stays_waived_when_it_is_excluded(tmp_path):
    kill(fleet(tmp_path, FLOOR), "gpu0004")
    assert decide("waive", tmp_path, "gpu0004") == 0
    cases = json.loads((tmp_path / "plan.json").read_text())["cases"]
    others = [case for case in cases if case["spec"]["nodes"] != ["gpu0004"]]
    replan(tmp_path, excluded=["gpu0004"], dead={}, cases=others)
    assert verdict_of(tmp_path).decision == "accept"


@pytest.mark.parametrize(("gpu5", "word"), [(1, "accept"), (0.55, "incomplete")])
def test_the_waiver_of_a_missed_limit_covers_no_other_slow_gpu(tmp_path, gpu5, word):
    fleet(tmp_path, FLOOR | {"at_least": "360 TFLOP/s"})
    with edited(tmp_path, CASE) as result:
        result["measurements"][3]["value"] *= 0.5
        result["measurements"][5]["value"] *= gpu5
    assert decide("waive", tmp_path, verdict_of(tmp_path).findings[0].id) == 0
    assert verdict_of(tmp_path).decision == word


def test_clearing_one_file_systems_corruption_leaves_anothers(tmp_path):
    corrupt = Defect("wrong result", part="storage")
    failed(fleet(tmp_path, LAX), "storage/a", "/lustre/a is corrupt.", corrupt, days_ago=1)
    failed(tmp_path, "storage/b", "/nfs/b is corrupt.", corrupt)
    assert [decide("clear", tmp_path, "storage/b") for _ in range(2)] == [0, 1]
    assert "/lustre/a is corrupt" in verdict_of(tmp_path).reasons[0]


def test_a_parts_faults_answer_to_each_case_that_saw_one_that_still_counts(tmp_path):
    wrong, other = Defect("wrong result", ("gpu0002",), "gpu3"), "node/mem-bw-gpu0002"
    failed(fleet(tmp_path, LAX), CASE, "A product is wrong.", wrong, days_ago=2)
    failed(tmp_path, other, "A copy is wrong.", wrong, days_ago=1)
    assert decide("clear", tmp_path, CASE) == 0
    assert verdict_of(tmp_path).decision == "accept"
    failed(tmp_path, other, "A copy is wrong.", wrong)
    assert decide("clear", tmp_path, CASE) == 1


def test_a_dead_nodes_waiver_does_not_cover_its_failures_once_it_is_back(tmp_path):
    kill(fleet(tmp_path, FLOOR), "gpu0002")
    assert decide("waive", tmp_path, "gpu0002", "No power cable yet") == 0
    replan(tmp_path, dead={})
    said = for_terminal(verdict_of(tmp_path))
    assert said.startswith("Verdict: incomplete")
    assert "No longer waived: dead node of gpu0002, gpu0002 not fully tested. Reason: No p" in said


def test_a_dead_node_that_holds_up_a_wide_case_is_to_be_excluded(tmp_path):
    add_case(fleet(tmp_path, FLOOR), "mpi/allreduce-n6", names(6))
    (tmp_path / "mpi/allreduce-n6/result.json").unlink()
    kill(tmp_path, "gpu0004")
    assert decide("waive", tmp_path, "gpu0004") == 0
    assert "add gpu0004 to cluster.exclude" in verdict_of(tmp_path).shortfalls[-1]


def test_a_waiver_outlives_a_new_name_for_its_criterion(tmp_path):
    slow = {("gpu0003", "gpu5"): 0.7}
    assert decide("waive", fleet(tmp_path, FLOOR, slow=slow), "gpu0003") == 0
    assert verdict_of(fleet(tmp_path, FLOOR | {"name": "4.2"}, slow=slow)).decision == "accept"


def test_a_node_that_has_left_the_campaign_is_cleared_and_not_retested(tmp_path):
    defect = Defect("wrong result", ("gpu0009",))
    failed(fleet(tmp_path, LAX), "node/gemm-flops-gpu0009", "A product is wrong.", defect)
    said = for_terminal(verdict_of(tmp_path))
    assert ("seatrial clear" in said, "seatrial retest" in said) == (True, False)

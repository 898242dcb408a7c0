import json
from datetime import timedelta

import pytest

from seatrial.cli.main import main
from seatrial.core.attempts import Attempt, append_attempt
from seatrial.core.plan import spec_digest
from seatrial.report.plain import for_terminal
from seatrial.results import load_measurements
from tests.rigs.fleets import FLOOR, edited, fleet, verdict_of

SLOW = {("gpu0003", "gpu5"): 0.8}
CASE = "node/gemm-flops-gpu0002"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "fleet"


def code(folder):
    return main(["verdict", str(folder)])


def test_a_healthy_fleet_that_meets_its_criteria_is_accepted(folder, capsys):
    assert code(fleet(folder, FLOOR)) == 0
    assert "Verdict: accept" in capsys.readouterr().out
    assert verdict_of(folder).judgements[0].checked == 6 * 8


def test_one_gpu_below_the_floor_rejects_and_its_findings_are_joined(folder, capsys):
    assert code(fleet(folder, FLOOR, slow=SLOW)) == 1
    assert "scontrol update NodeName=gpu0003 State=DRAIN" in capsys.readouterr().out
    ((node, findings),) = verdict_of(folder).suspects.items()
    assert node == "gpu0003"
    assert [x.kind for x in findings] == ["criterion", *["outlier"] * 5]
    assert all(x.text.startswith("gpu5 rate") for x in findings)


@pytest.mark.parametrize(
    ("factor", "reject", "word"),
    [(0.87, False, "accept"), (0.8, False, "incomplete"), (0.87, True, "reject")],
)
def test_an_outlier_warns_or_stands_in_the_way_or_rejects(folder, factor, reject, word):
    lax, slow = FLOOR | {"at_least": "1 TFLOP/s"}, dict.fromkeys(SLOW, factor)
    verdict = verdict_of(fleet(folder, lax, slow=slow, outliers={"reject": reject}))
    assert (verdict.decision, list(verdict.suspects)) == (word, ["gpu0003"])
    assert bool(verdict.drain) == reject
    assert "seatrial retest campaign.yaml gpu0003 --reason" in for_terminal(verdict)


@pytest.mark.parametrize(
    ("limits", "value", "status"),
    [
        ({"at_least": "0.65 PFLOP/s"}, 650_000, "met"),
        ({"at_least": "0.65 PFLOP/s"}, 649_999.9, "not met"),
        ({"at_least": "1 TFLOPS", "at_most": "800 TFLOPS"}, 800_001, "not met"),
        ({"baseline": "700 TFLOP/s", "within": "7%"}, 651_000, "met"),
        ({"baseline": "700 TFLOP/s", "within": "7%"}, 650_999, "not met"),
        ({"baseline": "700 TFLOP/s", "within": "7%"}, 900_000, "met"),
    ],
)
def test_a_limit_is_exact(folder, limits, value, status):
    with edited(fleet(folder, {"metric": "RATE0", **limits}), CASE) as result:
        result["measurements"][0]["value"] = value
    (judgement,) = verdict_of(folder).judgements
    assert judgement.status == status
    for finding in judgement.findings:
        shown, limit = finding.text.split(" is ")[1].split(", ")
        assert not limit.endswith(shown)


def test_a_file_of_baselines_is_kept_with_the_results(folder, tmp_path):
    (path := tmp_path / "baseline.json").write_text(json.dumps({"mem-bw/rate1": 700_000}))
    fleet(folder, {"metric": "*", "baseline": str(path), "within": "10%"}, slow=SLOW)
    path.unlink()
    (judgement,) = verdict_of(folder).judgements
    assert (judgement.checked, judgement.missed) == (48, 1)
    assert "4 metrics have no baseline" in judgement.notes[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"metric": "rate"}, "The nearest metric is rate0"),
        ({"where": {"side": "8192"}}, "matches no measurement"),
        ({"case": "other*"}, "matches no measurement"),
        ({"at_least": None, "at_most": "900 TFLOP/s"}, "write at_least"),
        ({"group": "other"}, "cluster.groups has no other"),
        ({"at_least": "650 GB/s"}, "does not convert to GFLOP/s"),
    ],
)
def test_a_criterion_that_cannot_be_applied_is_an_error(folder, capsys, change, cause):
    assert code(fleet(folder, FLOOR, FLOOR | change)) == 2
    assert cause in capsys.readouterr().out


def test_conditions_choose_figures_by_value(folder):
    assert code(fleet(folder, FLOOR | {"where": {"Side": "16 KiB", "device": "*gpu"}})) == 0


@pytest.mark.parametrize(("kept", "gap"), [(7, "Not every GPU of gpu0002"), (0, "gpu0002 gave no")])
def test_a_part_without_the_figure_is_no_pass(folder, kept, gap):
    with edited(fleet(folder, FLOOR), CASE) as result:
        del result["measurements"][kept:]
    verdict = verdict_of(folder)
    assert verdict.decision == "incomplete"
    assert gap in verdict.shortfalls[0]


def test_what_was_not_judged_is_incomplete(folder):
    assert "no criteria" in verdict_of(fleet(folder)).shortfalls[0]
    smoke = verdict_of(fleet(folder, FLOOR, scale="smoke"))
    assert for_terminal(smoke).startswith("Verdict: incomplete. The set-up works.")
    with edited(fleet(folder, FLOOR), "node/mem-bw-gpu0001") as result:
        result |= {"status": "not run", "reason": "No tool.", "measurements": []}
    assert verdict_of(folder).shortfalls == ["1 case could not be run."]


def test_the_one_node_with_another_driver_or_a_gpu_less_is_named(folder):
    with edited(fleet(folder, FLOOR), "inventory/gpu0004") as result:
        result["details"]["gpus"] = [
            gpu | {"driver": "0.9"} for gpu in result["details"]["gpus"][1:]
        ]
    assert [x.text for x in verdict_of(folder).suspects["gpu0004"]] == [
        "GPUs: 7 × made-up GPU, while 5 other nodes have 8 × made-up GPU",
        "GPU driver: 0.9, while 5 other nodes have 1.0",
    ]


def test_a_damaged_result_is_named_with_its_line(folder, capsys):
    path = fleet(folder, FLOOR) / CASE / "result.json"
    path.write_text("\n".join(path.read_text().splitlines()[:30]))
    assert code(folder) == 2
    assert f"{path} is not a valid result file" in (said := capsys.readouterr().out)
    assert "line 30" in said
    with pytest.raises(Exception, match="line 30"):
        load_measurements(folder)


def test_a_newer_format_is_refused_and_is_no_verdict(folder, capsys):
    with edited(fleet(folder, FLOOR), CASE) as result:
        result["format"] = 2
    assert code(folder) == 3
    assert "Upgrade Seatrial" in capsys.readouterr().err


def test_the_results_load_as_a_data_frame(folder):
    frame = load_measurements(str(fleet(folder, slow=SLOW)))
    stored = json.loads((folder / CASE / "result.json").read_text())["measurements"]
    assert len(frame) == 6 * 8 * 5
    assert list(frame[frame.case == "gemm-flops-gpu0002"].value) == [m["value"] for m in stored]
    assert frame.groupby(["node", "part"]).value.mean().idxmin() == ("gpu0003", "gpu5")
    assert frame.conditions[0]["side"] == 16384


def test_a_node_with_fewer_adapters_than_its_like_is_no_pass(folder):
    fleet(folder, FLOOR)
    for number in range(1, 7):
        with edited(folder, f"node/gemm-flops-gpu{number:04}") as result:
            for m in result["measurements"]:
                m["part"] = m["part"].replace("gpu", "mlx5_")
            del result["measurements"][5 if number == 2 else 8 :]
    assert "gpu0002 gave fewer such measurements" in verdict_of(folder).shortfalls[0]


def test_a_baseline_that_nothing_measured_is_no_pass(folder, tmp_path):
    listed = {"mem-bw/rate1": 700_000, "mem-bw/return_code": 0, "nccl-bw/allreduce_8_busbw": 1}
    (path := tmp_path / "baseline.json").write_text(json.dumps(listed))
    criterion = {"metric": "*", "baseline": str(path), "within": "10%"}
    assert "1 metric that no case gave" in verdict_of(fleet(folder, criterion)).shortfalls[0]
    assert code(fleet(folder, criterion | {"benchmark": "mem-bw"})) == 0


def test_results_do_not_answer_a_file_that_asks_for_other_work(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fleet(tmp_path / "results/default", FLOOR)
    campaign = {"scale": "full", "node": {"benchmarks": "all"}, "accept": [FLOOR]}
    (tmp_path / "campaign.yaml").write_text(json.dumps(campaign))
    assert main(["verdict"]) == 2
    assert "has changed in more than its criteria" in capsys.readouterr().out


@pytest.mark.parametrize(("memory_gib", "suspects"), [(2047, []), (2048 - 64, ["gpu0004"])])
def test_a_missing_module_of_memory_is_named_and_a_gibibyte_is_not(folder, memory_gib, suspects):
    with edited(fleet(folder, FLOOR), "inventory/gpu0004") as result:
        result["details"]["memory_gib"] = memory_gib
    assert list(verdict_of(folder).suspects) == suspects


def test_damage_to_the_record_of_a_fault_or_to_an_inventory_is_no_verdict(folder, capsys):
    path = fleet(folder, FLOOR) / CASE / "attempts.jsonl"
    path.write_text('{"status":"failed","defect":{"kind":"wrong result","no')
    assert (code(folder), f"{path}, line 1" in capsys.readouterr().err) == (3, True)
    path.unlink()
    with edited(folder, "inventory/gpu0004") as result:
        del result["details"]["gpus"]
    assert (code(folder), "gpu0004/result.json" in capsys.readouterr().err) == (3, True)


@pytest.mark.parametrize(("cut_short", "decision"), [(True, "accept"), (False, "incomplete")])
def test_a_failed_rerun_qualifies_the_result_that_it_left(tmp_path, cut_short, decision):
    fleet(tmp_path, FLOOR)
    case = verdict_of(tmp_path).results.cases[-1]
    failure = {"status": "failed", "cause": "It crashed.", "cut_short": cut_short}
    later = case.result.provenance.started + timedelta(hours=1)
    attempt = Attempt(started=later, hosts=(), spec=spec_digest(case.spec), **failure)
    append_attempt(tmp_path / case.spec.folder, attempt)
    verdict = verdict_of(tmp_path)
    assert verdict.decision == decision
    assert any(case.spec.folder in line for line in (*verdict.shortfalls, *verdict.warnings))

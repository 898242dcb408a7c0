import pytest

from seatrial.analysis.campaign import load_results
from seatrial.analysis.confirmation import suspected
from seatrial.cli import decisions, status
from seatrial.core.attempts import Attempt
from seatrial.core.burn_in import PROGRESS, Errors, Latest, Loss, Progress
from seatrial.core.burn_in_metrics import metrics
from seatrial.core.execution.running import Running
from seatrial.core.faults import wrong_result
from seatrial.core.health import FAILED, HealthWarning
from seatrial.core.result import now
from seatrial.report.summary import summarize
from tests.rigs.burn_ins import HOUR, MadeUp, at
from tests.rigs.fleets import verdict_of

FLEET = {"against": "fleet", "within": "10%"}
SHARE = {"benchmark": "burn_in", "metric": "products_share", "at_least": "70%"}


@pytest.fixture
def made(tmp_path):
    return MadeUp(tmp_path / "results", scatter=0.001)


def kinds(verdict):
    return sorted((finding.node, finding.kind) for finding in verdict.findings)


def decide(verdict, entry, findings=None, **more):
    chosen = verdict.findings if findings is None else findings
    decisions.decide(verdict, chosen, entry=entry, reason="agreed", **more)


def test_a_sound_burn_in_alone_is_accepted_with_its_hours(made):
    verdict = verdict_of(made.run(4).planned(FLEET, SHARE))
    assert (verdict.decision, verdict.findings, verdict.warnings) == ("accept", [], [])
    assert "The burn-in kept 4 nodes under load for 4 h." in summarize(verdict).explanation
    assert summarize(verdict).counts["good"] == 4
    assert all(not case.details for case in verdict.results.cases)


def test_one_in_progress_is_incomplete_and_no_node_is_short_yet(made):
    made.run(1)
    for _ in range(3):
        made.plan_segment()
    verdict = verdict_of(made.planned(FLEET))
    assert (verdict.decision, verdict.findings, len(verdict.gaps)) == ("incomplete", [], 1)
    assert "1 of 4 segments done, and each node 1 h under load of 4 h." in verdict.shortfalls[1]
    assert summarize(verdict).counts["untested"] == 4


def test_seconds_of_load_do_not_meet_a_limit_against_the_fleet(made):
    made.asked_s = 20
    made.scale("products", 0.7, ["n1"])
    assert verdict_of(made.run(1, 20).planned(FLEET)).judgements[0].status == "not judged"


def test_a_slow_hot_gpu_is_named_with_the_time_across_a_pause(made):
    made.scale("products", 0.75, ["n2"], "gpu1", begin_s=7.5 * HOUR)
    made.scale("temperature", 1.2, ["n2"], "gpu1", begin_s=7.5 * HOUR)
    verdict = verdict_of(made.run(2, pause_s=2.5 * HOUR).run(2).planned(SHARE))
    slow, hot = verdict.findings
    assert (slow.node, slow.part, slow.remedy) == ("n2", "gpu1", "check cooling and power")
    assert slow.text == (
        "matrix products on gpu1 ran 25% slower than the fleet's 600 TFLOP/s, since "
        "2026-03-02 07:30:00 UTC"
    )
    assert hot.text == "gpu1 ran 14 °C hotter than the fleet's 70 °C, since 2026-03-02 07:30:00 UTC"
    assert verdict.decision == "incomplete"
    rejected = verdict_of(made.planned(FLEET))
    assert (kinds(rejected), rejected.drain) == ([("n2", "criterion"), ("n2", "health")], {"n2"})


def test_a_waiver_holds_over_later_segments_until_the_fault_grows_serious(made):
    made.scale("memory", 0.9, ["n3"], begin_s=HOUR)
    made.scale("memory", 0.5, ["n3"], begin_s=5 * HOUR)
    made.asked_s = 3 * HOUR
    decide(verdict_of(made.run(3).planned(SHARE)), "waive")
    later = verdict_of(made.run(1).planned(SHARE))
    assert (later.decision, later.findings, len(later.waived)) == ("accept", [], 1)
    (worse,) = verdict_of(made.run(8).planned(SHARE)).findings
    assert worse.is_serious


def test_a_node_that_recovered_is_named_with_both_times(made):
    made.scale("products", 0.6, ["n1"], begin_s=HOUR, end_s=2.5 * HOUR)
    (finding,) = verdict_of(made.run(4, pause_s=0).planned()).findings
    assert "from 2026-03-02 01:00:00 UTC to 2026-03-02 02:30:00 UTC" in finding.text
    assert (finding.parts, finding.is_serious) == (("gpu0", "gpu1"), True)


@pytest.mark.parametrize(
    ("load", "decision"),
    [("products", "incomplete"), ("collectives", "incomplete"), ("storage_read", "accept")],
)
def test_a_fall_of_the_whole_fleet_is_said_and_blames_no_node(made, load, decision):
    made.scale(load, 0.5, begin_s=2 * HOUR)
    verdict = verdict_of(made.run(4, pause_s=0).planned(FLEET))
    (finding,) = verdict.findings
    assert (verdict.decision, verdict.suspects) == (decision, {})
    assert "ran 50% slower" in finding.text
    assert "since 2026-03-02 02:00:00 UTC" in finding.text


def test_a_rise_of_the_whole_fleet_is_only_a_warning(made):
    made.scale("products", 1.5, begin_s=2 * HOUR)
    verdict = verdict_of(made.run(4).planned(FLEET))
    assert (verdict.decision, verdict.findings, len(verdict.warnings)) == ("accept", [], 1)


@pytest.mark.parametrize("gpus", [0, 8])
def test_one_node_alone_is_compared_with_its_own_past(tmp_path, gpus):
    made = MadeUp(tmp_path, 1, gpus=gpus, scatter=0.001)
    made.scale("products", 0.7, begin_s=3 * HOUR)
    (finding,) = verdict_of(made.run(4, pause_s=0).planned()).findings
    assert (finding.node, finding.is_serious) == ("n1", True)
    assert "30% slower than its earlier 60" in finding.text
    assert finding.text.endswith("since 2026-03-02 03:00:00 UTC")


def test_a_rack_whose_nodes_are_all_slow_is_one_finding(tmp_path):
    made = MadeUp(tmp_path, 9)
    made.scale("products", 0.7, ["n1", "n2", "n3"], begin_s=HOUR)
    verdict = verdict_of(made.run(4).planned(racks={"r1": ("n1", "n2", "n3")}))
    assert [(x.kind, x.node, x.is_serious) for x in verdict.findings] == [("rack", "", True)]


def test_a_death_and_the_lost_hours_stand_until_they_are_waived(made):
    made.deaths["n4"] = 1.5 * HOUR
    made.run(2, pause_s=0).plan_segment(2 * HOUR)
    early = verdict_of(made.planned(FLEET))
    assert kinds(early) == [("n4", "dead node"), ("n4", "short burn-in")]
    made.cases.pop()
    verdict = verdict_of(made.run(2).planned(FLEET))
    dead, short = verdict.findings
    assert (verdict.decision, verdict.drain) == ("incomplete", set())
    assert "lost under load at 2026-03-02 01:30:00 UTC" in dead.text
    assert "under load for 1.5 h, which is 2.5 h short of the 4 h asked" in short.text
    decide(early, "waive")
    assert verdict_of(made.folder).decision == "accept"


@pytest.mark.parametrize(("speed", "expected"), [(1, []), (0.7, [("n4", "criterion")])])
def test_a_repaired_node_starts_from_zero_and_is_held_to_the_fleets_rate(made, speed, expected):
    made.deaths["n4"] = 1.5 * HOUR
    decide(verdict_of(made.run(4).planned(FLEET)), "retest", nodes=["n4"])
    made.cases = [case.model_copy(update={"not_counted": ("n4",)}) for case in made.cases]
    made.deaths.clear()
    made.scale("products", speed)
    made.scale("collectives", 0.3)  # They cross no fabric now, and compare with nothing.
    assert ("n4", "short burn-in") in kinds(verdict_of(made.run(1, nodes=["n4"]).planned(FLEET)))
    assert kinds(verdict_of(made.run(3, nodes=["n4"]).planned(FLEET))) == expected


def test_a_node_that_never_ran_its_loads_alone_does_not_meet_a_limit_on_the_share(made):
    made.deaths["n4"] = HOUR / 2
    (judgement,) = verdict_of(made.run(4).planned(SHARE)).judgements
    assert (judgement.status, judgement.gap) == ("not judged", "n4 gave no such measurement.")


def test_errors_are_one_finding_with_their_times_and_are_not_said_twice(made):
    warning = HealthWarning(
        node="n1", part="gpu0", text="counted 3", remedy="watch", check="nvlink-errors"
    )
    for hour, count in ((0, 0), (1, 3), (2, 0), (3, 40)):
        time = at((hour + 0.5) * HOUR)
        errors = Errors(
            node="n1", part="gpu0", counter="CRC errors", count=count, first=time, last=time
        )
        made.run(errors=[errors] if count else [], health=[warning] if count else [])
    (finding,) = verdict_of(made.planned()).findings
    assert finding.text == (
        "gpu0 counted 43 CRC errors from 2026-03-02 01:30:00 UTC to 2026-03-02 03:30:00 UTC, "
        "in 2 segments, rising from 3 to 40 a segment"
    )


@pytest.mark.parametrize("is_fault", [False, True])
def test_an_xid_is_not_also_listed_as_a_counter_that_rose(made, is_fault):
    def rose(counter):
        return Errors(node="n1", part="gpu0", counter=counter, count=1, first=at(9), last=at(9))

    text = "gpu0 (0000:61:00.0) reported Xid 119: a timeout."
    xid = HealthWarning(
        node="n1", part="gpu0", text=text, remedy="reset", check="xid", is_fault=is_fault
    )
    made.run(errors=[rose("Xid 119 events"), rose("Xid 11 events")], health=[xid])
    said = " ".join(x.text for x in verdict_of(made.run(3).planned()).findings)
    assert (said.count("Xid 119"), said.count("Xid 11 events")) == (1, 1)


def test_a_lasting_fault_that_names_no_node_is_one_finding_and_is_cleared_as_one(made):
    for cause in ("hung", "failed. No space is left", "failed. Input/output error"):
        stalled = HealthWarning(
            node="", part="storage", text=cause, remedy="check the set-up", is_fault=True,
            check=FAILED,
        )  # fmt: skip
        made.run(health=[wrong_result(made.nodes, "A sum was wrong."), stalled])
    verdict = verdict_of(made.run().planned(FLEET))
    assert kinds(verdict) == [("", "health"), ("", "wrong result")]
    assert all("It was seen 3 times" in x.text for x in verdict.findings)
    decide(verdict, "clear")
    assert verdict_of(made.folder).decision == "accept"


def test_a_criterion_can_name_each_share_and_repeats_no_segment(made):
    made.scale("products", 0.5, ["n1"], begin_s=2.5 * HOUR)  # as slow alone as beside the others
    folder = made.run(4).planned({"metric": "*_share", "at_least": "32%"})
    verdict = verdict_of(folder)
    shares = {x.metric: x.values for x in verdict.results.series if x.unit == "%"}
    assert shares["products_share"] == pytest.approx([80] * 8, rel=0.01)
    assert shares["collectives_share"] == pytest.approx([100 / 3], rel=0.01)
    missed = verdict.judgements[0].findings
    assert (len(missed), {x.evidence.name for x in missed}) == (4, {"memory_share"})
    assert suspected(load_results(folder)).cases == {}
    declared = {(x.name, x.unit, x.better) for x in metrics(made.cases[0].spec)}
    assert {(x.metric, x.unit, x.better) for x in verdict.results.with_sensors} <= declared


def test_status_shows_the_running_segment_in_a_few_lines(made, capsys):
    made.asked_s, made.deaths["n4"] = 100 * HOUR, 1.5 * HOUR
    made.run(2, pause_s=0)
    spec, *_ = [made.plan_segment() for _ in range(98)]
    folder = made.planned() / spec.folder
    attempt = Attempt(
        spec="", status="failed", cause="", hosts=spec.nodes, started=now(), finished=now()
    )
    (folder / ".running").mkdir(parents=True)
    marker = Running(attempt=attempt, host="another", pid=1, slurm_job=None)
    (folder / ".running/attempt.json").write_text(marker.text())
    progress = Progress(
        updated=now(), stage="together", asked_s=HOUR, done_s=900, under_load=2,
        lost={"n3": Loss(time=at(2.1 * HOUR), cause="")}, absent={"n4": ""},
        latest={"products": Latest(least=400, median=590, most=610)},
    )  # fmt: skip
    (folder / PROGRESS).write_text(progress.text())
    status.main([str(made.folder)])
    said = capsys.readouterr().out
    assert "2 done, 1 running, 0 failed, 97 waiting" in said
    assert said[said.index("Burn-in: ") :].splitlines() == [
        "Burn-in: 2 of 100 segments done, and each node 1.5 h to 2 h under load of 100 h.",
        "  segment-0003 has run for 15 min of 1 h, with 2 nodes under load, and without n4.",
        "    matrix products: 590 TFLOP/s (400 to 610)",
        "  n4 was lost at 2026-03-02 01:30:00 UTC.",
        "  n3 was lost at 2026-03-02 02:06:00 UTC.",
        "  Short of their hours, with no segment planned to make them up: n4.",
    ]
    (folder / PROGRESS).write_text(progress.model_copy(update={"updated": at(0)}).text())
    status.main([str(made.folder)])
    output = capsys.readouterr().out
    assert "has run for" not in output
    assert "last read on made-up GPU" in output

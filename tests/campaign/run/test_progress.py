"""What a run and `status` count, and the time that they give, on made-up nodes."""

import json
import re
from datetime import timedelta
from types import SimpleNamespace

import pytest

from seatrial.campaign.elapsed import elapsed
from seatrial.campaign.run import activity, progress
from seatrial.campaign.run.job_queue import name_ending
from seatrial.campaign.run.progress import MOST_FOLDERS_A_LOOK, Progress
from seatrial.campaign.run.schedule import SCHEDULE, Job, stored_schedule
from seatrial.campaign.run.time_left import rounded
from seatrial.cli import plan, progress_text, status
from seatrial.core.attempts import Attempt, append_attempt, read_attempts
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.running import mark_running
from seatrial.core.execution.slurm_jobs import Job as SlurmJob
from seatrial.core.files import write_whole
from seatrial.core.plan import RESULT, spec_digest
from seatrial.core.result import now
from tests.rigs import campaigns
from tests.rigs.site import storage, training

COMMANDS = {"commands": [{"name": x, "run": "true", "expected_time": "100 s"} for x in "ab"]}
WITH_STEPS = storage(training(), data_dir="dataset") | {
    "node": campaigns.commands(a="true"),
    "accept": [{"metric": "rate", "at_least": "2 MB/s"}],
}
A1, B1, A2 = "commands/a-n1", "commands/b-n1", "commands/a-n2"
BATCH = "batches/n1"


def begin(cluster, campaign):
    run_plan = cluster.start(campaign)
    cluster.driver.begin({run_plan.output(name) for name in run_plan.cases})
    return following(cluster, cluster.driver.schedule)


def following(cluster, schedule):
    found = Progress(cluster.folder, cluster.driver.run_plan.tally())
    found.expect(schedule, {})
    return found


def with_a_batch(cluster, *rounds):
    """As SLURM would get the commands. Rounds default to those of n1, one after the other."""
    begin(cluster, COMMANDS)
    rounds = rounds or ([A1], [B1])
    batched = {name for each in rounds for name in each}
    timed = tuple(dict.fromkeys(each, 100.0) for each in rounds)
    jobs = [job for job in cluster.driver.schedule.jobs if job.name not in batched]
    jobs.append(Job(name=BATCH, holds="node", owner="n1", start_s=3, rounds=timed))
    schedule = cluster.driver.schedule.model_copy(update={"jobs": jobs, "uses_slurm": True})
    write_whole(cluster.folder / SCHEDULE, json.dumps(schedule.model_dump(warnings=False)))
    return following(cluster, schedule)


def attempt(cluster, name, **more):
    spec = cluster.driver.run_plan.case(name).spec
    return Attempt(started=now(), hosts=spec.nodes, spec=spec_digest(spec), status="failed", **more)


def fail(cluster, name, **more):
    append_attempt(cluster.folder / name, attempt(cluster, name, cause="It broke.", **more))


def in_queue(job, state, number="7", reason=""):
    return SlurmJob(number, f"seatrial-1_2-3-{name_ending(job)}", state, reason)


@pytest.fixture
def outside(cluster, monkeypatch, capsys):
    """`seatrial status`, with the driver and the SLURM jobs that a test sets."""
    seen = SimpleNamespace(driver="process 1 on head", jobs=[])

    def unfinished(_):
        if seen.jobs is None:
            raise SeatrialError("squeue is not installed.")
        return seen.jobs

    def printed(*flags):
        status.main([str(cluster.folder), *flags])
        return capsys.readouterr().out

    monkeypatch.setattr(activity.orphans, "driver_of", lambda _: seen.driver)
    monkeypatch.setattr(activity.slurm_jobs, "unfinished", unfinished)
    seen.text, seen.json = printed, lambda: json.loads(printed("--json"))
    seen.states = lambda *names: [
        next(x["state"] for x in seen.json()["cases"] if x["case"] == name) for name in names
    ]
    return seen


def test_plan_run_and_status_give_the_same_counts(cluster, outside, monkeypatch, capsys):
    def planned():
        plan.main(["campaign.yaml", "--json"])
        return json.loads(capsys.readouterr().out)["counts"]

    monkeypatch.setattr(plan, "site_of", lambda *_: cluster.site(WITH_STEPS))
    (cluster.site(WITH_STEPS).folder.parents[1] / "campaign.yaml").touch()
    outside.driver = ""
    # Four inventories, four commands and a training run, which has two preparing steps.
    fresh = {"total": 11, "in_report": 9, "preparing_steps": 2, "later_readings": 0}
    fresh |= {"done": 0, "running": 0, "failed": 0, "waiting": 11}
    assert planned() == begin(cluster, WITH_STEPS).tally.as_json() == fresh
    assert outside.json()["counts"] == fresh

    cluster.run(WITH_STEPS)
    cluster.suspect("node/command-a-n2")
    second, third = cluster.driver.run_plan.readings.pending
    cluster.driver.begin_readings({cluster.driver.run_plan.output(x) for x in (second, third)})
    cluster.measure(second)
    fail(cluster, third)
    later = fresh | {"total": 13, "later_readings": 2, "done": 12, "failed": 1, "waiting": 0}
    assert planned() == cluster.start(WITH_STEPS).tally().as_json() == later
    assert outside.json()["counts"] == later
    assert "9 that the report counts, 2 preparing steps and 2 later readings" in outside.text()


def test_the_time_left_starts_as_the_plans_and_falls_as_cases_run(cluster, outside):
    run = begin(cluster, COMMANDS)
    planned = elapsed(cluster.driver.run_plan, 1)
    outside.driver = ""
    assert outside.json()["time_left_s"] == pytest.approx(planned.elapsed_s)
    first_s = run.time_left(0).seconds
    assert first_s == pytest.approx(planned.elapsed_s - planned.driver_s / 2)
    (job,) = (x for x in run.schedule.jobs if x.name == A1)
    run.job_started(A1, 0, is_local=True)
    assert run.time_left(40).seconds == pytest.approx(first_s - job.start_s - 40)
    assert str(run.time_left(110)).startswith("about ")
    assert (str(late := run.time_left(900))[:9], late.late) == ("at least ", (A1,))
    assert late.seconds == pytest.approx(first_s - job.expected_s)


def test_the_time_left_leaves_out_what_a_failure_holds_back(cluster):
    run = begin(cluster, WITH_STEPS)
    storage_jobs = [job for job in run.schedule.jobs if job.name.startswith("storage/")]
    before_s, first = run.time_left(0).seconds, storage_jobs[0].name
    fail(cluster, first)
    run.job_ended(first, has_failed=True)
    assert set(run.tally.held_back().values()) == {first}
    assert before_s - run.time_left(0).seconds == pytest.approx(
        sum(job.expected_s for job in storage_jobs)
    )
    assert run.time_left(0).in_full.endswith(" or later readings of suspects")


def finish(run, cluster, name, took_s):
    begun = attempt(cluster, name)
    ended = {"status": "measured", "finished": begun.started + timedelta(seconds=took_s)}
    append_attempt(cluster.folder / name, begun.model_copy(update=ended))
    run.job_ended(name, has_failed=False)


def test_the_time_left_follows_the_pace_of_each_family(cluster, outside):
    run = begin(cluster, COMMANDS)
    jobs = {job.name: job for job in run.schedule.jobs}
    before_s, planned_s = run.time_left(0).seconds, jobs[A1].rounds[0][A1]
    for node, took_s in (("n1", 400), ("n2", 10), ("n3", 9000)):
        finish(run, cluster, f"commands/a-{node}", took_s)
    # The last `a` counts as their median, and every `b` as planned.
    after_s = before_s - 3 * jobs[A1].expected_s + 400 - planned_s
    assert run.time_left(0).seconds == pytest.approx(after_s)
    assert outside.json()["time_left_s"] == pytest.approx(after_s)
    run.job_started("commands/a-n4", 0, is_local=True)
    assert (run.time_left(800).late, run.time_left(900).late) == ((), ("commands/a-n4",))


@pytest.mark.parametrize(
    ("campaign", "family"),
    [
        ({"commands": [{"name": "a", "run": "true"}]}, "commands/a"),
        ({"node": campaigns.commands(a="true")}, "node/command-a"),
    ],
)
def test_a_command_of_unknown_duration_counts_once_it_has_run_somewhere(cluster, campaign, family):
    run = begin(cluster, campaign)
    run.job_started(f"{family}-n1", 0, is_local=True)
    left = run.time_left(6 * 3600)
    assert re.match(r"at least \d+ s, not counting commands of unknown duration", left.in_full)
    assert not left.late
    finish(run, cluster, f"{family}-n1", 3600)
    assert str(run.time_left(0)) == "about 3 h"


def test_a_burn_in_gives_its_hours_while_a_segment_runs(cluster):
    run = begin(cluster, {"scale": "full", "burn_in": {"duration": "10 h", "segment": "5 h"}})
    first, _ = (job.name for job in run.schedule.jobs if job.holds == "segment")
    assert progress_text.burn_in(run, run.time_left(0)) == ""
    run.job_started(first, 0, is_local=True)
    said = progress_text.burn_in(run, run.time_left(4 * 3600))
    assert re.fullmatch(r"Burn-in: about 6(\.\d)? h left of this run's 10(\.\d)? h\.", said)


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "5 s"), (43, "45 s"), (100, "90 s"), (430, "7 min"), (9000, "2.5 h")]
)
def test_an_estimate_is_rounded(seconds, text):
    assert rounded(seconds) == text


def test_a_case_that_failed_in_an_earlier_run_waits_again(cluster, outside):
    begin(cluster, COMMANDS)
    fail(cluster, A1)
    run = begin(cluster, COMMANDS)
    assert [run.tally.states[A1]] == outside.states(A1) == ["waiting"]
    run.job_started(A1, 0, is_local=True)
    assert (run.end(), run.tally.states[A1]) == ([], "waiting")
    outside.driver = ""
    assert outside.states(A1) == ["failed"]


def test_a_forced_case_counts_although_it_has_a_result(cluster, outside):
    cluster.run(COMMANDS)
    run_plan = cluster.start(COMMANDS)
    cluster.driver.begin({run_plan.output(A1)})
    assert [job.name for job in stored_schedule(cluster.folder).jobs] == [A1]
    assert outside.states(A1, B1) == ["waiting", "done"]


def test_the_cases_of_a_batch_end_one_by_one_and_each_once(cluster):
    run = with_a_batch(cluster)
    run.job_started(BATCH, 0, is_local=False)
    assert run.look({BATCH: in_queue(BATCH, "PENDING")}, 1) == []
    assert not run.tally.counts["running"]
    queue = {BATCH: in_queue(BATCH, "RUNNING")}
    assert (run.look(queue, 2), run.running_since_s) == ([], {A1: 2})
    fail(cluster, A1)
    (ending,) = run.look(queue, 3)
    assert (ending.name, ending.state, ending.attempt.cause) == (A1, "failed", "It broke.")
    assert run.running_since_s == {B1: 3}
    cluster.measure(B1)
    assert [(x.name, x.state) for x in run.job_ended(BATCH, has_failed=True)] == [(B1, "done")]
    assert run.tally.line() == "1 done, 0 running, 1 failed, 10 waiting"


def test_a_batch_that_is_submitted_again_repeats_what_it_had_lost(cluster):
    run = with_a_batch(cluster)
    run.job_started(BATCH, 0, is_local=False)
    fail(cluster, A1, cut_short=True)
    assert [x.state for x in run.look({BATCH: in_queue(BATCH, "RUNNING")}, 1)] == ["failed"]
    assert run.look({BATCH: in_queue(BATCH, "PENDING", "8")}, 2) == []
    assert (run.tally.states[A1], run.running_since_s) == ("waiting", {})
    assert run.look(again := {BATCH: in_queue(BATCH, "RUNNING", "8")}, 3) == []
    cluster.measure(A1)
    assert [(x.name, x.state) for x in run.look(again, 4)] == [(A1, "done")]


def test_a_look_reads_few_folders_and_comes_to_each_in_turn(cluster, monkeypatch):
    cluster.nodes = tuple(f"n{x}" for x in range(1, 3 * MOST_FOLDERS_A_LOOK + 1))
    run = with_a_batch(cluster, names := [f"commands/a-{node}" for node in cluster.nodes])
    run.job_started(BATCH, 0, is_local=True)
    read = []
    monkeypatch.setattr(progress, "read_attempts", lambda x: read.append(x) or read_attempts(x))
    for number in (1, 2, 3):
        run.look({}, number)
        assert len(set(read)) == len(read) == number * MOST_FOLDERS_A_LOOK
    for name in names:
        fail(cluster, name)
    assert [len(run.look({}, 4)) for _ in range(4)] == [MOST_FOLDERS_A_LOOK] * 3 + [0]


def test_a_look_reads_one_folder_while_the_storage_is_measured(cluster, monkeypatch):
    schedule = begin(cluster, WITH_STEPS).schedule
    *_, storage_job = (x.name for x in schedule.jobs if x.name.startswith("storage/"))
    commands = {x.name: 1.0 for x in schedule.jobs if x.name.startswith("node/")}
    batch = Job(name=BATCH, holds="rounds", start_s=3, rounds=(commands,))
    run = following(cluster, schedule.model_copy(update={"jobs": (*schedule.jobs, batch)}))
    read = []
    monkeypatch.setattr(progress, "read_attempts", lambda x: read.append(x) or [])
    for job in (BATCH, storage_job):
        run.job_started(job, 0, is_local=True)
    run.look({}, 1)
    assert len(read) == 1
    run.job_ended(storage_job, has_failed=False)
    run.look({}, 2)
    assert len(read) == 1 + len(commands) == 5


def test_status_takes_slurms_word_for_a_job_whose_files_say_nothing(cluster, outside):
    with_a_batch(cluster)
    outside.jobs = [in_queue(BATCH, "RUNNING"), in_queue(A2, "PENDING", "8", "Priority")]
    assert outside.states(A1, B1, A2) == ["running", "waiting", "waiting"]
    assert "1 job waits in SLURM's queue (Priority)." in outside.text()
    assert outside.json()["slurm_jobs"] == {"running": 1, "queued": 1}
    cluster.measure(A1)
    outside.driver = ""  # The jobs of a driver that was killed go on.
    assert outside.states(A1, B1) == ["done", "running"]


def test_status_names_the_jobs_that_only_check_the_nodes(cluster, outside):
    cluster.run(COMMANDS)
    cluster.start(COMMANDS)
    outside.jobs = [in_queue(f"The preflight of {x}", "RUNNING", x) for x in cluster.nodes]
    assert (
        "4 SLURM jobs are checking the nodes' health.\nA run is in its preflight" in outside.text()
    )
    assert outside.json()["time_left_s"] is None


def test_status_trusts_a_marker_only_while_its_job_may_be_alive(cluster, outside, monkeypatch):
    with_a_batch(cluster)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    begun = attempt(cluster, A2).model_copy(update={"started": now() - timedelta(hours=1)})
    mark_running(cluster.folder / A2 / RESULT, begun)
    outside.jobs = [in_queue(A2, "RUNNING")]
    assert f"Running far longer than expected: {A2}." in outside.text()
    assert outside.json()["time_left_is_lower_bound"]
    outside.jobs = None
    assert outside.states(A2) == ["running"]
    assert "SLURM did not answer" in outside.text()
    outside.jobs, outside.driver = [], ""
    assert outside.states(A2) == ["failed"]


def test_status_gives_no_time_for_cases_that_the_last_run_did_not_plan(cluster, outside):
    cluster.run(COMMANDS)
    outside.driver = ""
    assert outside.json()["time_left_s"] == 0
    cluster.run(COMMANDS)
    (cluster.folder / A1 / RESULT).unlink()
    assert outside.json()["time_left_s"] is None
    assert "`seatrial plan` estimates the time" in outside.text()

"""What `seatrial run` shows, given Snakemake's log records and no job."""

import logging
import os
import shutil
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from seatrial.campaign.elapsed import schedule_of
from seatrial.campaign.run.adapter.logger import LogHandler
from seatrial.cli import display as display_module
from seatrial.cli import drive, progress_text
from seatrial.cli.display import RunDisplay
from seatrial.cli.screen import Screen
from seatrial.core.attempts import Attempt, append_attempt
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.slurm_jobs import Job
from seatrial.core.files import write_whole
from seatrial.core.result import now
from tests.rigs.campaigns import planned
from tests.rigs.site import CHECKOUT, NODE, storage, training
from tests.rigs.waiting import until

RESULTS = CHECKOUT / "tests/releases/format-1/results/stored"
COMMAND, CASE = {"commands": [{"name": "a", "run": "true"}]}, f"commands/a-{NODE}"


class Run:
    def __init__(self, descriptor, *, is_verbose=False):
        self.display = RunDisplay(Screen(descriptor, "utf-8"), is_verbose=is_verbose)
        self.handler = type("Handler", (LogHandler,), {"display": self.display})(None, None)

    def log(self, text="", level=logging.INFO, **more):
        self.handler.handle(logging.makeLogRecord({"msg": text, "levelno": level, **more}))

    def begin(self, run_plan):
        self.log(event="workflow_started")
        self.display.logs_to(Path("snakemake.log"))
        self.display.begin(run_plan, schedule_of(run_plan, 1))

    def start(self, log):
        self.log(event="job_info", jobid=1, log=[str(log)], local=True)

    def fail(self, log):
        self.start(log)
        self.log("RuleException:\nCalledProcessError in file x", logging.ERROR)
        self.log("Error in rule x", logging.ERROR, event="job_error", jobid=1)

    def close(self, *, has_failed=False):
        self.handler.close()
        self.display.close(has_failed=has_failed)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.txt"


@pytest.fixture
def run(out):
    with out.open("w") as file:
        yield Run(file.fileno())


def record(folder, status="measured", took_s=1, **more):
    folder.mkdir(parents=True)
    times = {"started": (started := now()), "finished": started + timedelta(seconds=took_s)}
    append_attempt(folder, Attempt(hosts=(NODE,), spec="", status=status, **times, **more))


def test_the_default_campaign_prints_under_60_lines(site, run, out):
    """Its own cases, and then the figures and the verdict of a real run with all of its suites."""
    with planned(site, yaml.safe_load((CHECKOUT / "config/config.yaml").read_text())) as run_plan:
        run.begin(run_plan)
        for name in run_plan.cases:
            run.start(run_plan.folder / name / "job.log")
            record(run_plan.folder / name)
            run.log("Finished jobid: 1", event="job_finished", job_id=1)
            run.log("1 of 30 steps done", event="progress")
        run.display.finish(shutil.copytree(RESULTS, site.folder / "real"), lambda: True)
        run.close()
    lines = (text := out.read_text()).splitlines()
    measured = [name for name, case in run_plan.cases.items() if not case.prepares]
    assert [x.split("Done: ")[1].split(",")[0] for x in lines if "Done: " in x] == measured
    assert text.index("Main figures:") < text.index("Verdict: ") < text.index("Next step: ")
    # These results have fewer notes and warnings than a busy machine's may have.
    assert len(lines) + 12 < 60


@pytest.mark.parametrize(
    ("status", "took_s", "is_shown"),
    [("measured", 59, False), ("measured", 60, True), ("not run", 1, True), ("failed", 1, True)],
)
def test_a_preparing_step_gets_a_line_unless_it_succeeds_quickly(
    site, run, out, status, took_s, is_shown
):
    with planned(site, storage(training())) as run_plan:
        run.begin(run_plan)
        name = next(name for name, case in run_plan.cases.items() if case.prepares)
        run.start(run_plan.folder / name / "job.log")
        record(run_plan.folder / name, status, took_s)
        run.log(event="job_finished", job_id=1)
        run.close()
    assert (run_plan.plan.shown(name) in out.read_text()) == is_shown


def test_a_report_that_cannot_be_written_does_not_cost_the_verdict(tmp_path, run, out):
    folder = shutil.copytree(RESULTS, tmp_path / "results")
    (folder / "report.html").unlink(missing_ok=True)
    (folder / "report.html").mkdir()
    with pytest.raises((OSError, SeatrialError)):
        run.display.finish(folder, lambda: False)
    run.close(has_failed=True)
    assert "\nVerdict: incomplete" in out.read_text()
    assert out.read_text().splitlines()[-1].startswith("The report was not written.")
    assert drive.exit_code(1, run.display, is_strict=True) == 3


def test_a_failure_gives_its_cause_and_its_log_and_cannot_steer_the_terminal(site, run, out):
    with planned(site, COMMAND) as run_plan:
        run.begin(run_plan)
        record(folder := run_plan.folder / CASE, "failed", cause="It said \x1b[2J.")
        (folder / "log.txt").write_text("more")
        run.fail(folder / "job.log")
        run.close(has_failed=True)
    assert f"Failed: {CASE}: It said \\x1b[2J.\n  Its log is {folder}/log.txt\n" in out.read_text()
    assert "CalledProcessError" not in out.read_text()
    assert not run.display.has_error


def test_a_case_that_never_began_is_not_given_an_earlier_attempts_log(tmp_path):
    record(tmp_path / CASE, "failed", took_s=0)
    (tmp_path / CASE / "log.txt").write_text("earlier")
    assert progress_text.failure(tmp_path, CASE, "It is down.") == f"Failed: {CASE}: It is down."


@pytest.mark.parametrize(("log", "is_error"), [("report.log", True), (f"{CASE}/job.log", False)])
def test_a_job_that_recorded_no_cause_shows_the_end_of_its_log(site, run, out, log, is_error):
    with planned(site, COMMAND) as run_plan:
        run.begin(run_plan)
        write_whole(path := run_plan.folder / log, "noise\n" * 9000 + "MemoryError\n")
        run.fail(path)
        run.close(has_failed=True)
    assert f"MemoryError\n  Its log is {path}" in out.read_text()
    assert (out.read_text().count("noise"), run.display.has_error) == (2, is_error)


def test_a_crash_is_shown_in_a_few_lines(run, out):
    run.display.logs_to(Path("snakemake.log"))
    run.log("Traceback\n" + "  File x\n" * 80 + "KeyError: 1", logging.ERROR, event="error")
    run.close(has_failed=True)
    lines = out.read_text().splitlines()
    assert (lines[0], lines[-1], len(lines)) == ("Traceback", "KeyError: 1", 12)
    assert "The whole error is in snakemake.log" in lines[3]


def test_a_failure_that_nothing_explains_is_still_an_error(run, out):
    run.close(has_failed=True)
    assert (out.read_text(), run.display.has_error) == (
        "Snakemake has ended with an error.\n",
        True,
    )


@pytest.mark.parametrize("runs_jobs", [True, False])
def test_snakemakes_messages_are_shown_only_if_it_runs_no_jobs(run, out, runs_jobs):
    run.log("Unlocked.")
    if runs_jobs:
        run.log(event="workflow_started")
    run.log("A warning.", logging.WARNING)
    run.close()
    assert out.read_text() == "A warning.\n" + ("" if runs_jobs else "Unlocked.\n")


def test_a_wait_is_named_once(site, run, out, monkeypatch):
    monkeypatch.setattr(display_module, "_PATIENCE_S", 0)
    monkeypatch.setattr(display_module, "_LOOK_S", 0.001)
    looks, jobs = [], {x: Job(x, x, "PENDING", "Priority") for x in "12"}
    run.display.preflight(lambda: looks.append(1) or jobs)
    until(lambda: len(looks) > 5)
    with planned(site, COMMAND) as run_plan:
        jobs = {}
        run.begin(run_plan)
        write_whole(log := run_plan.folder / CASE / "job.log", "a: waiting for another job on n1\n")
        run.start(log)
        until(lambda: "a: waiting for another job on n1" in out.read_text())
        run.close()
    assert out.read_text().count("2 jobs wait in SLURM's queue (Priority).") == 1


def test_a_reader_that_stalls_or_leaves_neither_holds_up_nor_fails_the_run():
    reading, writing = os.pipe()
    run = Run(writing)
    for _ in range(300):  # Far more than a pipe holds.
        run.log("x" * 1000, logging.WARNING)
    assert os.read(reading, 1) == b"x"
    os.close(reading)
    run.close()
    os.close(writing)
    assert not run.display.has_error


def test_a_fault_in_the_display_is_shown_once_and_loses_no_message(run, out):
    for _ in range(2):
        run.display.expect(None, {})
    run.log("A warning.", logging.WARNING)
    run.close()
    assert out.read_text().count("The progress shown may be wrong") == 1
    assert out.read_text().endswith("A warning.\n")


@pytest.mark.parametrize(
    ("snakemakes", "facts", "code"),
    [
        (0, {"verdict": "accept"}, 0),
        (0, {"verdict": "reject"}, 1),
        (1, {"verdict": "incomplete"}, 2),
        (1, {"verdict": "accept", "has_error": True}, 3),
        (0, {}, 3),
        (1, {"verdict": "reject", "was_interrupted": True}, 130),
    ],
)
def test_strict_tells_an_error_from_a_verdict(snakemakes, facts, code):
    decision = facts.get("verdict")
    verdict = decision and type("Verdict", (), {"decision": decision, "errors": []})
    plain = {"has_error": False, "was_interrupted": False}
    ended = type("Display", (), plain | facts | {"verdict": verdict})
    assert drive.exit_code(snakemakes, ended, is_strict=True) == code
    assert drive.exit_code(snakemakes, ended, is_strict=False) == snakemakes

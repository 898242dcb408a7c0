"""What a case makes of scontrol's answers about its job. A script stands in for scontrol."""

import os

import pytest

from seatrial.core.attempts import read_attempts
from seatrial.core.errors import CutShortError
from seatrial.core.execution import job_watch
from seatrial.core.execution.launch import Launch
from tests.rigs import campaigns

JOB = "echo JobId=7 JobState={} NodeList=a NumCPUs=2 SuspendTime=None PreemptTime={}"


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_JOB_ID", "7")

    def write(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return write


@pytest.mark.parametrize("script", ["exit 1", "true", "echo site=ours"])
def test_only_a_preemption_costs_a_job_its_result(program, script):
    watch = job_watch.JobWatch(Launch(transport="slurm"), print)
    program("scontrol", script)
    watch.check_with_slurm()
    program("scontrol", JOB.format("RUNNING", "2026-01-01T00:00:00"))
    with pytest.raises(CutShortError, match="preempted"):
        watch.check_with_slurm()


def test_an_allocation_that_stays_suspended_is_waited_for_once(site, program, monkeypatch):
    program("scontrol", JOB.format("SUSPENDED", "None"))
    program("srun", "exec sleep 60")
    monkeypatch.setattr(job_watch, "_LONGEST_SUSPENSION_S", 0)
    site.environment = dict(os.environ)
    (case,) = (
        x for x in site.plan({"node": campaigns.commands(a="true")}).values() if "-a-" in x.name
    )
    launch = Launch(transport="slurm", in_allocation=True, time_limit_s=0.1)
    (case / "launch.json").write_text(launch.text())
    assert campaigns.seatrial(site, "measure", case, "--out", case)[0]
    (attempt,) = read_attempts(case)
    assert "The allocation was suspended for over" in attempt.cause

import logging
from types import SimpleNamespace

import pytest
import snakemake.cli

from seatrial.campaign.run.adapter import internals, jobs, workflow
from seatrial.campaign.run.adapter.options import refuse_unsafe
from seatrial.core.errors import SeatrialError
from tests.rigs.site import CHECKOUT


def having(names):
    """An object with these dotted attributes."""
    root = SimpleNamespace()
    for name in names:
        owner = root
        for part in name.split("."):
            owner = vars(owner).setdefault(part, SimpleNamespace())
    return root


@pytest.mark.parametrize("group", internals.INTERNALS)
def test_each_internal_that_an_upgrade_removes_is_named(group):
    names = internals.INTERNALS[group]
    internals.check(having(names), group)
    for gone in names:
        with pytest.raises(SeatrialError, match=f"lacks `{gone}`"):
            internals.check(having(set(names) - {gone}), group)


def options(*words, profile="local"):
    return snakemake.cli.parse_args(["--profile", str(CHECKOUT / profile), *words])[1]


@pytest.mark.parametrize("profile", ["local", "slurm", "allocation"])
def test_our_profiles_are_accepted(profile):
    assert refuse_unsafe(options(profile=profile)) is None


@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        ("--no-hooks", "a changed case would run on its old one"),
        ("--immediate-submit", "timed cases would overlap"),
        ("--slurm-array-jobs=all", "cannot each be pinned"),
    ],
)
def test_a_flag_that_could_falsify_a_result_is_refused(flag, reason):
    with pytest.raises(SeatrialError, match=f"Leave out {flag.partition('=')[0]}: .*{reason}"):
        refuse_unsafe(options(flag))


def test_an_executor_that_cannot_pin_a_case_is_refused():
    (given := options()).executor = "cluster-generic"
    with pytest.raises(SeatrialError, match="'cluster-generic' cannot pin a case to its nodes"):
        refuse_unsafe(given)


@pytest.mark.parametrize("name", ["batches", "confirm", "preflight"])
def test_a_suite_cannot_take_a_name_that_the_workflow_uses(monkeypatch, name):
    monkeypatch.setattr(workflow, "suites", lambda: [SimpleNamespace(name=name)])
    with pytest.raises(SystemExit, match=f"cannot be named '{name}'"):
        assert object.__new__(workflow.Adapter).other_rules


def test_an_error_in_recording_a_failure_is_shown_and_does_not_stop_snakemakes_loop(capsys):
    driver = SimpleNamespace(job_failed=lambda *_: 1 / 0)
    failure = {"event": "job_error", "output": ["a"], "log": [], "rule_msg": "", "aux": {}}
    jobs.FailedJobs(driver).handle(logging.makeLogRecord(failure))
    assert "ZeroDivisionError" in capsys.readouterr().err

import shutil
import time
from pathlib import Path

import pytest

from seatrial.campaign.run.job_queue import Fate
from seatrial.campaign.run.readings import confirms
from seatrial.cli import plan
from seatrial.core.attempts import read_attempts
from seatrial.core.confirmation import SUSPECTED, reading_folder
from seatrial.core.faults import FAULTS
from seatrial.core.plan import result_digest
from tests.rigs.campaigns import SWEEP, commands, output_of
from tests.rigs.site import storage, training

CAMPAIGN = {"node": commands(a="echo 1", b="echo 1"), "mpi": SWEEP}
CRITERION = {"accept": [{"metric": "rate", "at_least": "2 MB/s"}]}
A, B, SWEPT = "node/command-a-n1", "node/command-b-n1", "mpi/imb-allreduce-4x1"


def folders(cluster, *names):
    digests = {name: result_digest(cluster.folder / name) for name in names}
    return [reading_folder(name, digests[name], number) for number in (2, 3) for name in names]


def suspecting(cluster, *names, campaign=CAMPAIGN):
    cluster.run(campaign)
    cluster.suspect(*names)
    run_plan = cluster.driver.run_plan
    cluster.driver.begin_readings(run_plan.reading_outputs())
    return run_plan


@pytest.mark.parametrize(
    ("nodes", "more", "expected"),
    [
        (2, {}, False),
        (3, {}, True),
        (1, CRITERION, True),
        (1, {"scale": "full"}, True),
        (3, CRITERION | {"confirm": "off"}, False),
    ],
)
def test_a_run_looks_for_suspects_only_where_there_can_be_one(cluster, nodes, more, expected):
    cluster.nodes = cluster.nodes[:nodes]
    run_plan = cluster.start({"node": CAMPAIGN["node"]} | more)
    assert confirms(run_plan.plan) == run_plan.suspects_are_due == expected


def test_each_reading_gets_its_cases_spec_launch_and_resources(cluster):
    run_plan = suspecting(cluster, SWEPT, A)
    assert list(run_plan.readings.pending) == folders(cluster, SWEPT, A)
    for name, first in zip(run_plan.readings.pending, (SWEPT, A) * 2, strict=True):
        assert run_plan.case(name) == run_plan.case(first)
        for file in ("spec.json", "launch.json"):
            own, firsts = (cluster.folder / x / file for x in (name, first))
            assert own.read_bytes() == firsts.read_bytes()


def test_a_suites_report_asks_for_that_suites_readings_alone(cluster):
    run_plan = suspecting(cluster, A, SWEPT)
    assert run_plan.reading_outputs("mpi") == list(map(run_plan.output, folders(cluster, SWEPT)))


def test_a_resumed_run_takes_only_the_missing_readings_and_then_has_nothing_to_do(cluster):
    suspecting(cluster, A)
    second, third = folders(cluster, A)
    cluster.measure(second)
    cluster.report()
    run_plan = cluster.start(CAMPAIGN)
    assert not run_plan.suspects_are_due
    assert list(run_plan.readings.pending) == [third]
    assert not run_plan.report_is_current()

    cluster.measure(third)
    cluster.report()
    run_plan = cluster.start(CAMPAIGN)
    assert run_plan.report_is_current()
    assert not run_plan.reading_outputs()


@pytest.mark.parametrize("file", [FAULTS, SUSPECTED])
def test_the_report_follows_the_faults_and_the_suspects(cluster, file):
    run_plan = suspecting(cluster)
    cluster.report()
    assert run_plan.report_is_current()
    time.sleep(0.02)
    (cluster.folder / file).touch()
    assert not run_plan.report_is_current()


def test_a_new_criterion_or_result_has_the_suspects_listed_again(cluster):
    suspecting(cluster)
    assert cluster.start(CAMPAIGN | CRITERION).suspects_are_due
    assert not cluster.start(CAMPAIGN).suspects_are_due
    time.sleep(0.02)
    cluster.measure(A)
    assert cluster.start(CAMPAIGN).suspects_are_due


def test_turning_confirmation_off_drops_the_list_of_suspects(cluster):
    suspecting(cluster, A)
    cluster.run(CAMPAIGN | {"confirm": "off"})
    assert not cluster.driver.run_plan.reading_outputs()
    assert not (cluster.folder / SUSPECTED).exists()


def test_no_reading_starts_on_a_node_that_is_ruled_out(cluster):
    cluster.run(CAMPAIGN)
    cluster.unfit = {"n2"}
    run_plan = suspecting(cluster, A, SWEPT)
    assert list(run_plan.readings.pending) == folders(cluster, A)
    assert f"{SWEPT} cannot be measured again. n2 is out." in cluster.said[-1]


def test_a_set_is_not_read_again_nor_a_run_whose_dataset_is_gone(cluster):
    campaign = storage(training(accelerators=1, runs=2))
    names = cluster.run(campaign)
    (whole,), (run,) = ([x for x in names if x.endswith(end)] for end in ("-set", "-run2"))
    run_plan = suspecting(cluster, whole, run, "node/unplanned", campaign=campaign)
    assert list(run_plan.readings.pending) == folders(cluster, run)
    shutil.rmtree("dataset")
    assert "is gone" in cluster.start(campaign).readings.left_out[run]


def test_a_refused_job_is_recorded_with_its_reading(cluster):
    suspecting(cluster, A)
    second, _ = folders(cluster, A)
    cluster.driver._conclude(second, Fate("refused", "SLURM did not take its job: no such account"))
    (attempt,) = read_attempts(cluster.folder / second)
    assert attempt.cause == "SLURM did not take its job: no such account"
    assert [x.status for x in read_attempts(cluster.folder / A)] == ["measured"]


def test_the_plan_says_how_long_confirmation_may_take(site):
    site.write({"node": CAMPAIGN["node"], "confirm": "20 min"} | CRITERION)
    assert "measured again, for at most 20 min" in output_of(site, "plan")
    site.write({"node": CAMPAIGN["node"], "confirm": "off"} | CRITERION)
    assert "measured again" not in output_of(site, "plan")


def test_the_plan_counts_the_readings_that_an_interrupted_run_has_left(
    cluster, monkeypatch, capsys
):
    suspecting(cluster, A, B)
    cluster.measure(folders(cluster, A)[0])
    monkeypatch.setattr(plan, "site_of", lambda *_: cluster.site(CAMPAIGN))
    Path("campaign.yaml").touch()
    plan.main(["campaign.yaml"])
    assert "Among the cases to run: 3 later readings" in capsys.readouterr().out

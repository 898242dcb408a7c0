"""Refusals, cancellations and kills, on a SLURM without accounting."""

import json
import re
import signal

import pytest

from seatrial.core.plan import require_plan
from tests.rigs import campaigns, clusters, needs
from tests.rigs.interruptions import Trial
from tests.rigs.site import SEATRIAL, Site
from tests.rigs.waiting import ranks_of, until

pytestmark = pytest.mark.full
PAIR = {"mpi": campaigns.SWEEP}
CASE = "mpi/imb-allreduce-2x1"
ECHO = campaigns.commands(own="echo 1")
# The sweep's supervisor lingers once it has written the result.
LINGER = """
import atexit, time
if 'measure' in sys.orig_argv and '/mpi/' in sys.orig_argv[-1]:
    atexit.register(time.sleep, 60)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("cluster"))
    site.profile = "slurm"
    with clusters.slurm(site, nodes=2):
        yield site


@pytest.fixture
def site(cluster, tmp_path):
    yield clusters.beside(cluster, tmp_path)
    clusters.reset_slurm(cluster)


def test_no_kind_of_interruption_costs_a_result(site):
    """Each run takes up where the last one ended. `Trial.end` requires an empty queue."""
    needs.program("mpiexec.openmpi")
    trial, gate = Trial(site, PAIR | {"cluster": {"mpi": "openmpi"}}), site.hold("/mpi/")
    report = site.results / "report.html"

    def start_until_the_sweep_hangs():
        (reached := gate.with_name("gate-reached")).unlink(missing_ok=True)
        run = trial.start()
        until(lambda: reached.exists() and len(ranks_of(site.sandbox)) == 2, limit_s=200)
        assert len(site.stored()) == 2
        return run

    run = start_until_the_sweep_hangs()
    assert "2 done, 1 running" in site.run(*SEATRIAL, "status")
    # As when the job is still starting, or when a file server shows its marker late.
    (marker := site.results / CASE / ".running/attempt.json").rename(site.folder / "marker")
    assert "2 done, 1 running" in site.run(*SEATRIAL, "status")
    (site.folder / "marker").rename(marker)
    site.run("scancel", "--me")
    assert trial.end(run, may_fail=True)
    assert re.search(f"Failed: {CASE}: .* ended as CANCELLED", trial.log.read_text())
    assert "2 of 3 cases were measured" in report.read_text()

    run = start_until_the_sweep_hangs()
    assert trial.kill_rank(run, 0) == CASE
    assert trial.end(run, may_fail=True)

    run = start_until_the_sweep_hangs()
    clusters.driver_of(run).send_signal(signal.SIGINT)
    run.wait(200)
    assert site.run("squeue", "--noheader") == ""
    assert trial.end(run, may_fail=True)
    assert "2 of 3 cases were measured" in report.read_text()

    run = start_until_the_sweep_hangs()
    trial.kill_driver(run, 0)  # It stops the ranks too, so they cannot finish once the gate opens.
    run.wait()
    gate.unlink()

    # In the last run the campaign file is being edited, and the job is cancelled too late.
    with (site.folder / "planted/sitecustomize.py").open("a") as planted:
        planted.write(LINGER)
    run = trial.start()
    until(lambda: "Ended 1 job" in trial.log.read_text(), limit_s=200)
    (site.folder / "campaign.yaml").write_text("cluster: [")
    until(lambda: len(site.attempts()[CASE]) == 5, limit_s=200)
    assert trial.kill_job(run, 0).startswith("scancel rule_mpi_sweep")
    trial.end(run, may_fail=False)

    assert [attempt.status for attempt in site.attempts()[CASE]] == ["failed"] * 4 + ["measured"]
    assert site.result(CASE).provenance.versions["mpi"].startswith("Open MPI")
    assert "Traceback" not in trial.log.read_text()
    assert len(trial.summary()) == 3


def test_a_nodes_readings_share_a_job_though_another_node_is_drained(site):
    site.run("scontrol", "update", "nodename=node2", "state=drain", "reason=fan")
    campaign = {"node": ECHO, "accept": [{"metric": "rate", "at_least": "2 MB/s"}]}
    output = site.snakemake(campaign, fails=True)
    assert re.findall(r"wildcards: case=(.*confirm.*)", output) == ["node1+confirm-node"]
    assert len([name for name in site.stored() if name.startswith("confirm/")]) == 2
    assert not require_plan(site.results).dead


def test_a_job_for_a_node_that_is_drained_meanwhile_does_not_wait_for_ever(site):
    gate = site.hold("/results/")  # Whichever case starts first keeps the other waiting.
    run = site.start_snakemake({"cluster": {"nodes": "node1"}, "node": ECHO})
    until(gate.with_name("gate-reached").exists, limit_s=200)
    status = json.loads(site.run(*SEATRIAL, "status", "--json"))
    assert status["slurm_jobs"] == {"running": 1, "queued": 0}
    assert sorted(case["state"] for case in status["cases"]) == ["running", "waiting"]
    assert status["driver"]
    assert status["time_left_s"]
    site.run("scontrol", "update", "nodename=node1", "state=drain", "reason=fan")
    gate.unlink()
    assert "DRAIN (fan" in site.finish(run, fails=True)
    assert len(site.stored()) == 1


@pytest.mark.parametrize(
    ("slurm", "cause"),
    [
        ({"partition": "short"}, "does not hold node2"),
        ({"reservation": "absent"}, "reservation is invalid"),
        ({"flags": "--begin=now+999", "queue_limit": "1 s"}, "waited in the queue (BeginTime)"),
    ],
    ids=["partition", "reservation", "queue"],
)
def test_what_slurm_will_not_run_is_named(site, slurm, cause):
    cluster = {"nodes": "node[1-2]", "slurm": slurm}
    assert cause in site.snakemake(PAIR | {"cluster": cluster}, fails=True)
    assert not site.stored()


@pytest.mark.parametrize(
    ("partition", "cause"),
    [("sandbux", "the nearest is 'sandbox'"), ("short", "the partition allows 8 min")],
)
def test_the_plan_knows_the_partitions_and_their_time_limits(site, partition, cause):
    entry = {"model": "unet3d", "accelerator": "a100"}
    cluster = {"slurm": {"partition": partition}, "expect": {"memory": "1 GiB"}}
    site.write({"scale": "full", "cluster": cluster, "storage": {"training": [entry]}})
    assert cause in site.run(*SEATRIAL, "plan", fails=True)


def test_a_preflight_that_waits_for_busy_nodes_can_be_interrupted(site):
    site.run("sbatch", "--nodes=2", "--exclusive", "--output=/dev/null", "--wrap=sleep 999")
    until(lambda: site.run("squeue", "--noheader", "--states=running"))
    run = site.start_snakemake(PAIR)
    until(lambda: site.run("squeue", "--noheader", "--states=pending").count("\n") == 2)
    status = site.run(*SEATRIAL, "status", fails=True)
    assert re.search(r"is in its preflight .* 2 jobs wait in SLURM's queue", status)
    clusters.driver_of(run).send_signal(signal.SIGINT)
    assert "interrupted" in site.finish(run, fails=True)
    assert site.run("squeue", "--noheader", "--states=pending") == ""

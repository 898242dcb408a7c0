"""A site's rules and mishaps, on a real SLURM."""

import re
import shlex
import sysconfig

import pytest

from seatrial.campaign.site import job_prefix
from seatrial.core.attempts import read_attempts
from seatrial.core.plan import require_plan
from tests.rigs import campaigns, clusters, needs
from tests.rigs.interruptions import Trial
from tests.rigs.site import SEATRIAL, Site
from tests.rigs.waiting import until

pytestmark = pytest.mark.full
SWEEP = "mpi/imb-allreduce-2x1"


def test_an_ordinary_user_gets_a_verdict_under_a_strict_sites_rules(tmp_path):
    """The driver is in a small job on a third node, with a read-only home and an awkward folder."""
    mpirun = needs.program("mpirun.openmpi")
    (site := Site(tmp_path / "Bob's {1} $x %j")).folder.mkdir()
    (home := tmp_path / "home").mkdir()
    site.environment["HOME"] = str(home)
    count_ranks = ["sh", "-c", f"{mpirun} -n 2 hostname | grep -cx $(hostname)"]
    campaign = {
        "cluster": {"nodes": "node[1-2]-ib", "slurm": {"partition": "secret"}},
        "mpi": campaigns.SWEEP,
        "node": campaigns.commands(own=count_ranks),
        "accept": [{"metric": "rate", "at_least": "3 MB/s"}],
        "confirm": "off",
    }
    site.write(campaign)
    settings = ["MaxMemPerCPU=1000", "PartitionName=secret Nodes=ALL Hidden=YES"]
    with clusters.slurm(site, nodes=3, suffix="-ib", settings=settings):
        as_root = site.prefix
        clusters.as_nobody(site)
        site.run("salloc", "--nodelist=node3-ib", "--mem=100", *SEATRIAL, "run")
        assert site.result(SWEEP).provenance.hosts == ("node1-ib", "node2-ib")
        assert site.result("node/*-node2-ib").one("rate").value == 2
        site.prefix = as_root
        (drain,) = re.findall("scontrol update .*'", (site.results / "report.md").read_text())
        site.run(*shlex.split(drain))
        # sinfo lists nodes that are in several partitions in no fixed order.
        assert sorted(site.run("sinfo", "-hR", "-o", "%n").split()) == ["node1-ib", "node2-ib"]
    assert (site.results / SWEEP / "result.json").stat().st_uid != 0


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("cluster"))
    site.profile = "slurm"
    settings = ["MessageTimeout=5", "PartitionName=gentle Nodes=ALL GraceTime=60"]
    with clusters.slurm(site, nodes=3, settings=settings):
        yield site


@pytest.fixture
def site(cluster, tmp_path):
    yield clusters.beside(cluster, tmp_path)
    clusters.reset_slurm(cluster)


def test_a_run_goes_on_through_preemption_and_a_frozen_or_restarted_controller(site):
    trial = Trial(site, {"cluster": {"nodes": "node[1-2]"}, "mpi": campaigns.SWEEP})
    gate, run = site.hold("/mpi/"), trial.start()
    reached = gate.with_name("gate-reached")

    def until_said(words, times=1):
        until(lambda: trial.log.read_text().count(words) >= times, limit_s=200)

    def until_the_sweep_runs():
        reached.unlink(missing_ok=True)
        until(reached.exists, limit_s=200)

    until_the_sweep_runs()
    clusters.preempt(site, "node2")
    until_said("was preempted. Submitting it again.")
    until_the_sweep_runs()

    (controller := clusters.controller(site)).suspend()
    try:
        until_said("Waiting for SLURM")
    finally:
        controller.resume()
    until_said("SLURM answers again.")

    clusters.restart_controller(site, "-c")
    until_said("is no longer known to SLURM. Submitting it again.")
    until_the_sweep_runs()

    def finish_the_sweep():
        gate.unlink()
        until((site.results / SWEEP / "result.json").exists, limit_s=200)

    clusters.restart_controller(site, meanwhile=finish_the_sweep)
    trial.end(run, may_fail=False)
    attempts = site.attempts()[SWEEP]
    assert [x.status for x in attempts] == ["failed", "failed", "measured"]
    assert "was preempted" in attempts[0].cause
    assert len(trial.summary()) == 3


def test_a_program_that_ends_well_in_a_preemptions_grace_time_is_run_again(site):
    script = "trap 'echo 7; exit 0' TERM; mkdir started && sleep 99; echo 1"
    (command,) = campaigns.commands(a=["sh", "-c", script])["commands"]
    cluster = {"nodes": "node1", "slurm": {"partition": "gentle"}}
    run = site.start_snakemake({"cluster": cluster, "commands": [command | {"ranks_per_node": 1}]})
    until((site.folder / "started").exists, limit_s=200)
    clusters.preempt(site, "node1")
    assert "was preempted. Submitting it again." in site.finish(run)
    assert site.result("commands/*").one("rate").value == 1


def test_inside_an_allocation_the_cases_are_its_steps_and_its_nodes_are_the_default(site):
    # A launcher of the user's own has to stay on its case's node.
    nested = ["sh", "-c", "{ srun -n 2 hostname; mpiexec -n 2 hostname; } | grep -cx $(hostname)"]
    node = campaigns.commands(own=campaigns.rendezvous(site), nested=nested)
    site.write({"mpi": campaigns.SWEEP, "node": node})
    site.environment["PATH"] = f"{sysconfig.get_path('scripts')}:{site.environment['PATH']}"
    # The shell is itself a step that holds every CPU of its node.
    shell = ["salloc", "--exclusive", "--nodelist=node[2-3]", "srun", "--nodes=1", "--ntasks=1"]
    site.run(*shell, *SEATRIAL, "run", "--profile", "allocation")
    assert site.result(SWEEP).provenance.hosts == ("node2", "node3")
    assert site.result("inventory/node3").details["hostname"] == "node3"
    assert [site.result(f"node/*nested-node{x}").one("rate").value for x in (2, 3)] == [4, 4]
    assert require_plan(site.results).run_with[1:] == ("--profile", "allocation")
    assert job_prefix(site.results) not in site.run("squeue", "--states=all", "--format=%j")


def test_a_case_outlasts_a_suspension_of_its_allocation_and_the_run_ends_with_that(site):
    """The driver and the supervisors are on the login node, where nothing stops."""
    gate, starts = site.folder / "gate", site.folder / "starts"
    wait = ["sh", "-c", "echo >>starts; while [ -e gate ]; do sleep 0.1; done; echo 1"]
    held = ["salloc", "--exclusive", "--nodelist=node1", *SEATRIAL, "run", "--profile=allocation"]

    def start(**runs):
        gate.touch()
        starts.unlink(missing_ok=True)
        site.write({"node": campaigns.commands(**runs) | {"time_limit": "10 s"}})
        run = site.start(*held)
        until(starts.exists, limit_s=200)
        return run, site.run("squeue", "--noheader", "--format=%i").strip()

    def attempts():
        return [x for name, each in site.attempts().items() if "-a-" in name for x in each]

    run, job = start(a=wait)
    site.run("scontrol", "suspend", job)
    (log,) = site.results.glob("node/*/log.txt")
    until(lambda: "The allocation is suspended" in log.read_text())  # The time limit has passed.
    site.run("scontrol", "resume", job)
    until(lambda: starts.read_text() == "\n\n")
    site.run("scontrol", "suspend", job)
    site.run("scontrol", "resume", job)
    gate.unlink()
    site.finish(run)
    assert ["was suspended" in x.cause for x in attempts()] == [True, True, False]

    run, job = start(a=wait, b=wait)
    site.run("scancel", job)
    assert f"The allocation, job {job}, has ended" in site.finish(run, fails=True)
    (cancelled,) = site.results.glob("node/*-b-*")
    assert "ended while it ran" in read_attempts(cancelled)[0].cause
    assert not (cancelled / "result.json").exists()


def test_a_run_never_waits_behind_its_own_allocation(site):
    held = ["salloc", "--exclusive", "--nodelist=node[1-2]", *SEATRIAL]
    site.write({"cluster": {"slurm": {}}, "mpi": campaigns.SWEEP})
    assert re.search(
        r"holds node\[1-2\].* --profile allocation", site.run(*held, "run", fails=True)
    )
    site.write({"cluster": {"slurm": {}, "nodes": "node1"}, "node": campaigns.commands(a="echo 1")})
    site.run(*held, "run")
    assert len(site.stored()) == 2

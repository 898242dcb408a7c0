import re
import signal

import pytest

from tests.rigs import campaigns, clusters, needs
from tests.rigs.site import SEATRIAL, checkpointing, storage, training
from tests.rigs.waiting import ranks_of, until

SWEEP = {"benchmarks": "imb-allreduce", "max_size": 4, "ranks_per_node": 1}
PAIR = {"cluster": {"nodes": "node[1-2]"}, "mpi": SWEEP}
CASE = "mpi/imb-allreduce-2x1"


@pytest.fixture
def slurm(site):
    site.profile = "slurm"
    with clusters.slurm(site):
        yield


def jobs(site):
    """What each job that SLURM has seen asked for, by its comment."""
    lines = site.run("scontrol", "--oneliner", "show", "job").splitlines()
    return {match[1]: line for line in lines if (match := re.search(r"Comment=(\S+)", line))}


def start_held(site, campaign, *, results):
    """Start a campaign, and wait until its sweep hangs and so many results are stored."""
    gate = site.folder / "gate"
    gate.touch()
    (reached := site.folder / "gate-reached").unlink(missing_ok=True)
    run = site.start_snakemake(campaign)
    until(lambda: reached.exists() and len(site.stored()) >= results, limit_s=200)
    until(lambda: len(site.run("squeue", "--noheader").splitlines()) == 1)
    return run


def test_a_search_starts_its_probes_inside_one_job(site, slurm):
    entry = training(params={"dataset.num_files_train": 40, "metric.au": 0}, accelerators="search")
    entries = storage(entry | {"max_accelerators": 5}, **checkpointing(ranks=3)["storage"])
    site.snakemake({"cluster": {"nodes": "node[1-2]"}} | entries)
    search = site.result("storage/cosmoflow*")
    assert search.one("accelerators").value == 5
    assert sum(name.startswith("rule_capacity_search") for name in jobs(site)) == 1
    hosts = site.result("storage/*/steps/confirm-x5").details["rank_hosts"]
    assert hosts == ["node1", "node2", "node1", "node2", "node1"]
    assert site.result("storage/llama3*").provenance.hosts == ("node1", "node2")


def test_a_campaign_runs_on_the_nodes_of_the_partition(site, slurm):
    reserve = ["reservation=ours", "start=now", "duration=60", "nodes=ALL", "users=root"]
    site.run("scontrol", "create", *reserve)
    settings = {"reservation": "ours", "constraint": "new", "flags": "--nice=7"}
    campaign = campaigns.everything(site, {"slurm": settings})
    campaign["node"]["time_limit"] = "8 min"
    site.snakemake(campaign)
    campaigns.check_everything(site, ["node1", "node2", "node3", "node4"])

    asked = jobs(site)
    gemm = asked["rule_node_benchmark_wildcards_gemm-flops-node3"]
    for word in (
        "ReqNodeList=node3",
        "TimeLimit=00:10:00",
        "gpu:2",
        "Features=new",
        "MinMemoryNode=62.50G",
    ):
        assert word in gemm
    sweep = asked["rule_mpi_sweep_wildcards_imb-allreduce-4x1"]
    for word in ("NumNodes=4", "NumTasks=4", "OverSubscribe=NO", "Reservation=ours", "Nice=7"):
        assert word in sweep

    before = site.stored()
    assert "Nothing to be done" in site.snakemake(campaign)
    assert "avg_time" in site.run(*SEATRIAL, "measure", site.results / "mpi/imb-allreduce-4x1")
    assert site.stored() == before


def test_the_same_command_completes_a_campaign_after_each_kind_of_interruption(site, slurm):
    gate = site.hold("/mpi/")

    run = start_held(site, PAIR, results=2)
    before = site.stored()
    assert "2 done, 1 running" in site.run(*SEATRIAL, "status")
    site.run("scancel", "--me")
    assert re.search(f"Failed: {CASE}: .* ended as CANCELLED", site.finish(run, fails=True))
    assert "2 of 3 cases were measured" in (site.results / "report.html").read_text()

    run = start_held(site, PAIR, results=2)
    clusters.driver_of(run).send_signal(signal.SIGINT)
    site.finish(run, fails=True)
    assert site.run("squeue", "--noheader") == ""
    assert "2 of 3 cases were measured" in (site.results / "report.html").read_text()

    run = start_held(site, PAIR, results=2)
    orphans = ranks_of(site.sandbox)
    clusters.driver_of(run).kill()
    run.wait()
    for rank in orphans:
        rank.suspend()  # so that it cannot finish once the gate opens
    gate.unlink()
    assert "Ended 1 job(s)" in site.snakemake(PAIR)

    assert site.stored().items() > before.items()
    tries = site.attempts()[CASE]
    assert [attempt.status for attempt in tries] == ["failed"] * 3 + ["measured"]
    assert not ranks_of(site.sandbox)


def test_a_node_that_goes_down_fails_its_own_cases_even_with_accounting(site):
    site.profile, gate = "slurm", site.hold("-2x1")
    cluster = {"nodes": "node[1-2]", "slurm": {"account": "delivery", "qos": "urgent"}}
    pair, with_gemm = {"cluster": cluster, "mpi": SWEEP}, {"node": {"benchmarks": "gemm-flops"}}
    site.plant("sys.modules['torch'] = None")
    with clusters.slurm(site, accounting=True):
        run = start_held(site, pair, results=2)
        before = site.stored()
        site.run("scontrol", "update", "nodename=node2", "state=down", "reason=power supply")
        assert re.search(
            f"Failed: {CASE}: .*(NODE_FAIL|power supply)", site.finish(run, fails=True)
        )
        gate.unlink()

        output = site.snakemake(pair | with_gemm, fails=True)
        assert "Failed: node/gemm-flops-node2: SLURM has node2 as DOWN (power supply" in output
        assert set(site.stored()) - set(before) == {"node/gemm-flops-node1"}

        site.run("scontrol", "update", "nodename=node2", "state=resume")
        until(
            lambda: site.run("sinfo", "-h", "-n", "node2", "-p", "sandbox", "-o", "%t") == "idle\n"
        )
        site.snakemake(pair | with_gemm)
        assert site.stored().items() > before.items()
        charged = site.run("sacct", "-nXP", "-o", "account,qos").split()
        assert set(charged) == {"delivery|urgent"}


def test_a_job_for_a_node_that_is_drained_meanwhile_does_not_wait_for_ever(site, slurm):
    gate = site.hold("/results/")  # Whichever case starts first keeps the other in the queue.
    campaign = {"cluster": {"nodes": "node1"}, "mpi": SWEEP | {"ranks_per_node": 2}}
    run = site.start_snakemake(campaign)
    until(gate.with_name("gate-reached").exists, limit_s=200)
    site.run("scontrol", "update", "nodename=node1", "state=drain", "reason=fan")
    gate.unlink()
    assert "DRAIN (fan" in site.finish(run, fails=True)
    assert len(site.stored()) == 1


def test_open_mpi_starts_under_srun_and_a_wrong_plugin_is_named(site, slurm):
    needs.program("mpiexec.openmpi")
    target = f"results/default/{CASE}/result.json"
    wrong = {"cluster": PAIR["cluster"] | {"slurm": {"mpi_plugin": "none"}}}
    assert "does not match the library" in site.snakemake(PAIR | wrong, target, fails=True)
    site.snakemake(PAIR | {"cluster": PAIR["cluster"] | {"mpi": "openmpi"}}, target)
    assert site.result(CASE).provenance.versions["mpi"].startswith("Open MPI")


@pytest.mark.parametrize(
    ("cluster", "cause"),
    [
        ({"slurm": {"partition": "sandbux"}}, "the nearest is 'sandbox'"),
        ({"nodes": "node[1-2]", "slurm": {"partition": "short"}}, "does not hold node2"),
        ({"nodes": "node[1-2]", "slurm": {"reservation": "absent"}}, "reservation is invalid"),
        (
            {"nodes": "node[1-2]", "slurm": {"flags": "--begin=now+999", "queue_limit": "1 s"}},
            "waited in the queue (BeginTime)",
        ),
    ],
)
def test_what_slurm_will_not_run_is_named(site, slurm, cluster, cause):
    assert cause in site.snakemake({"cluster": cluster, "mpi": SWEEP}, fails=True)
    assert not site.stored()


def test_the_plan_knows_the_partitions_time_limit(site, slurm):
    entry = {"model": "unet3d", "accelerator": "a100"}
    cluster = {"slurm": {"partition": "short"}, "expect": {"memory": "1 GiB"}}
    site.write({"scale": "full", "cluster": cluster, "storage": {"training": [entry]}})
    assert "the partition allows 8 min" in site.run(*SEATRIAL, "plan", fails=True)


def test_a_preflight_that_waits_for_busy_nodes_can_be_interrupted(site, slurm):
    site.run("sbatch", "--nodes=4", "--exclusive", "--output=/dev/null", "--wrap=sleep 999")
    run = site.start_snakemake(PAIR)
    until(lambda: site.run("squeue", "--noheader", "--states=pending").count("\n") == 2)
    clusters.driver_of(run).send_signal(signal.SIGINT)
    assert "interrupted" in site.finish(run, fails=True)
    assert site.run("squeue", "--noheader", "--states=pending") == ""


def test_neither_an_edit_nor_a_late_cancellation_costs_a_result(site, slurm):
    # The supervisor lingers once the sweep's result is written.
    (site.folder / "late").mkdir()
    (site.folder / "late/sitecustomize.py").write_text(
        "import atexit, sys, time\n"
        "if 'measure' in sys.orig_argv and '/mpi/' in sys.orig_argv[-1]:\n"
        "    atexit.register(time.sleep, 60)"
    )
    site.environment["PYTHONPATH"] = str(site.folder / "late")
    run = site.start_snakemake(PAIR)
    until((site.results / "plan.json").exists)
    (site.folder / "campaign.yaml").write_text("cluster: [")
    until(lambda: site.attempts().get(CASE), limit_s=200)
    site.run("scancel", "--me")
    site.finish(run, fails=True)
    assert CASE in site.stored()
    assert [attempt.status for attempt in site.attempts()[CASE]] == ["measured"]


def test_a_nodes_benchmarks_share_one_job_and_a_failure_loses_no_other(site, slurm):
    figures = [{"metric": "rate", "pattern": r"(\d+)", "unit": "x", "better": "higher"}]
    runs = {"first": "echo 1", "second": "cat mended", "third": "echo 3"}
    commands = [{"name": name, "run": run, "figures": figures} for name, run in runs.items()]
    campaign = {"cluster": {"nodes": "node[1-2]"}, "node": {"commands": commands}}
    site.snakemake(campaign, fails=True)
    assert sorted(name for name in jobs(site) if name.startswith("rule_node")) == [
        f"rule_node_batch_wildcards_node{x}" for x in (1, 2)
    ]
    assert site.result("node/command-third-node2").provenance.hosts == ("node2",)
    (failure,) = site.attempts()["node/command-second-node1"]
    assert "mended" in failure.cause

    before = site.stored()
    (site.folder / "mended").write_text("2\n")
    site.snakemake(campaign)
    assert before.items() < site.stored().items()
    assert site.result("node/command-second-node1").one("rate").value == 2

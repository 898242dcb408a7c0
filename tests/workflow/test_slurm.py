"""One campaign on a SLURM with accounting, from its first run to its completion.

A run takes many seconds, so every fixture here is one run that serves several tests.
"""

import re
from types import SimpleNamespace

import pytest

from seatrial.core.execution.launch import Launch
from seatrial.core.plan import require_plan
from tests.rigs import campaigns, clusters
from tests.rigs.site import SEATRIAL, Site, checkpointing, storage, training
from tests.rigs.waiting import until

pytestmark = pytest.mark.full
SWEEP = "mpi/imb-allreduce-2x1"
SLURM = {"account": "delivery", "qos": "urgent", "reservation": "ours", "constraint": "new"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    site.profile = "slurm"
    with clusters.slurm(
        site, nodes=2, accounting=True, settings=["AccountingStorageEnforce=limits"]
    ):
        reserve = ["reservation=ours", "start=now", "duration=60", "nodes=ALL", "users=root"]
        site.run("scontrol", "create", *reserve)
        yield site


@pytest.fixture(scope="module")
def campaign(site):
    """It lists no nodes, and so has those of the partition."""
    for name in (campaigns.AWKWARD, "saved"):
        (site.folder / name).mkdir()
    params = {"dataset.num_files_train": 24, "metric.au": 0, "train.epochs": 1}
    search = training(params=params, accelerators="search", max_accelerators=3)
    folders = {"data_dir": campaigns.AWKWARD, "checkpoint_dir": "saved"}
    node = campaigns.commands(first=campaigns.rendezvous(site), second="cat mended", third="echo 3")
    return {
        "cluster": {"slurm": SLURM | {"flags": "--nice=7", "mpi_plugin": "pmi2"}},
        **storage(search, **checkpointing(ranks=3)["storage"], **folders, datagen_ranks_per_node=1),
        "mpi": campaigns.SWEEP,
        "node": node | {"time_limit": "8 min"},
    }


def state(site, output):
    """`jobs` has what each job that SLURM has seen asked for, by its comment."""
    lines = site.run("scontrol", "--oneliner", "show", "job").splitlines()
    jobs = [(match[1], line) for line in lines if (match := re.search(r"Comment=(\S+)", line))]
    files = {"stored": site.stored(), "attempts": site.attempts()}
    return SimpleNamespace(output=output, jobs=jobs, dead=require_plan(site.results).dead, **files)


def jobs_named(run, prefix):
    return [line for comment, line in run.jobs if comment.startswith(prefix)]


@pytest.fixture(scope="module")
def first_run(site, campaign):
    """The second command fails on both nodes. The sweep is left for the next run."""
    return state(site, site.snakemake(campaign, "all", "--omit-from", "mpi_sweep", fails=True))


@pytest.fixture(scope="module")
def node2_goes_down(site, campaign, first_run):
    gate = site.hold("/mpi/")
    run = site.start_snakemake(campaign, f"results/default/{SWEEP}/result.json")
    until(gate.with_name("gate-reached").exists, limit_s=200)
    site.run("scontrol", "update", "nodename=node2", "state=down", "reason=power supply")
    output = site.finish(run, fails=True)
    gate.unlink()
    return state(site, output)


@pytest.fixture(scope="module")
def node2_is_down(site, campaign, node2_goes_down):
    (site.folder / "mended").write_text("2\n")
    return state(site, site.snakemake(campaign, fails=True))


@pytest.fixture(scope="module")
def last_run(site, campaign, node2_is_down):
    clusters.reset_slurm(site)
    limit_submitted_jobs(site, 1)
    return state(site, site.snakemake(campaign))


def limit_submitted_jobs(site, count):
    site.run("sacctmgr", "-i", "modify", "user", "root", "set", f"MaxSubmitJobs={count}")
    until(lambda: f"MaxSubmitJobs={count}(" in site.run("scontrol", "show", "assoc_mgr"))


def test_a_search_starts_its_probes_inside_one_job(site, first_run):
    assert site.result("storage/cosmoflow*").one("accelerators").value == 3
    assert len(jobs_named(first_run, "rule_capacity_search")) == 1
    probe = site.result("storage/*/steps/confirm-x3")
    assert probe.details["rank_hosts"] == ["node1", "node2", "node1"]
    ranks = [m.node for m in probe.measurements if m.metric == "rank_au"]
    assert ranks[:3] == ["node1", "node2", "node1"]


def test_a_checkpoint_is_written_from_both_nodes(site, first_run):
    assert site.result("storage/llama3*").provenance.hosts == ("node1", "node2")


def test_a_nodes_benchmarks_share_one_job_and_a_failure_loses_no_other(site, first_run):
    assert sorted(name for name, _ in first_run.jobs if name.startswith("rule_node")) == [
        f"rule_node_batch_wildcards_node{x}" for x in (1, 2)
    ]
    assert "node/command-third-node2" in first_run.stored
    (failure,) = first_run.attempts["node/command-second-node1"]
    assert "mended" in failure.cause


def test_a_node_that_goes_down_fails_the_case_that_runs_on_it(node2_goes_down):
    assert re.search(f"Failed: {SWEEP}: .*(NODE_FAIL|power supply)", node2_goes_down.output)


def test_a_node_that_is_down_fails_only_its_own_cases(first_run, node2_is_down):
    cause = "Failed: node/command-second-node2: SLURM has node2 as DOWN+RESERVED (power supply"
    assert cause in node2_is_down.output
    assert node2_is_down.stored.keys() - first_run.stored.keys() == {"node/command-second-node1"}


def test_a_node_is_dead_while_slurm_has_it_as_down(node2_is_down, last_run):
    assert list(node2_is_down.dead) == ["node2"]
    assert not last_run.dead


def test_the_same_command_completes_the_campaign(site, first_run, last_run):
    assert last_run.stored.items() > first_run.stored.items()
    assert site.result("node/command-second-node1").one("rate").value == 2
    campaigns.check_placement(site, {"node1": "node1", "node2": "node2"})


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (
            "rule_node_benchmark_wildcards_command-second-node2",
            "ReqNodeList=node2 TimeLimit=00:10:00 gpu:2 Features=new MinMemoryNode=62.50G",
        ),
        (
            "rule_mpi_sweep_wildcards_imb-allreduce-2x1",
            "NumNodes=2 NumTasks=2 OverSubscribe=NO Reservation=ours Nice=7",
        ),
    ],
)
def test_a_job_asks_for_what_its_case_and_the_campaign_say(last_run, job, words):
    request = jobs_named(last_run, job)[-1]
    assert [word for word in words.split() if word not in request] == []


def test_every_job_is_charged_to_the_campaigns_account(site, last_run):
    assert set(site.run("sacct", "-nXP", "-o", "account,qos").split()) == {"delivery|urgent"}


def test_a_further_run_does_nothing(site, campaign, last_run):
    assert "Nothing to be done" in site.snakemake(campaign)
    assert site.stored() == last_run.stored


def test_a_spec_alone_gets_an_allocation_and_leaves_the_result_alone(site, last_run):
    assert "avg_time" in site.run(*SEATRIAL, "measure", site.results / SWEEP)
    assert site.stored() == last_run.stored


def test_a_wrong_mpi_plugin_is_named(site, last_run):
    launch = Launch.load(site.results / SWEEP / "launch.json")
    assert launch.mpi_plugin == "pmi2"
    (case := site.folder / "elsewhere" / SWEEP).mkdir(parents=True)
    (case / "spec.json").write_bytes((site.results / SWEEP / "spec.json").read_bytes())
    (case / "launch.json").write_text(launch.model_copy(update={"mpi_plugin": "none"}).text())
    assert "does not match the library" in site.run(*SEATRIAL, "measure", case, fails=True)


def test_a_refusal_by_slurm_is_not_held_against_the_nodes(site, campaign, last_run):
    limit_submitted_jobs(site, 0)
    (site.results / SWEEP / "result.json").unlink()
    output = site.snakemake(campaign, fails=True)
    assert re.search(rf"Failed: {SWEEP}: The preflight of node\[1-2\] could .*MaxSubmitJob", output)
    assert "did not answer" not in output
    assert not require_plan(site.results).dead

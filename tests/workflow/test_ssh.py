"""Campaigns on hosts that are reached over a real ssh."""

import signal
import sys
from types import SimpleNamespace

import psutil
import pytest

from seatrial.core.plan import require_plan
from tests.rigs import campaigns, clusters, needs
from tests.rigs.site import CHECKOUT, SEATRIAL, Site, checkpointing, storage, training
from tests.rigs.waiting import ranks_of, until

pytestmark = pytest.mark.full
SWEEP = "mpi/imb-allreduce-2x1"
HOST2 = "10.78.0.2"  # known to the campaign by its address
GOOD = f"{HOST2}:2 host1:4"
# Another version, no view of the results, a second name for host1, and no machine at all.
BAD = "host3 host4 10.78.0.1 10.78.0.9"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    (site.folder / campaigns.AWKWARD).mkdir()
    (site.folder / "older.py").write_text('__version__ = "0.0.1"\n')
    ours = CHECKOUT / "workflow/scripts/seatrial/__init__.py"
    ssh = ["ssh", *clusters.SSH["ssh_flags"].split(), "-l", clusters.SSH["ssh_user"]]
    with clusters.ssh(site, 4):
        site.run(*ssh, "host3", f"mount --bind '{site.folder}/older.py' '{ours}'")
        site.run(*ssh, "host4", f"mount -t tmpfs tmpfs '{site.folder}'")
        yield site


def campaign(cluster, accelerators, **settings):
    entry = training(params={"train.epochs": 1}, accelerators=accelerators)
    return {
        "cluster": clusters.SSH | {"nodes": f"{GOOD} {BAD}"} | cluster,
        **storage(entry, data_dir=campaigns.AWKWARD, datagen_ranks_per_node=1, **settings),
        "mpi": campaigns.SWEEP,
        "env": campaigns.ENV,
    }


@pytest.fixture(scope="module")
def with_bad_hosts(site):
    """Each host has a /dev/shm of its own, so the checkpoints' folder is not shared."""
    unshared = checkpointing(ranks=2)["storage"] | {"checkpoint_dir": "/dev/shm"}
    output = site.snakemake(campaign({}, [2, 3], **unshared), fails=True)
    status = site.run(*SEATRIAL, "status")
    dead = require_plan(site.results).dead
    return SimpleNamespace(output=output, stored=site.stored(), status=status, dead=dead)


@pytest.fixture(scope="module")
def without_them(site, with_bad_hosts):
    node = campaigns.commands(first=campaigns.rendezvous(site))
    site.snakemake(campaign({"exclude": BAD}, [2, 3, 6]) | {"node": node})


def check_ranks(site, library):
    for count, hosts in ((3, [HOST2, "host1", HOST2]), (6, [HOST2] * 2 + ["host1"] * 4)):
        result = site.result(f"storage/*-x{count}-*")
        assert [m.node for m in result.measurements if m.metric == "rank_au"] == hosts
        assert result.provenance.versions["mpi"].startswith(library)
        assert result.provenance.variables == {f"{HOST2},host1": campaigns.ENV}
    assert site.result(SWEEP).measurements[0].conditions["library"].startswith(library)
    assert site.result(f"inventory/{HOST2}").details["mpi_library"].startswith(library)


@pytest.mark.parametrize(
    "cause",
    [
        "host3 runs Seatrial 0.0.1",
        "host4 did not answer the preflight: It does not see",
        "10.78.0.1 and host1 both have the host name host1",
        "10.78.0.9 did not answer",
        f"/dev/shm is not the same on host1 as on {HOST2}",
    ],
)
def test_the_preflight_names_each_fault(with_bad_hosts, cause):
    assert cause in with_bad_hosts.output


def test_only_the_host_that_cannot_be_reached_is_dead(with_bad_hosts):
    assert list(with_bad_hosts.dead) == ["10.78.0.9"]


@pytest.mark.parametrize(("host", "is_silent"), [("host1", False), ("10.78.0.9", True)])
def test_a_host_that_refuses_the_login_is_alive(site, host, is_silent):
    code = (
        "from seatrial.campaign.run.dead_nodes import Launch, is_silent_over_ssh\n"
        f"print(is_silent_over_ssh(Launch(transport='ssh'), {host!r}, 255))"
    )
    assert site.run(sys.executable, "-c", code).strip() == str(is_silent)


def test_a_bad_host_or_folder_fails_only_its_own_cases(with_bad_hosts):
    assert sorted(name[:25] for name in with_bad_hosts.stored) == [
        *(f"inventory/{HOST2}", "inventory/host1", "storage/cosmoflow-h100-x2")
    ]
    # Four inventories, the sweep, the checkpoint, and the run with three accelerators.
    assert "5 done, 0 running, 7 failed, 0 waiting" in with_bad_hosts.status


def test_the_campaign_completes_once_they_are_excluded(site, with_bad_hosts, without_them):
    assert site.stored().items() > with_bad_hosts.stored.items()
    campaigns.check_placement(site, {HOST2: "host2", "host1": "host1"})
    assert site.result("node/*-host1").provenance.variables == {"host1": campaigns.ENV}
    untested = (site.results / "report.html").read_text().split("untested:</b> ")[1]
    assert untested.startswith("10.78.0.[1,9],host[3-4]")


def test_ranks_go_round_robin_within_each_hosts_slots(site, without_them):
    check_ranks(site, "MPICH")


def test_a_spec_alone_runs_on_its_hosts(site, without_them):
    assert "avg_time" in site.run(*SEATRIAL, "measure", site.results / SWEEP)


def test_open_mpi_places_ranks_alike(site, without_them, tmp_path):
    needs.program("mpiexec.openmpi")
    restore = campaigns.snapshot(site.results, tmp_path)
    for path in site.results.glob("storage/*/result.json"):
        path.unlink()
    try:
        site.snakemake(campaign({"exclude": BAD, "mpi": "openmpi"}, [3, 6]))
        check_ranks(site, "Open MPI")
    finally:
        restore()


def test_the_same_command_completes_a_campaign_after_a_hang_a_ctrl_c_and_a_kill(site, tmp_path):
    site = clusters.beside(site, tmp_path)
    sweep = {"cluster": clusters.SSH | {"nodes": "host[1-2]"}, "mpi": campaigns.SWEEP}
    node, limit = campaigns.commands(own="echo 1"), {"time_limit": "5 s"}
    site.hold("command-own-host2")
    gate = site.hold("/mpi/")

    limited = sweep | {"mpi": campaigns.SWEEP | limit, "node": node | limit}
    output = site.snakemake(limited, fails=True)
    for name in (SWEEP, "node/command-own-host2"):
        assert f"Failed: {name}: It was stopped at its time limit, 5 s" in output
    assert "node/command-own-host1" in (before := site.stored())
    until(lambda: not ranks_of(site.sandbox))

    def start_until_the_sweep_hangs(**options):
        (reached := gate.with_name("gate-reached")).unlink()
        run = site.start_snakemake(sweep, **options)
        until(lambda: reached.exists() and len(ranks_of(site.sandbox)) == 2)
        return run, ranks_of(site.sandbox)

    run, ranks = start_until_the_sweep_hangs()
    assert "is in use by process" in site.snakemake(sweep, fails=True)
    assert "1 running" in site.run(*SEATRIAL, "status")
    clusters.driver_of(run).send_signal(signal.SIGINT)
    site.finish(run, fails=True)
    assert not psutil.wait_procs(ranks, 10)[1]

    with (log := tmp_path / "driver.log").open("w") as file:
        run, ranks = start_until_the_sweep_hangs(output=file)
    clusters.driver_of(run).kill()
    run.wait(60)
    assert "Ended" not in log.read_text()
    for rank in ranks:
        rank.suspend()  # so that it cannot finish once the gate opens
    gate.unlink()

    assert "Ended 1 job" in site.snakemake(sweep | {"node": node})
    assert site.stored().items() > before.items()
    assert not psutil.wait_procs(ranks, 10)[1]
    attempts = site.attempts()[SWEEP]
    assert [attempt.status for attempt in attempts] == ["failed"] * 3 + ["measured"]
    assert attempts[-2].finished <= attempts[-1].started

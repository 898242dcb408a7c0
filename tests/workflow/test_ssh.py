import signal

import psutil
import pytest

from tests.rigs import campaigns, clusters, needs
from tests.rigs.site import CHECKOUT, SEATRIAL, storage, training
from tests.rigs.waiting import ranks_of, until

HOSTS = clusters.SSH | {"nodes": "host[1-2]"}
SWEEP = {"mpi": {"benchmarks": "imb-allreduce", "max_size": 4, "ranks_per_node": 1}}
ON_HOST2 = ["ssh", "-F", "/run/sandbox/ssh_config", "tester@host2"]


@pytest.fixture(autouse=True)
def hosts(site):
    with clusters.ssh(site):
        yield


def test_a_campaign_runs_on_two_hosts(site):
    site.snakemake(campaigns.everything(site, HOSTS))
    campaigns.check_everything(site, ["host1", "host2"])
    assert "avg_time" in site.run(*SEATRIAL, "measure", site.results / "mpi/imb-allreduce-2x1")


@pytest.mark.parametrize(("mpi", "library"), [(None, "MPICH"), ("openmpi", "Open MPI")])
def test_ranks_go_round_robin_within_slots_on_hosts_known_by_address(site, mpi, library):
    if mpi:
        needs.program("mpiexec.openmpi")
    cluster = HOSTS | {"nodes": "10.78.0.2:2 host1:4", "mpi": mpi}
    (site.folder / campaigns.AWKWARD).mkdir()
    entry = training(accelerators=[3, 6])
    site.snakemake({"cluster": cluster} | storage(entry, data_dir=campaigns.AWKWARD) | SWEEP)
    a, b = "10.78.0.2", "host1"
    for count, hosts in ((3, [a, b, a]), (6, [a, a, b, b, b, b])):
        result = site.result(f"storage/*-x{count}-*")
        assert [m.node for m in result.measurements if m.metric == "rank_au"] == hosts * 2
        assert result.provenance.versions["mpi"].startswith(library)
    assert site.result("mpi/*").measurements[0].conditions["library"].startswith(library)
    assert site.result(f"inventory/{a}").details["mpi_library"].startswith(library)


def test_a_dead_host_fails_its_own_cases_until_it_is_excluded(site):
    cluster = HOSTS | {"nodes": "host1 host2 10.78.0.9"}
    campaign = storage(training(accelerators=[2, 3])) | SWEEP
    assert "10.78.0.9 did not answer" in site.snakemake(campaign | {"cluster": cluster}, fails=True)
    before = site.stored()
    assert sorted(name[:25] for name in before) == [
        *("inventory/host1", "inventory/host2", "storage/cosmoflow-h100-x2")
    ]
    assert "5 done, 0 running, 3 failed, 0 waiting" in site.run(*SEATRIAL, "status")
    site.snakemake(campaign | {"cluster": cluster | {"exclude": "10.78.0.9"}})
    assert site.stored().items() > before.items()
    assert "untested:</b> 10.78.0.9" in (site.results / "report.html").read_text()


def test_a_folder_that_is_not_shared_stops_only_storage(site):
    campaign = {"cluster": HOSTS} | storage(training(accelerators=2), data_dir="/dev/shm") | SWEEP
    assert "not the same on host2 as on host1" in site.snakemake(campaign, fails=True)
    assert set(site.stored()) == {"inventory/host1", "inventory/host2", "mpi/imb-allreduce-2x1"}


def test_a_host_with_another_version_is_named(site):
    (site.folder / "older.py").write_text('__version__ = "0.0.1"\n')
    ours = CHECKOUT / "workflow/scripts/seatrial/__init__.py"
    site.run(*ON_HOST2, f"mount --bind '{site.folder}/older.py' '{ours}'")
    output = site.snakemake({"cluster": HOSTS} | SWEEP, fails=True)
    assert "host2 runs Seatrial 0.0.1" in output
    assert set(site.stored()) == {"inventory/host1"}


def test_a_host_that_cannot_see_the_results_is_named(site):
    site.run(*ON_HOST2, f"mount -t tmpfs tmpfs '{site.folder}'")
    output = site.snakemake({"cluster": HOSTS} | SWEEP, fails=True)
    assert "host2 did not answer the preflight: It does not see" in output


def test_one_machine_under_two_names_is_refused(site):
    output = site.snakemake({"cluster": HOSTS | {"nodes": "host1 10.78.0.1"}} | SWEEP, fails=True)
    assert "10.78.0.1 and host1 both have the host name host1" in output


def test_a_hang_ends_at_the_time_limit_and_leaves_nothing_running(site):
    gate = site.hold("/mpi/")
    site.plant("if 'gemm-flops-host2' in sys.orig_argv[-2]:\n    time.sleep(999)")
    site.plant("sys.modules['torch'] = None")
    limit = {"time_limit": "6 s"}
    campaign = {"cluster": HOSTS, "mpi": SWEEP["mpi"] | limit}
    output = site.snakemake(campaign | {"node": {"benchmarks": "gemm-flops"} | limit}, fails=True)
    for name in ("mpi/imb-allreduce-2x1", "node/gemm-flops-host2"):
        assert f"Failed: {name}: It was stopped at its time limit, 6 s" in output
    assert "node/gemm-flops-host1" in site.stored()
    until(lambda: not ranks_of(site.sandbox))
    gate.unlink()
    site.snakemake(campaign)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_completes_an_interrupted_campaign(site, number):
    campaign, gate = {"cluster": HOSTS} | SWEEP, site.hold("/mpi/")
    first = site.start_snakemake(campaign)
    held = until(lambda: gate.with_name("gate-reached").exists() and ranks_of(site.sandbox))
    assert "is in use by process" in site.snakemake(campaign, fails=True)
    assert "1 running" in site.run(*SEATRIAL, "status")
    clusters.driver_of(first).send_signal(number)
    first.wait(60)
    before = site.stored()
    for rank in held:
        if number == signal.SIGKILL:
            rank.suspend()  # so that it cannot finish once the gate opens
    gate.unlink()
    output = site.snakemake(campaign)
    assert ("Ended 1 job(s)" in output) == (number == signal.SIGKILL)
    assert site.stored().items() > before.items()
    assert not psutil.wait_procs(held, 10)[1]
    tries = site.attempts()["mpi/imb-allreduce-2x1"]
    assert [attempt.status for attempt in tries] == ["failed", "measured"]
    assert tries[0].finished <= tries[1].started

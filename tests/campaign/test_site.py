"""What a job asks of SLURM, and which nodes an allocation gives."""

import os

import pytest
from pydantic import ValidationError

from seatrial.campaign import allocation
from seatrial.campaign.run import driver
from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site, sbatch_flags
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import slurm

SWEEP = {"mpi": {"benchmarks": "imb-allreduce", "ranks_per_node": 1}}


@pytest.fixture
def on_slurm(monkeypatch):
    def site(settings, *limits):
        nodes = dict.fromkeys(("n1", "n2"), slurm.Node(64000, 8, "", cpus=16))
        monkeypatch.setattr(slurm, "nodes", lambda: nodes)
        partition = slurm.Partition("p", tuple(nodes), None, *(limits or (None,)))
        monkeypatch.setattr(slurm, "partition", lambda *_: partition)
        return Site(parse_campaign(SWEEP | {"cluster": {"slurm": settings}}), on_slurm=True)

    return site


@pytest.mark.parametrize(
    ("settings", "limits", "expected"),
    [
        ({}, (), ["--mem=64000"]),
        ({}, (50000,), ["--mem=50000"]),
        ({}, (None, 1000), ["--mem=16000"]),
        ({"memory": "2 GiB"}, (), ["--mem=2048"]),
        ({"memory": "None"}, (), []),
        ({"memory_per_cpu": "1 GiB"}, (), ["--mem-per-cpu=1024"]),
        ({"gpus_in_every_job": True}, (), ["--mem=64000", "--gres=gpu:8"]),
    ],
)
def test_memory_and_gpus_are_asked_for_as_the_site_wants(on_slurm, settings, limits, expected):
    site = on_slurm(settings, *limits)
    flags = sbatch_flags(site.request(site.cases({})[-1]))
    assert [flag for flag in flags if flag.startswith(("--mem", "--gres"))] == expected


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"memory": "1 GiB", "memory_per_cpu": "1 GiB"}, "either memory or memory_per_cpu"),
        ({"memory": 512}, "give a unit"),
        ({"flags": "--mem-per-cpu=4G"}, "such as memory_per_cpu"),
    ],
)
def test_a_wrong_request_for_memory_is_refused(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        parse_campaign(SWEEP | {"cluster": {"slurm": settings}})


def test_the_driver_leaves_its_job_and_still_finds_the_cluster(on_slurm, monkeypatch):
    names = ("SLURM_CONF_SERVER", "SLURM_JOB_ID", "SLURM_NTASKS")
    monkeypatch.setattr(os, "environ", dict.fromkeys(names, "1"))
    driver._leave_job(on_slurm({}))
    assert list(os.environ) == ["SLURM_CONF_SERVER"]


@pytest.fixture
def held(monkeypatch, tmp_path):
    for name in ("SLURM_JOB_ID", "PBS_NODEFILE", "LSB_DJOB_HOSTFILE"):
        monkeypatch.delenv(name, raising=False)

    def site(variable, lines, **cluster):
        (path := tmp_path / "hosts").write_text(lines)
        monkeypatch.setenv(variable, str(path))
        campaign = parse_campaign(SWEEP | {"cluster": cluster})
        return Site(campaign, on_slurm=False, allocation=allocation.held())

    return site


@pytest.mark.parametrize("variable", ["PBS_NODEFILE", "LSB_DJOB_HOSTFILE"])
def test_the_nodes_are_those_of_the_jobs_host_file(held, variable):
    site = held(
        variable, "x2.hsn.site.org\nx2.hsn.site.org\nx1.hsn.site.org\nx3\n", exclude="x3 x9"
    )
    assert (site.transport, site.slots) == ("ssh", {"x2": None, "x1": None})
    assert site.excluded == ("x3", "x9")


def test_a_node_outside_the_allocation_is_never_touched(held):
    with pytest.raises(SeatrialError, match=r"PBS allocation holds x\[1-2\], and not x3"):
        held("PBS_NODEFILE", "x1\nx2\n", nodes="x[2-3]")


def test_outside_a_job_there_is_no_allocation(held):
    with pytest.raises(SeatrialError, match="salloc --exclusive"):
        allocation.held()
    with pytest.raises(SeatrialError, match="lists no host"):
        held("PBS_NODEFILE", "\n")

"""Whole campaigns on stand-in GPU nodes, whose faults are planted while a case runs."""

import os

import pytest

from seatrial.analysis.campaign import load_results
from seatrial.analysis.verdict import judge
from seatrial.core.attempts import read_attempts
from tests.rigs import clusters, machines
from tests.rigs.campaigns import commands
from tests.rigs.machines import ports
from tests.rigs.site import NODE
from tests.rigs.waiting import until

pytestmark = pytest.mark.full

ACCEPT = {"scale": "full", "confirm": "off", "accept": {"metric": "rate", "at_least": "1 MB/s"}}


def gated(site):
    """A program that waits for the file `gate`. Only one of its processes prints a rate."""
    wait = 'mktemp "$0-XXXXXX" >/dev/null; until [ -e "$0" ]; do sleep 0.1; done'
    once = 'if mkdir "$0.first" 2>/dev/null; then echo 9; fi'
    return ["sh", "-c", f"{wait}; {once}", str(site.folder / "gate")]


def arrived(site, count=1):
    until(lambda: len(list(site.folder.glob("gate-*"))) == count)


def verdict_of(site):
    return judge(load_results(site.results))


def test_a_case_that_hangs_keeps_its_xids_without_the_kernels_log(site, tmp_path):
    machine = machines.build("hgx-b200", tmp_path / "machine")
    site.prefix = machine.as_user()
    node = commands(hang=gated(site)) | {"time_limit": "8 s"}
    process = site.start_snakemake({"node": node, **ACCEPT})
    arrived(site)
    gpu = machine.plant("xid-119")
    site.finish(process, fails=True)
    cause = read_attempts(site.results / f"node/command-hang-{NODE}")[-1].cause
    assert "time limit" in cause
    assert "Xid 119" in cause
    verdict = verdict_of(site)
    (finding,) = verdict.findings
    assert (verdict.drain, finding.remedy) == ({NODE}, "reset")
    assert f"{gpu.bus_id}, serial {gpu.serial}" in finding.text
    assert any("is partial" in line and "log" in line for line in verdict.notes)


def test_what_rises_on_one_node_of_a_job_is_held_against_its_part(site, tmp_path):
    first, second = (machines.build("mi300x", tmp_path / name) for name in "ab")
    (command,) = commands(rate=gated(site))["commands"]
    campaign = ACCEPT | {"commands": [command | {"nodes": "all", "ranks_per_node": 2}]}
    with clusters.ssh(site, machines=[first, second]):
        cluster = {"nodes": "host[1-2]", **clusters.SSH}
        process = site.start_snakemake(campaign | {"cluster": cluster})
        arrived(site, 4)
        gpu = second.plant("amd-ecc-uncorrected")
        first.plant("pcie-narrow-above")  # No counter shows it, so only the last check can.
        (site.folder / "gate").touch()
        site.finish(process)
    (warning,) = site.result("commands/*").health
    assert (warning.node, warning.is_fault) == ("host2", True)
    assert gpu.serial in warning.text
    assert (site.results / "drain.txt").read_text().strip() == "host[1-2]"
    assert "The health of 2 of 2 nodes" in (site.results / "report.html").read_text()
    assert "reseat" in (site.results / "report.md").read_text()


def test_a_wrong_build_of_torch_blames_no_node(site, tmp_path):
    site.prefix = machines.build("mi300x", tmp_path / "machine").prefix
    cluster = {"expect": {"gpus": 8, "gpu_model": "MI300X", "rdma_ports": 8}}
    node = {"benchmarks": ["system-info", "gemm-flops"]}
    output = site.snakemake({"cluster": cluster, "node": node}, fails=True)
    assert "make setup TORCH=rocm" in output or "make bundle TORCH=rocm" in output
    verdict = verdict_of(site)
    assert (verdict.decision, verdict.findings) == ("incomplete", [])
    assert [x.spec.benchmark for x in verdict.results.cases if x.is_missing] == ["gemm-flops"]


@pytest.mark.parametrize("driver", ["GPU", "RDMA"])
def test_a_driver_that_hangs_is_a_fault_and_no_hang(site, tmp_path, driver):
    machine = machines.build("gb200", tmp_path / "machine")
    site.prefix = machine.prefix
    if driver == "GPU":
        machine.plant("driver-hangs")
    else:
        (rate := machine.folder / ports.folder(machine.rails[0]) / "rate").unlink()
        os.mkfifo(rate)
    campaign = {"node": commands(rate="echo 1"), "health": {"limits": {"hang": 1}}}
    assert f"{driver} driver of {NODE} does not answer" in site.snakemake(campaign, fails=True)
    verdict = verdict_of(site)
    assert (verdict.drain, {x.remedy for x in verdict.findings}) == ({NODE}, {"reboot"})

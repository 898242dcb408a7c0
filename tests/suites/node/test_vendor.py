"""dcgm-diag, nvbandwidth and nccl-tests, with stand-ins for the programs and for the GPUs."""

import os

import pytest
from pydantic import ValidationError

from seatrial.analysis.campaign import load_results
from seatrial.analysis.verdict import judge
from seatrial.campaign.settings import parse_campaign
from seatrial.core.attempts import read_attempts
from seatrial.core.errors import SeatrialError
from seatrial.core.faults import logged_faults
from seatrial.core.system.fingerprint import digest_for, fingerprint
from seatrial.suites.commands.specs import CommandRun
from seatrial.suites.node.programs import vendor
from seatrial.suites.node.programs.vendor_probe import Probed
from tests.rigs import clusters, machines, vendor_programs
from tests.rigs.needs import without_gpu
from tests.rigs.site import NODE, cases_of, every

NAMES = ["dcgm-diag", "nvbandwidth", "nccl-tests"]


def cases(benchmarks, scale="full", nodes="a", **settings):
    node = {"benchmarks": benchmarks, **settings}
    campaign = parse_campaign({"scale": scale, "cluster": {"nodes": nodes}, "node": node})
    return [case for case in cases_of(campaign) if case.spec.suite == "node"]


def words(case, gpus):
    run = vendor.as_command(case.spec, gpus).settings_as(CommandRun).run
    return " ".join(x for x in run if x != "env" and not x.startswith("--unset"))


def probed(node="a", **facts):
    usual = {"is_installed": True, "maker": "NVIDIA", "gpus": 8, "listed": 8, "in_driver": 8}
    return Probed(node=node, **usual | facts)


@pytest.fixture
def programs(site):
    """On a node with four GPUs, so that no count of eight is taken for granted."""
    folder = vendor_programs.install(site.folder / "bin", gpus=4)
    site.prefix = machines.build("gb200", site.folder / "machine").prefix
    site.environment["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
    return folder


def test_all_leaves_them_out_unless_they_are_named_too():
    assert not {case.spec.benchmark for case in cases("all")} & {*NAMES}
    assert "dcgm-diag" in {case.spec.benchmark for case in cases(["all", "dcgm-diag"])}


@pytest.mark.parametrize(
    ("scale", "dcgm", "run", "least_s"),
    [
        ("smoke", {}, "1", 1),
        ("full", {}, "3", 900),
        ("smoke", {"level": 4}, "4", 7200),
        ("full", {"tests": "Memory, pcie"}, "memory,pcie", 120),
    ],
)
def test_dcgms_level_follows_the_scale_and_sets_the_cost(scale, dcgm, run, least_s):
    (case,) = cases("dcgm-diag", scale, dcgm=dcgm)
    assert words(case, 8) == f"dcgmi diag -r {run}"
    assert least_s <= case.cost.seconds <= 20 * least_s


def test_one_gpu_has_no_peers_to_test_unless_the_campaign_names_such_a_test():
    (case,) = cases("nvbandwidth")
    assert "device_to_device" in words(case, 2)
    assert "device_to_device" not in words(case, 1)
    named = {"tests": "device_to_device_latency_sm", "folder": "/opt/x", "buffer_size": "1 GiB"}
    (case,) = cases("nvbandwidth", nvbandwidth=named)
    assert words(case, 1) == "/opt/x/nvbandwidth --bufferSize 1024 -t device_to_device_latency_sm"


def test_each_operation_is_a_case_and_only_several_nodes_need_the_launcher():
    asked = {"operations": "reducescatter, alltoall", "nodes": [1, "all"], "max_size": "1 GiB"}
    planned = {x.spec.case: x for x in cases("nccl-tests", nodes="a,b", nccl_tests=asked)}
    assert len(planned) == 6
    alone, both = planned["nccl-tests-reducescatter-b"], planned["nccl-tests-alltoall-2nodes"]
    assert words(alone, 4) == "reduce_scatter_perf -b 8 -e 1073741824 -f 2 -w 5 -n 20 -c 1 -g 4"
    assert not alone.spec.settings["launcher"]
    assert (bool(both.spec.settings["launcher"]), both.spec.ranks) == (True, 2)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("dcgm-diag", {"dcgm": {"level": 5}}, "less than or equal to 4"),
        ("dcgm-diag", {"dcgm": {"level": 2, "tests": "pcie"}}, "not both"),
        ("dcgm-diag", {"dcgm": {"tests": "--host=x"}}, "the name of a test"),
        ("nvbandwidth", {"nvbandwidth": {"tests": "-s"}}, "the name of a test"),
        ("all", {"nccl_tests": {"nodes": 1}}, "no effect"),
    ],
)
def test_wrong_settings_are_refused(name, settings, message):
    with pytest.raises(ValidationError, match=message):
        cases(name, **settings)


@pytest.mark.parametrize(
    ("name", "found", "reason"),
    [
        ("dcgm-diag", [probed(maker="AMD")], "a has no NVIDIA GPU."),
        ("nvbandwidth", [probed(gpus=1)], ""),
        ("nccl-tests", [probed(maker="AMD")], ""),
        ("nccl-tests", [probed(), probed("b", maker="")], "b has no GPU."),
        ("nccl-tests", [probed(gpus=1)], "a has one GPU, and a collective needs two."),
        ("nccl-tests", [probed(gpus=1), probed("b", gpus=1)], ""),
    ],
)
def test_a_node_without_the_hardware_does_not_run_it(name, found, reason):
    assert vendor.why_not_run(cases(name)[0].spec, found) == reason


def test_a_folder_that_lacks_the_program_fails_so_that_the_next_run_looks_again():
    (case,) = cases("nccl-tests", nccl_tests={"folder": "/opt/x"})
    with pytest.raises(SeatrialError, match="no program /opt/x/all_reduce_perf on b"):
        vendor.why_not_run(case.spec, [probed(), probed("b", is_installed=False)])


@pytest.mark.parametrize(
    ("found", "message"),
    [
        ([probed(in_driver=7)], "a has 8 GPU.*can use 7"),
        ([probed(listed=0)], "can use 0"),
        ([probed(), probed("b", listed=4)], "b has 4, and a has 8"),
    ],
)
def test_absent_gpus_are_not_passed_over(found, message):
    with pytest.raises(SeatrialError, match=message) as raised:
        vendor.gpus_of_each(found)
    assert raised.value.defect is None


@without_gpu
def test_without_a_gpu_it_is_not_run(site):
    result = site.measure(site.node("dcgm-diag"))
    assert (result.status, result.reason) == ("not run", f"{NODE} has no NVIDIA GPU.")


def test_a_program_that_is_absent_is_not_run_until_it_is_installed(tmp_path, monkeypatch):
    reason = vendor.why_not_run(cases("dcgm-diag")[0].spec, [probed(is_installed=False)])
    assert reason.startswith("dcgmi is not installed on a")
    monkeypatch.setenv("PATH", str(tmp_path))
    before = fingerprint()
    vendor_programs.install(tmp_path)
    after = fingerprint()
    assert digest_for(before, measured=False) != digest_for(after, measured=False)
    assert digest_for(before, measured=True) == digest_for(after, measured=True)


@pytest.mark.full
def test_a_campaign_judges_their_numbers_and_repeats_its_caveats(site, programs):
    floor = {"benchmark": "nccl-tests", "metric": "bus_bandwidth", "at_least": "440 GB/s"}
    floor["where"] = {"operation": "allreduce", "size_bytes": "8 GiB"}
    copies = {"metric": "device_to_device_bidirectional_*_total", "at_least": "300 GB/s"}
    campaign = {"scale": "full", "node": {"benchmarks": NAMES}, "accept": [floor, copies]}
    campaign |= {"env": {"NCCL_STAND_IN_RATE": "441.00"}, "caveats": ["Not run: fambench."]}
    output = site.snakemake(campaign)
    for shown in (output, (site.results / "report.md").read_text()):
        assert "DCGM skipped its nccl_tests test" in shown.replace("\\", "")
        assert "Not run: fambench." in shown
    reduced = site.result("node/nccl-tests-allreduce-*")
    assert {(m.value, m.conditions["gpus"]) for m in every(reduced, "bus_bandwidth")} == {(441, 4)}
    assert len(every(site.result("node/nvbandwidth-*"), "device_to_device_memcpy_read_ce")) == 12
    verdict = judge(load_results(site.results))
    assert (verdict.decision, [x.status for x in verdict.judgements]) == ("accept", ["met"] * 2)
    checks = site.result("node/dcgm-diag-*").details["passed"].split(", ")
    assert ("DCGM diagnostic" in checks, "DCGM nccl_tests" in checks) == (True, False)


@pytest.mark.full
def test_a_failed_diagnostic_is_a_fault_of_the_gpu_with_its_bus_id_and_serial(site, programs):
    (programs / "gpus").write_text("8")
    (programs / "fault").write_text("memory")
    site.prefix = (machine := machines.build("dgx-h100", site.folder / "dgx")).prefix
    site.refusal(site.node("dcgm-diag", dcgm={"level": 2}))
    (fault,), gpu = logged_faults(site.results), machine.gpus[5]
    assert (fault.kind, fault.node, fault.part) == ("wrong result", NODE, "gpu5")
    assert fault.text.endswith(f"on GPU 5. gpu5 is {gpu.bus_id}, serial {gpu.serial}.")


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "file", "content", "cause"),
    [
        ("dcgm-diag", "fault", "no-engine", "Start nv-hostengine"),
        ("dcgm-diag", "fault", "skip", "DCGM skipped pcie"),
        ("nvbandwidth", "gpus", "3", "'every GPU took part' failed: 3 of 4"),
    ],
)
def test_what_did_not_run_is_no_pass_and_blames_nothing(site, programs, name, file, content, cause):
    (programs / file).write_text(content)
    folder = site.plan({"scale": "full", "node": {"benchmarks": name}})[name]
    assert cause in site.refusal(folder)
    assert read_attempts(folder)[-1].defect is None


@pytest.mark.full
def test_it_uses_the_gpus_that_the_job_was_given_and_says_so(site, programs):
    """As a step of a SLURM job, which a build with Open MPI must not take itself for a rank of."""
    site.environment["CUDA_VISIBLE_DEVICES"] = "0,2"
    site.environment |= {"SLURM_NODELIST": NODE, "SLURM_STEP_ID": "0"}
    result = site.measure(site.node("nccl-tests"))
    assert {m.conditions["gpus"] for m in result.measurements} == {2}
    assert result.details["command"].endswith("-c 1 -g 2")
    assert f"{NODE} has 4 GPUs, and this job was given 2 of them." in result.warnings


@pytest.mark.full
def test_under_slurm_two_nodes_run_nccl_tests_as_one_job(site):
    folder = vendor_programs.install(site.folder / "bin", gpus=4)
    asked = {"nodes": "all", "folder": str(folder)}
    campaign = {"cluster": {"nodes": "node[1-2]"}}
    campaign["node"] = {"benchmarks": "nccl-tests", "nccl_tests": asked}
    site.profile = "slurm"
    with clusters.slurm(site, nodes=2, machines=[machines.build("gb200", site.folder / "m")] * 2):
        site.snakemake(campaign)
    facts = site.result("node/nccl-tests-allreduce-2nodes").measurements[0].conditions
    assert (facts["nodes"], facts["gpus"]) == (2, 4)  # This SLURM hands out two GPUs a node.

"""NCCL and MPI between the GPUs."""

import os

import pytest

from tests.rigs.site import NODE, SEATRIAL

SWEEP = {"benchmarks": "nccl-bw", "collectives": {"max_size": "1 MiB"}}


@pytest.fixture(autouse=True)
def without_the_machines_log_settings(site):
    """NVIDIA's images set NCCL_DEBUG, which Seatrial would respect."""
    site.environment |= {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT,ENV"}


def joint(result):
    return next(m for m in result.measurements if not m.part).conditions


@pytest.mark.parametrize("node", [SWEEP, {"benchmarks": "sharding-matmul"}])
def test_the_gpus_work_together(site, devices, ranks, node):
    case = site.plan({"env": {"NCCL_BUFFSIZE": 2**21}, "node": node})[node["benchmarks"]]
    result = site.measure(case)
    assert joint(result)["ranks"] == ranks
    assert joint(result)["transport"] != "unknown"
    assert result.provenance.variables[NODE]["NCCL_BUFFSIZE"] == str(2**21)
    version = result.provenance.versions["rccl" if devices[0].kind == "rocm" else "nccl"]
    logs = [path.read_text() for path in case.glob("nccl/*/*.log")]
    assert len(logs) == ranks
    assert all("NCCL_BUFFSIZE set by environment" in log for log in logs)
    assert any(version in log for log in logs)


def test_the_users_level_of_nccls_log_is_kept(site, ranks):
    result = site.measure(site.plan({"env": {"NCCL_DEBUG": "WARN"}, "node": SWEEP})["nccl-bw"])
    assert joint(result)["transport"] == "unknown"
    assert any("NCCL_DEBUG=INFO" in warning for warning in result.warnings)


def test_a_failure_of_nccl_keeps_its_log_and_names_its_warning(site, ranks):
    case = site.plan({"env": {"NCCL_NET": "absent"}, "node": SWEEP})["nccl-bw"]
    assert f"NCCL warned on {NODE}" in site.refusal(case)
    assert any("NCCL WARN" in path.read_text() for path in case.glob("nccl/*/*.log"))


def test_a_model_trains_on_all_gpus(site, ranks):
    pytest.importorskip("torchvision")
    models = {"names": "resnet18", "precisions": "bf16", "modes": "data-parallel"}
    assert joint(site.measure(site.node("model-benchmarks", models=models)))["ranks"] == ranks


@pytest.mark.parametrize("name", ["imb-pingpong", "imb-allreduce"])
def test_mpi_sends_from_gpu_buffers(site, name):
    """The MPICH wheel cannot, so SEATRIAL_GPU_MPI may name an MPI that can."""
    for module in ("llvmlite", "rich"):
        pytest.importorskip(module)
    mpi = ["--mpi", chosen] if (chosen := os.environ.get("SEATRIAL_GPU_MPI")) else []
    command = [*SEATRIAL, "mpi", name, "-n", 2, "--buffers", "gpu", "--iterations", 5, *mpi]
    process = site.start(*command, "--csv", "table.csv")
    try:
        output, _ = process.communicate(timeout=site.limit_s)
    finally:
        process.terminate()
    if "does not report support" in output and not mpi:
        pytest.skip(output)
    assert process.returncode == 0, output
    assert len((site.folder / "table.csv").read_text().splitlines()) > 10

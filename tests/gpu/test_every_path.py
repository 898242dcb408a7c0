"""Each benchmark verifies what it computes. These add that every GPU gave every figure."""

import os

import pytest

from seatrial.core.system.gpus import gpus
from tests.rigs.site import NODE, SEATRIAL


def by_part(result):
    found = {}
    for m in result.measurements:
        found.setdefault(m.part, {})[m.metric] = m.value
    return found


def on_each(site, parts, name, **settings):
    result = site.measure(site.node(name, **settings))
    found = by_part(result)
    assert [part for part in found if part.startswith("gpu")] == parts
    for part in parts:
        assert result.details["parts"][f"{NODE} {part}"]["sensors"]["temperature_c"]["most"] > 0
    return [found[part] for part in parts]


# NCCL lets two processes share a GPU only if it takes them for two hosts.
ONE_GPU_TWICE = """
import dataclasses
from seatrial.core.system import devices
os.environ |= {"NCCL_HOSTID": str(os.getpid()), "NCCL_SOCKET_IFNAME": "lo"}
(gpu,), _ = devices.node_devices()
devices.node_devices = lambda: ([gpu, dataclasses.replace(gpu, part="gpu1")], [])
"""


@pytest.fixture
def ranks(site, parts):
    if len(parts) == 1:
        site.plant(ONE_GPU_TWICE)
    return max(len(parts), 2)


def test_the_inventory_and_system_information_have_the_drivers_answers(site, parts):
    found = site.measure(site.plan({"node": {"benchmarks": "system-info"}})["inventory"])
    assert len(found.details["gpus"]) == len(parts)
    system = site.measure(site.node("system-info")).details["system"]
    for gpu in gpus():
        facts = system[f"GPU {gpu['bus_id']}"]
        assert facts["memory"]
        assert facts["power limit (W)"] > 0


def test_half_precision_is_faster_than_single(site, parts):
    for figures in on_each(site, parts, "gemm-flops"):
        rates = {metric.split("_")[0]: rate for metric, rate in figures.items()}
        assert rates["fp16"] > rates["fp32"] > 0
        assert {"fp64", "int8"} <= set(rates)


@pytest.mark.parametrize(
    ("name", "count"), [("cublas-function", 19), ("cudnn-function", 18), ("matmul", 1)]
)
def test_every_shape_is_timed(site, parts, name, count):
    assert {len(figures) for figures in on_each(site, parts, name)} == {count}


def test_a_launch_takes_microseconds(site, parts):
    for figures in on_each(site, parts, "kernel-launch"):
        assert 1e-4 < figures["event_time"] < 1
        assert 1e-4 < figures["wall_time"] < 1


def test_a_copy_within_a_gpu_is_faster_than_one_over_its_slot(site, parts):
    for figures in on_each(site, parts, "mem-bw"):
        assert figures["d2d_bw"] > max(figures["h2d_bw"], figures["d2h_bw"])


def test_a_kernel_copies_to_and_from_the_host(site, parts):
    for part, figures in zip(parts, on_each(site, parts, "gpu-copy-bw"), strict=True):
        stems = {metric.partition("_under")[0] for metric in figures}
        assert {f"cpu_to_{part}_by_sm", f"{part}_to_cpu_by_sm", f"cpu_to_{part}_by_dma"} <= stems


def test_the_burn_in_runs_on_all_at_once(site, parts):
    for figures in on_each(site, parts, "gpu-burn"):
        assert any(metric.startswith("fp16") for metric in figures)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("name", ["resnet18", "bert-base", "gpt2-small", "lstm"])
def test_each_family_trains_and_infers(site, parts, name, precision):
    models = {"names": name, "precisions": precision, "modes": "device"}
    for figures in on_each(site, parts, "model-benchmarks", models=models):
        for action in ("train", "inference"):
            assert figures[f"pytorch-{name}/{precision}_{action}_throughput"] > 0


def test_running_out_of_device_memory_names_the_batch_size(site):
    models = {"names": "bert-large", "modes": "device", "batch_size": 8192}
    assert "batch size of 8192" in site.refusal(site.node("model-benchmarks", models=models))


def test_one_wrong_element_fails_the_case(site):
    site.plant(
        "import torch\nmm = torch.mm\ntorch.mm = lambda *a, **k: mm(*a, **k)[-1, -1].add_(99)"
    )
    assert "product is right" in site.refusal(site.node("gemm-flops", precisions="fp16"))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("nccl-bw", {"collectives": {"max_size": "1 MiB"}}),
        ("sharding-matmul", {}),
        ("model-benchmarks", {"models": {"names": "resnet18", "modes": "data-parallel"}}),
    ],
)
def test_the_gpus_work_together(site, ranks, name, settings):
    conditions = site.measure(site.node(name, **settings)).measurements[0].conditions
    assert conditions["ranks"] == ranks
    assert conditions["transport"] != "unknown"


@pytest.mark.parametrize("name", ["imb-pingpong", "imb-allreduce"])
def test_mpi_sends_from_gpu_buffers(site, name):
    """The MPICH wheel cannot, so SEATRIAL_GPU_MPI may name an MPI that can."""
    mpi = ["--mpi", chosen] if (chosen := os.environ.get("SEATRIAL_GPU_MPI")) else []
    command = [*SEATRIAL, "mpi", name, "-n", 2, "--buffers", "gpu", "--iterations", 5, *mpi]
    process = site.start(*command, "--csv", "table.csv")
    output, _ = process.communicate()
    if "does not report support" in output and not mpi:
        pytest.skip(output)
    assert process.returncode == 0, output
    assert len((site.folder / "table.csv").read_text().splitlines()) > 10


@pytest.mark.parametrize("provider", ["PyTorch", "OrtGenAI", "llama-cpp"])
def test_each_runtime_answers_on_every_gpu(site, parts, provider):
    cases = site.plan({"inference": {"models": "random:smollm2-135m", "providers": provider}})
    site.measure(cases["fetch"])
    result = site.measure(cases["llm"])
    if result.status == "not run" and provider != "PyTorch":
        pytest.skip(result.reason)
    assert list(by_part(result)) == parts


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_small_network_converges_on_all_gpus(site, parts, precision):
    entry = {"data_dir": str(site.folder), "runs": 1, "precision": precision}
    cases = site.plan({"time_to_train": entry})
    site.measure(cases["fields"])
    assert site.measure(cases["train"]).one("time_to_train").conditions["ranks"] == len(parts)

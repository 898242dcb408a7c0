import json
import os

import psutil
import pytest

from seatrial.core.gpus import gpus
from tests.rigs import mounts
from tests.rigs.site import NODE

HAS_GPU = bool(gpus())
without_gpu = pytest.mark.skipif(HAS_GPU, reason="this machine has a GPU")


@pytest.fixture
def case(site):
    return site.plan({"node": {"benchmarks": "gemm-flops"}})["gemm-flops"]


@without_gpu
def test_without_a_gpu_the_cpu_is_measured_and_labelled(site, case):
    site.environment["OMP_NUM_THREADS"] = "1"  # as Snakemake sets it
    result = site.measure(case)
    cores = min(len(os.sched_getaffinity(0)), psutil.cpu_count(logical=False))
    assert [m.metric for m in result.measurements] == ["fp64_flops", "fp32_flops"]
    for m in result.measurements:
        assert (m.node, m.part) == (NODE, "cpu")
        assert m.conditions["device"].startswith("CPU (")
        assert m.conditions["device"].endswith(f" {cores} threads)")
    assert "no GPU" in result.warnings[0]


@without_gpu
def test_the_rate_is_the_operations_over_the_time(site, case):
    site.plant("import itertools, time, torch\ntime.perf_counter = itertools.count().__next__")
    for m in site.measure(case).measurements:
        assert m.value == pytest.approx(2 * 2048**3 / 1e9)


@pytest.mark.skipif(not HAS_GPU, reason="this machine has no GPU")
def test_every_gpu_is_measured(site, case):
    result = site.measure(case)
    assert {m.part for m in result.measurements} == {f"gpu{i}" for i in range(len(gpus()))}
    assert len(result.checks) == len(result.measurements)


@pytest.mark.parametrize("fault", ["out[1000, 77] += 1", "out[5, 5] = float('nan')"])
def test_one_wrong_element_fails_the_case(site, case, fault):
    mm = "import torch\nright = torch.mm\ndef wrong(a, b, out):\n    right(a, b, out=out)"
    site.plant(f"{mm}\n    {fault}\ntorch.mm = wrong")
    assert "product is right' failed" in site.refusal(case)


@without_gpu
def test_a_gpu_on_the_bus_that_torch_cannot_use_is_a_fault(site, case):
    (device := site.folder / "pci/0000:3b:00.0").mkdir(parents=True)
    for name, text in {"vendor": "0x10de", "device": "0x2330", "class": "0x030200"}.items():
        (device / name).write_text(text + "\n")
    site.prefix = mounts.bound(device.parent, "/sys/bus/pci/devices")
    assert "has 1 GPU(s) on its PCI bus" in site.refusal(case)


def test_without_torch_it_is_not_run(site, case):
    site.plant("sys.modules['torch'] = None")
    site.measure(case)
    stored = json.loads((case / "result.json").read_text())
    assert (stored["status"], stored["measurements"]) == ("not run", [])
    assert "torch is not installed" in stored["reason"]

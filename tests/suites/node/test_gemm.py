import json
import math
import os

import psutil
import pytest
import torch

from seatrial.core.errors import SeatrialError
from tests.rigs import mounts
from tests.rigs.needs import without_gpu
from tests.rigs.site import NODE, value


@pytest.fixture
def case(site):
    return site.node("gemm-flops")


@without_gpu
def test_without_a_gpu_the_cpu_is_measured_and_labelled(site, case):
    site.environment["OMP_NUM_THREADS"] = "1"  # as Snakemake sets it
    site.plant("import itertools, time, torch\ntime.perf_counter = itertools.count().__next__")
    result = site.measure(case)
    cores = min(len(os.sched_getaffinity(0)), psutil.cpu_count(logical=False))
    assert [m.metric for m in result.measurements][:2] == ["fp64_flops", "fp32_flops"]
    for m in result.measurements:
        assert m.value == pytest.approx(2 * 1024**3 / 1e9)  # Each product took that clock 1 s.
        assert (m.node, m.part) == (NODE, "cpu")
        assert m.conditions["device"].startswith("CPU (")
        assert m.conditions["device"].endswith(f" {cores} threads)")
    assert "no GPU" in result.warnings[0]
    skipped = [text.split(":")[0] for text in result.details["not_run"]]
    assert {"tf32", "fp8", "fp4"} <= set(skipped)
    bursts = [m.metric for m in result.measurements][: 8 - len(skipped)]
    assert [m.metric for m in result.measurements] == [*bursts, *(f"sustained_{x}" for x in bursts)]


@without_gpu
def test_a_precision_that_the_device_lacks_is_not_run(site, measure_here):
    result = measure_here(site.node("gemm-flops", precisions="FP8"))
    assert (result.status, result.measurements) == ("not run", ())
    assert "lacks it" in result.reason


@pytest.mark.parametrize(
    "fault",
    [
        lambda out: out[1000, 77].add_(1),
        lambda out: out[5, 5].fill_(math.nan),
        lambda out: out.copy_(out.half()),
    ],
)
@pytest.mark.full
def test_a_wrong_product_fails_the_case(site, measure_here, monkeypatch, fault):
    right = torch.mm
    monkeypatch.setattr(torch, "mm", lambda a, b, out: fault(right(a, b, out=out)))
    with pytest.raises(SeatrialError, match=f"'the fp32 product is right on {NODE}"):
        measure_here(site.node("gemm-flops", precisions="fp32"))


@without_gpu
@pytest.mark.full
def test_a_gpu_on_the_bus_that_torch_cannot_use_is_a_fault(site, case):
    facts = {"vendor": "0x10de", "device": "0x2330", "class": "0x030200"}
    files = {f"0000:3b:00.0/{name}": text for name, text in facts.items()}
    site.prefix = mounts.planted(site.folder / "pci", "/sys/bus/pci/devices", files)
    assert "has 1 GPU, and torch can use 0" in site.refusal(case)


def test_without_torch_it_is_not_run(site, case):
    site.plant("sys.modules['torch'] = None")
    site.measure(case)
    stored = json.loads((case / "result.json").read_text())
    assert (stored["status"], stored["measurements"]) == ("not run", [])
    assert "torch is not installed" in stored["reason"]


@without_gpu
@pytest.mark.full
def test_the_burn_in_lasts_its_time_and_gives_the_rate_over_it(site):
    result = site.measure(site.node("gpu-burn", burn_in="2 s"))
    rates = result.one("fp32_flops").samples
    times_s = result.details["parts"][f"{NODE} cpu"]["sampled_at_s"]
    assert len(rates) == len(times_s)
    assert times_s[-1] < 2 <= (result.provenance.finished - result.provenance.started).seconds
    assert min(rates) <= value(result, "fp32_flops") <= max(rates)


@pytest.mark.full
def test_one_flipped_bit_in_a_later_product_fails_the_burn_in(site):
    site.plant(
        "import itertools, torch\nright, calls = torch.mm, itertools.count()\n"
        "def wrong(a, b, out):\n    right(a, b, out=out)\n"
        "    out.view(torch.int8)[3, 4] ^= next(calls) == 7\ntorch.mm = wrong"
    )
    assert "1 element differed" in site.refusal(site.node("gpu-burn"))

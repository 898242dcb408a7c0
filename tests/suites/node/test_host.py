import os

import psutil
import pytest

from tests.rigs import mounts, needs
from tests.rigs.site import every


def test_stream_counts_the_arrays_that_each_loop_moves(site):
    needs.memory(2**31)
    site.plant("import itertools, time, torch\ntime.perf_counter = itertools.count().__next__")
    result = site.measure(site.node("cpu-stream"))
    for name, arrays in {"copy": 2, "scale": 2, "add": 3, "triad": 3}.items():
        for m in every(result, f"{name}_throughput"):
            assert (m.value, m.unit) == (pytest.approx(arrays * 2**28 / 1e6, rel=1e-4), "MB/s")


@pytest.mark.full
def test_a_wrong_sum_fails_stream(site):
    needs.memory(2**31)
    site.plant(
        "import torch\nright = torch.add\n"
        "torch.add = lambda *x, out, **more: right(*x, out=out, **more)[77].add_(1)"
    )
    assert "elements differ" in site.refusal(site.node("cpu-stream"))


@needs.without_gpu
@pytest.mark.parametrize("name", ["kernel-launch", "mem-bw", "gpu-copy-bw"])
@pytest.mark.full
def test_what_means_nothing_on_a_cpu_is_not_run(site, measure_here, name):
    result = measure_here(site.node(name))
    assert (result.status, result.measurements) == ("not run", ())
    assert "has no GPU" in result.reason


@needs.without_gpu
@pytest.mark.full
def test_system_information_is_the_kernels_and_a_narrow_slot_is_named(site):
    facts = {"vendor": "0x1002", "device": "0x74a1", "class": "0x120000"}
    facts |= {"current_link_width": 8, "max_link_width": 16, "hwmon/hwmon3/power1_cap": 750_000_000}
    files = {f"0000:3b:00.0/{name}": text for name, text in facts.items()}
    site.prefix = mounts.planted(site.folder / "pci", "/sys/bus/pci/devices", files)
    result = site.measure(site.node("system-info"))
    system = result.details["system"]
    assert system["System"]["kernel"] == os.uname().release
    assert system["CPU"]["threads"] == psutil.cpu_count()
    gpu = system["GPU 0000:3b:00.0"]
    assert (gpu["power limit (W)"], gpu["firmware"]) == (750, None)
    assert result.warnings == ("GPU 0000:3b:00.0 has 8 of its 16 PCIe lanes.",)

import pytest

from tests.gpu.figures import by_gpu, on_each

FLIP = """
from seatrial.suites.node.memory import patterns
write = patterns.write
patterns.write = lambda pattern, chunks: (write(pattern, chunks), chunks[-1][-1:].bitwise_xor_(1))
"""
HOLD = """
import torch
held = torch.empty(torch.cuda.mem_get_info()[1] * 3 // 10, dtype=torch.uint8, device="cuda")
"""


def test_patterns_cover_nine_tenths_of_every_gpu(site, parts):
    for figures in on_each(site, parts, "gpu-memory"):
        assert figures["coverage"] >= 89.9
        rates = [figures[f"{loop}_bw"] for loop in ("copy", "scale", "add", "triad")]
        assert 0 < max(rates) < 1.5 * min(rates)  # One that is far faster has miscounted.


@pytest.mark.parametrize(("fault", "cause"), [(FLIP, "offset"), (HOLD, "Another program")])
def test_a_flipped_bit_and_memory_that_is_taken_fail_the_case(site, first, fault, cause):
    site.plant(fault)
    assert cause in site.refusal(site.node("gpu-memory"))


def test_a_copy_within_a_gpu_is_faster_than_one_over_its_slot(site, parts):
    for figures in on_each(site, parts, "mem-bw"):
        assert figures["d2d_bw"] > max(figures["h2d_bw"], figures["d2h_bw"])


def test_copies_go_both_ways_and_from_all_gpus_at_once(site, parts):
    result = site.measure(site.node("gpu-copy-bw"))
    movers = ["dma"] if any("kernel" in x for x in result.details["not_run"]) else ["dma", "sm"]
    for part, figures in zip(parts, by_gpu(result, parts), strict=True):
        best = {}  # of the NUMA nodes
        for metric, rate in sorted(figures.items(), key=lambda x: x[1]):
            best[metric.removesuffix("_bw").partition("_under")[0]] = rate
        ways = (f"cpu_to_{part}", f"{part}_to_cpu", f"cpu_and_{part}")
        assert {f"{way}_by_{mover}" for way in ways for mover in movers} <= set(best)
        assert best[f"cpu_and_{part}_by_dma"] > 1.2 * best[f"cpu_to_{part}_by_dma"]
        if parts[1:]:
            assert 0 < best[f"shared_cpu_to_{part}_by_dma"] < 1.1 * best[f"cpu_to_{part}_by_dma"]
    assert bool(parts[1:]) == any("gpu_all" in m.metric for m in result.measurements)
    if "sm" not in movers:
        pytest.skip(f"only the copy engine ran; {result.details['not_run'][0]}")

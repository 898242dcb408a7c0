import os

import pytest

from seatrial.suites.mpi import imb


def sweep(site, **settings):
    return site.plan({"mpi": {"benchmarks": "imb-allreduce", **settings}})["imb-allreduce"]


def test_sizes_and_iterations_are_imbs():
    assert imb.message_sizes(4, 4 * 2**20) == [0, *(2**power for power in range(2, 23))]
    counts = [imb.iterations(size) for size in (0, 32768, 65536, 2**20, 4 * 2**20, 2**30)]
    assert counts == [1000, 1000, 640, 40, 10, 1]


def test_bus_bandwidth_has_the_factor_of_nccl_tests():
    assert imb.allreduce_bus_bandwidth(8_000, 1e-3, ranks=8) == pytest.approx(8e6 * 1.75)


@pytest.mark.parametrize("ranks", [2, 3])
def test_every_size_is_timed_on_every_rank(site, ranks):
    result = site.measure(sweep(site, ranks_per_node=ranks, max_size="16 B"))
    found = {(m.metric, m.conditions.get("size_bytes")): m for m in result.measurements}
    assert [size for metric, size in found if metric == "avg_time"] == [0, 4, 8, 16]
    least, mean, most = (found[f"{name}_time", 16] for name in ("min", "avg", "max"))
    assert len(mean.samples) == ranks
    assert 0 < least.value <= mean.value <= most.value == max(mean.samples)
    bandwidth = 16 / (most.value / 1e6) * 2 * (ranks - 1) / ranks
    assert found["bus_bandwidth", 16].value == pytest.approx(bandwidth)
    assert bool(result.warnings) or ranks <= len(os.sched_getaffinity(0))


def test_a_wrong_sum_fails_the_case(site):
    site.plant("from mpi4py import MPI\nMPI.SUM = MPI.MAX")
    assert "Allreduce of 4 bytes gave 1 wrong elements" in site.refusal(sweep(site))


def test_more_ranks_than_memory_holds_are_refused_before_any_starts(site):
    assert "100,000,000 ranks need" in site.refusal(sweep(site, ranks_per_node=10**8))

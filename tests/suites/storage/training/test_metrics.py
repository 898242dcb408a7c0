import pytest

from seatrial.suites.storage.training import evidence, metrics
from seatrial.suites.storage.training.cache import Residency
from seatrial.suites.storage.training.epoch import Timing
from seatrial.suites.storage.training.histogram import Histogram
from seatrial.suites.storage.training.workloads import workload


def epoch(elapsed_s, counted_s, resident_bytes=0, probed_bytes=100, cpu_s=0):
    timing = Timing(elapsed_s, cpu_s, counted_s, 0, 0, 0)
    return metrics.Epoch(timing, 100, 1000, Residency(1, probed_bytes, resident_bytes))


def rank(*epochs, host="a"):
    return metrics.RankRecord(host, frozenset({0, 1}), 0, list(epochs), Histogram(), Histogram())


def test_a_rate_is_total_work_over_total_time_and_not_a_mean_of_rates():
    rates = metrics.rates([[epoch(1, 0.9), epoch(9, 8.1)]], compute_s=0.9)
    assert rates == metrics.Rates(pytest.approx(20), 20, 200)


def test_the_slowest_rank_sets_each_epochs_time():
    table = [[epoch(1, 1), epoch(4, 4)], [epoch(6, 6), epoch(2, 2)]]
    assert metrics.rates(table, compute_s=1).samples_per_second == 400 / (6 + 4)


@pytest.mark.parametrize(
    ("policy", "direct", "resident_bytes", "probed_bytes", "label"),
    [
        ("evict", False, 0, 100, "evicted"),
        ("evict", False, 2, 100, "resident"),
        ("evict", False, 0, 0, "unverified"),
        ("evict", True, 0, 0, "bypassed"),
        ("outgrow", False, 20, 100, "5x memory"),
        ("outgrow", False, 50, 100, "resident"),
        ("warm", False, 100, 100, "warm"),
    ],
)
def test_the_worst_host_and_epoch_decide_the_cache_label(
    policy, direct, resident_bytes, probed_bytes, label
):
    clean = epoch(1, 1)
    records = [rank(clean, clean), rank(clean, epoch(1, 1, resident_bytes, probed_bytes), host="b")]
    finding = evidence.judge_cache(
        policy, workload("unet3d", "h100", "full", {"reader.odirect": direct}), records
    )
    assert finding.label == label
    assert bool(finding.checks) == (label in ("evicted", "5x memory")) != bool(finding.warnings)


@pytest.mark.parametrize(("policy", "label"), [("evict", "unproven"), ("outgrow", "5x memory")])
def test_a_file_systems_own_cache_is_ruled_out_only_by_a_larger_dataset(policy, label):
    chosen, records = workload("unet3d", "h100", "full", {}), [rank(epoch(1, 1))]
    finding = evidence.judge_cache(policy, chosen, records, "GPFS's page pool")
    assert (finding.label, bool(finding.checks)) == (label, label != "unproven")


def test_a_saturated_client_is_flagged():
    assert not list(evidence.client_warnings([rank(epoch(1, 1, cpu_s=0.5))] * 2))
    (warning,) = evidence.client_warnings([rank(epoch(1, 1, cpu_s=0.9))] * 2)
    assert "90% of the CPUs of a" in warning

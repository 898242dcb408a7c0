"""The search for drifts, on seeded noise with long tails."""

import numpy as np
import pytest

from benchmarks import trend_rates
from seatrial.analysis.trend.declines import Noise, declines, fleet_levels, student


@pytest.mark.parametrize("noise", trend_rates.NOISES)
def test_noise_names_no_node_and_a_slow_decline_names_its_own(noise):
    for seed in range(3):
        values = trend_rates.readings(16, 16, noise, seed)
        values[:, :7, 5, 2] *= 0.99 ** np.arange(16)[:, None]
        trend = trend_rates.trend_from(values)
        assert [(x.worst.node, x.parts) for x in trend.findings] == [("n5", ["gpu2"])]


def test_half_of_the_fleet_may_drift():
    values = trend_rates.readings(16, 12, "heavy-tailed", 0)
    values[7:, :, :8] *= 0.8
    trend = trend_rates.trend_from(values)
    assert {x.worst.node for x in trend.findings} == {f"n{number}" for number in range(8)}
    assert [x.worst.share for x in trend.findings] == pytest.approx([-0.2] * 24, abs=0.04)


def test_the_gpus_of_a_lone_node_are_each_others_peers():
    """The whole node's noise of 5% would hide the drift."""
    values = trend_rates.readings(1, 10, "heavy-tailed", 0)
    values *= np.random.default_rng(0).normal(1, 0.05, (10, 1, 1, 1))
    values[5:, 0, 0, 2] *= 0.9
    assert [x.parts for x in trend_rates.trend_from(values).findings] == [["gpu2"]]


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([0] * 5 + [-0.1] * 5 + [-0.5] * 5, (5, 0.5, True)),  # two steps
        ([0] * 9 + [-0.3] * 3 + [-0.4] * 3, (9, 0.4, None)),
        ([-0.4] * 6 + [0] * 6 + [-0.1] * 4, (12, 0.1, False)),  # after a repair off the record
        ([0] + [-0.2] * 6, (1, 0.2, False)),  # right after the acceptance test
        ([0, 0, np.nan, 0, -0.2, np.nan, -0.2, -0.2, -0.2, np.nan], (4, 0.2, False)),
        ([0] * 5 + [-0.3] * 5 + [0] * 2, None),  # It has recovered.
        ([0] * 5 + [-0.3, 0, -0.3, 0, -0.3], None),  # Its bad weeks do not last.
        ([0.2] + [0] * 6, None),  # One good week is no past to fall from.
        ([-0.3] * 10, None),  # That is for the verdict to find.
        ([0] * 8 + [-0.03] * 8, None),
    ],
)
def test_the_start_and_the_size_of_a_decline(levels, expected):
    table = np.random.default_rng(0).normal(0, 0.003, (40, len(levels)))
    table[0] += levels
    found = declines(table, Noise.of(table, 40), 0.05, 40)
    assert [x.row for x in found] == ([0] if expected else [])
    for x in found:
        first, loss, is_gradual = expected
        assert (x.first, x.loss) == (first, pytest.approx(loss, abs=0.01))
        assert is_gradual in (None, x.is_gradual)


def test_the_fleets_level_is_that_of_a_table_of_sums_whatever_is_missing():
    random = np.random.default_rng(0)
    levels = random.normal(0, 0.1, 8)
    table = random.normal(0, 0.1, (60, 1)) + levels
    table[random.random(table.shape) < 0.2] = np.nan
    table[20:] -= 1  # Most are slow, and join late.
    table[20:, :5] = np.nan
    assert np.diff(fleet_levels(table)) == pytest.approx(np.diff(levels), abs=0.002)


@pytest.mark.parametrize(("freedom", "published"), [(3, 10.215), (5, 5.893), (30, 3.385)])
def test_the_threshold_is_near_students_t_and_never_below(freedom, published):
    """At a one-sided probability of 0.001, which is 3.090 standard deviations."""
    assert published * 0.995 < student(3.090, freedom) < published * 1.15


def test_the_dips_of_a_healthy_fleet_are_no_unconfirmed_declines():
    for seed in range(3):
        assert not trend_rates.trend_from(trend_rates.readings(64, 16, "skewed", seed)).unconfirmed

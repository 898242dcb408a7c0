"""The page shows only texts that Python made, so these check every number of the look-up."""

import base64
import json
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial.core.config.units import format_beside, format_quantity
from seatrial.report.heat_map import of_matrix
from seatrial.report.levels import levels_of

UNITS = st.sampled_from(["GFLOP/s", "B/s", "GiB", "ns", "s", "%", "errors", "tokens/s", ""])
# Where a text changes its digits or its multiple.
CENTRES = st.sampled_from([0, 1e-9, 0.005, 1, 5, 10, 100, 1000, 1024, 650e3, 1e6, 2e9, -5, -1e3])


def cloud(centre, spread, seed):
    values = centre + np.random.default_rng(seed).normal(0, spread * (abs(centre) or 1), 150)
    return np.array([*values, centre, 0, 1000 * centre, -centre], float)


def shown(levels, codes, field):
    return [getattr(levels, field)[code] for code in codes]


def number(text):
    return float(text.split()[0].replace(",", ""))


@settings(derandomize=True, max_examples=80, deadline=None)
@given(CENTRES, st.sampled_from([1e-5, 1e-3, 0.05, 3]), UNITS, st.integers(0, 99))
def test_every_value_reads_as_it_does_elsewhere_in_the_report(centre, spread, unit, seed):
    values = cloud(centre, spread, seed)
    levels, codes = levels_of(values, unit, median := float(np.median(values)))
    assert shown(levels, codes, "texts") == [format_quantity(x, unit) for x in values.tolist()]
    assert shown(levels, codes, "sides") == np.sign(values - median).tolist()
    for value, percent in zip(values, shown(levels, codes, "percents"), strict=True):
        if median > 0:
            assert percent == pytest.approx(100 * abs(value - median) / median, abs=0.0501)
        else:
            assert percent is None


@settings(derandomize=True, max_examples=40, deadline=None)
@given(CENTRES, st.sampled_from([1e-5, 1e-3, 0.05]), UNITS, st.integers(0, 99))
def test_a_value_that_misses_a_limit_reads_as_in_its_finding(limit, spread, unit, seed):
    values = cloud(limit, spread, seed)
    levels, codes = levels_of(values, unit, limit, np.where(values < limit, limit, np.nan))
    expected = [
        (text, f"below the limit of {bound}") if x < limit else (format_quantity(x, unit), "")
        for x in values.tolist()
        for text, bound in [format_beside(x, limit, unit)]
    ]
    texts, misses = (shown(levels, codes, field) for field in ("texts", "misses"))
    assert list(zip(texts, misses, strict=True)) == expected


def test_no_value_looks_equal_to_a_limit_of_its_own():
    random = np.random.default_rng(0)
    limits = random.uniform(9, 11, 2000)
    values = limits * (1 + 10 ** random.uniform(-7, -1, 2000))
    levels, codes = levels_of(values, "ms", 10, limits)
    texts, misses = (shown(levels, codes, field) for field in ("texts", "misses"))
    for value, limit, text, miss in zip(values, limits, texts, misses, strict=True):
        bound = miss.removeprefix("above the limit of ")
        assert number(text) > number(bound)
        assert (number(text), number(bound)) == pytest.approx((value, limit), abs=0.0501)


@pytest.mark.parametrize(("better", "worst"), [("higher", 1), ("lower", 90)])
def test_a_large_matrix_keeps_the_worst_value_of_a_block_and_where_it_is(better, worst):
    values, labels = np.full((1001, 1001), np.nan), [f"n{x}" for x in range(1001)]
    values[992:, 992:1000] = 10
    values[995, 997], values[1000, 993] = worst, worst
    values[994, 992] = 91 - worst  # the best
    packed = of_matrix(labels, labels, values, "us", better, [])
    line, _, planes = zlib.decompress(base64.b64decode(packed)).partition(b"\n")
    codes = np.frombuffer(planes, np.uint8).reshape(4, -1).T.copy().view("<u4").reshape(3, -1)
    texts = json.loads(line)["levels"]["texts"]
    cells = [(row, column, texts[level]) for row, column, level in codes.T.tolist()]
    assert cells == [(995, 997, f"{worst} µs"), (1000, 993, f"{worst} µs")]

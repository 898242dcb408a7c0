import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.config import units
from seatrial.core.config.quantities import convert
from seatrial.core.config.units import (
    format_bytes,
    format_number,
    format_quantity,
    parse_bytes,
    parse_seconds,
)


@pytest.mark.parametrize(
    ("text", "size_bytes"),
    [
        ("4096", 4096),
        ("4 MiB", 4_194_304),
        ("4mb", 4_000_000),
        (" 1.5 TB ", 1_500_000_000_000),
        ("2 TiB", 2_199_023_255_552),
        ("0.1 kB", 100),
    ],
)
def test_sizes_are_read_in_their_own_base(text, size_bytes):
    assert parse_bytes(text) == size_bytes


@pytest.mark.parametrize("text", ["", "4M", "-1 MiB", "1,5 GB", "1e9", "MiB", "nan", "9" * 5000])
def test_an_ambiguous_size_is_refused(text):
    with pytest.raises(ValueError, match="is not a size"):
        parse_bytes(text)


@given(st.integers(1, 10**18), st.booleans())
def test_a_shown_size_reads_back_to_three_digits(size_bytes, binary):
    shown = format_bytes(size_bytes, binary=binary).replace(",", "")
    assert parse_bytes(shown) == pytest.approx(size_bytes, rel=0.005)


@given(st.floats(1e-12, 1e15))
def test_a_shown_number_keeps_three_digits(number):
    assert float(format_number(number).replace(",", "")) == pytest.approx(number, rel=0.005)


def test_quantities_take_the_multiple_that_reads_best():
    assert format_quantity(2.5e9, "B/s") == "2.50 GB/s"
    assert format_quantity(650_000, "GFLOP/s") == "650 TFLOP/s"
    assert format_quantity(1.834, "us") == "1.83 µs"


@pytest.mark.parametrize("percent", [89.96, 69.999, 99.95])
def test_a_percentage_is_never_shown_as_reaching_a_floor_that_it_missed(percent):
    assert float(format_quantity(percent, "%")[:-1]) < round(percent)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90 s", 90), ("30min", 1800), ("1.5 H", 5400), ("2 days", 172_800), ("1-12:00:30", 129_630)],
)
def test_times_are_read_with_their_unit(text, seconds):
    assert parse_seconds(text) == seconds


@pytest.mark.parametrize("text", ["", "30", "10:00", "-1 h", "1 h 30 min", "5 ms"])
def test_an_ambiguous_time_is_refused(text):
    with pytest.raises(ValueError, match="is not a time"):
        parse_seconds(text)


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (1_182_793_728, "ns", "1.18 s"),
        (0.002, "s", "2 ms"),
        (2500, "us", "2.50 ms"),
        (0, "us", "0 µs"),
        (6e7, "GFLOP/s", "60 PFLOP/s"),
        (0.05, "GB/s", "50 MB/s"),
        (2048, "MiB/s", "2 GiB/s"),
        (1_200_000, "IOPS", "1.20 million IOPS"),
        (1_200_000, "errors", "1,200,000 errors"),
    ],
)
def test_every_unit_scales_to_a_readable_multiple(value, unit, text):
    assert units.format_quantity(value, unit) == text


def test_the_commands_that_stand_in_for_other_programs_keep_their_units():
    assert units.format_for_other_programs(0.002, "s") == "0.00200 s"
    assert units.format_for_other_programs(2048, "MiB/s") == "2,048 MiB/s"


@pytest.mark.parametrize(
    ("value", "limit", "unit", "texts"),
    [
        (649_700, 650_000, "GFLOP/s", ("649.7 TFLOP/s", "650 TFLOP/s")),
        (490, 652.5, "GB/s", ("490 GB/s", "652.5 GB/s")),
        (1.9997, 2, "us", ("1.9997 µs", "2 µs")),
        (999.9, 1000, "GB/s", ("0.9999 TB/s", "1 TB/s")),
        (89.96, 90, "%", ("89.96%", "90%")),
        (3, 0, "errors", ("3 errors", "0 errors")),
        (2e6, 2.5, "us", ("2 s", "2.50 µs")),
    ],
)
def test_a_value_beside_its_limit(value, limit, unit, texts):
    assert units.format_beside(value, limit, unit) == texts


def test_a_value_and_its_limit_always_read_in_their_true_order():
    seeded = random.Random(1)
    for _ in range(3000):
        unit = seeded.choice(["ns", "s", "GB/s", "MiB/s", "GFLOP/s", "%"])
        limit = float(f"{10 ** seeded.uniform(-3, 8):.{seeded.randint(1, 12)}g}")
        value = limit * (1 + seeded.choice([-1, 1]) * 10 ** seeded.uniform(-10, -0.1))
        texts = units.format_beside(value, limit, unit)
        own, bound = (convert(text.replace(",", ""), unit) for text in texts)
        assert (own < bound, own > bound) == (value < limit, value > limit), texts
        assert (own, bound) == pytest.approx((value, limit), rel=0.006, abs=0.1 * (unit == "%"))


def test_a_share_is_not_rounded_to_nothing_to_all_or_to_a_limit():
    shares = [units.format_share(x, 0.1) for x in (0.0004, 0.0996, 0.1, 0.1004, 0.254, 0.998)]
    assert shares == ["0.04%", "9.96%", "10%", "10.04%", "25%", "99.8%"]

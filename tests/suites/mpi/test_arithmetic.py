import random

import numpy as np
import pytest

from seatrial.suites.mpi import patterns, tables
from seatrial.suites.mpi.recipes import RECIPES
from seatrial.suites.mpi.rows import row_of
from seatrial.suites.mpi.specs import ELEMENT_BYTES

MIB = 2**20


def row(name, means_s, size_bytes=8000):
    return row_of(RECIPES[name], size_bytes, [10 * x for x in means_s], [1.0] * 10)


def test_sizes_and_counts_are_those_of_the_originals():
    imb, latency, stream = (RECIPES[x] for x in ("imb-allreduce", "osu-latency", "osu-bw"))
    assert imb.sizes(4, 4 * MIB) == [0, *(2**power for power in range(2, 23))]
    assert (latency.sizes(1, 2), stream.sizes(1, 2)) == ([0, 1, 2], [1, 2])
    counts = [imb.iterations(size) for size in (0, 32768, 65536, MIB, 4 * MIB, 2**30)]
    assert counts == [1000, 1000, 640, 40, 10, 1]
    assert [imb.warm_up(0, count) for count in (1000, 40, 3)] == [1100, 50, 6]
    for name, expected in {
        "osu-latency": [(10000, 100), (1000, 10)],
        "osu-reduce": [(1000, 100), (100, 10)],
        "osu-bibw": [(100, 10), (20, 2)],
    }.items():
        recipe = RECIPES[name]
        assert [(recipe.iterations(x), recipe.warm_up(x, 999)) for x in (8192, 16384)] == expected


@pytest.mark.parametrize(
    ("name", "whole_bytes", "factor"),
    [
        ("imb-allreduce", 8000, 1.75),
        ("imb-bcast", 8000, 1),
        ("imb-reduce", 8000, 1),
        *(
            (f"imb-{x}", 64000, 7 / 8)
            for x in ("alltoall", "allgather", "reduce-scatter", "gatherv")
        ),
    ],
)
def test_bus_bandwidth_is_that_of_nccl_tests_at_the_slowest_rank(name, whole_bytes, factor):
    found = row(name, [1e-4] * 7 + [1e-3])
    assert found.bus_bytes_per_s == pytest.approx(whole_bytes / 1e-3 * factor)


@pytest.mark.parametrize(
    ("name", "means_s", "header", "line"),
    [
        ("osu-reduce", [1, 3], "min_time (seconds),max_time (seconds),avg_time (seconds)",
         "1.0,3.0,2.0"),
        ("imb-pingpong", [1, 2], "time (seconds),throughput (MB/s),alloc (B)", "1.0,0.008,0"),
        ("imb-pingping", [1, 2], "time (seconds),throughput (MB/s),alloc (B)", "2.0,0.004,0"),
        ("osu-latency", [3e-6, 9], "latency (us)", "1.50"),
        ("osu-bw", [1e-3, 9], "bandwidth (MB/s)", "512.00"),
        ("osu-bibw", [1e-3, 9], "bandwidth (MB/s)", "1024.00"),
        ("osu-mbw-mr", [1e-3, 3e-3, 9, 9], "bandwidth (MB/s),rate (messages/s)", "512.00,64000.00"),
    ],
)  # fmt: skip
def test_the_csv_has_julias_columns(name, means_s, header, line):
    text = tables.csv_text(RECIPES[name], [row(name, means_s)])
    assert text == f"size (bytes),iterations,{header}\n8000,10,{line}\n"


def test_sendrecv_counts_both_directions_at_the_slowest_rank():
    assert row("imb-sendrecv", [1, 4, 2]).bytes_per_s == 4000


def test_a_percentile_needs_enough_iterations_above_it():
    def percentiles(count):
        times = random.Random(count).sample(range(1, count + 1), count)
        return row_of(RECIPES["imb-bcast"], 1, [1, 1], times).percentiles_s

    assert percentiles(1000) == {50: 500, 90: 900, 99: 990}
    assert percentiles(99) == {50: 50, 90: 90}
    assert percentiles(9) == {50: 5}
    assert percentiles(1) == {}


@pytest.mark.parametrize("dtype", ELEMENT_BYTES)
@pytest.mark.parametrize("ranks", [2, 127, 128, 700])
def test_sums_are_exact_in_any_order_and_never_the_poison(dtype, ranks):
    terms = [patterns.period([(rank, 3)], dtype, ranks).view(dtype) for rank in range(ranks)]
    expected = patterns.period([(rank, 3) for rank in range(ranks)], dtype, ranks).view(dtype)
    random.Random(ranks).shuffle(terms)
    assert (np.sum(terms, axis=0, dtype=dtype) == expected).all()
    assert (np.sum(terms, axis=0, dtype=complex) == expected).all()  # Nothing overflowed.
    assert expected.all()


@pytest.mark.parametrize("seed", range(30))
def test_a_flipped_displaced_or_misrouted_block_is_seen(seed):
    draw = random.Random(seed)
    rank, index, size = draw.randrange(5000), draw.randrange(5000), 2 ** draw.randint(4, 16)
    block, period = np.zeros(size, np.uint8), patterns.period([(rank, index)], None, 5000)
    assert patterns.count_wrong(block, period) == size
    patterns.fill(block, period)
    assert patterns.count_wrong(block, period) == 0
    assert patterns.count_wrong(np.roll(block, size >> draw.randint(1, 4)), period) > size / 2
    for other in ((rank + 1, index), (rank, index + 1)):
        assert patterns.count_wrong(block, patterns.period([other], None, 5000)) > size / 2
    block[draw.randrange(size)] ^= 1
    assert patterns.count_wrong(block, period) == 1

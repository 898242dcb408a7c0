"""gpu-memory on the CPU's memory, with faults planted under it. No figure is a GPU's."""

import itertools
import mmap
import os
import time

import pytest
import torch

from seatrial.core.config.units import MIB
from seatrial.core.errors import Defect, SeatrialError
from seatrial.suites.node.memory import patterns
from tests.rigs.needs import without_gpu
from tests.rigs.site import NODE

pytestmark = without_gpu
CHUNK_WORDS = 2 * MIB // 8


@pytest.fixture
def measure(site, measure_here):
    return lambda: measure_here(site.node("gpu-memory"))


@pytest.fixture
def allocations(monkeypatch):
    """Has a function stand in for torch's allocator of words. The first two are not tested."""

    def replace(allocate):
        empty, numbers = torch.empty, itertools.count(-2)

        def planted(*shape, **options):
            words = empty(*shape, **options)
            return allocate(next(numbers), words) if words.dtype == torch.int64 else words

        monkeypatch.setattr(torch, "empty", planted)

    return replace


def test_the_cpu_is_labelled_and_its_rates_count_arrays_as_stream_does(measure, monkeypatch):
    monkeypatch.setattr(time, "perf_counter", itertools.count().__next__)
    outcome = measure()
    rates = {m.metric: m.value * 1e9 / (4 * MIB) for m in outcome.measurements if m.unit == "GB/s"}
    assert rates == pytest.approx({"copy_bw": 2, "scale_bw": 2, "add_bw": 3, "triad_bw": 3})
    assert all(m.conditions["device"].startswith("CPU (") for m in outcome.measurements)
    assert outcome.details["parts"][f"{NODE} cpu"]["memory"]["tested_bytes"] == 16 * MIB
    assert "It is the host's memory" in outcome.warnings[1]


def test_every_bit_holds_both_values_and_stands_alone_in_its_byte():
    written = {x.name: torch.empty(64, dtype=torch.int64) for x in patterns.patterns(8)}
    for pattern in patterns.patterns(8):
        pattern.fill(written[pattern.name], 1000)
    walks = torch.stack([written[f"walking bit {x}"].view(torch.uint8) for x in range(8)])
    assert (2 ** torch.arange(8) == walks.sort(dim=0).values.T).all()
    assert written["address"].tolist() == list(range(8000, 8512, 8))
    assert written["random"].min() < -(2**61) < 2**61 < written["random"].max()
    assert all(x.equal(~written[f"inverted {name}"]) for name, x in [*written.items()][::2])


@pytest.mark.parametrize(
    ("stuck", "found_by"),
    [
        (lambda x: x.bitwise_or_(1 << 40), "address"),
        (lambda x: x.bitwise_and_(~(1 << 40)), "inverted address"),
    ],
)
def test_a_stuck_bit_is_a_wrong_result_with_its_offset(measure, monkeypatch, stuck, found_by):
    write = patterns.write
    monkeypatch.setattr(
        patterns, "write", lambda x, chunks: (write(x, chunks), stuck(chunks[5][3]))
    )
    with pytest.raises(SeatrialError) as caught:
        measure()
    where = f"the first at offset {5 * 2 * MIB + 24:#x}, in bits 0x0000010000000000"
    assert f"The pattern '{found_by}' is wrong in 1 word, {where}" in str(caught.value)
    assert caught.value.defect == Defect("wrong result", (NODE,), "cpu")


def test_two_addresses_of_one_cell_are_found(measure, allocations):
    cells = os.memfd_create("cells")
    os.ftruncate(cells, 2 * MIB)

    def aliased(number, words):
        is_aliased = number in (1, 6)
        return torch.frombuffer(mmap.mmap(cells, 0), dtype=torch.int64) if is_aliased else words

    allocations(aliased)
    with pytest.raises(SeatrialError, match=f"{CHUNK_WORDS:,} word.*offset {2 * MIB:#x},"):
        measure()
    os.close(cells)


@pytest.mark.parametrize(("free", "percent"), [(10, 90), (8, 80), (4, None)])
def test_memory_that_another_program_holds_never_passes_quietly(
    measure, allocations, monkeypatch, free, percent
):
    def limited(number, words):
        if number >= free:
            raise torch.OutOfMemoryError
        return words

    allocations(limited)
    monkeypatch.setattr(patterns, "memory_of", lambda *_: patterns.Memory(20 * MIB, 18 * MIB, True))
    if percent is None:
        with pytest.raises(SeatrialError, match=r"Only 40\.0% .* Another program") as caught:
            measure()
        assert caught.value.defect is None
        return
    outcome = measure()
    assert (outcome.measurements[0].metric, outcome.measurements[0].value) == ("coverage", percent)
    assert [x.remedy for x in outcome.health] == ([] if percent == 90 else ["check the set-up"])


def test_a_wrong_loop_of_stream_fails(measure, monkeypatch):
    mul = torch.mul
    monkeypatch.setattr(torch, "mul", lambda a, x, out: mul(a[1:], x, out=out[1:]))
    with pytest.raises(SeatrialError, match=r"STREAM's arrays.*1 elements differ"):
        measure()

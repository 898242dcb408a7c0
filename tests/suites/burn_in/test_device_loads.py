"""The loads' steps, on the CPU. No figure is a GPU's."""

import itertools
import os
import zlib
from types import SimpleNamespace

import pytest
import torch

from seatrial.core.config.units import GIB, MIB
from seatrial.core.system.devices import Device
from seatrial.suites.burn_in import device_loads, fabric
from seatrial.suites.burn_in.load_threads import SetUp
from seatrial.suites.burn_in.storage_load import BlockFile, together, transfers
from seatrial.suites.node.memory import patterns

CPU = Device("cpu", "cpu", "a CPU", torch.device("cpu"))
BLOCK = 64 * 1024


def taken(steps, count):
    return list(itertools.islice(steps, count))


def test_a_step_counts_its_products_and_a_product_that_is_always_wrong_is_found(monkeypatch):
    first, step = taken(device_loads.products(CPU, "smoke"), 2)
    assert (first.wrong, step.wrong) == ("", "")
    assert step.work == pytest.approx(10 * 2 * 256**3 / 1e12)
    mm = torch.mm
    monkeypatch.setattr(torch, "mm", lambda a, b, out: mm(a, b, out=out)[5].add_(1))
    assert "against fp64" in next(device_loads.products(CPU, "smoke")).wrong


def test_a_bit_that_flips_while_it_rests_is_found_once_with_its_offset(monkeypatch):
    chunks, scratch = patterns.allocate(CPU, 6 * MIB)
    monkeypatch.setattr(patterns, "allocate", lambda *_: (chunks, scratch))
    steps = device_loads.memory(CPU, patterns.Memory(64 * MIB, 6 * MIB, is_own=False))
    assert next(steps).set_up == SetUp("6.29 MB of 67.1 MB", coverage=6 / 64)
    held = set()
    for _ in range(20):
        assert {(x.work, x.wrong) for x in taken(steps, 3)} == {(4 * MIB / 1e9, "")}
        held.add(int(chunks[2][9]))
    assert len(held) == 20
    chunks[1][3] ^= 1 << 40
    (wrong,) = (x.wrong for x in taken(steps, 6) if x.wrong)
    assert f"at offset {2 * MIB + 24:#x}, in bits 0x0000010000000000" in wrong


def test_host_memory_stays_within_a_quarter_of_the_jobs_limit(monkeypatch):
    assert device_loads.memory_to_test(CPU, "smoke", 0).wanted_bytes == 16 * MIB
    monkeypatch.setattr(device_loads, "_cgroup_limits", lambda: [2**60, 40 * MIB])
    assert device_loads.memory_to_test(CPU, "full", 0).wanted_bytes == 10 * MIB


@pytest.mark.parametrize("free_gib", [22, 78, 135, 280])
@pytest.mark.parametrize("later_gib", [0, 4.5])
def test_the_patterns_take_nearly_all_of_a_gpu_and_leave_the_other_loads_their_room(
    free_gib, later_gib
):
    wanted_gib = device_loads.for_patterns(free_gib * GIB, int(later_gib * GIB)) / GIB
    chunk_gib = min(wanted_gib / 128, 1)
    assert wanted_gib + max(3 * chunk_gib, chunk_gib + later_gib) <= free_gib - 2
    assert wanted_gib > 0.97 * (free_gib - 2 - later_gib)


@pytest.mark.parametrize(
    ("net", "has_rdma", "asked", "expected"),
    [
        ("IB/0/GDRDMA", True, "0", ("", "")),
        ("Socket/0", False, "0", ("", "")),
        ("Socket/0", True, "0", ("", "over TCP")),
        ("Socket/0", True, "1", ("over TCP", "")),
        ("", True, "0", ("would go unseen", "")),
    ],
)
def test_collectives_that_miss_the_fabric_are_a_fault_unless_that_was_asked_for(
    tmp_path, monkeypatch, net, has_rdma, asked, expected
):
    line = f"n1:{os.getpid()}:7 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] [send] via NET/{net}\n"
    (log := tmp_path / "log").write_text(line)
    monkeypatch.setenv("NCCL_IB_DISABLE", asked)
    monkeypatch.setenv("NCCL_NET", "")
    monkeypatch.setattr(fabric.ports, "has_active_rail", lambda: has_rdma)
    found = fabric.set_up("sums", log, crosses_nodes=True)
    for words, text in zip(expected, (found.warning, found.fault), strict=True):
        assert words in text if words else not text


def test_only_this_processs_nccl_warnings_are_passed_on(tmp_path):
    def send(message):
        raise ConnectionError(message)

    lines = (f"n1:{x}:7 [0] net_ib.cc:9 NCCL WARN Error {x}\n" for x in (os.getpid(), 0))
    (log := tmp_path / "log").write_text("".join(lines))
    with pytest.raises(ConnectionError) as sent:
        fabric.pass_on_warnings(log, SimpleNamespace(send=send))
    assert sent.value.args == ({"nccl": [f"Error {os.getpid()}"]},)


@pytest.fixture
def file(tmp_path):
    yield (opened := BlockFile(tmp_path / "node.data", BLOCK))
    opened.close()


def test_the_file_stays_bounded_and_does_not_compress(file):
    assert {(x.work, x.wrong) for x in taken(transfers(file, 4), 20)} == {(BLOCK / 1e9, "")}
    content = file.path.read_bytes()
    assert len(zlib.compress(content)) >= len(content) == 4 * BLOCK
    assert len({content[x : x + 4096] for x in range(0, len(content), 4096)}) == 4 * BLOCK // 4096


def test_each_step_loads_every_folder_and_names_the_one_that_is_wrong(file, tmp_path):
    other = BlockFile(tmp_path / "other.data", BLOCK)
    steps = together([transfers(file, 4), transfers(other, 4)])
    assert {(x.work, x.wrong) for x in taken(steps, 6)} == {(2 * BLOCK / 1e9, "")}
    other.path.write_bytes(bytes(4 * BLOCK))
    assert next(steps).wrong.startswith(f"{other.path} differs")
    other.close()


def test_a_changed_byte_and_a_lost_write_are_found(file, monkeypatch):
    steps = transfers(file, 4)
    taken(steps, 12)
    with file.path.open("r+b", buffering=0) as other:
        byte = os.pread(other.fileno(), 1, 3 * BLOCK + 7)[0]
        os.pwrite(other.fileno(), bytes([byte ^ 1]), 3 * BLOCK + 7)
    (wrong,) = (x.wrong for x in taken(steps, 8) if x.wrong)
    assert "differs from what was written in 1 byte," in wrong
    assert f"offset {3 * BLOCK + 7:,}. A second read was wrong too." in wrong
    with monkeypatch.context() as patched:
        patched.setattr(os, "pwrite", lambda _, content, offset: len(content))
        next(steps)
    assert sum(bool(x.wrong) for x in taken(steps, 8)) == 1

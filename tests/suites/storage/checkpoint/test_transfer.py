import errno
import mmap
import os
import random
import zipfile

import psutil
import pytest

from seatrial.core.errors import SeatrialError
from seatrial.core.keystream import Keystreams
from seatrial.suites.storage.checkpoint import transfer
from seatrial.suites.storage.checkpoint.shards import Shard
from seatrial.suites.storage.formats import torchsave, zipstream
from seatrial.suites.storage.formats.torchsave import Tensor

LABEL, MIB = bytes(range(16)), 2**20


def shard_of(*sizes):
    return Shard("x.pt", {str(n): Tensor("int8", size) for n, size in enumerate(sizes)})


def assert_intact(path, shard):
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
    assert transfer.verify([transfer.require_written(path, shard)], 2**40) == shard.size_bytes


@pytest.fixture
def writes(monkeypatch):
    def spy(descriptor, chunk, write=os.write):
        calls.append((os.lseek(descriptor, 0, os.SEEK_CUR), len(chunk)))
        return write(descriptor, chunk)

    calls = []
    monkeypatch.setattr(os, "write", spy)
    return calls


def test_a_tensor_goes_in_one_call_up_to_the_largest(tmp_path, writes):
    shard, path = shard_of(9 * MIB + 5, 50 * MIB), tmp_path / "x.pt"
    transfer.Writer(LABEL, [shard], fsync=False).write(path, shard)
    assert [size for _, size in writes if size >= MIB] == [9 * MIB + 5, 48 * MIB, 2 * MIB]
    restorer, before = transfer.Restorer([shard]), psutil.Process().io_counters().read_count
    restorer.read(path, shard)
    reads = psutil.Process().io_counters().read_count - before
    assert restorer.bytes_read == path.stat().st_size
    assert reads < 20  # Six members, and the counter's own file. Reads of 1 MiB would make 60.


@pytest.mark.parametrize("direct", [False, True])
def test_any_mix_of_tensors_is_written_whole(tmp_path, monkeypatch, writes, direct):
    monkeypatch.setattr(transfer, "MAX_WRITE_BYTES", 2 * MIB)
    monkeypatch.setattr(transfer.DirectOutput, "FLAGS", 0)  # The temporary folder may refuse it.
    monkeypatch.setattr(os, "O_DIRECT", 0)
    rng = random.Random(0)
    for number in range(6):
        sizes = [rng.choice([1, 70_000, 300_000, MIB, 5 * MIB + 3]) for _ in range(6)]
        shard, path = shard_of(*sizes), tmp_path / f"{number}.pt"
        transfer.Writer(LABEL, [shard], False, direct).write(path, shard)
        assert_intact(path, shard)
        (restorer := transfer.Restorer([shard], direct)).read(path, shard)
        assert restorer.bytes_read == path.stat().st_size
    assert all(x % mmap.PAGESIZE == 0 for call in writes for x in call) == direct


def test_a_file_system_that_refuses_direct_writes_keeps_no_file(tmp_path, monkeypatch):
    def refuse(path, flags, mode, real=os.open):
        os.close(real(path, flags & ~os.O_DIRECT, mode))
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "open", refuse)
    with pytest.raises(SeatrialError, match="refuses O_DIRECT"):
        transfer.Writer(LABEL, [shard_of(5)], False, True).write(tmp_path / "x.pt", shard_of(5))
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_of_the_first_release_is_not_called_corrupt(tmp_path):
    """Its tensors are plain keystreams."""
    shard, path, keys = shard_of(3 * MIB + 7, 100), tmp_path / "x.pt", Keystreams(LABEL.hex())

    def content(tensor, size_bytes):
        yield from keys.stream(transfer._stream_number(path, tensor))(size_bytes)

    with path.open("wb") as file:
        zipstream.send(file.write, torchsave.members(shard.state, LABEL, content))
    assert_intact(path, shard)

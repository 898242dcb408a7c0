"""Damage that comes after the check before the first epoch, or that a sample of files misses."""

import errno
import mmap
import os

import pytest

from seatrial.core.errors import SeatrialError
from seatrial.core.keystream import Keystreams
from seatrial.suites.storage.dataset import contents
from seatrial.suites.storage.dataset.layout import Shape
from seatrial.suites.storage.training.reader import Reader
from seatrial.suites.storage.training.schedule import Extent, Schedule
from seatrial.suites.storage.training.workloads import accelerators_of, workload


@pytest.mark.parametrize(
    ("model", "first"), [("unet3d", 0), ("resnet50", 0), ("resnet50", 2), ("retinanet", 0)]
)
@pytest.mark.parametrize("kept_bytes", [0, 5, 4096, 20_000, -1])
def test_a_truncated_file_never_counts_as_read(tmp_path, model, first, kept_bytes):
    params = {} if model == "retinanet" else {"dataset.num_samples_per_file": 3}
    chosen = workload(model, accelerators_of(model)[0], "smoke", params)
    path = tmp_path / "file"
    with path.open("wb") as file:
        contents.write(file, Shape.of(model, chosen), (150, 150), Keystreams("a").stream(0))
    assert sum(Reader(chosen, 4096).read(str(path), Extent(0, first, 1))) == 1
    path.write_bytes(path.read_bytes()[:kept_bytes])
    reader = Reader(chosen, 4096)
    with pytest.raises(contents.DataFileError, match="is truncated") as raised:
        list(reader.read(str(path), Extent(0, first, 1)))
    assert (reader.bytes_read, raised.value.defect) == (0, None)


@pytest.mark.parametrize(("model", "first"), [("unet3d", 0), ("resnet50", 2), ("retinanet", 0)])
def test_direct_reads_are_whole_pages_of_64_kib(tmp_path, monkeypatch, model, first):
    def as_lustre(descriptor, buffers, offset, preadv=os.preadv):
        if offset % 65536 or len(buffers[0]) % 65536:
            raise OSError(errno.EINVAL, "Invalid argument")
        return preadv(descriptor, buffers, offset)

    params = {"reader.odirect": True, "reader.read_threads": 7}
    params |= {} if model == "retinanet" else {"dataset.num_samples_per_file": 3}
    chosen, path = workload(model, accelerators_of(model)[0], "smoke", params), tmp_path / "file"
    with path.open("wb") as file:
        contents.write(file, Shape.of(model, chosen), (2000, 1999), Keystreams("a").stream(0))
    monkeypatch.setattr(mmap, "PAGESIZE", 65536)
    monkeypatch.setattr(os, "preadv", as_lustre)
    monkeypatch.setattr(os, "O_DIRECT", os.O_CLOEXEC)  # The temporary folder may be a tmpfs.
    extent = Extent(0, first, 1)
    assert sum(Reader(chosen, Schedule(chosen, 1, 2).transfer_bytes).read(str(path), extent)) == 1
    with pytest.raises(SeatrialError, match="a multiple of this host's page size, 65536"):
        list(Reader(chosen, 4096).read(str(path), extent))


@pytest.mark.parametrize("model", ["unet3d", "retinanet"])
@pytest.mark.parametrize("zeroed_bytes", [30, 4096, 10**6])
def test_a_file_whose_end_is_overwritten_is_corrupt_data(tmp_path, model, zeroed_bytes):
    chosen = workload(model, accelerators_of(model)[0], "smoke", {})
    path, shape = tmp_path / "file", Shape.of(model, chosen)
    with path.open("wb") as file:
        contents.write(file, shape, (150, 170), Keystreams("a").stream(0))
    whole = path.read_bytes()
    path.write_bytes(whole[:-zeroed_bytes].ljust(len(whole), b"\0"))
    with pytest.raises(contents.DataFileError) as read:
        list(Reader(chosen, 4096).read(str(path), Extent(0, 0, 1)))
    with pytest.raises(contents.DataFileError) as verified:
        contents.verify(shape, str(path))
    assert read.value.defect == verified.value.defect == contents.CORRUPT


def test_a_transfer_size_of_0_reads_each_record_as_tf_data_does(tmp_path, monkeypatch):
    def spy(descriptor, buffers, offset, preadv=os.preadv):
        sizes.append(len(buffers[0]))
        return preadv(descriptor, buffers, offset)

    params = {"dataset.num_samples_per_file": 3, "reader.transfer_size": "0"}
    chosen, path, sizes = workload("resnet50", "h100", "smoke", params), tmp_path / "file", []
    with path.open("wb") as file:
        contents.write(file, Shape.of("resnet50", chosen), (338, 338), Keystreams("a").stream(0))
    monkeypatch.setattr(os, "preadv", spy)
    reader = Reader(chosen, Schedule(chosen, 1, 2).transfer_bytes)
    assert list(reader.read(str(path), Extent(0, 0, 3))) == [1, 1, 1]
    assert sizes == [12, 114_287 + 4] * 3  # the length and its CRC, then the payload and its CRC
    assert reader.bytes_read == path.stat().st_size


def test_a_transfer_size_of_0_leaves_other_loaders_as_they_are():
    chosen = workload("unet3d", "h100", "full", {"reader.transfer_size": 0})
    assert Schedule(chosen, 1, 2).transfer_bytes == 256 * 1024

"""Damage that comes after the check before the first epoch, or that a sample of files misses."""

import pytest

from seatrial.core.keystream import Keystreams
from seatrial.suites.storage import contents
from seatrial.suites.storage.dataset import Shape
from seatrial.suites.storage.reader import Reader
from seatrial.suites.storage.schedule import Extent
from seatrial.suites.storage.workloads import workload


@pytest.mark.parametrize(("model", "first"), [("unet3d", 0), ("resnet50", 0), ("resnet50", 2)])
@pytest.mark.parametrize("kept_bytes", [0, 5, 4096, 20_000, -1])
def test_a_truncated_file_never_counts_as_read(tmp_path, model, first, kept_bytes):
    chosen = workload(model, "h100", "smoke", {"dataset.num_samples_per_file": 3})
    path = tmp_path / "file"
    with path.open("wb") as file:
        contents.write(file, Shape.of(model, chosen), (100, 100), Keystreams("a").stream(0))
    assert sum(Reader(chosen, 4096).read(str(path), Extent(0, first, 1))) == 1
    path.write_bytes(path.read_bytes()[:kept_bytes])
    reader = Reader(chosen, 4096)
    with pytest.raises(contents.DataFileError, match="truncated"):
        list(reader.read(str(path), Extent(0, first, 1)))
    assert reader.bytes_read == 0

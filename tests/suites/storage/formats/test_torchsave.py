import itertools

import torch

from seatrial.suites.storage.formats import torchsave, zipstream
from seatrial.suites.storage.formats.torchsave import Tensor

LABEL = bytes(range(16))


def test_torch_loads_each_tensor_under_its_key(tmp_path):
    expected = [
        torch.arange(5, dtype=torch.float16),
        torch.arange(300_000, dtype=torch.float32),
        torch.tensor([-3, 7], dtype=torch.int8),
    ]
    state = {"7": {"0": Tensor("fp16", 5), "1": Tensor("fp32", 300_000)}, "a": Tensor("int8", 2)}
    members = torchsave.members(state, LABEL, lambda n, _: [expected[n].numpy().tobytes()])
    with (path := tmp_path / "x.pt").open("w+b") as file:
        zipstream.send(file.write, members)
        zipstream.verify(file)
    loaded = torch.load(path, weights_only=True)
    torch.testing.assert_close(
        loaded, {"7": {"0": expected[0], "1": expected[1]}, "a": expected[2]}
    )
    assert path.stat().st_size == zipstream.file_bytes(members)
    assert path.read_bytes().startswith(torchsave.START + LABEL)


def test_torch_loads_what_lies_beyond_four_gibibytes(tmp_path):
    zeros, count = bytes(2**20), 4100
    state = {"0": Tensor("fp32", count * 2**18), "1": Tensor("int8", 3)}
    contents = [itertools.repeat(zeros, count), [b"\1\2\3"]]
    with (path := tmp_path / "sparse.pt").open("wb") as file:
        zipstream.send(
            lambda chunk: file.seek(len(chunk), 1) if chunk is zeros else file.write(chunk),
            torchsave.members(state, LABEL, lambda number, _: contents[number]),
        )
    loaded = torch.load(path, weights_only=True, mmap=True)
    assert loaded["0"].shape == (count * 2**18,)
    assert loaded["1"].tolist() == [1, 2, 3]


def test_torch_knows_every_datatype(tmp_path):
    kinds = {"uint8": torch.uint8, "bf16": torch.bfloat16, "fp64": torch.float64}
    state = {name: Tensor(name, 3) for name in kinds}
    with (path := tmp_path / "x.pt").open("wb") as file:
        zipstream.send(file.write, torchsave.members(state, LABEL, lambda _, size: [bytes(size)]))
    expected = {name: torch.zeros(3, dtype=kind) for name, kind in kinds.items()}
    torch.testing.assert_close(torch.load(path, weights_only=True), expected)

"""The zip that `torch.save` makes of a dict of flat tensors, without torch and without tensors."""

import pickle
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from seatrial.core.config.units import MIB
from seatrial.suites.storage.formats.zipstream import Chunk, Member, lay_out

Dtype = Literal["int8", "uint8", "fp16", "bf16", "fp32", "fp64"]
_STORAGES: dict[Dtype, tuple[bytes, int]] = {
    "int8": (b"CharStorage", 1),
    "uint8": (b"ByteStorage", 1),
    "fp16": (b"HalfStorage", 2),
    "bf16": (b"BFloat16Storage", 2),
    "fp32": (b"FloatStorage", 4),
    "fp64": (b"DoubleStorage", 8),
}
LABEL_BYTES = 16


@dataclass(frozen=True)
class Tensor:
    dtype: Dtype
    elements: int

    @property
    def size_bytes(self) -> int:
        return self.elements * _STORAGES[self.dtype][1]


State = Mapping[str, "Tensor | State"]


def tensors(state: State) -> Iterator[Tensor]:
    for value in state.values():
        yield from [value] if isinstance(value, Tensor) else tensors(value)


def _text(text: str) -> bytes:
    return pickle.BINUNICODE + struct.pack("<I", len(text.encode())) + text.encode()


def _number(value: int) -> bytes:
    return pickle.LONG1 + struct.pack("<Bq", 8, value)


def _tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _pickled(value: Tensor | State, numbers: Iterator[int]) -> bytes:
    """Only the opcodes and names that `torch.load(weights_only=True)` allows."""
    if not isinstance(value, Tensor):
        items = (_text(key) + _pickled(inner, numbers) for key, inner in value.items())
        return pickle.EMPTY_DICT + pickle.MARK + b"".join(items) + pickle.SETITEMS
    kind = pickle.GLOBAL + b"torch\n" + _STORAGES[value.dtype][0] + b"\n"
    elements = _number(value.elements)
    storage = _tuple(_text("storage"), kind, _text(str(next(numbers))), _text("cpu"), elements)
    hooks = pickle.GLOBAL + b"collections\nOrderedDict\n" + pickle.EMPTY_TUPLE + pickle.REDUCE
    offset_size_stride = (_number(0), _tuple(elements), _tuple(_number(1)))
    arguments = _tuple(storage + pickle.BINPERSID, *offset_size_stride, pickle.NEWFALSE, hooks)
    return pickle.GLOBAL + b"torch._utils\n_rebuild_tensor_v2\n" + arguments + pickle.REDUCE


def _member(name: str, size_bytes: int, chunks: Iterable[Chunk]) -> Member:
    # torch aligns to 64 bytes. A large tensor starts a page, so that its writes are whole pages.
    alignment = 4096 if size_bytes >= MIB else 64
    return Member(f"seatrial/{name}".encode(), size_bytes, chunks, alignment, has_descriptor=True)


def _small(name: str, content: bytes) -> Member:
    return _member(name, len(content), [content])


def members(
    state: State, label: bytes, content: Callable[[int, int], Iterable[Chunk]] = lambda *_: ()
) -> list[Member]:
    """The tensors come last. `content(number, size_bytes)` yields the bytes of one."""
    sizes = [tensor.size_bytes for tensor in tensors(state)]
    pickled = pickle.PROTO + b"\2" + _pickled(state, iter(range(len(sizes)))) + pickle.STOP
    return [
        _small("label", label),  # torch ignores a record that it does not know.
        _small("data.pkl", pickled),
        _small("byteorder", b"little"),
        _small("version", b"3\n"),
        *(_member(f"data/{n}", size, content(n, size)) for n, size in enumerate(sizes)),
    ]


# Every file starts with these bytes and then its label, so even a truncated one is known as ours.
START = next(lay_out([_small("label", bytes(LABEL_BYTES))])).header

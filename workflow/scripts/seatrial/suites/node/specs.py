"""The settings in the suite's specs."""

from seatrial.core.document import Record


class Load(Record):
    at_once: bool = True  # all of a node's GPUs, or else each in turn


class Gemm(Load):
    precisions: tuple[str, ...]
    seconds: float | None = None  # of each sustained rate. None: by the scale and the device


class Burn(Record):
    seconds: float


class Collectives(Record):
    operations: tuple[str, ...]
    max_size_bytes: int | None  # None: by the scale and the device


class ModelRun(Record):
    model: str
    precision: str
    actions: tuple[str, ...]
    data_parallel: bool
    batch_size: int | None  # None: by the scale and the device
    seconds: float


class Disk(Record):
    folder: str
    device: str | None
    erases: bool
    size_bytes: int
    seconds: float

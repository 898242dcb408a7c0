"""The settings in the suite's specs."""

from typing import Any, Literal

from pydantic import Field

from seatrial.core.document import Record

EngineName = Literal["native", "python"]
BufferKind = Literal["host", "gpu"]
Pairing = Literal["all-pairs", "sampled"]
ELEMENT_BYTES = {
    **{f"{sign}int{bits}": bits // 8 for bits in (8, 16, 32, 64) for sign in ("u", "")},
    "float32": 4,
    "float64": 8,
    "complex64": 8,
    "complex128": 16,
}


class Sweep(Record):
    dtype: str
    max_size_bytes: int
    iterations: int | None = None  # None: IMB's or OSU's count, within `seconds_per_size`
    seconds_per_size: float
    engine: EngineName = "native"
    buffers: BufferKind = "host"
    # Here MPI is what is measured, so these decide the result.
    library: str = ""
    launcher_flags: tuple[str, ...] = ()
    environment: dict[str, str] = Field(default_factory=dict)

    @property
    def element_bytes(self) -> int:
        return ELEMENT_BYTES[self.dtype]


class Links(Record):
    mode: Pairing
    size_bytes: int
    rails: tuple[str, ...]  # Empty in a case: find them. A step has one at most.
    library: str
    launcher_flags: tuple[str, ...]
    environment: dict[str, str]
    buffers: BufferKind = "host"

    @property
    def prefix(self) -> str:
        """Of its metrics, so that no criterion for host memory is applied to GPU memory."""
        return "gpu_" if self.buffers == "gpu" else ""

    def for_spec(self) -> dict[str, Any]:
        """Without the default, so that results from before there was a choice are kept."""
        return self.model_dump(mode="json", exclude_defaults=True)

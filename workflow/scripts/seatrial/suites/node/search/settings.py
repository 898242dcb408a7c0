"""The search's section of the campaign file, and what its spec holds."""

from typing import NamedTuple

from pydantic import Field

from seatrial.core.config.settings import Bytes, Seconds, Settings
from seatrial.core.config.units import GIB, MIB
from seatrial.core.document import Record

# Each pair is for CPUs and for GPUs.
_SIZE_BYTES = {"full": (32 * MIB, GIB), "smoke": (2 * MIB, 256 * MIB)}
_SECONDS = {"full": (3.0, 5.0), "smoke": (0.3, 1.0)}
# NCCL connects an algorithm's channels in its first call, which takes longer in a large group.
_HANG_S, _HANG_RANK_S = (20, 60), 0.02
_START_S, _START_RANK_S = (60, 180), 0.05


class SearchSettings(Settings):
    size: Bytes | None = Field(
        None,
        ge=1024,
        le=64 * GIB,
        description="The size of each all-reduce. By default 1 GiB on GPUs.",
    )
    duration: Seconds | None = Field(
        None, description="How long each round is timed. By default 5 s on GPUs."
    )
    hang_limit: Seconds | None = Field(
        None,
        description="A group that finishes no all-reduce for this long is ended as hung. By "
        "default a minute on GPUs, and more in a large group.",
    )
    start_limit: Seconds | None = Field(
        None,
        description="A group whose ranks do not find each other for this long is ended as hung. "
        "By default three minutes on GPUs, and more in a large group.",
    )


class Work(NamedTuple):
    """What one group does, and how long it may take."""

    size_bytes: int
    seconds: float
    hang_limit_s: float
    start_limit_s: float


class SearchRun(Record):
    """A value of None follows from the scale, the device and the group."""

    size_bytes: int | None = None
    seconds: float | None = None
    hang_limit_s: float | None = None
    start_limit_s: float | None = None
    racks: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    rails: tuple[str, ...] = ()  # Empty if they are to be found.

    def work(self, scale: str, ranks: int, *, on_gpus: bool) -> Work:
        return Work(
            self.size_bytes or _SIZE_BYTES[scale][on_gpus],
            self.seconds or _SECONDS[scale][on_gpus],
            self.hang_limit_s or _HANG_S[on_gpus] + ranks * _HANG_RANK_S,
            self.start_limit_s or _START_S[on_gpus] + ranks * _START_RANK_S,
        )

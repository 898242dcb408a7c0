"""The suite's section of the campaign file."""

from typing import Annotated, Any, get_args

from pydantic import Field, field_validator

from seatrial.core.config.settings import Folder, Seconds, Several, SuiteSettings, choice
from seatrial.core.spec import Scale
from seatrial.suites.burn_in.specs import Load

LOADS: tuple[Load, ...] = get_args(Load)
_DURATION_S = {"full": 48 * 3600.0, "smoke": 30.0}
_SEGMENT_S = 3600.0


class BurnInSettings(SuiteSettings):
    duration: Seconds | None = Field(
        None,
        description="For how long each node is under load. Left out: 48 h, or 30 s at smoke scale.",
    )
    segment: Seconds | None = Field(
        None,
        description="How long one job runs, which is also the most that an interruption loses. It"
        " is shortened to fit the partition and `time_limit`. Left out: 1 h, or half "
        "of a shorter burn-in.",
    )
    loads: Several[Annotated[str, choice("load", LOADS)]] | None = Field(
        None,
        description="The loads to run. Left out: all, but `storage` only with `data_dir` or a "
        "`storage` section.",
    )
    data_dir: Folder | None = Field(
        None,
        description="An existing folder for the storage load, which all nodes see. "
        "Left out: `storage.data_dir`, or each folder of its list.",
    )

    @field_validator("duration", "segment")
    @classmethod
    def _long_enough(cls, seconds: float) -> float:
        if seconds < 1:
            raise ValueError("the least is 1 s")
        return seconds

    @field_validator("data_dir", mode="before")
    @classmethod
    def _no_address(cls, folder: Any) -> Any:
        if isinstance(folder, str) and "://" in folder:
            raise ValueError(f"'{folder}' is no folder; the storage load needs a mounted one")
        return folder

    def duration_s(self, scale: Scale) -> float:
        return self.duration or _DURATION_S[scale]

    def segment_s(self, scale: Scale) -> float:
        return self.segment or min(_SEGMENT_S, max(self.duration_s(scale) / 2, 1))

"""The file of `seatrial check --config`. Only that flag loads this module, and pydantic with it."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from seatrial.core.check.options import Options, valid_limits, valid_mounts, valid_skip
from seatrial.core.config.rails import Rails
from seatrial.core.config.settings import Entries, Settings, validated
from seatrial.core.config.user_files import read_settings


def _names(value: Any) -> tuple[str, ...]:
    return valid_skip(value if isinstance(value, list | tuple) else [value])


Limits = Annotated[dict[str, float], BeforeValidator(valid_limits)]
Skip = Annotated[tuple[str, ...], BeforeValidator(_names, json_schema_input_type=str | list[str])]


class _SiteFile(Settings):
    limits: Limits = Field(default_factory=dict)
    skip: Skip = ()
    mounts: Annotated[Entries[str], AfterValidator(valid_mounts)] = Field(default_factory=list)
    rails: Rails = ()
    gpus: Annotated[int, Field(ge=0)] | None = None


def read_options(path: Path) -> Options:
    given = validated(_SiteFile, read_settings(path), f"{path}: ")
    return Options(given.limits, given.skip, tuple(given.mounts), given.rails, given.gpus)

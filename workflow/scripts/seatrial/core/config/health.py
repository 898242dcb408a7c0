"""The `health` section of the campaign file."""

from typing import Annotated

from pydantic import AfterValidator, Field

from seatrial.core.check.options import Options, valid_mounts
from seatrial.core.check.site_file import Limits, Skip
from seatrial.core.config.settings import Entries, Settings


class HealthSettings(Settings):
    limits: Limits = Field(
        {},
        description="Replaces limits that `seatrial check --list` shows, as in `{gpu-heat: 90}`.",
    )
    skip: Skip = Field((), description="Checks to leave out. The verdict names them.")
    mounts: Annotated[Entries[str], AfterValidator(lambda x: list(valid_mounts(x)))] = Field(
        [], description="Folders that every node must have mounted."
    )

    def options(self, rails: tuple[str, ...] = ()) -> Options:
        return Options(self.limits, self.skip, tuple(self.mounts), rails)

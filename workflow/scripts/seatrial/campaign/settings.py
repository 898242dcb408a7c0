"""The top level of the campaign file, and its expansion into cases."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from seatrial.campaign.cluster import ClusterSettings
from seatrial.core.benchmark import Scope
from seatrial.core.plan import Case
from seatrial.core.settings import Seconds, Settings, choice
from seatrial.core.spec import NAME_PATTERN, Scale
from seatrial.suites.inventory import cases as inventory
from seatrial.suites.mpi import cases as mpi
from seatrial.suites.mpi.settings import MpiSettings
from seatrial.suites.node import cases as node
from seatrial.suites.node.settings import NodeSettings
from seatrial.suites.storage import cases as storage
from seatrial.suites.storage.settings import StorageSettings

_SUITES = ("storage", "mpi", "node")


class Campaign(Settings):
    HEADINGS = _SUITES  # An empty one is a mistake to report, not a suite to leave out.

    campaign: str = Field("default", description="Its name. Results go to `results/<campaign>/`.")
    scale: Annotated[Scale, choice("scale", ["smoke", "full"])] = Field(
        "smoke",
        description="`full` follows each method's rules. `smoke` takes minutes, and says so.",
    )
    time_limit: Seconds | None = Field(
        None,
        description="For each case, such as `30 min` or `12 h`. "
        "Left out: 15 minutes and five times the time that it should take.",
    )
    cluster: ClusterSettings = Field(
        ClusterSettings(), description="The nodes, and how to reach them."
    )
    storage: StorageSettings | None = Field(None, description="MLPerf Storage.")
    mpi: MpiSettings | None = Field(None, description="MPI benchmarks.")
    node: NodeSettings | None = Field(None, description="Benchmarks of each node's parts.")

    @field_validator("campaign", mode="before")
    @classmethod
    def _plain_name(cls, name: Any) -> str:
        if not isinstance(name, str | int) or not re.fullmatch(NAME_PATTERN, str(name)):
            raise ValueError(
                "a name has up to 100 letters, digits, '_', '.' and '-', and starts with none "
                "of the last two"
            )
        return str(name)

    @model_validator(mode="after")
    def _measures_something(self) -> Self:
        if not any(getattr(self, suite) for suite in _SUITES):
            raise ValueError(f"it measures nothing; add one of: {', '.join(_SUITES)}")
        return self

    @property
    def folder(self) -> Path:
        return Path("results", self.campaign)

    def cases(self, scope: Scope) -> list[Case]:
        """In an order in which each comes after those that it needs."""
        data_dir = self.storage.data_folder if self.storage else None
        cases = [
            *inventory.plan(data_dir, self.cluster.expect, scope),
            *(storage.plan(self.storage, scope) if self.storage else ()),
            *(mpi.plan(self.mpi, scope) if self.mpi else ()),
            *(node.plan(self.node, scope) if self.node else ()),
        ]
        limits = {x: suite.time_limit for x in _SUITES if (suite := getattr(self, x))}
        return [
            case.model_copy(update={"time_limit_s": limits.get(case.spec.suite) or self.time_limit})
            for case in cases
        ]

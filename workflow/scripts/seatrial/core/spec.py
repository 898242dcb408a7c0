"""What to measure. A spec holds all that decides a result, and nothing that does not."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from seatrial.core.config.hosts import deal
from seatrial.core.config.settings import Model, validated
from seatrial.core.document import Document

Scale = Literal["smoke", "full"]
# Names become folders and command arguments.
NAME_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}"
Name = Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]


class Spec(Document):
    suite: Name
    benchmark: Name
    case: Name
    method: int
    scale: Scale | None
    nodes: tuple[Name, ...] = Field(min_length=1)
    ranks: int = Field(ge=1)
    shares: tuple[int, ...] | None = None  # each node's ranks, where slots made them uneven
    settings: dict[str, Any]
    env: dict[str, str] = Field(default_factory=dict)  # the campaign's variables that it gets

    @model_serializer(mode="wrap")
    def _without_an_empty_env(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A spec from before that key keeps its bytes, and so its digest."""
        content: dict[str, Any] = serialize(self)
        if not self.env:
            content.pop("env", None)
        return content

    @property
    def folder(self) -> str:
        """Where the case lives, relative to the campaign's folder."""
        return f"{self.suite}/{self.case}"

    @property
    def family(self) -> str:
        """The case's name with a `*` for its node or group, which is the same on all nodes."""
        if self.suite == "storage":  # Its names hold users' words, and never a node's.
            return self.case
        if self.suite == "burn_in":  # Its segments are one family.
            return self.case.rpartition("-")[0] + "-*"
        if len(self.nodes) == 1 and f"-{self.case}".endswith(f"-{self.nodes[0]}"):
            return self.case.removesuffix(self.nodes[0]) + "*"
        return re.sub(r"(?<=\dnodes-)[ab]\d+$", "*", self.case)

    @property
    def family_folder(self) -> str:
        return f"{self.suite}/{self.family}"

    @property
    def is_set(self) -> bool:
        """Whether it sums up a set of runs."""
        return self.benchmark == "set" and "runs" in self.settings

    @property
    def is_warm_up(self) -> bool:
        """A set has the same key, for the folder of its warm-up."""
        return self.settings.get("warm_up") is True

    def ranks_by_node(self) -> dict[str, int]:
        counts = self.shares or deal(self.ranks, [None] * len(self.nodes))
        return dict(zip(self.nodes, counts, strict=True))

    def settings_as(self, model: type[Model]) -> Model:
        return validated(model, self.settings, "The spec's settings are wrong: ")

"""The keys that say where a site's own test runs, for commands and for plugins alike."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from seatrial.core.benchmark import Scope
from seatrial.core.config.settings import Count, Seconds, Settings, Several, one_of

_USUAL_S = 600


def _as_group(value: Any) -> Any:
    if isinstance(value, str) and not value.strip()[:1].isdigit():
        return one_of("placement", ["one", "each", "all"])(value)
    if str(value).strip() == "0" or (isinstance(value, int) and value < 0):
        raise ValueError("a group has one node or more")
    return value


Group = Annotated[
    Count | Literal["one", "each", "all"],
    BeforeValidator(_as_group, json_schema_input_type=int | Literal["one", "each", "all"]),
]


class Placement(Settings):
    nodes: Several[Group] = Field(
        ["each"],
        description="Each node alone (also written 1), the first node only (`one`), all together, "
        "or sets of this many nodes. No case spans two of `cluster.groups`.",
    )
    ranks_per_node: Annotated[Count, Field(le=4096)] | None = Field(
        None, description="Ranks on each node, under the campaign's MPI. Left out: one."
    )
    expected_time: Seconds | None = Field(
        None, description="How long a case should take, for `seatrial plan`. Left out: 10 min."
    )
    time_limit: Seconds | None = Field(None, description="In place of the campaign's `time_limit`.")
    side_by_side: bool | None = Field(
        None,
        exclude=True,
        description="Whether sets of several nodes run at the same time, where they share no node. "
        "Left out: they take turns, unless a command's `parser` is one that loads no storage.",
    )

    @property
    def expected_s(self) -> float:
        return self.expected_time or min(_USUAL_S, self.time_limit or _USUAL_S)

    def for_spec(self) -> dict[str, Any]:
        """Without the keys that have no bearing on one case's result."""
        left_out = {"nodes", "expected_time", "time_limit", "side_by_side"}
        return self.model_dump(mode="json", by_alias=True, exclude=left_out)

    def placed(self, scope: Scope) -> Iterator[tuple[str, Scope, int]]:
        """For each case: the end of its name, its nodes, and its number of ranks."""
        scope = scope.running(str(getattr(self, "name", "")))  # A group may skip a command.
        sizes = [{"each": 1, "all": None}.get(str(x), x) for x in self.nodes]
        groups = scope.first(1).groups([1]) if "one" in sizes else {}
        groups |= scope.groups(size for size in sizes if not isinstance(size, str))
        for label, group in groups.items():
            yield label, group, group.ranks(self.ranks_per_node or 1)

    def each_node_alone(self) -> Self | None:
        """For `run --only`. A test of several nodes together is left out."""
        return self.model_copy(update={"nodes": [1]}) if {1, "each"} & {*self.nodes} else None

"""What was measured, in one format for every suite."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from seatrial.core import format_1
from seatrial.core.document import Document, Record
from seatrial.core.errors import Defect, SeatrialError
from seatrial.core.health import HealthWarning
from seatrial.core.spec import Spec
from seatrial.core.system.mounts import FileSystem

Conditions = dict[str, str | int | float]
Better = Literal["higher", "lower"]
# result:  compared with other parts, and with other campaigns.
# detail:  explains a result or is its far tail, and varies by chance. Compared with other parts.
# context: describes the harness, or happens only once. Never compared.
# sensor:  a GPU's state meanwhile. Only a criterion that gives its whole name looks at it.
Role = Literal["result", "detail", "context", "sensor"]


class Measurement(Record):
    """One number that describes itself, so that analysis needs no suite's code."""

    metric: str
    value: float
    unit: str
    better: Better
    role: Role = "result"
    node: str = ""  # empty when the number belongs to all of the case's nodes
    part: str = ""  # a GPU, a rank, an adapter
    conditions: Conditions = Field(default_factory=dict)  # only equal conditions compare
    floor: float | None = None  # the least that the method itself accepts
    samples: tuple[float, ...] = ()


def shared_conditions(listed: Sequence[Any]) -> Conditions:
    """Those that all of these measurements, or series of them, have in common."""
    items = listed[0].conditions.items()
    return {k: v for k, v in items if all(x.conditions.get(k) == v for x in listed)}


class Check(Record):
    """A check that held. One that does not hold fails the case, which then has no result."""

    name: str
    evidence: str


def require(held: bool, name: str, evidence: str, defect: Defect | None = None) -> Check:
    if not held:
        raise SeatrialError(f"The check '{name}' failed: {evidence}", defect)
    return Check(name=name, evidence=evidence)


class Outcome(Record):
    """What a benchmark returns."""

    status: Literal["measured", "not run"] = "measured"
    reason: str = ""
    checks: tuple[Check, ...] = ()
    warnings: tuple[str, ...] = ()
    measurements: tuple[Measurement, ...] = ()
    details: dict[str, Any] = Field(default_factory=dict)
    # If it sums up other cases: a digest of the result of each, by its folder.
    sources: dict[str, str] = Field(default_factory=dict)
    # Texts in another program's format, by file name. They are kept in a folder beside the result.
    logs: dict[str, str] = Field(default_factory=dict)
    # Those of the case's files that it turned out to write, and which so are no inputs.
    written: tuple[str, ...] = ()
    health: tuple[HealthWarning, ...] = ()  # Each becomes a finding of the verdict.

    @classmethod
    def not_run(cls, reason: str) -> Self:
        return cls(status="not run", reason=reason)

    def with_health(self, found: Sequence[HealthWarning]) -> Self:
        health = tuple(dict.fromkeys([*self.health, *found]))
        texts = (warning.text for warning in found if warning.text not in self.warnings)
        return self.model_copy(update={"health": health, "warnings": (*self.warnings, *texts)})


class Provenance(Record):
    hosts: tuple[str, ...]
    started: datetime
    finished: datetime
    command: tuple[str, ...]
    versions: dict[str, str]
    fingerprints: dict[str, str]  # a digest for each node
    files: dict[str, str] | None = None  # a digest of each of the user's files that it read
    file_systems: tuple[FileSystem, ...] = ()  # that its nodes had at its data folder
    beside: int = 0  # how many other groups of nodes ran the benchmark at the same time
    # The spec's `env` and NCCL's variables, as its processes found them, by folded node names.
    variables: dict[str, dict[str, str]] = Field(default_factory=dict)


class Result(Outcome, Document):
    spec: Spec
    provenance: Provenance
    logs: dict[str, str] = Field(default_factory=dict, exclude=True)

    @classmethod
    def load(cls, path: Path) -> Self:
        result = super().load(path)
        spec = result.spec
        if "health" not in result.model_fields_set:
            health = format_1.health(spec.nodes, result.warnings, result.details)
            result = result.model_copy(update={"health": tuple(health)})
        if not result.measurements or "role" in result.measurements[0].model_fields_set:
            return result
        with_roles = tuple(
            m.model_copy(update={"role": format_1.role(spec.suite, spec.benchmark, m.metric)})
            for m in result.measurements
        )
        return result.model_copy(update={"measurements": with_roles})

    def one(self, metric: str) -> Measurement:
        (measurement,) = (m for m in self.measurements if m.metric == metric)
        return measurement


def now() -> datetime:
    return datetime.now(UTC)

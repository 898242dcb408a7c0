"""How a job's processes tell their supervisor what happened: through a scratch folder.

A launcher may drop the last output of an aborted job, so nothing is parsed from it.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from seatrial.core.attempts import Attempt
from seatrial.core.document import Record
from seatrial.core.errors import CutShortError, Defect, SeatrialError, defect_of, explain
from seatrial.core.files import write_whole
from seatrial.core.health import MEANWHILE, HealthWarning
from seatrial.core.result import Outcome
from seatrial.core.system import shared_names
from seatrial.core.system.machine import node_name

_MOST_IN_A_CAUSE = 3


class Delivery(Record):
    outcome: Outcome
    hosts: tuple[str, ...]
    versions: dict[str, str]


class Failure(Record):
    cause: str
    defect: Defect | None = None
    cut_short: bool = False

    @classmethod
    def of(cls, error: BaseException) -> Self:
        if not isinstance(error, SeatrialError | OSError):
            cause = "It was interrupted." if isinstance(error, KeyboardInterrupt) else repr(error)
            return cls(cause=cause, cut_short=True)
        # A path that is not UTF-8 has no form in JSON.
        cause = explain(error).encode(errors="replace").decode()
        return cls(cause=cause, defect=defect_of(error), cut_short=isinstance(error, CutShortError))

    @property
    def error(self) -> SeatrialError:
        return (CutShortError if self.cut_short else SeatrialError)(self.cause, self.defect)


@dataclass(frozen=True)
class Handover:
    folder: Path

    def entries(self) -> list[Path]:
        """With what other hosts have just written. This one may remember an earlier attempt's."""
        return shared_names.listing(self.folder)

    def deliver(self, delivery: Delivery) -> None:
        write_whole(self.folder / "delivery.json", delivery.json_line(), durable=False)

    def delivery(self) -> Delivery | None:
        path = self.folder / "delivery.json"
        return Delivery.model_validate_json(path.read_bytes()) if path in self.entries() else None

    def mark_joined(self) -> None:
        (self.folder / "joined").touch()

    def has_joined(self) -> bool:
        """Whether the ranks got as far as finding each other."""
        return self.folder / "joined" in self.entries()

    def fail(self, error: BaseException) -> None:
        path = self.folder / f"cause-{node_name()}-{os.getpid()}"
        write_whole(path, Failure.of(error).model_dump_json(), durable=False)

    def refuse(self, node: str, error: BaseException) -> None:
        """Why one node takes no part in a case that goes on without it."""
        path = self.folder / f"refusal-{node}"
        write_whole(path, Failure.of(error).model_dump_json(), durable=False)

    def refusal(self, node: str) -> Failure | None:
        shared_names.refresh(path := self.folder / f"refusal-{node}")
        return Failure.model_validate_json(path.read_bytes()) if path.exists() else None

    def note_health(self, name: str, warnings: Sequence[HealthWarning]) -> None:
        """In place of those under that name. It never makes the folder, whose case may be over."""
        with suppress(OSError):
            (partial := self.folder / f".health-{name}").write_text(
                "".join(f"{warning.json_line()}\n" for warning in warnings), "utf-8"
            )
            partial.replace(self.folder / f"health-{name}")

    def health(self) -> tuple[HealthWarning, ...]:
        """What the health check has found on the job's nodes while it ran."""
        paths = sorted(x for x in self.entries() if x.match("health-*"))
        lines = (line for path in paths for line in path.read_bytes().splitlines())
        return tuple(dict.fromkeys(map(HealthWarning.model_validate_json, lines)))

    def with_health(self, attempt: Attempt) -> Attempt:
        """A failed attempt, with what the health check has found as a part of its cause."""
        if not (found := sorted(self.health(), key=lambda warning: not warning.is_fault)):
            return attempt
        texts = [f"{x.node}: {x.text}" for x in found[:_MOST_IN_A_CAUSE]]
        cause = attempt.cause + MEANWHILE + " ".join(texts)
        faults = tuple(warning for warning in found if warning.is_fault)
        return attempt.model_copy(update={"cause": cause, "faults": faults})

    def defect(self) -> dict[str, object]:
        """The fields of an attempt that found a defect. They are kept however the attempt ends."""
        return dict(failure) if (failure := self.failure()) and failure.defect else {}

    def failure(self) -> Failure | None:
        """A defect if there is one, or else the first failure, which tends to cause the rest."""
        paths = sorted((x for x in self.entries() if x.match("cause-*")), key=os.path.getmtime)
        failures = [Failure.model_validate_json(path.read_bytes()) for path in paths]
        return min(failures, key=lambda x: (not x.defect, x.cut_short), default=None)

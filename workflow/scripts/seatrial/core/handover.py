"""How a job's processes tell their supervisor what happened: through a scratch folder.

A launcher may drop the last output of an aborted job, so nothing is parsed from it.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from seatrial.core.document import Record
from seatrial.core.files import write_whole
from seatrial.core.machine import node_name
from seatrial.core.result import Outcome


class Delivery(Record):
    outcome: Outcome
    hosts: tuple[str, ...]
    versions: dict[str, str]


@dataclass(frozen=True)
class Handover:
    folder: Path

    def deliver(self, delivery: Delivery) -> None:
        write_whole(self.folder / "delivery.json", delivery.model_dump_json(), durable=False)

    def delivery(self) -> Delivery | None:
        path = self.folder / "delivery.json"
        return Delivery.model_validate_json(path.read_bytes()) if path.exists() else None

    def mark_joined(self) -> None:
        (self.folder / "joined").touch()

    def has_joined(self) -> bool:
        """Whether the ranks got as far as finding each other."""
        return (self.folder / "joined").exists()

    def fail(self, cause: str) -> None:
        write_whole(self.folder / f"cause-{node_name()}-{os.getpid()}", cause, durable=False)

    def cause(self) -> str | None:
        """The first failure; later ones tend to follow from it."""
        first = min(self.folder.glob("cause-*"), key=os.path.getmtime, default=None)
        return first.read_text(encoding="utf-8") if first else None

"""Versioned JSON files: specs, results, plans and dataset markers."""

import hashlib
import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from seatrial.core.errors import SeatrialError
from seatrial.core.settings import problems

FORMAT = 1


class DamagedFileError(SeatrialError):
    """A file of ours no longer holds what we wrote."""


class Record(BaseModel):
    """An immutable value that is stored as JSON."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Document(Record):
    format: int = FORMAT

    def text(self) -> str:
        return json_text(self.model_dump(mode="json"))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_bytes())
            version = content.get("format") if isinstance(content, dict) else None
            if isinstance(version, int) and version > FORMAT:
                raise SeatrialError(
                    f"{path} has format {version}, and this Seatrial reads up to {FORMAT}. "
                    "Upgrade Seatrial."
                )
            return cls.model_validate(content)
        except ValidationError as error:
            cause = problems(error)[0]
        except (ValueError, RecursionError) as error:
            cause = str(error)
        raise DamagedFileError(f"{path} is not a valid {cls.__name__.lower()} file: {cause}")


def json_text(content: Any) -> str:
    return json.dumps(content, indent=1, sort_keys=True) + "\n"


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]

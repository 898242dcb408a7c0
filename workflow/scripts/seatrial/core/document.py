"""Versioned JSON files: specs, results, plans and dataset markers."""

import codecs
import hashlib
import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from seatrial.core.config.settings import problems
from seatrial.core.errors import SeatrialError

FORMAT = 1


class DamagedFileError(SeatrialError):
    """A file of ours no longer holds what we wrote."""


class Record(BaseModel):
    """An immutable value that is stored as JSON."""

    # A process uses few of the models that it imports, and builds no others.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    def json_line(self) -> str:
        """A name that is not UTF-8, which `model_dump_json` refuses, gets a `?` for each byte."""
        content = self.model_dump(mode="json")
        text = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="replace").decode()


class Document(Record):
    format: int = FORMAT

    def text(self) -> str:
        return json_text(self.model_dump(mode="json"))

    @field_validator("format")
    @classmethod
    def _known(cls, version: int) -> int:
        if version > FORMAT:
            raise SeatrialError(f"has format {version}, and this Seatrial reads up to {FORMAT}")
        return version

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes().removeprefix(codecs.BOM_UTF8))
        except SeatrialError as error:
            raise SeatrialError(f"{path} {error}. Upgrade Seatrial.") from None
        except ValidationError as error:
            cause = problems(error)[0]
        raise DamagedFileError(f"{path} is not a valid {cls.__name__.lower()} file: {cause}")


def json_text(content: Any) -> str:
    return json.dumps(content, indent=1, sort_keys=True) + "\n"


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]

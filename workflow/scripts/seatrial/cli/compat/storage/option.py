"""An option of mlpstorage's command line, and the kinds of value that it may take."""

import argparse
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from seatrial.core.config.settings import one_of

PROGRAM = "seatrial storage"
REQUIRED = object()
_MOST_CHOICES_SHOWN = 8


@dataclass(frozen=True)
class Option:
    flags: str  # A positional's name has no dash.
    help: str = ""
    default: Any = None  # False makes it a switch
    more: dict[str, Any] = field(default_factory=dict)  # for argparse
    no_effect: str = ""  # why; for an option that could not change a result
    refused: str = ""  # why; for one that could

    @property
    def flag(self) -> str:
        return self.flags.split()[0]

    @property
    def name(self) -> str:
        return name_of(self.flag)


# By the program's word and the command's: what the command does, and its options.
Table = dict[str, dict[str, tuple[str, tuple[Option, ...]]]]


def name_of(flag: str) -> str:
    return flag.lstrip("-").replace("-", "_")


def checked(check: Callable[[str], str], valid: Collection[str] = ()) -> dict[str, Any]:
    """For a function that raises ValueError, whose text argparse would drop."""

    def convert(text: str) -> str:
        try:
            return check(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    is_short = 0 < len(valid) <= _MOST_CHOICES_SHOWN
    return {"type": convert, "metavar": "{" + ",".join(valid) + "}" if is_short else "NAME"}


def choice(kind: str, valid: Collection[str]) -> dict[str, Any]:
    return checked(one_of(kind, valid), valid)


def at_least(least: int) -> dict[str, Any]:
    def convert(text: str) -> int:
        if not (text.isascii() and text.isdigit() and least <= int(text[:12]) <= 10**9):
            raise argparse.ArgumentTypeError(f"expected a whole number from {least}, not '{text}'")
        return int(text)

    return {"type": convert, "metavar": "N"}


def _gibibytes(text: str) -> float:
    if not (re.fullmatch(r"[0-9]{1,10}(\.[0-9]{1,20})?", text) and 1 <= float(text) <= 10**9):
        raise argparse.ArgumentTypeError(f"expected a number from 1, with no unit, not '{text}'")
    return float(text) if "." in text else int(text)


def _path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    if re.match(r"\w+://", text):
        raise argparse.ArgumentTypeError(
            f"{text} is an address, and object storage is not supported. Give a path on a mounted "
            "file system"
        )
    return os.path.expanduser(text)


COUNT = at_least(1)
MEMORY = {"type": _gibibytes, "metavar": "GIB"}
FOLDER = {"type": _path, "metavar": "DIR"}
FILE = FOLDER | {"metavar": "FILE"}

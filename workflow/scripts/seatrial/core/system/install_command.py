"""The command that adds torch, or some of Seatrial's extras, to this Python environment.

No command asks an index for Seatrial by name: the project is in no index, so a package of that
name could be anyone's.
"""

import json
import platform
import re
import shlex
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).parents[2]
# In a clone, the package is workflow/scripts/seatrial. A wheel has no pyproject.toml above it.
_SOURCE = _PACKAGE.parents[2] if _PACKAGE.match("workflow/scripts/seatrial") else _PACKAGE


class _Chosen(NamedTuple):
    """What `make setup`, or a bundle's install.py, has recorded in this environment."""

    torch: str = ""
    extras: Sequence[str] = ()
    is_offline: bool = False


def install_advice(extra: str) -> str:
    """A sentence for the end of a message that names a missing package."""
    command = install_command([extra])
    return f"To install: {command}" if command else f"It is in the extra '{extra}'."


def install_command(extras: Collection[str], torch_build: str = "", source: Path = _SOURCE) -> str:
    """`source` is the clone, if there is one. The command is empty if there is nothing to add."""
    pip, chosen = [sys.executable, "-m", "pip", "install"], _chosen()
    every = ",".join(sorted({*chosen.extras, *extras}))  # make removes those that are left out.
    if chosen.is_offline:
        python = ".".join(platform.python_version_tuple()[:2])
        return (
            f"make bundle TORCH={torch_build or chosen.torch} EXTRAS={every} FOR_PYTHON={python} "
            f"FOR_ARCH={platform.machine()}  # where there is a network; then install that bundle"
        )
    if not (source / "pyproject.toml").is_file():
        packages = [*(["torch"] if torch_build else []), *dict.fromkeys(_requirements(extras))]
        return _command_line([*pip, *packages]) if packages else ""
    if sys.platform == "linux" and Path(sys.prefix).resolve() == (source / ".venv").resolve():
        choices = {"TORCH": torch_build, "EXTRAS": every if extras else ""}
        variables = [f"{name}={value}" for name, value in choices.items() if value]
        return _command_line(["make", "-C", str(source), "setup", *variables])
    target = f"{source}[{','.join(sorted(extras))}]" if extras else str(source)
    constraints = str(source / "constraints.txt")
    return _command_line([*pip, "--constraint", constraints, "--editable", target])


def _command_line(words: list[str]) -> str:
    if sys.platform == "win32":  # cmd.exe has no single quotes.
        return " ".join(x if re.fullmatch(r"[\w.:\\/-]+", x) else f'"{x}"' for x in words)
    return shlex.join(words)


def _chosen() -> _Chosen:
    for name in ("choice.json", "seatrial-bundle.json"):
        with suppress(OSError, ValueError, KeyError):
            stored = json.loads(Path(sys.prefix, name).read_bytes())
            default = [] if stored["torch"] == "none" else ["dev"]
            extras = default if stored["extras"] is None else stored["extras"]
            return _Chosen(stored["torch"], extras, stored.get("bundle") != "")
    return _Chosen()


def _requirements(extras: Collection[str]) -> Iterator[str]:
    """The packages of these extras, as the installed Seatrial declares them."""
    try:
        lines = metadata.requires("seatrial") or []
    except metadata.PackageNotFoundError:  # A container has Seatrial's code, but not its metadata.
        return
    for line in lines:
        requirement, _, marker = map(str.strip, line.partition(";"))
        extra = re.search(r"""extra == ['"](.+?)['"]""", marker)
        if not extra or extra[1] not in extras:
            continue
        if others := re.fullmatch(r"seatrial\[(.*)\]", requirement):
            yield from _requirements(others[1].split(","))
        else:
            yield requirement

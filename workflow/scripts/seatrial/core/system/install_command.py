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
# In a clone, the package is workflow/scripts/seatrial. A wheel has no clone above it.
_SOURCE = _PACKAGE.parents[2] if _PACKAGE.match("workflow/scripts/seatrial") else _PACKAGE
_EXTRAS_WITHOUT_TORCH = ("vectordb",)


class _Chosen(NamedTuple):
    """What `make setup`, or a bundle's install.py, has recorded in this environment."""

    torch: str
    extras: Sequence[str] = ()
    is_offline: bool = False
    glibc: str = ""  # the oldest that the bundle was made for


def install_advice(extra: str) -> str:
    """A sentence for the end of a message that names a missing package."""
    command = install_command([extra])
    return f"To install: {command}" if command else f"It is in the extra '{extra}'."


def install_command(extras: Collection[str], torch_build: str = "", source: Path = _SOURCE) -> str:
    """`source` is the clone, if there is one. The command is empty if there is nothing to add."""
    chosen = _chosen()
    if chosen and chosen.is_offline:
        return _bundle_command(chosen, extras, torch_build)
    torch = torch_build or (chosen.torch if chosen else "")
    is_in_clone = Path(sys.prefix).resolve() == (source / ".venv").resolve()
    # With TORCH=none, make refuses an extra that needs torch, even if the user has added torch.
    if chosen and is_in_clone and not (torch == "none" and needs_torch(extras)):
        words = ["make", "-C", str(source), "setup"]
        if torch_build:
            words.append(f"TORCH={torch_build}")
        if every := _with_chosen_extras(chosen, extras):
            words.append(f"EXTRAS={every}")
        return _command_line(words)
    return _pip_command(extras, adds_torch=bool(torch_build))


def torch_replacement_command(torch_build: str) -> str:
    """Empty in an environment that the user made with pip, as Seatrial does not manage that."""
    if not (chosen := _chosen()):
        return ""
    if chosen.is_offline:
        return _bundle_command(chosen, (), torch_build)
    return f"make setup TORCH={torch_build}"


def needs_torch(extras: Collection[str]) -> bool:
    return any(extra not in _EXTRAS_WITHOUT_TORCH for extra in extras)


def _with_chosen_extras(chosen: _Chosen, extras: Collection[str]) -> str:
    """EXTRAS replaces the earlier list, so make would remove any extra that is left out."""
    return ",".join(sorted({*chosen.extras, *extras}))


def _bundle_command(chosen: _Chosen, extras: Collection[str], torch_build: str) -> str:
    variables = {
        "TORCH": torch_build or chosen.torch,
        "EXTRAS": _with_chosen_extras(chosen, extras),
        "FOR_PYTHON": ".".join(platform.python_version_tuple()[:2]),
        "FOR_ARCH": platform.machine(),
        "FOR_GLIBC": chosen.glibc or platform.libc_ver()[1],
    }
    words = " ".join(f"{name}={value}" for name, value in variables.items())
    return f"make bundle {words}  # where there is a network; then install that bundle"


def _pip_command(extras: Collection[str], *, adds_torch: bool) -> str:
    """It keeps the installed torch. Another version would make every case run again."""
    packages = list(dict.fromkeys(_requirements(extras)))
    if adds_torch:
        packages.insert(0, "torch")
    elif any(package.startswith("torchvision") for package in packages):
        with suppress(metadata.PackageNotFoundError):  # Each torchvision requires its own torch.
            packages.insert(0, f"torch=={metadata.version('torch')}")
    return _command_line([sys.executable, "-m", "pip", "install", *packages]) if packages else ""


def _command_line(words: list[str]) -> str:
    if sys.platform == "win32":  # cmd.exe has no single quotes.
        return " ".join(x if re.fullmatch(r"[\w.:\\/-]+", x) else f'"{x}"' for x in words)
    return shlex.join(words)


def _chosen() -> _Chosen | None:
    for name in ("choice.json", "seatrial-bundle.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(Path(sys.prefix, name).read_bytes())
            default = [] if stored["torch"] == "none" else ["dev"]
            extras = default if stored["extras"] is None else stored["extras"]
            glibc = stored["target"]["glibc"] if "target" in stored else ""
            return _Chosen(stored["torch"], extras, stored.get("bundle") != "", glibc)
    return None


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

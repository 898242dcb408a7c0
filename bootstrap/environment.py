"""A virtual environment, its pip, and the corrections that an install needs afterwards."""

import os
import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from typing import TYPE_CHECKING

from bootstrap.choice import is_torch
from bootstrap.errors import SetupError

if TYPE_CHECKING:
    from bootstrap.dependencies import Packages


class Environment:
    def __init__(self, folder: Path, wheels: Path | None = None) -> None:
        """Create it if need be. With `wheels`, pip uses those and no index."""
        self.folder, self._wheels = folder.absolute(), wheels
        self._python = self.folder / "bin/python"
        self._packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(self.folder)}))
        if self._python.exists() and not self._packages.exists():
            raise SetupError(
                f"{folder} was made by another version of Python than {sys.executable}. "
                "Use that version, or remove the folder."
            )
        if not (self._python.exists() and any(self._packages.glob("pip-*.dist-info"))):
            self._create()
        sys.path.insert(0, str(self._packages))

    def _create(self) -> None:
        try:
            venv.create(self.folder, symlinks=True)
        except ValueError as error:  # for a colon in the path
            raise SetupError(str(error)) from None
        if self._wheels:  # Debian's Python has no pip of its own until python3-venv is installed.
            self.pip("install", "pip", program=next(self._wheels.glob("pip-*.whl")) / "pip")
        elif subprocess.run([self._python, "-Im", "ensurepip", "--default-pip"]).returncode:
            raise SetupError("This Python cannot install pip. On Debian, install python3-venv.")

    def pip(self, *arguments: str | Path, program: Path | None = None, advice: str = "") -> None:
        variables = dict(os.environ)
        if self._wheels:  # The site's own settings for pip may name servers that are out of reach.
            variables.pop("PIP_CONSTRAINT", None)
            variables |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1"}
            variables["PIP_FIND_LINKS"] = self._wheels.absolute().as_uri()
        # Without -I, pip would count the packages on a site's PYTHONPATH as installed.
        start: list[str | Path] = [self._python, "-I", *([program] if program else ["-m", "pip"])]
        if subprocess.run([*start, *arguments], env=variables).returncode:
            raise SetupError(f"pip {arguments[0]} failed, for the reason above. {advice}".strip())

    def installed(self) -> "Packages":
        from bootstrap.dependencies import Packages

        return Packages(self._packages)

    def uninstall(self, names: set[str]) -> None:
        if names := names - {"pip", "setuptools"}:
            self.pip("uninstall", "--yes", *sorted(names))

    def link_by_relative_path(self, source: Path) -> None:
        """Python 3.11 decodes a .pth file by the locale, so an accent stops it under LC_ALL=C."""
        relative = os.path.relpath(source.resolve(), self._packages.resolve())
        for path in self._packages.glob("*seatrial.pth"):
            path.write_text(f"{relative}\n", "utf-8")

    def finish(self) -> None:
        if "torch" not in self.installed().names:
            self._stop_requiring_torch()
        self._quote_own_path()

    def _stop_requiring_torch(self) -> None:
        """Otherwise pip would download torch for the first plugin or extra that is added."""
        for path in self._packages.glob("seatrial-*.dist-info/METADATA"):
            lines = path.read_text("utf-8").splitlines(keepends=True)
            kept = [x for x in lines if not is_torch(x.partition("Requires-Dist: ")[2])]
            path.write_text("".join(kept), "utf-8")

    def _quote_own_path(self) -> None:
        """pip and venv put it between double quotes, where the shell still expands $ and `."""
        if not set('"$`\\') & set(folder := str(self.folder)):
            return
        # To Python, the script's shell line is a string in '''. The path stays out of that.
        beside = b'"$(dirname "$(readlink -f "$0")")/python"'
        starts = tuple(os.fsencode(f"'''exec' {x}{self._python}{x} ") for x in ('"', ""))
        for path in (self.folder / "bin").iterdir():
            if path.is_symlink() or not path.is_file():
                continue
            fixed = text = path.read_bytes()
            if path.name == "activate":
                fixed = text.replace(os.fsencode(f'"{folder}"'), os.fsencode(shlex.quote(folder)))
            for start in starts:
                fixed = fixed.replace(start, b"'''exec' " + beside + b" ", 1)
            if fixed != text:
                path.write_bytes(fixed)

"""The kind of machine that a bundle is for."""

import platform
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from bootstrap.errors import SetupError

OLDEST_GLIBC = "2.28"  # of the wheels of MPICH and torch, and of RHEL 8
_ARCHITECTURES = ("x86_64", "aarch64")
_OLD_TAGS = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


def _minor(version: str) -> int:
    return int(version.split(".")[1])


@dataclass(frozen=True)
class Target:
    python: str
    architecture: str
    glibc: str

    @classmethod
    def here(cls) -> Self:
        library, version = platform.libc_ver()
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        return cls(python, platform.machine(), version if library == "glibc" else "")

    @classmethod
    def asked_for(cls, variables: Mapping[str, str]) -> Self:
        here = cls.here()
        python = variables.get("FOR_PYTHON") or here.python
        architecture = variables.get("FOR_ARCH") or here.architecture
        glibc = variables.get("FOR_GLIBC") or OLDEST_GLIBC
        if not re.fullmatch(r"3\.[1-9][0-9]", python) or _minor(python) < 11:
            raise SetupError(f"FOR_PYTHON is 3.11 or later, such as 3.12, not '{python}'.")
        if architecture not in _ARCHITECTURES:
            raise SetupError(f"FOR_ARCH is {' or '.join(_ARCHITECTURES)}, not '{architecture}'.")
        if not re.fullmatch(r"2\.[1-9][0-9]", glibc) or _minor(glibc) < _minor(OLDEST_GLIBC):
            raise SetupError(f"FOR_GLIBC is {OLDEST_GLIBC} or later, such as 2.34, not '{glibc}'.")
        return cls(python, architecture, glibc)

    def __str__(self) -> str:
        library = f"glibc {self.glibc}" if self.glibc else "no glibc"
        return f"Python {self.python} on {self.architecture} with {library}"

    def serves(self, machine: "Target") -> bool:
        is_alike = (self.python, self.architecture) == (machine.python, machine.architecture)
        return is_alike and bool(machine.glibc) and _minor(machine.glibc) >= _minor(self.glibc)

    def pip_arguments(self) -> list[str]:
        """pip takes each tag literally, so every older one is listed too."""
        tags: list[str] = []
        for minor in range(_minor(self.glibc), 4, -1):
            tags += filter(None, (f"manylinux_2_{minor}", _OLD_TAGS.get(minor)))
        platforms = [f"--platform={tag}_{self.architecture}" for tag in tags]
        return ["--only-binary=:all:", f"--python-version={self.python}", *platforms]

    def markers(self) -> dict[str, str]:
        return {
            "python_version": self.python,
            "python_full_version": f"{self.python}.0",
            "implementation_version": f"{self.python}.0",
            "platform_machine": self.architecture,
            "platform_system": "Linux",
            "sys_platform": "linux",
            "os_name": "posix",
        }

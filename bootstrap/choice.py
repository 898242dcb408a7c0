"""What to install: a build of torch and Seatrial's extras, as requirements for pip."""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from bootstrap.errors import SetupError

# The checkout, or a bundle. Each has pyproject.toml and constraints.txt.
ROOT = Path(__file__).absolute().parents[1]
CONSTRAINTS = ROOT / "constraints.txt"

PYTORCH_INDEX = "https://download.pytorch.org/whl"
# Each value of TORCH, and what follows the + in that build's version. PyPI's build has no +.
# Check these against RELEASE.md in PyTorch's repository when its pin changes.
BUILDS = {"cuda": "", "cu126": "cu126", "cu132": "cu132", "rocm": "rocm7.2", "cpu": "cpu"}
_EXTRAS_WITHOUT_TORCH = ("vectordb",)


def project() -> dict[str, Any]:
    return tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))


def pins() -> dict[str, str]:
    found = re.findall(r"^([\w.-]+)==(\S+)", CONSTRAINTS.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[_.]", "-", name.lower()): version for name, version in found}


def is_torch(requirement: str) -> bool:
    return bool(re.match(r"torch(?![\w.-])", requirement))


@dataclass(frozen=True)
class Choice:
    torch: str = "cuda"
    extras: tuple[str, ...] | None = None  # None leaves them to `with_default_extras`.
    bundle: str = ""  # the folder to install from, in place of an index

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.exists():
            return cls()
        try:
            stored = json.loads(path.read_text())
            extras = None if stored["extras"] is None else tuple(stored["extras"])
            return cls(stored["torch"], extras, stored["bundle"])
        except (ValueError, KeyError, TypeError):
            raise SetupError(f"{path} is damaged. Remove it, and choose TORCH again.") from None

    def save(self, path: Path) -> None:
        (draft := path.with_suffix(".new")).write_text(json.dumps(asdict(self)))
        draft.replace(path)

    def changed_by(self, variables: Mapping[str, str]) -> Self:
        """With the TORCH and EXTRAS that the user gave to make."""
        choice = replace(self, torch=variables.get("TORCH") or self.torch)
        if (choice.torch == "none") != (self.torch == "none"):
            choice = replace(choice, extras=None)
        if "EXTRAS" in variables:
            names = sorted(set(variables["EXTRAS"].replace(",", " ").split()))
            choice = replace(choice, extras=tuple(names))
        choice._check()
        return choice

    def with_default_extras(self, *extras: str) -> Self:
        if self.extras is not None:
            return self
        return replace(self, extras=() if self.torch == "none" else extras)

    def _check(self) -> None:
        if self.torch not in (values := (*BUILDS, "none")):
            raise SetupError(f"TORCH is one of {', '.join(values)}, not '{self.torch}'.")
        known = project()["project"]["optional-dependencies"]
        for name in self.extras or ():
            if name not in known:
                raise SetupError(f"EXTRAS are among {', '.join(known)}, and '{name}' is not.")
            if self.torch == "none" and name not in _EXTRAS_WITHOUT_TORCH:
                raise SetupError(
                    f"The extra {name} needs torch. With TORCH=none, give EXTRAS= for no extras, "
                    f"or EXTRAS={','.join(_EXTRAS_WITHOUT_TORCH)}."
                )

    def __str__(self) -> str:
        return f"TORCH={self.torch} EXTRAS={','.join(self.extras or ())}"

    @property
    def torch_version(self) -> str | None:
        if self.torch == "none":
            return None
        return "+".join(filter(None, (pins()["torch"], BUILDS[self.torch])))

    def torch_requirements(self, *, exactly: bool = True) -> list[str]:
        """A build from PyTorch's index brings its torchvision, as PyPI's fails to load with it."""
        if self.torch == "none":
            return []
        if not BUILDS[self.torch]:  # == accepts any build that the user's settings for pip offer.
            return [f"torch{'===' if exactly else '=='}{self.torch_version}"]
        return [f"torch=={self.torch_version}", f"torchvision=={pins()['torchvision']}"]

    def torch_index(self, variables: Mapping[str, str]) -> list[str]:
        """The arguments that make pip look for this build where it is published."""
        if not (build := BUILDS.get(self.torch)):
            return []
        index = variables.get("TORCH_INDEX") or PYTORCH_INDEX
        return ["--index-url", f"{index.rstrip('/')}/{build}"]

    def requirements(self) -> list[str]:
        """All that Seatrial and these extras require, apart from torch."""
        declared = project()["project"]

        def expanded(lines: list[str], marker: str = "") -> list[str]:
            found = []
            for line in lines:
                name, _, own = map(str.strip, line.partition(";"))
                both = " and ".join(f"({x})" for x in (marker, own) if x)
                if extras := re.fullmatch(r"seatrial\[(.*)\]", name):
                    for extra in extras[1].split(","):
                        found += expanded(declared["optional-dependencies"][extra.strip()], both)
                elif not is_torch(name):
                    found.append(f"{name}; {both}" if both else name)
            return found

        extras = [f"seatrial[{name}]" for name in self.extras or ()]
        return list(dict.fromkeys(expanded([*declared["dependencies"], *extras])))

"""A bundle's folder: its wheels, and the manifest that says what they are for."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from bootstrap.choice import Choice
from bootstrap.errors import SetupError
from bootstrap.target import Target

MANIFEST, WHEELS = "bundle.json", "wheels"


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _files(folder: Path) -> list[str]:
    paths = (x.relative_to(folder) for x in folder.rglob("*") if x.is_symlink() or not x.is_dir())
    return sorted(str(x) for x in paths if "__pycache__" not in x.parts and str(x) != MANIFEST)


@dataclass(frozen=True)
class Bundle:
    folder: Path
    choice: Choice
    target: Target
    hashes: dict[str, str]

    @classmethod
    def seal(cls, folder: Path, choice: Choice, target: Target) -> None:
        """Write the manifest of the files that are there."""
        manifest = {"torch": choice.torch, "extras": choice.extras, "target": asdict(target)}
        manifest["sha256"] = {name: _sha256(folder / name) for name in _files(folder)}
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            stored = json.loads((folder / MANIFEST).read_text())
            choice = Choice(stored["torch"], tuple(stored["extras"]), str(folder))
            return cls(folder, choice, Target(**stored["target"]), dict(stored["sha256"]))
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            raise SetupError(f"{folder} is not a bundle: it has no valid {MANIFEST}.") from None

    @property
    def wheels(self) -> Path:
        return self.folder / WHEELS

    def foreign_files(self) -> list[str]:
        return [name for name in _files(self.folder) if name not in self.hashes]

    def check(self) -> None:
        """Refuse, before anything is changed, a bundle that would not install on this machine."""
        if not self.target.serves(here := Target.here()):
            advice = "Seatrial needs Linux with glibc."
            if here.glibc:
                advice = (
                    f"Make one with: make bundle {self.choice} FOR_PYTHON={here.python} "
                    f"FOR_ARCH={here.architecture} FOR_GLIBC={here.glibc}"
                )
            raise SetupError(
                f"The bundle is for {self.target} or later, and this is {here}. {advice}"
            )
        for name, expected in self.hashes.items():
            if not (path := self.folder / name).is_file() or _sha256(path) != expected:
                raise SetupError(f"{path} is missing or damaged. Copy the bundle again.")

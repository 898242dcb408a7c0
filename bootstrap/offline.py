"""A bundle's install.py: Seatrial's own wheel into a new environment, with no clone or make."""

import argparse
import shlex
from pathlib import Path

from bootstrap.bundle import MANIFEST, Bundle
from bootstrap.choice import ROOT
from bootstrap.environment import Environment
from bootstrap.errors import SetupError, exit_on_error

_MARK = "seatrial-bundle.json"  # in an environment that this made


def main() -> None:
    parser = argparse.ArgumentParser(description="Install Seatrial from this bundle.")
    parser.add_argument("folder", type=Path, help="a new folder that every node sees")
    folder = parser.parse_args().folder.absolute()
    with exit_on_error():
        _install(Bundle.load(ROOT), folder)
    print(f"Seatrial is installed. To use it: source {shlex.quote(f'{folder}/bin/activate')}")


def _install(bundle: Bundle, folder: Path) -> None:
    manifest, mark = (bundle.folder / MANIFEST).read_bytes(), folder / _MARK
    is_resumed = mark.is_file() and mark.read_bytes() == manifest
    if folder.exists() and any(folder.iterdir()) and not is_resumed:
        raise SetupError(f"{folder} is not empty, nor an install of this bundle. Name a new one.")
    bundle.check()
    folder.mkdir(parents=True, exist_ok=True)
    mark.write_bytes(manifest)
    environment, choice = Environment(folder, bundle.wheels), bundle.choice
    environment.pip("install", *choice.torch_requirements(), *choice.requirements())
    environment.pip("install", "--no-deps", *bundle.wheels.glob("seatrial-*.whl"))
    environment.finish()

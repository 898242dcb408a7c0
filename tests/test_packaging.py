"""What pip installs. tests/workflow/test_offline_install.py runs a campaign from such a wheel."""

import importlib.metadata
import shutil
import subprocess
import sys

import pytest

from tests.rigs import needs
from tests.rigs.site import CHECKOUT

pytestmark = pytest.mark.full

PIP = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]


def contents(folder):
    files = (x for x in folder.rglob("*") if x.is_file())
    return {str(x.relative_to(folder)): x.read_bytes() for x in files}


def test_an_install_from_git_has_every_file_of_the_package_and_the_workflow(tmp_path):
    git, copy, target = needs.program("git"), tmp_path / "source", tmp_path / "installed"
    ignored = shutil.ignore_patterns("__pycache__")
    for name in ("workflow", "config", "profiles"):
        shutil.copytree(CHECKOUT / name, copy / name, ignore=ignored)
    for name in ("pyproject.toml", "Snakefile", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, copy)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "All"]):
        subprocess.run([git, "-C", copy, *arguments], check=True, capture_output=True)
    subprocess.run([*PIP, "--no-compile", "--target", target, f"git+{copy.as_uri()}"], check=True)

    parts = ("Snakefile", "config/", "profiles/", "workflow/Snakefile", "workflow/rules/")
    pipeline = {f"pipeline/{x}": text for x, text in contents(copy).items() if x.startswith(parts)}
    assert contents(target / "seatrial") == contents(copy / "workflow/scripts/seatrial") | pipeline
    (installed,) = importlib.metadata.distributions(path=[str(target)])
    assert "torch>=2.9" in installed.requires
    assert (target / "bin/seatrial").exists()

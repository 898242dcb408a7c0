"""`make bundle`: download all that an install needs, for this kind of machine or another."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from bootstrap.bundle import WHEELS, Bundle
from bootstrap.choice import BUILDS, CONSTRAINTS, ROOT, Choice, pins, project
from bootstrap.environment import Environment
from bootstrap.errors import SetupError
from bootstrap.make_setup import CHOICE
from bootstrap.target import Target

# What the default campaign and the node suite use. Some of `dev` needs a recent glibc.
_DEFAULT_EXTRAS = ("models", "pytorch", "vectordb")
_INSTALL_PY = '''\
"""Install Seatrial from this folder, with no network: python3 install.py FOLDER"""

from bootstrap.offline import main

main()
'''


def make_bundle(variables: Mapping[str, str]) -> None:
    choice = Choice(Choice.load(CHOICE).torch).changed_by(variables)
    choice, target = choice.with_default_extras(*_DEFAULT_EXTRAS), Target.asked_for(variables)
    folder = Path(variables.get("BUNDLE") or "dist/bundle").expanduser().resolve()
    _check_replaceable(folder)
    print(f"Bundling {choice} for {target} or later.", flush=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Beside its destination, as /tmp is often too small for torch.
    with tempfile.TemporaryDirectory(prefix=".bundle-", dir=folder.parent) as scratch:
        (draft := Path(scratch, "bundle")).mkdir()
        _download(choice, target, draft / WHEELS, Path(scratch), choice.torch_index(variables))
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "bootstrap", draft / "bootstrap", ignore=ignored)
        for name in ("pyproject.toml", "constraints.txt"):
            shutil.copy(ROOT / name, draft)
        (draft / "install.py").write_text(_INSTALL_PY)
        Bundle.seal(draft, choice, target)
        _check_replaceable(folder)
        if folder.exists():
            folder.rename(Path(scratch, "earlier"))
        draft.rename(folder)
    size_mb = sum(x.stat().st_size for x in (folder / WHEELS).iterdir()) / 1e6
    print(
        f"{folder} holds {size_mb:,.0f} MB: {choice}, for {target} or later.\n"
        f"Copy it to the cluster, and run in it: python{target.python} install.py FOLDER"
    )


def _check_replaceable(folder: Path) -> None:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    advice = "It is left as it is. Name another folder with BUNDLE=."
    try:
        foreign = Bundle.load(folder).foreign_files()
    except SetupError as error:
        raise SetupError(f"{error} {advice}") from None
    if foreign:
        raise SetupError(f"{folder} holds {foreign[0]}, which is no part of a bundle. {advice}")


def _download(
    choice: Choice, target: Target, wheels: Path, scratch: Path, torch_index: list[str]
) -> None:
    tools, staged = Environment(scratch / "tools"), scratch / "staged"
    from bootstrap.dependencies import Packages

    # It resolves four times as fast as the pip that comes with Python 3.11.
    tools.pip("install", "--quiet", f"pip=={pins()['pip']}")
    pinned = ["--constraint", str(CONSTRAINTS)]
    # These have no wheel on PyPI. They are pure Python, so one that is built here suits any target.
    source_only = ["connection_pool", *(["tfrecord"] if "dev" in (choice.extras or ()) else [])]
    tools.pip("wheel", "--no-deps", "--wheel-dir", staged, *pinned, *source_only)
    tools.pip("wheel", "--no-deps", "--wheel-dir", wheels, ROOT)

    advice = f"If a package has no wheel for {target}, change FOR_GLIBC, FOR_PYTHON or EXTRAS."
    download = ["download", *target.pip_arguments(), "--find-links", staged.as_uri()]
    if BUILDS.get(choice.torch):  # That index lacks our pinned versions of the other packages.
        torch = choice.torch_requirements()
        tools.pip(*download, "--dest", staged, *torch_index, *torch, advice=advice)

    # `editables` is what the build backend asks for when a clone is installed.
    needed = ["pip", "editables", *project()["build-system"]["requires"]]
    needed += [*choice.torch_requirements(), *choice.requirements()]
    # pip judges a condition such as `python_version < "3.12"` by this machine, whatever the target.
    # So each round also asks for what the last one left unmet there.
    asked: set[str] = set()
    while True:
        found = Packages(*wheels.iterdir())
        reached, unmet = found.follow(needed, target.markers())
        if not unmet:
            break
        if unmet <= asked:
            raise SetupError(f"pip gives no {', '.join(sorted(unmet))} for {target}.")
        asked |= unmet
        tools.pip(*download, "--dest", wheels, *pinned, *sorted(asked), advice=advice)
    for wheel in wheels.iterdir():
        if not Packages(wheel).names & {*reached, "seatrial"}:
            wheel.unlink()

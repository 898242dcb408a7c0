"""`make setup`: bring a clone's .venv to the user's choice, which it remembers."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from bootstrap.bundle import Bundle
from bootstrap.choice import BUILDS, CONSTRAINTS, ROOT, Choice, pins
from bootstrap.environment import Environment
from bootstrap.errors import SetupError

VENV = ROOT / ".venv"
CHOICE = VENV / "choice.json"
_STAMP = VENV / "installed"  # The Makefile's target. It exists only beside a whole install.


def make_setup(variables: Mapping[str, str]) -> None:
    was_chosen, earlier = CHOICE.exists() or _STAMP.exists(), Choice.load(CHOICE)
    choice, bundle = _chosen(earlier, variables)
    if not _STAMP.exists():  # After a failure, `make run` must try the same choice again.
        VENV.mkdir(exist_ok=True)
        choice.save(CHOICE)
    environment = Environment(VENV, bundle.wheels if bundle else None)
    before, wanted = environment.installed(), choice.with_default_extras("dev")
    is_asked = bool(variables.get("TORCH") or variables.get("BUNDLE"))
    keeps_torch = _keeps(before.version("torch"), choice, is_asked=is_asked)
    if keeps_torch and choice == earlier and _is_up_to_date():
        return
    print(f"Installing {wanted} into .venv.", flush=True)
    brought = before.follow(["torch", *earlier.with_default_extras("dev").requirements()])[0]

    # Beside the environment, as /tmp is often too small for torch.
    with tempfile.TemporaryDirectory(prefix="download-", dir=VENV) as scratch:
        is_whole = keeps_torch and _STAMP.exists()  # One that broke off may lack torchvision.
        torch = [] if is_whole else choice.torch_requirements(exactly=is_asked)
        replaces_torch = "torch" in before.names and not keeps_torch
        if torch and not bundle and (replaces_torch or BUILDS[choice.torch]):
            # First, so that an index which is out of reach leaves the old install working.
            index = choice.torch_index(variables)
            advice = "TORCH_INDEX can name a mirror of PyTorch's index." if index else ""
            environment.pip("download", "--dest", scratch, *index, *torch, advice=advice)
        if replaces_torch:
            _STAMP.unlink(missing_ok=True)
            choice.save(CHOICE)
            # Two builds' GPU libraries share file names, so the old ones go before the new come.
            of_build = before.follow(["torch"])[0] - pins().keys()
            environment.uninstall(of_build | (before.names & {"torch", "torchvision"}))
        sources = ["--constraint", str(CONSTRAINTS), "--find-links", Path(scratch).as_uri()]
        environment.pip("install", *sources, *torch, *wanted.requirements())
    environment.pip("install", "--no-deps", "--editable", ROOT)
    environment.link_by_relative_path(ROOT / "workflow/scripts")
    environment.finish()

    if was_chosen and choice != earlier:  # What the user added stays, with all that it needs.
        now = environment.installed()
        needed = ["torch", *choice.torch_requirements(), *wanted.requirements()]
        unneeded = brought - now.follow([*needed, *(now.names - brought)])[0]
        environment.uninstall(unneeded & now.names)
    choice.save(CHOICE)
    _STAMP.touch()


def _chosen(earlier: Choice, variables: Mapping[str, str]) -> tuple[Choice, Bundle | None]:
    if not (folder := variables.get("BUNDLE", earlier.bundle)):
        return replace(earlier, bundle="").changed_by(variables), None
    advice = "To install from the network, add BUNDLE= with no value."
    try:
        bundle = Bundle.load(Path(folder).expanduser().resolve())
    except SetupError as error:
        raise SetupError(f"{error} {advice}") from None
    if (asked := bundle.choice.changed_by(variables)) != bundle.choice:
        raise SetupError(f"{bundle.folder} holds {bundle.choice}, not {asked}. {advice}")
    bundle.check()
    if (bundle.folder / CONSTRAINTS.name).read_bytes() != CONSTRAINTS.read_bytes():
        raise SetupError(
            f"{bundle.folder} was made with another {CONSTRAINTS.name} than this clone's. "
            f"Run make bundle again. {advice}"
        )
    return bundle.choice, bundle


def _keeps(version: str | None, choice: Choice, *, is_asked: bool) -> bool:
    """A build that the user put there by hand stays until they ask for another."""
    if version == choice.torch_version:
        return True
    is_by_hand = version is not None and version.partition("+")[2] != BUILDS.get(choice.torch)
    is_pending = choice.torch != Choice().torch and not _STAMP.exists()
    return is_by_hand and not (is_asked or is_pending)


def _is_up_to_date() -> bool:
    changed = max(x.stat().st_mtime_ns for x in (ROOT / "pyproject.toml", CONSTRAINTS))
    return _STAMP.exists() and _STAMP.stat().st_mtime_ns >= changed

"""v3.0's results folder: `init`, the sentinel that names its organization, and the default."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from seatrial import __version__
from seatrial.cli.compat.storage.log import RESULT, CommandError, log
from seatrial.core.config.user_files import read_settings, read_text
from seatrial.core.errors import SeatrialError
from seatrial.core.files import write_whole
from seatrial.core.result import now

SENTINEL = "mlperf-results.yaml"
DIVISIONS = ("closed", "open", "whatif")
_KEY = "results_dir"
_INIT = "seatrial storage init ORGANIZATION"
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,199}")
_SENTINEL_VERSION = 2
_MOST_CONFIG_BYTES = 2**20
_MOST_NAMES_SHOWN = 5


def checked_name(name: str, what: str) -> str:
    """An organization's or a system's name, which becomes a folder."""
    if not _NAME.fullmatch(name):
        raise CommandError(
            f"{what}: {name!r} becomes the name of a folder. Use up to 200 letters, digits, '.', "
            "'_' and '-', and start with neither '.' nor '-'."
        )
    return name


def submitter_folder(root: Path, division: str, organization: str) -> Path:
    """The folder that holds `results` and `systems`."""
    return root / division / organization


def organization_of(root: Path) -> str:
    if not (root / SENTINEL).is_file():
        raise CommandError(
            f"The results folder {root} has not been initialized. Run `{_INIT} {root}` first."
        )
    name = read_settings(root / SENTINEL).get("orgname")
    if not isinstance(name, str):
        raise CommandError(f"{root / SENTINEL} names no organization. Add `orgname: NAME` to it.")
    return checked_name(name, f"{root / SENTINEL}: orgname")


def init(organization: str, folder: str | None) -> None:
    root = Path(os.path.abspath(os.path.expanduser(folder or "~/mlpstorage-results")))
    config = _config_with(root)  # First, so that a damaged file leaves nothing half done.
    is_new = pin(root, organization)
    log.log(RESULT, f"{root} is {'now' if is_new else 'already'} {organization}'s results folder.")
    write_whole(config_path().resolve(), config)  # A link to a file of dotfiles stays a link.
    log.log(RESULT, f"It is the default for --results-dir, as recorded in {config_path()}.")


def pin(root: Path, organization: str) -> bool:
    """Make a new or empty folder the organization's. False if it was already."""
    checked_name(organization, "The organization")
    if (root / SENTINEL).exists():
        if (known := organization_of(root)) != organization:
            raise CommandError(f"{root} is {known}'s, not {organization}'s. Choose another folder.")
        return False
    if not root.absolute().parent.is_dir():
        raise CommandError(f"{root.absolute().parent} does not exist. Mount or create it first.")
    if root.exists() and not root.is_dir():
        raise CommandError(f"{root} is not a folder.")
    if names := sorted(x.name for x in root.glob("*"))[:_MOST_NAMES_SHOWN]:
        raise CommandError(
            f"{root} has no {SENTINEL}, and is not empty: it holds {', '.join(names)}. "
            "Choose a new or empty folder."
        )
    sentinel = {
        "mlperf_results_version": _SENTINEL_VERSION,
        "orgname": organization,
        "initialized_at": now().isoformat(timespec="seconds"),
        "initialized_by": f"seatrial {__version__}",
    }
    write_whole(root / SENTINEL, yaml.safe_dump(sentinel, sort_keys=False))
    return True


def config_path() -> Path:
    given = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    return (given if given.is_absolute() else Path.home() / ".config") / "mlpstorage/config.yaml"


def user_config() -> tuple[str, dict[Any, Any]]:
    """Its text and its keys. A file of comments alone has no keys."""
    path = config_path()
    text = read_text(path, _MOST_CONFIG_BYTES, "settings") if path.exists() else ""
    if not re.search(r"^[ \t]*(?!---\s*$)[^#\s]", text, re.MULTILINE):
        return text, {}
    try:
        return text, read_settings(path, typed=True)
    except SeatrialError as error:
        raise CommandError(f"{error}\nCorrect or remove that file.") from None


def _config_with(root: Path) -> str:
    """Only one line changes, so that the user's comments stay, unless the form forbids that."""
    text, keys = user_config()
    wanted = keys | {_KEY: str(root)}
    line = yaml.safe_dump({_KEY: str(root)}, width=2**20, allow_unicode=True)
    others = re.sub(rf"^{_KEY}[ \t]*:.*\n?", "", text, flags=re.MULTILINE).rstrip("\n")
    edited = f"{others}\n{line}" if others else line
    try:
        is_right = yaml.safe_load(edited) == wanted
    except yaml.YAMLError:
        is_right = False
    return edited if is_right else yaml.safe_dump(wanted, sort_keys=False, allow_unicode=True)

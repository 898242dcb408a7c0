"""A spec holds absolute paths, and must still match after its working folder has moved."""

import json
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatrial.core.document import DamagedFileError, json_text
from seatrial.core.files import holds, write_whole
from seatrial.core.result import Result
from seatrial.core.system.mounts import file_system_of

_FOLDERS = "working-folders.json"


def working_folders(campaign_dir: Path) -> dict[str, str]:
    """Those from which the campaign has run, in that order, each with its file system if known."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads((campaign_dir / _FOLDERS).read_bytes()))
    # The first release did not record it, but its ranks were given their campaign's folder.
    for path in campaign_dir.glob("inventory/*/result.json"):
        with suppress(DamagedFileError, IndexError, ValueError):
            command = Result.load(path).provenance.command
            last = shlex.split(command[-1])[-1] if command[0] == "ssh" else command[-1]
            return {str(Path(last).parents[1]): ""}
    return {}


def _with_this_one(campaign_dir: Path) -> dict[str, str]:
    folders = working_folders(campaign_dir)
    if not folders.get(os.getcwd()):
        folders[os.getcwd()] = str(file_system_of(Path.cwd()) or "")
    return folders


def record_working_folder(campaign_dir: Path) -> None:
    if not holds(
        campaign_dir / _FOLDERS, text := json_text([*_with_this_one(campaign_dir).items()])
    ):
        write_whole(campaign_dir / _FOLDERS, text)


def keeps_file_system(campaign_dir: Path, old: str, new: str) -> bool | None:
    """None if that is not known."""
    folders = _with_this_one(campaign_dir)
    return folders[old] == folders[new] if folders[old] and folders[new] else None


def moved(content: Any, old: str, new: str) -> Any:
    """With every path in or under the old folder put under the new one."""
    if isinstance(content, str):
        return re.sub(rf"(?<![\w.-]){re.escape(old)}(?=/|$)", lambda _: new, content)
    if isinstance(content, dict):
        return {moved(key, old, new): moved(value, old, new) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [moved(item, old, new) for item in content]
    return content


def move_between(campaign_dir: Path, then: Any, now: Any) -> tuple[str, str] | None:
    """The old and the new working folder, if such a move is all that tells these apart."""
    folders = dict.fromkeys([*working_folders(campaign_dir), os.getcwd()])
    moves = ((old, new) for old in folders for new in folders if old != new)
    return next((move for move in moves if _is_same(then, now, *move)), None)


def _is_same(then: Any, now: Any, old: str, new: str) -> bool:
    """A path that the user gave in full stays as it is, while those beside it move."""
    if isinstance(then, dict) and isinstance(now, dict) and then.keys() == now.keys():
        return all(_is_same(then[key], now[key], old, new) for key in then)
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return all(_is_same(a, b, old, new) for a, b in zip(then, now, strict=True))
    return bool(now in (then, moved(then, old, new)))

"""Read a campaign file."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from seatrial.campaign.settings import Campaign, parse_campaign
from seatrial.core.config.settings import problems
from seatrial.core.config.user_files import read_settings
from seatrial.core.errors import SeatrialError


def load_campaign(paths: Sequence[Path], overrides: Mapping[str, Any]) -> Campaign:
    """Later files are laid over earlier ones, and `overrides` over them all."""
    content: dict[Any, Any] = {}
    for layer in (*map(read_settings, paths), overrides):
        content = _merged(content, layer)
    if paths and "superbench" in (str(key).lower() for key in content):
        raise SeatrialError(
            f"{paths[0]} is SuperBench's configuration. To write a campaign from it, run: "
            f"seatrial init --from-superbench {shlex.quote(str(paths[0]))} -l HOSTS"
        )
    try:
        return parse_campaign(content)
    except ValidationError as error:
        source = ", ".join(map(str, paths)) or "the module's `config:`"
        if paths and overrides:
            source += " with --config"
        lines = "".join(f"\n  {problem}" for problem in problems(error))
        raise SeatrialError(f"The campaign in {source} is not valid:{lines}") from None


def _merged(under: Mapping[Any, Any], over: Mapping[Any, Any]) -> dict[Any, Any]:
    both, spellings = dict(under), {str(key).lower(): key for key in under}
    for given, value in over.items():
        key = spellings.get(str(given).lower(), given)
        nested = isinstance(value, Mapping) and isinstance(both.get(key), Mapping)
        both[key] = _merged(both[key], value) if nested else value
    return both

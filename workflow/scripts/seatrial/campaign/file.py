"""Read a campaign file."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from seatrial.campaign.settings import Campaign
from seatrial.core.errors import SeatrialError
from seatrial.core.settings import problems
from seatrial.core.units import MIB

MOST_BYTES = MIB


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the models to convert, and refuses a repeated key.

    YAML's own guesses would read the name 2026-01-31 as a date and the count 010 as eight.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, form) for tag, form in forms if tag.endswith((":null", ":merge"))]
        for first, forms in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                problem = f"the key '{key.value}' is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def load_campaign(paths: Sequence[Path], overrides: Mapping[str, Any]) -> Campaign:
    """Later files are laid over earlier ones, and `overrides` over them all."""
    content: dict[Any, Any] = {}
    for layer in (*map(read_settings, paths), overrides):
        content = _merged(content, layer)
    try:
        return Campaign.model_validate(content)
    except ValidationError as error:
        source = ", ".join(map(str, paths)) + " with --config" * bool(overrides)
        lines = "".join(f"\n  {problem}" for problem in problems(error))
        raise SeatrialError(f"The campaign in {source} is not valid:{lines}") from None


def read_settings(path: Path) -> dict[Any, Any]:
    if path.stat().st_size > MOST_BYTES:
        raise SeatrialError(f"{path} is larger than 1 MiB, the limit for a file of settings.")
    try:
        # Snakemake reads the file too, and only as UTF-8.
        with path.open(encoding="utf-8-sig") as file:
            content = yaml.load(file, _Loader)
    except yaml.YAMLError as error:
        raise SeatrialError(f"{path} is not valid YAML: {error}") from None
    except UnicodeError:
        raise SeatrialError(f"{path} is not UTF-8 text. Save it as that.") from None
    except RecursionError:
        raise SeatrialError(f"{path} is nested too deeply to hold settings.") from None
    if not isinstance(content, dict):
        raise SeatrialError(f"{path} must hold keys with values, one 'key: value' a line.")
    return content


def _merged(under: Mapping[Any, Any], over: Mapping[Any, Any]) -> dict[Any, Any]:
    both, spellings = dict(under), {str(key).lower(): key for key in under}
    for given, value in over.items():
        key = spellings.get(str(given).lower(), given)
        nested = isinstance(value, Mapping) and isinstance(both.get(key), Mapping)
        both[key] = _merged(both[key], value) if nested else value
    return both

"""Read the text, YAML and JSON files that users hand in, each within a limit of size."""

import json
import math
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from seatrial.core.errors import SeatrialError
from seatrial.core.units import MIB, format_bytes

_MOST_BASELINE_BYTES = 16 * MIB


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


def read_text(path: Path, most_bytes: int, kind: str) -> str:
    if path.stat().st_size > most_bytes:
        limit = format_bytes(most_bytes, binary=True)
        raise SeatrialError(f"{path} is larger than {limit}, the limit for a file of {kind}.")
    try:
        # Snakemake reads a campaign too, and only as UTF-8.
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise SeatrialError(f"{path} is not UTF-8 text. Save it as that.") from None


def read_settings(path: Path) -> dict[Any, Any]:
    try:
        content = yaml.load(read_text(path, MIB, "settings"), _Loader)
    except yaml.YAMLError as error:
        problem = str(error).replace("<unicode string>", str(path))
        raise SeatrialError(f"{path} is not valid YAML: {problem}") from None
    except RecursionError:
        raise SeatrialError(f"{path} is nested too deeply to hold settings.") from None
    if not isinstance(content, dict):
        raise SeatrialError(f"{path} must hold keys with values, one 'key: value' a line.")
    return content


def read_baseline(path: Path) -> dict[str, float]:
    """SuperBench's: one JSON object, from metric to number."""
    try:
        content = json.loads(read_text(path, _MOST_BASELINE_BYTES, "baselines"), parse_int=float)
    except (ValueError, RecursionError) as error:
        raise SeatrialError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise SeatrialError(f'{path} must hold one object, such as {{"mem-bw/h2d_bw": 25.6}}.')
    for metric, value in content.items():
        if not (isinstance(value, float) and math.isfinite(value)):
            raise SeatrialError(f"{path}: the baseline of {metric} is not a number.")
    return content

"""Read the text, YAML and JSON files that users hand in, each within limits of size and depth."""

import json
import math
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from seatrial.core.errors import SeatrialError
from seatrial.core.units import MIB, format_bytes

_MOST_BASELINE_BYTES = 16 * MIB
_MOST_SETTINGS_BYTES = MIB
_MOST_LEVELS = 32
_TOO_DEEP = f"it is nested too deeply; the limit is {_MOST_LEVELS} levels"


class BoundedJson(json.JSONDecoder):
    """For `json.loads(cls=...)`."""

    def raw_decode(self, s: str, idx: int = 0) -> tuple[Any, int]:
        try:
            content, end = super().raw_decode(s, idx)
        except RecursionError:
            raise json.JSONDecodeError(_TOO_DEEP, s, idx) from None
        level = [content]
        for _ in range(_MOST_LEVELS + 1):
            inner = [x.values() if type(x) is dict else x for x in level if type(x) in (dict, list)]
            if not inner:
                return content, end
            level = [x for values in inner for x in values]
        raise json.JSONDecodeError(_TOO_DEEP, s, idx)


class _BoundedYaml(yaml.SafeLoader):
    """Counts an alias as all that it stands for: a few lines can stand for gigabytes."""

    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        self._level = self._deepest = self._characters = 0
        self._extents: dict[yaml.Node | None, tuple[int, int]] = {}  # characters and levels

    def compose_node(self, parent: yaml.Node | None, index: int) -> yaml.Node | None:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        before, deepest = self._characters, self._deepest
        if isinstance(event, yaml.CollectionStartEvent):
            self._level = self._deepest = self._level + 1
            self._check(event)
            node = super().compose_node(parent, index)
            self._level -= 1
            extent = self._characters - before + 1, self._deepest - self._level
        else:
            node = super().compose_node(parent, index)
            # An alias inside its own anchor has no extent yet, and no end.
            is_scalar = isinstance(node, yaml.ScalarNode)
            own = (len(node.value) + 1, 0) if node and is_scalar else (0, _MOST_LEVELS + 1)
            extent = self._extents.get(node, own)
        self._extents[node] = extent
        self._characters, self._deepest = before + extent[0], max(deepest, self._level + extent[1])
        self._check(event)
        return node

    def _check(self, event: yaml.Event) -> None:
        problem = _TOO_DEEP * (self._deepest > _MOST_LEVELS)
        if self._characters > 2 * _MOST_SETTINGS_BYTES:
            problem = "with its aliases written out, it is larger than the limit of 2 MiB"
        if problem:
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


class _Loader(_BoundedYaml):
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
    try:
        if path.stat().st_size <= most_bytes:
            # Snakemake reads a campaign too, and only as UTF-8.
            with path.open(encoding="utf-8-sig") as file:
                if len(text := file.read(most_bytes + 1)) <= most_bytes:  # A pipe has no size.
                    return text
    except UnicodeError:
        raise SeatrialError(f"{path} is not UTF-8 text. Save it as that.") from None
    limit = format_bytes(most_bytes, binary=True)
    raise SeatrialError(f"{path} is larger than {limit}, the limit for a file of {kind}.")


def read_json(path: Path, most_bytes: int, kind: str, **options: Any) -> Any:
    try:
        return json.loads(read_text(path, most_bytes, kind), cls=BoundedJson, **options)
    except ValueError as error:
        raise SeatrialError(f"{path} is not valid JSON: {error}") from None


def read_settings(path: Path, *, typed: bool = False) -> dict[Any, Any]:
    """`typed` is for a file that a program wrote, in which YAML's guesses are right."""
    text = read_text(path, _MOST_SETTINGS_BYTES, "settings")
    try:
        content = yaml.load(text, _BoundedYaml if typed else _Loader)
    except (yaml.YAMLError, ValueError) as error:
        problem = str(error).replace("<unicode string>", str(path))
        raise SeatrialError(f"{path} is not valid YAML: {problem}") from None
    if not isinstance(content, dict):
        raise SeatrialError(f"{path} must hold keys with values, one 'key: value' a line.")
    return content


def read_baseline(path: Path) -> dict[str, float]:
    """SuperBench's: one JSON object, from metric to number."""
    content = read_json(path, _MOST_BASELINE_BYTES, "baselines", parse_int=float)
    if not isinstance(content, dict):
        raise SeatrialError(f'{path} must hold one object, such as {{"mem-bw/h2d_bw": 25.6}}.')
    for metric, value in content.items():
        if not (isinstance(value, float) and math.isfinite(value)):
            raise SeatrialError(f"{path}: the baseline of {metric} is not a number.")
    return content

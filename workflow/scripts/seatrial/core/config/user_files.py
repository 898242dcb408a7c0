"""Read the text, YAML and JSON files that users hand in, each within limits of size and depth."""

import json
import math
from collections import Counter
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from seatrial.core.config.units import MIB, format_bytes
from seatrial.core.errors import SeatrialError

_MOST_BASELINE_BYTES = 16 * MIB
_MOST_SETTINGS_BYTES, _MOST_EXPANDED_BYTES = MIB, 2 * MIB
_MOST_LEVELS = 32
_TOO_DEEP = f"it is nested too deeply; the limit is {_MOST_LEVELS} levels"


class TooDeepError(json.JSONDecodeError):
    """JSON that is past our limit, and need not be broken."""


class BoundedJson(json.JSONDecoder):
    """For `json.loads(cls=...)`."""

    def raw_decode(self, s: str, idx: int = 0) -> tuple[Any, int]:
        try:
            content, end = super().raw_decode(s, idx)
        except RecursionError:
            raise TooDeepError(_TOO_DEEP, s, idx) from None
        level = [content]
        for _ in range(_MOST_LEVELS + 1):
            inner = [x.values() if type(x) is dict else x for x in level if type(x) in (dict, list)]
            if not inner:
                return content, end
            level = [x for values in inner for x in values]
        raise TooDeepError(_TOO_DEEP, s, idx)


class _BoundedYaml(yaml.SafeLoader):
    """Counts an alias as all that it stands for: a few lines can stand for gigabytes."""

    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        self._level = self._deepest = self._characters = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # characters and levels

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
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
            if isinstance(node, yaml.ScalarNode):
                extent = len(node.value) + 1, 0
            elif node in self._extents:
                extent = self._extents[node]
            else:
                raise _refusal(f"the alias *{event.anchor} stands inside its own anchor", event)
        self._extents[node] = extent
        self._characters, self._deepest = before + extent[0], max(deepest, self._level + extent[1])
        self._check(event)
        return node

    def _check(self, event: yaml.Event) -> None:
        if self._deepest > _MOST_LEVELS:
            raise _refusal(_TOO_DEEP, event)
        if self._characters > _MOST_EXPANDED_BYTES:
            limit = format_bytes(_MOST_EXPANDED_BYTES, binary=True)
            raise _refusal(f"with its aliases written out, it is larger than {limit}", event)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError):  # as for `!!bool maybe`
            raise _refusal(f"this is no valid {node.tag.rpartition(':')[2]}", node) from None


def _refusal(problem: str, event_or_node: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event_or_node.start_mark)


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
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()  # `!!map` may lie.
        for key in (key for key, _ in pairs if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise _refusal(f"the key '{key.value}' is given twice", key)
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


def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """For `object_pairs_hook`. JSON's parser would keep the last of two values, and not say so."""
    if len(found := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key '{key}' is given twice")
    return found


def read_json(path: Path, most_bytes: int, kind: str, **options: Any) -> Any:
    text = read_text(path, most_bytes, kind)
    try:
        return json.loads(text, cls=BoundedJson, object_pairs_hook=once_each, **options)
    except ValueError as error:
        raise SeatrialError(f"{path} is not valid JSON: {error}") from None


def read_settings(path: Path, *, typed: bool = False) -> dict[Any, Any]:
    """`typed` is for a file that a program wrote, in which YAML's guesses are right."""
    text = read_text(path, _MOST_SETTINGS_BYTES, "settings")
    try:
        content = yaml.load(text, _BoundedYaml if typed else _Loader)
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # as for "\UFFFFFFFF"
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

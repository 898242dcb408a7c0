"""The names of compute rails as people write them."""

import itertools
import math
import re
from typing import Annotated, Any

from pydantic import BeforeValidator

from seatrial.core.config.settings import as_entries

_MOST_RAILS = 256
_NAME = re.compile(r"\w[\w.-]{0,63}([:/]\d{1,3})?", re.ASCII)
_RANGE = re.compile(r"(\d{1,6})(?:-(\d{1,6}))?", re.ASCII)


def parse_rails(value: Any) -> tuple[str, ...]:
    """`mlx5_[0-7]`, `mlx5_0:1,mlx5_3:1` or a list of such. `auto` gives none: they are found."""
    entries = as_entries(value)
    if not all(isinstance(entry, str) for entry in entries):
        raise ValueError("expected names of adapters, such as mlx5_[0-7]")
    # NCCL_IB_HCA, from which the list may be copied, marks exact names with a leading "=".
    text = " ".join(entry.strip().removeprefix("=") for entry in entries)
    items = re.findall(r"(?:\[[^\[\]]*\]|[^\s,;])+", text)
    if not items:
        raise ValueError("no rail is listed; leave the key out to have them found")
    if [item.lower() for item in items] == ["auto"]:
        return ()
    names: dict[str, None] = {}
    for item in items:
        names |= dict.fromkeys(_expanded(item))
        if len(names) > _MOST_RAILS:
            raise ValueError(f"more than {_MOST_RAILS} rails are listed")
    return tuple(names)


def _expanded(item: str) -> list[str]:
    parts = re.split(r"\[([^\[\]]*)\]", item)
    choices = [_numbers(x, item) if index % 2 else [x] for index, x in enumerate(parts)]
    if math.prod(map(len, choices)) > _MOST_RAILS:
        raise ValueError(f"more than {_MOST_RAILS} rails are listed")
    names = ["".join(each) for each in itertools.product(*choices)]
    if not all(_NAME.fullmatch(name) and not name.isdigit() for name in names):
        raise ValueError(
            f"'{item[:100]}' is not a rail. Write them like mlx5_0, mlx5_0:1, mlx5_[0-7] or eth1"
        )
    return names


def _numbers(ranges: str, item: str) -> list[str]:
    numbers: list[str] = []
    for each in "".join(ranges.split()).split(","):
        match = _RANGE.fullmatch(each)
        if not match or (last := int(match[2] or match[1])) < int(match[1]):
            raise ValueError(f"'{item[:100]}' has a wrong range; write it like mlx5_[0-3,6]")
        span = range(int(match[1]), last + 1)[: _MOST_RAILS + 1]
        numbers += [str(number).zfill(len(match[1])) for number in span]
    return numbers


Rails = Annotated[
    tuple[str, ...], BeforeValidator(parse_rails, json_schema_input_type=str | list[str])
]

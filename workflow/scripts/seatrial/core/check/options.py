"""What a site changes about the checks."""

import difflib
import math
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from seatrial.core.check.table import CHECKS, DEFAULT_LIMITS, RISE

_MOST_WAIT_S = 600


@dataclass(frozen=True)
class Options:
    limits: dict[str, float] = field(default_factory=dict)
    skip: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()  # Each must be on a mounted file system other than the root.
    rails: tuple[str, ...] = ()  # adapters or ports; none stands for the default rails
    gpus: int | None = None  # the fewest that the node may have

    def limit(self, name: str) -> float:
        return self.limits.get(name, DEFAULT_LIMITS[name])


def valid_skip(names: Iterable[Any]) -> tuple[str, ...]:
    """As the table spells them. Raises ValueError, which names the nearest check."""
    words = (x for name in names if name is not None for x in re.findall(r"[^,;\s]+", str(name)))
    return tuple(dict.fromkeys(_known(word, CHECKS) for word in words))


def valid_mounts(paths: Iterable[str]) -> list[str]:
    """Raises ValueError. Nothing is looked up, as that could hang."""
    for path in (paths := [path.strip() for path in paths]):
        if not path.startswith("/") or "\0" in path:
            raise ValueError(f"the mount '{path[:100]}' is not an absolute path")
    return list(dict.fromkeys(os.path.normpath(path) for path in paths))


def valid_limits(given: Mapping[Any, Any]) -> dict[str, float]:
    """As the table spells them, from numbers or text. Raises ValueError."""
    if not isinstance(given, Mapping):
        raise ValueError("expected checks with their limits, such as 'port-errors: 500'")
    limits: dict[str, float] = {}
    for key, value in given.items():
        if (name := _known(key, {*CHECKS, *DEFAULT_LIMITS})) not in DEFAULT_LIMITS:
            raise ValueError(f"the check '{name}' has no limit; it can only be skipped")
        if name in limits:
            raise ValueError(f"the limit of '{name}' is given twice")
        if value is not None:
            limits[name] = _number(name, value)
    if not 0 < limits.get("hang", 1) <= _MOST_WAIT_S:
        raise ValueError(f"the limit of 'hang' must be above 0, and at most {_MOST_WAIT_S} s")
    return limits


def _known(word: Any, names: Collection[str]) -> str:
    if (name := str(word).strip().lower().replace("_", "-")) in names:
        return name
    (nearest,) = difflib.get_close_matches(name[:100], sorted(names), n=1, cutoff=0)
    raise ValueError(
        f"unknown check '{str(word)[:100]}'; the nearest is '{nearest}', "
        "and `seatrial check --list` shows all"
    )


def _number(name: str, value: Any) -> float:
    unit = CHECKS[name.removesuffix(RISE)].unit
    text = str(value).strip().lower().removesuffix(unit.lower()).strip()
    # 10.000 is ten in some countries and ten thousand in others.
    is_plain = re.fullmatch(r"(?![1-9]\d{0,2}\.000$)\d+(\.\d+)?(e[-+]?\d+)?", text)
    if is_plain and math.isfinite(number := float(text)):
        return number
    raise ValueError(
        f"'{str(value)[:100]}' is no limit for '{name}'; write a number"
        f"{f' of {unit}' if unit else ''}, without a sign or thousands separators"
    )

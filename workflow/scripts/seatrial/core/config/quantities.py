"""A number with its unit, as a criterion gives it, and its value in a measurement's unit."""

import math
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from seatrial.core.config.units import PREFIXES, SECONDS

_PREFIX = "(?P<prefix>[kmgtp]i?|)"
_PER_SECOND = "(?:/s|/sec|ps)"
# IOPS comes before OP/s, or kIOPS would be read as KiOPS.
_RATES = {"FLOP/s": "flops?(?:/s)?", "IOPS": " ?iops", "OP/s": "op(?:/?s)"}


def parse(text: str) -> tuple[float, str]:
    match = re.fullmatch(r"([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([^\d,.\s].*|)", text)
    if not match or not math.isfinite(value := float(match[1].replace("_", ""))):
        raise ValueError(
            f"'{text[:60]}' is not a number with a unit; write it like 650 TFLOP/s or 2.5 us, "
            "with no comma"
        )
    if loose := re.fullmatch(f"([kmgtp])(i?)b((?i:{_PER_SECOND})?)", match[2]):
        rate = "/s" if loose[3] else ""
        bits, whole = (f"{loose[1].upper()}{loose[2]}{x}{rate}" for x in "bB")
        raise ValueError(f"'{match[2]}' may be bits or bytes; write {bits} or {whole}")
    return value, match[2]


def _base(unit: str) -> tuple[str, float] | None:
    """For a unit that has multiples: its kind, and how many of the smallest it holds."""
    lower = unit.lower()
    if lower in SECONDS and lower != "m":  # Beside a number, M may mean a million.
        return "s", SECONDS[lower]
    if match := re.fullmatch(f"{_PREFIX}(?P<what>b|bit|bytes?)(?P<rate>{_PER_SECOND}|)", lower):
        is_bits = match["what"] == "bit" or unit[match.start("what") : match.end("what")] == "b"
        return "B/s" if match["rate"] else "B", PREFIXES[match["prefix"]] / (8 if is_bits else 1)
    for kind, pattern in _RATES.items():
        if match := re.fullmatch(_PREFIX + pattern, lower):
            return kind, PREFIXES[match["prefix"]]
    return None


def is_a_time(unit: str) -> bool:
    return (_base(unit) or ("",))[0] == "s"


def convert(text: str, unit: str) -> float:
    """A bare number serves only for a unit without multiples, such as % or samples/s."""
    value, given = parse(text)
    ours, theirs = _base(unit), _base(given)
    if ours and theirs and ours[0] == theirs[0]:
        # Rounded, so that 2.8 TB/s is met by exactly 2,800 GB/s.
        return float(f"{value * theirs[1] / ours[1]:.14g}")
    if given.lower() == unit.lower() or not (given or ours):
        return value
    what = "does not convert to" if given else "needs a unit, such as"
    raise ValueError(f"'{text}' {what} {unit or 'a plain number'}")


def _as_text(value: Any) -> Any:
    return str(value).strip() if isinstance(value, str | int | float) else value


def _as_quantity(text: str) -> str:
    parse(text)
    return text


def _as_share(text: str) -> str:
    value, unit = parse(text)
    if unit != "%" or not 0 < value < 100:
        raise ValueError(f"'{text}' is not a share between 0 and 100%; write it like 5%")
    return text


def share(text: str) -> float:
    return parse(_as_share(text))[0] / 100


Text = Annotated[
    str,
    Field(min_length=1, max_length=1000),
    BeforeValidator(_as_text, json_schema_input_type=str | float),
]
Quantity = Annotated[Text, AfterValidator(_as_quantity)]
Share = Annotated[Text, AfterValidator(_as_share)]

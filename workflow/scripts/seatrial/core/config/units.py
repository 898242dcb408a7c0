"""Quantities as users type them and as they read them. GB is 10^9 and GiB is 2^30."""

import math
import re
from fractions import Fraction
from functools import cache

KIB, MIB, GIB = 2**10, 2**20, 2**30
_MOST_DIGITS = 16  # A float holds no more.

# In lower case: k, m, … and ki, mi, …
PREFIXES = {"": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgtp", start=1)
    for suffix, base in (("", 1000), ("i", 1024))
}
SECONDS = {
    name: seconds
    for seconds, names in (
        (1e-9, "ns"),
        (1e-6, "us µs μs usec"),
        (1e-3, "ms msec"),
        (1, "s sec second seconds"),
        (60, "m min minute minutes"),
        (3600, "h hour hours"),
        (86400, "d day days"),
    )
    for name in names.split()
}


def parse_bytes(text: str) -> int:
    """`4 MiB`, `1.5TB` or a plain count. `4M` could be either base, so it is refused."""
    match = re.fullmatch(r"(\d{1,20}(?:\.\d{1,20})?)\s*(?:([a-z]*)b)?", text.strip().lower())
    if not match or (match[2] or "") not in PREFIXES:
        raise ValueError(f"'{text}' is not a size; write it like 262144, 4 MiB or 1.5 TB")
    return round(Fraction(match[1]) * PREFIXES[match[2] or ""])


def parse_seconds(text: str) -> float:
    """`90 s`, `30 min`, `1.5 h`, `2 d`, or SLURM's `[days-]hours:minutes:seconds`."""
    cleaned = text.strip().lower()
    if match := re.fullmatch(r"(?:(\d{1,5})-)?(\d{1,5}):(\d\d):(\d\d)", cleaned):
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    match = re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?)\s*([a-z]+)", cleaned)
    if not match or SECONDS.get(match[2], 0) < 1:
        raise ValueError(f"'{text}' is not a time; write it like 90 s, 30 min, 12 h or 1-12:00:00")
    return float(match[1]) * SECONDS[match[2]]


def format_seconds(seconds: float) -> str:
    unit = next((x for x in ("d", "h", "min") if seconds >= 2 * SECONDS[x]), "s")
    return f"{round(seconds / SECONDS[unit], 1):,g} {unit}"


def format_number(value: float) -> str:
    """At least three significant digits, and never an exponent for everyday magnitudes."""
    if value == int(value):
        return f"{int(value):,}"
    decimals = max(0, 2 - math.floor(math.log10(abs(value))))
    return f"{value:,.{decimals}f}" if decimals < 7 else f"{value:.2e}"


def format_bytes(size_bytes: float, *, binary: bool = False) -> str:
    base, suffix = (1024, "iB") if binary else (1000, "B")
    power = sum(size_bytes >= base**p for p in range(1, 6))
    prefix = " KMGTP"[power] if binary else " kMGTP"[power]
    return f"{format_number(size_bytes / base**power)} {prefix + suffix if power else 'B'}"


def counted(count: int, singular: str, plural: str = "") -> str:
    """`1 case` and `1,024 cases`. A verb may come along: `counted(n, "case has", "cases have")`."""
    return f"{count:,} {singular if count == 1 else plural or f'{singular}s'}"


def format_quantity(value: float, unit: str) -> str:
    """A measurement in the multiple of its unit that reads best."""
    if unit == "%":
        # Rounded down: 89.96 must not read as meeting a floor of 90.
        return f"{math.floor(round(value * 10, 6)) / 10:.1f}%"
    size, name = _multiple(value, unit)
    return f"{format_number(_in_multiples(value, size))} {name}".strip()


def format_for_other_programs(value: float, unit: str) -> str:
    """For the commands that stand in for other programs. Scripts read these, so units stay put."""
    if unit in ("B", "B/s", "%"):
        return format_quantity(value, unit)
    if unit in ("GFLOP/s", "GOP/s") and value >= 1000:
        return f"{format_number(value / 1000)} T{unit[1:]}"
    return f"{format_number(value)} {'µs' if unit == 'us' else unit}".strip()


def format_beside(value: float, limit: float, unit: str) -> tuple[str, str]:
    """A value and its limit, floor or baseline, with digits enough to tell them apart.

    649.7 beside 650 is not rounded to 650, and a limit of 652.5 is not rounded to 652.
    """
    (size, name), (own_size, own_name) = _multiple(limit, unit), _multiple(value, unit)
    if not limit:
        size, name = own_size, own_name
    elif value and 0.1 <= value / limit <= 10:  # They are easier to compare in one multiple.
        own_size, own_name = size, name
    numbers = _in_multiples(value, own_size), _in_multiples(limit, size)
    least = 1 if unit == "%" else 0
    for more in range(_MOST_DIGITS):
        own, bound = (_with_digits(x, more, least) for x in numbers)
        if float(f"{numbers[1]:.5g}") == numbers[1] and abs(numbers[1]) >= 0.001:
            bound = max(f"{numbers[1]:,.10g}", format_number(numbers[1]), key=len)
        if value == limit:
            own = bound
        read = [float(text.replace(",", "")) for text in (own, bound)]
        if own_size != size or (read[0] < read[1], read[0] > read[1]) == (
            value < limit,
            value > limit,
        ):
            break
    if unit == "%" and not more and 10 <= value < limit:
        own = format_quantity(value, unit).removesuffix("%")  # 74.56 reads 74.5% everywhere.
    gap = "" if unit == "%" else " "
    return f"{own}{gap}{own_name}".strip(), f"{bound}{gap}{name}".strip()


def format_share(share: float, *limits: float) -> str:
    """A share as a percentage that does not read as 0%, as 100% or as a limit, unless it is one."""
    percent, marks = 100 * share, [0, 100, *(round(100 * x, 9) for x in limits)]
    for decimals in range(_MOST_DIGITS):
        shown = round(percent, decimals)
        if all(x == round(percent, 9) or (shown - x) * (percent - x) > 0 for x in marks):
            break
    return f"{percent:,.{decimals}f}%"


def _with_digits(value: float, more: int, least_decimals: int) -> str:
    if not (more or least_decimals) or value == int(value):
        return f"{value:,.{least_decimals}f}" if least_decimals else format_number(value)
    decimals = max(least_decimals, 2 - math.floor(math.log10(abs(value)))) + more
    return f"{value:,.{decimals}f}"


def _in_multiples(value: float, size: float) -> float:
    """Rounded, so that 0.002 s is 2 ms and not 2.0000000000000004."""
    return value if size == 1 else float(f"{value / size:.15g}")


def _multiple(value: float, unit: str) -> tuple[float, str]:
    """The largest that the value reaches: its size in this unit, and its name."""
    multiples = _multiples(unit)
    if not value:
        return next(x for x in multiples if x[0] == 1)
    return next((x for x in reversed(multiples) if abs(value) >= x[0]), multiples[0])


@cache
def _multiples(unit: str) -> list[tuple[float, str]]:
    """Those of a unit, the smallest first, each with its size in that unit."""
    if unit in ("ns", "us", "µs", "ms", "s"):
        return [(float(f"{SECONDS[x] / SECONDS[unit]:.0e}"), x) for x in ("ns", "µs", "ms", "s")]
    if match := re.fullmatch(r"(?:([kKMGTP])(i?))?(B|B/s|b/s|FLOP/s|OP/s)", unit):
        base, own = 1024 if match[2] else 1000, " KMGTP".index((match[1] or " ").upper())
        prefixes = ["", *(f"{x}i" for x in "KMGTP")] if match[2] else ["", *"kMGTPE"]
        return [(float(base) ** (power - own), x + match[3]) for power, x in enumerate(prefixes)]
    if unit == "IOPS" or (unit.endswith("/s") and " " not in unit):
        return [(1, unit), (1e6, f"million {unit}"), (1e9, f"billion {unit}")]
    return [(1, unit)]

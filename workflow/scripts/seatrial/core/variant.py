"""What tells a case from the others of its kind: its entry's name, and its settings."""

import re
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase

from pydantic import Field

from seatrial.core.config.units import parse_bytes
from seatrial.core.document import Record

Value = str | int | float
ENTRY = "entry"  # the key under which a criterion finds an entry's name
_SWITCHES = {"yes": "true", "on": "true", "1": "true", "no": "false", "off": "false", "0": "false"}


class Variant(Record):
    """It is kept in the plan and never in a spec, so a change in it measures nothing again."""

    case: str  # its folder's name, without the `-run1` or `-set` of a set of runs
    title: str  # as `resnet50-h100-x1`, after the entry's name if it has one
    differences: str = ""  # from the campaign's other cases, as `read_threads=8 on /lustre`
    entry: str = ""  # the entry's `name`
    # Every setting in effect, by its key in the campaign file. Empty for a preparing step.
    settings: dict[str, Value] = Field(default_factory=dict)
    # For each entry that asks for this case, as `storage.training[0]`: the keys that it sweeps.
    sweeps: dict[str, tuple[str, ...]] = Field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.label_of(self.case)

    def label_of(self, case: str) -> str:
        """For this case or one of its set, as `resnet50-h100-x1-run1 read_threads=8`."""
        return f"{self.title}{case.removeprefix(self.case)} {self.differences}".strip()

    @property
    def swept(self) -> dict[str, Value]:
        return {key: self.settings[key] for keys in self.sweeps.values() for key in keys}

    def key_named(self, typed: str) -> str | None:
        """A parameter may go without its section, as in a label."""
        keys = {key.lower(): key for key in (*self.settings, *([ENTRY] if self.entry else []))}
        short = [key for lower, key in keys.items() if lower.endswith(f".{typed.lower()}")]
        return keys.get(typed.lower()) or (short[0] if len(short) == 1 else None)

    def value_of(self, key: str) -> Value:
        return self.entry if key == ENTRY else self.settings[key]

    def has(self, typed: str, wanted: str) -> bool:
        """Whether it has this setting, as a user writes it."""
        if not (key := self.key_named(typed)):
            return False
        value = self.value_of(key)
        if value in ("true", "false"):
            wanted = _SWITCHES.get(wanted.lower(), wanted)
        if isinstance(value, str) and value.startswith("/"):  # Letter case tells folders apart.
            folder = re.sub(r"^\./|(?<=.)/+$", "", wanted)
            return any(fnmatchcase(value, x) for x in (folder, f"*/{folder}")) or value == folder
        return is_value(value, wanted)


def is_value(value: object, wanted: str) -> bool:
    """`wanted` is a number, a size, or a text in which `*` stands for any text."""
    if isinstance(value, int | float):
        for parse in (float, parse_bytes):
            with suppress(ValueError):
                return parse(wanted) == value
    return value is not None and fnmatchcase(str(value).lower(), wanted.lower())


def holds(
    where: Mapping[str, str], conditions: Mapping[str, object], variant: Variant | None
) -> bool:
    """Whether a measurement with these conditions, of a case of this variant, is asked for."""

    def is_met(key: str, wanted: str) -> bool:
        if is_value(conditions.get(key), wanted):
            return True
        # A condition says what happened, so a setting of its name counts only if it is swept.
        return bool(
            variant and (key not in conditions or key in variant.swept) and variant.has(key, wanted)
        )

    return all(is_met(key.lower(), wanted) for key, wanted in where.items())


def is_called(pattern: str | None, case: str, variant: Variant | None) -> bool:
    """Whether a criterion's `case` means it: by its folder's name, its label or its entry."""
    if pattern is None:
        return True
    pattern, names = pattern.lower(), [case]
    if variant:
        labels = [variant.label_of(case), variant.label]
        if pattern == labels[0].lower():
            return True
        # A pattern for folders, such as `*8*`, must not begin to match the values in labels.
        names += labels if re.search("[ =/]", pattern) else filter(None, [variant.entry])
    return any(fnmatchcase(name.lower(), pattern) for name in names)

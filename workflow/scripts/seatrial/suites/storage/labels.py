"""A case's two names: its folder, which lasts, and its label, which says what differs."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from seatrial.core.benchmark import Scope
from seatrial.core.groups import grouped
from seatrial.core.moves import moved
from seatrial.core.plan import Case
from seatrial.core.variant import Value, Variant
from seatrial.suites.storage.entries import DEFAULT, FOLDER_KEYS, Entry
from seatrial.suites.storage.params import Params

FOLDER_PARAMS = ("dataset.data_folder", "checkpoint.checkpoint_folder", "storage.storage_root")
AT = "-at-"  # in a case's name, before a folder that is not the whole section's one
_LONGEST_FOLDER = 20  # of its path's end, in a case's name
_LONGEST = 100 - len("-abcdef-warmup")
_MOST_SPELLED_OUT = 2  # changes in a folder's name, or in a label though no other case differs
_SIZE = re.compile(r".*(_bytes|_stdev|_resize|transfer_size|model_size|shrink_to)")
_UNITS = {"GiB": 2**30, "MiB": 2**20, "KiB": 2**10, "GB": 10**9, "MB": 10**6, "kB": 10**3}


@dataclass(frozen=True)
class Point:
    """One combination of an entry's settings, or a dataset."""

    case: str
    title: str
    model: str
    entry: str
    settings: dict[str, Value]
    changes: dict[str, Value]  # to the workload's parameters
    sweeps: dict[str, tuple[str, ...]] = field(default_factory=dict)


def point_of(
    entry: Entry,
    stem: Iterable[str | None],
    scope: Scope,
    *,
    default: Params,
    digested: Mapping[str, object],
    folders: Mapping[str, str],
    settings: dict[str, Value],
) -> Point:
    """Its folder follows from its own values, so that no other entry or value can rename it.

    `folders` holds those that are not the whole section's one, by their keys.
    """
    chosen = entry.workload(scope.scale)
    changes = {k: plain(x) for k, x in chosen.changes(default).items() if k not in FOLDER_PARAMS}
    title = case = "-".join(filter(None, [entry.name, *stem]))
    if entry.name or folders:
        lasting = moved(dict(folders), os.getcwd(), scope.first_working_folder or os.getcwd())
        ending = "".join(AT + _as_word(_end_of(x)) for x in lasting.values())
        if len(changes) <= _MOST_SPELLED_OUT:
            ending += "".join(f"-{_as_word(setting_in_words(*x))}" for x in changes.items())
        if digested or folders or title[_LONGEST:]:
            words = (title[: _LONGEST - len(AT)] + ending)[:_LONGEST]
            case = f"{words}-{scope.short_digest([title, digested, folders])}"
    elif digested:  # as in the first release
        case += f"-{scope.short_digest(digested)}"
    keys = chosen.names()
    values = {keys[name]: plain(value) for name, value in chosen if value is not None} | settings
    for key, typed in entry.listed.items():
        values.setdefault(key, int(typed) if re.fullmatch("[0-9]+", typed) else typed.lower())
    return Point(case, title, str(settings["model"]), entry.name or "", values, changes)


def _end_of(folder: str) -> str:
    """Its last names, whole if they can be."""
    end = folder[-_LONGEST_FOLDER - 1 :]
    return end.partition("/")[2] or end


def _as_word(text: str) -> str:
    return "-".join(re.findall(r"[\w.]+", text, flags=re.ASCII))


def plain(value: object) -> Value:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return DEFAULT if value is None else str(value).lower()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def setting_in_words(key: str, value: Value) -> str:
    """As `transfer_size=1MiB`. Nothing is rounded, so that two values never read alike."""
    return f"{_last(key)}={_value_in_words(key, value)}"


def _last(key: str) -> str:
    return key.rpartition(".")[2]


def _value_in_words(key: str, value: Value) -> str:
    if isinstance(value, int) and value and _SIZE.fullmatch(key):
        exact = (f"{value // size}{unit}" for unit, size in _UNITS.items() if not value % size)
        return min([*exact, str(value)], key=len)
    return str(value)


def variants(points: list[Point], *, names_folders: bool) -> dict[str, Variant]:
    """By case. A point is told from the others of its model or, if it has a name, its entry."""
    found = {}
    for peers in grouped(points, lambda x: (x.entry, x.model)).values():
        changed = dict.fromkeys(key for x in peers for key in x.changes)
        differing = [key for key in changed if len({x.changes.get(key) for x in peers}) > 1]
        checkpoint_dirs = {_own_checkpoint_dir(x) for x in peers if "checkpoint_dir" in x.settings}
        for x in peers:
            words = list(_parameters(x, differing))
            if names_folders:
                words.append(f"on {x.settings['data_dir']}")
            if checkpoint_dirs.difference([folder := _own_checkpoint_dir(x)]) and folder:
                words.append(f"with checkpoints on {folder}")
            found[x.case] = Variant(
                case=x.case,
                title=x.title,
                differences=" ".join(words),
                entry=x.entry,
                settings=x.settings,
                sweeps=x.sweeps,
            )
    # Such as two that reach one folder by different keys.
    counts = Counter(x.label for x in found.values())
    alike = (x for x in found.values() if counts[x.label] > 1)
    return found | {x.case: x.model_copy(update={"title": x.case}) for x in alike}


def _own_checkpoint_dir(point: Point) -> Value | None:
    data_dir, checkpoint_dir = map(point.settings.get, FOLDER_KEYS)
    return None if checkpoint_dir == data_dir else checkpoint_dir


def _parameters(point: Point, differing: list[str]) -> Iterator[str]:
    swept = (x for keys in point.sweeps.values() for x in keys if "." in x or x == "framework")
    keys = list(dict.fromkeys([*swept, *(key for key in differing if key in point.changes)]))
    is_dataset = "model" not in point.settings
    if not (keys or point.entry or differing or is_dataset):
        if len(point.changes) > _MOST_SPELLED_OUT:
            yield f"({len(point.changes)} changes)"
            return
        keys = list(point.changes)
    counts = Counter(map(_last, point.settings))
    for key in keys:
        section = key.removesuffix(_last(key)) if counts[_last(key)] > 1 else ""
        yield section + setting_in_words(key, point.changes.get(key, point.settings.get(key, "")))


def labelled(cases: Iterable[Case], variant: Variant) -> list[Case]:
    return [case.model_copy(update={"variant": variant}) for case in cases]

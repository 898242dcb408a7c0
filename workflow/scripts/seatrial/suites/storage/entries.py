"""What training and checkpointing entries share: a name, folders, and lists that make a sweep."""

import math
import os
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BeforeValidator,
    Field,
    GetJsonSchemaHandler,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    ValidationError,
    WithJsonSchema,
    model_serializer,
    model_validator,
)

from seatrial.core.config.settings import Count, Settings, as_entries, problems, with_valid_keys
from seatrial.core.spec import Scale
from seatrial.suites.storage.params import LocalFolder, Params, dotted

MOST_COMBINATIONS = 500
FOLDER_KEYS = ("data_dir", "checkpoint_dir")
DEFAULT = "default"  # in a parameter's list: the workload's own value
_NAME = "[A-Za-z0-9_][A-Za-z0-9_.-]{0,31}"

Runs = Annotated[Count, Field(le=100)]


def _as_name(name: Any) -> str:
    if type(name) not in (str, int) or not re.fullmatch(_NAME, text := str(name).strip()):
        raise ValueError(
            f"'{_typed(name)}' cannot be part of a folder's name. A name has up to 32 letters, "
            "digits, '_', '.' and '-', and starts with none of the last two"
        )
    return text


def _or_list(schema: dict[str, Any], *words: str) -> dict[str, Any]:
    """The JSON Schema of a key that takes one value or a list, which may hold these words."""
    about = {key: schema[key] for key in ("title", "description", "default") if key in schema}
    one = {key: value for key, value in schema.items() if key not in about}
    item = {"anyOf": [one, *({"const": x} for x in words)]} if words else one
    return about | {"anyOf": [one, {"type": "array", "minItems": 1, "items": item}]}


def params_schema(model: type[Params]) -> WithJsonSchema:
    keys = model.model_json_schema()["properties"]
    listed = {key: _or_list(schema, DEFAULT) for key, schema in keys.items()}
    return WithJsonSchema({"type": "object", "properties": listed})


def refuse_too_many(count: int, whose: str) -> None:
    if count > MOST_COMBINATIONS:
        many = f"{count:,}" if count < 10**12 else "too many"
        raise ValueError(
            f"{whose} lists make {many} combinations, and the limit is {MOST_COMBINATIONS} for a "
            "campaign. Shorten a list, or sweep each setting in an entry of its own"
        )


def refuse_repeats(key: str, typed: Sequence[Any], meanings: Sequence[object]) -> None:
    seen: dict[object, str] = {}
    for value, meaning in zip(map(_typed, typed), meanings, strict=True):
        if (first := seen.get(meaning)) is not None:
            again = (
                f"'{value}' twice" if first == value else f"'{first}' and '{value}', which agree"
            )
            raise ValueError(f"{key} lists {again}; drop one".lstrip())
        seen[meaning] = value


class Entry(Settings):
    """With lists, its fields are those of the first of its `combinations`."""

    PARAMS: ClassVar[type[Params]]
    LISTS: ClassVar[tuple[str, ...]]  # the keys, besides `params`, that take a list
    # Keys that count for the campaign's digest only when they are set, so that it stays the same.
    NEWER: ClassVar[tuple[str, ...]] = ("name", *FOLDER_KEYS)

    name: Annotated[str, BeforeValidator(_as_name)] | None = Field(
        None,
        description="Starts the names of its cases, so that two entries may be otherwise equal. "
        "A new name measures them again.",
    )
    data_dir: LocalFolder | None = Field(None, description="In place of `storage.data_dir`.")
    checkpoint_dir: LocalFolder | None = Field(
        None, description="In place of `storage.checkpoint_dir`."
    )
    _combinations: tuple[Self, ...] = PrivateAttr(())
    _listed: dict[str, str] = PrivateAttr(default_factory=dict)

    @property
    def combinations(self) -> tuple[Self, ...]:
        """An entry without lists for each. The last list varies fastest."""
        return self._combinations or (self,)

    @property
    def listed(self) -> dict[str, str]:
        """The value that a combination takes from each list, as it was written."""
        return self._listed

    @abstractmethod
    def workload(self, scale: Scale) -> Params: ...

    @abstractmethod
    def folder_keys(self, scale: Scale, *, has_checkpoint_dir: bool) -> tuple[str, ...]:
        """Those of `FOLDER_KEYS` that decide where it reads and writes."""

    @classmethod
    def count_in(cls, entries: Any) -> int:
        """The combinations of those that have lists, before any is checked."""
        count = 0
        for given in (x for x in as_entries(entries) if isinstance(x, Mapping)):
            with suppress(ValueError):  # The entry's own check reports it.
                if lists := cls._split(given)[1]:
                    count += math.prod(map(len, lists.values()))
        return count

    @classmethod
    def _split(cls, given: Mapping[Any, Any]) -> tuple[dict[str, Any], dict[str, list[Any]]]:
        """The entry with dotted parameters, and its lists."""
        own = with_valid_keys(given.items(), cls.model_fields)
        candidates = {key: value for key, value in own.items() if key in cls.LISTS}
        for key in ("name", "runs", "max_accelerators"):
            if isinstance(own.get(key), list | tuple):
                raise ValueError(f"{key} takes one value, not a list; write an entry for each")
        with suppress(ValueError):  # The field's own check reports it, under its key.
            own["params"] = dotted(own.get("params", {}), cls.PARAMS)
            candidates |= own["params"]
        lists = {k: as_entries(x) for k, x in candidates.items() if isinstance(x, list | tuple)}
        for key in (key for key, values in lists.items() if not values):
            raise ValueError(f"{key}: the list is empty")
        return own, lists

    @model_validator(mode="wrap")
    @classmethod
    def _expand(cls, given: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        own, lists = cls._split(given) if isinstance(given, Mapping) else ({}, {})
        if not lists:
            return handler(given)
        refuse_too_many(math.prod(map(len, lists.values())), "its")
        chosen = (dict(zip(lists, values, strict=True)) for values in product(*lists.values()))
        combinations = tuple(cls._combination(own, values) for values in chosen)
        _refuse_equal(lists, [x._meaning() for x in combinations])
        whole = combinations[0].model_copy()
        whole._combinations = combinations
        return whole

    @classmethod
    def _combination(cls, own: dict[str, Any], values: dict[str, Any]) -> Self:
        given, listed = dict(own), {key: _typed(value) for key, value in values.items()}
        for key, value in values.items():
            if isinstance(value, list | tuple | Mapping):
                raise ValueError(f"{key}: expected a list of plain values, not '{listed[key]}'")
            if key in cls.LISTS:
                given[key] = value
            else:
                is_default = listed[key].lower() == DEFAULT
                given["params"] = given["params"] | {key: None if is_default else value}
        try:
            entry = cls.model_validate(given)
        except ValidationError as error:
            which = " and ".join(f"{key}={value}" for key, value in listed.items())
            at = error.errors()[0]["loc"]
            is_of_another_key = at and at[0] != "params" and at[0] not in values
            start = "" if is_of_another_key else f"with {which}: "
            raise ValueError(start + problems(error)[0]) from None
        entry._listed = listed
        return entry

    def _meaning(self) -> object:
        own = (
            os.path.normpath(value) if key in FOLDER_KEYS and value else value
            for key, value in self
            if key in self.LISTS
        )
        return *own, *self.workload("full")

    def _refuse_idle_folders(self) -> None:
        """A folder that is silently passed over would look like a measurement of it."""
        for key in (key for key in FOLDER_KEYS if getattr(self, key)):
            if key not in self.folder_keys("full", has_checkpoint_dir=False):
                raise ValueError(
                    f"nothing would be read or written in its {key}, {getattr(self, key)}: another "
                    "of its keys names the folder, or it writes no checkpoints. Drop one"
                )

    @model_serializer(mode="wrap")
    def _as_content(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        if self._combinations:
            return {"combinations": [x.model_dump(mode="json") for x in self._combinations]}
        content: dict[str, Any] = serialize(self)
        return {key: x for key, x in content.items() if x is not None or key not in self.NEWER}

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: GetJsonSchemaHandler) -> Any:
        schema = handler(core)
        keys = handler.resolve_ref_schema(schema)["properties"]
        keys |= {key: _or_list(keys[key]) for key in cls.LISTS}
        return schema


def _refuse_equal(lists: dict[str, list[Any]], meanings: list[object]) -> None:
    """Two values of a list are equal if they give the same entries, as 1 MiB and 1048576 do."""
    places = list(product(*(range(len(values)) for values in lists.values())))

    def with_value(position: int, index: int) -> Iterator[object]:
        return (x for x, at in zip(meanings, places, strict=True) if at[position] == index)

    for position, (key, values) in enumerate(lists.items()):
        refuse_repeats(key, values, [(*with_value(position, x),) for x in range(len(values))])


def _typed(value: Any) -> str:
    return str(value).strip()[:200]

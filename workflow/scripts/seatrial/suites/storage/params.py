"""The MLPerf parameters that training and checkpointing share, and how parameters are spelled."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from os.path import normpath
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, SerializerFunctionWrapHandler, model_serializer

from seatrial.core.config.settings import Folder, Settings, choice, with_valid_keys
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Conditions
from seatrial.core.system import shared_names
from seatrial.suites.storage.dlio_keys import NO_OBJECTS, SPELLINGS, Fixed

_Pairs = Iterator[tuple[str, Any]]
_ROOT = "storage.storage_root"
_FOLDERS = ("dataset.data_folder", "checkpoint.checkpoint_folder")
_MOST_REFUSALS = 5
_DEEPEST = 6  # `workload.dataset.parquet.columns` and a little more
# Hydra's start of a key, and the reader section's first name.
_PREFIX = re.compile(r"^\+{0,2}(workload\.)?(data_(?=reader\.))?")


def refusing(reasons: Mapping[str, str]) -> BeforeValidator:
    """Refuse, with its reason, each value that MLPerf's tools accept and Seatrial cannot."""

    def check(value: Any) -> Any:
        if reason := isinstance(value, str) and reasons.get(value.strip().lower()):
            raise ValueError(f"'{value}' cannot be honoured: {reason}")
        return value

    return BeforeValidator(check)


def minus_one_is(meaning: int | None) -> BeforeValidator:
    """DLIO writes -1 for "no limit" and for "none"."""
    return BeforeValidator(lambda value: meaning if str(value).strip() == "-1" else value)


_DIRECT = "it needs the s3dlio library. For O_DIRECT, set reader.odirect"
StorageType = Annotated[
    str,
    choice("storage type", ["local_fs", "parallel_fs"]),
    refusing(dict.fromkeys(["s3", "aistore", "object"], NO_OBJECTS) | {"direct_fs": _DIRECT}),
]


def _no_address(value: Any) -> Any:
    if isinstance(value, str) and "://" in value:
        raise ValueError(f"'{value}' cannot be honoured: {NO_OBJECTS}")
    return value


LocalFolder = Annotated[Folder, BeforeValidator(_no_address)]


class Params(Settings):
    FIXED: ClassVar[tuple[Fixed, ...]] = ()
    # Fields that are stored only when they are set, so that older specs keep their digests.
    NEWER: ClassVar[tuple[str, ...]] = ()

    label: str | int | None = Field(
        None,
        alias="model.name",
        exclude=True,
        description="A workload file's own label. It must not name another of MLPerf's models.",
    )
    checkpoint_folder: LocalFolder | None = Field(
        None,
        alias="checkpoint.checkpoint_folder",
        description="An existing folder for the checkpoints. Left out: `<checkpoint_dir>/<model>`.",
    )
    storage_root: LocalFolder | None = Field(
        None,
        alias=_ROOT,
        description="Relative folders in `params` start here. It stands in for `data_dir` and "
        "`checkpoint_dir`, unless they are inside it.",
    )
    storage_type: StorageType = Field(
        "local_fs", alias="storage.storage_type", description="Both mean a mounted file system."
    )

    @model_serializer(mode="wrap")
    def _without_unset(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        unset = [name for name in self.NEWER if getattr(self, name) is None]
        keys = {*unset, *map(self.names().__getitem__, unset)}
        return {key: value for key, value in serialize(self).items() if key not in keys}

    @classmethod
    def names(cls) -> dict[str, str]:
        """MLPerf's name of each field."""
        return {name: field.alias or name for name, field in cls.model_fields.items()}

    def changes(self, default: "Params", but: Collection[str] = ()) -> Conditions:
        """The values that differ from `default`, under MLPerf's names."""
        keys, fields = self.names(), type(self).model_fields
        return {
            keys[name]: str(value).lower() if isinstance(value, bool) else value
            for name, value in self
            if value != getattr(default, name) and name not in but and not fields[name].exclude
        }

    def of_model(self, model: str, models: Collection[str]) -> Self:
        """Without its label. Another model's workload file would be mixed with these defaults."""
        named = str(self.label).lower().replace("llama_", "llama3-")
        if named in models and named != model:
            raise ValueError(f"model.name is {self.label}, and the model is {model}; change one")
        return self.model_copy(update={"label": None})

    def inherited(self, folder: str | None) -> str | None:
        """A folder of the whole `storage` section, or None if the storage root stands in for it."""
        root = self.storage_root
        return None if folder and root and not Path(folder).is_relative_to(root) else folder

    def within_root(self, folder: str | None) -> str | None:
        """`folder`, which must be inside the storage root, or the root itself if it is None."""
        root = self.storage_root
        if folder and root and not Path(normpath(folder)).is_relative_to(normpath(root)):
            raise SeatrialError(f"{folder} is not inside {_ROOT}, {root}. Give only one of them.")
        return folder or root


def existing_folder(kind: str, folder: str) -> Path:
    """It is never created, so that a file system that is not mounted is noticed."""
    shared_names.refresh(folder)
    if not Path(folder).is_dir():
        raise SeatrialError(
            f"The {kind} folder {folder} does not exist. Mount or create it, or correct the path."
        )
    return Path(folder)


def dotted(given: Any, model: type[Params]) -> dict[str, Any]:
    """Parameters under dotted keys, as on MLPerf's command line. Its workload files nest them."""
    if not isinstance(given, Mapping):
        raise ValueError("expected keys with values, such as {storage.storage_root: /mnt}")
    fields = model.names().values()
    # A key that changes nothing is still the best suggestion for a misspelling of itself.
    known = [*fields, *(x for row in model.FIXED for x in row.patterns.split() if "*" not in x)]
    params = with_valid_keys(_effective(given, model), known)
    for key in _FOLDERS:
        root, folder = params.get(_ROOT), params.get(key)
        if isinstance(root, str) and isinstance(folder, str) and "://" not in root + folder:
            start = Path(os.path.expanduser(root))
            params[key] = os.path.join(start.absolute(), os.path.expanduser(folder))
    return params


def _effective(given: Mapping[Any, Any], model: type[Params]) -> _Pairs:
    """The pairs under today's spellings, without those that ask for what Seatrial does anyway."""
    fields = set(model.names().values())
    sections = {x.partition(".")[0] for row in model.FIXED for x in row.patterns.split()}
    sections |= {x.partition(".")[0] for x in fields}
    refusals = []
    for typed, value in flattened(given, depth=_DEEPEST):
        key = _PREFIX.sub("", typed.strip().lower())
        if value is None and key in sections:  # a heading with nothing under it
            continue
        key = SPELLINGS.get(key, key)
        if key in fields:
            yield key, value
        elif not (row := next((x for x in model.FIXED if x.covers(key)), None)):
            yield (typed if key == typed.strip().lower() else key), value
        elif value is not None and (refusal := row.refusal(key, value)):
            refusals.append(refusal)
    if refusals:  # A pasted file may have several.
        raise ValueError(". ".join(refusals[:_MOST_REFUSALS]))


def flattened(given: Mapping[Any, Any], prefix: str = "", depth: int = 3) -> _Pairs:
    for key, value in given.items():
        if isinstance(value, Mapping) and depth > 1:
            yield from flattened(value, f"{prefix}{key}.", depth - 1)
        else:
            yield f"{prefix}{key}", value

"""The MLPerf parameters that training and checkpointing share, and how parameters are spelled."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from seatrial.core.config.settings import Folder, Settings, choice, with_valid_keys
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Conditions
from seatrial.core.system import shared_names

_Pairs = Iterator[tuple[str, Any]]
_ROOT = "storage.storage_root"
_FOLDERS = ("dataset.data_folder", "checkpoint.checkpoint_folder")


def refusing(reasons: Mapping[str, str]) -> BeforeValidator:
    """Refuse, with its reason, each value that MLPerf's tools accept and Seatrial cannot."""

    def check(value: Any) -> Any:
        if reason := isinstance(value, str) and reasons.get(value.strip().lower()):
            raise ValueError(f"'{value}' cannot be honoured: {reason}")
        return value

    return BeforeValidator(check)


_OBJECTS = "Seatrial reads and writes files, not objects. Mount the store as a file system"
StorageType = Annotated[
    str,
    choice("storage type", ["local_fs", "parallel_fs"]),
    refusing(dict.fromkeys(["s3", "aistore", "object"], _OBJECTS)),
]


def _no_address(value: Any) -> Any:
    if isinstance(value, str) and "://" in value:
        raise ValueError(f"'{value}' cannot be honoured: {_OBJECTS}")
    return value


LocalFolder = Annotated[Folder, BeforeValidator(_no_address)]


class Params(Settings):
    checkpoint_folder: LocalFolder | None = Field(
        None,
        alias="checkpoint.checkpoint_folder",
        description="An existing folder for the checkpoints. Left out: `<checkpoint_dir>/<model>`.",
    )
    storage_root: LocalFolder | None = Field(
        None,
        alias=_ROOT,
        description="Relative folders in `params` start here, and it stands in for `data_dir`.",
    )
    storage_type: StorageType = Field(
        "local_fs", alias="storage.storage_type", description="Both mean a mounted file system."
    )

    @classmethod
    def names(cls) -> dict[str, str]:
        """MLPerf's name of each field."""
        return {name: field.alias or name for name, field in cls.model_fields.items()}

    def changes(self, default: "Params", but: Collection[str] = ()) -> Conditions:
        """The values that differ from `default`, under MLPerf's names."""
        keys = self.names()
        return {
            keys[name]: str(value).lower() if isinstance(value, bool) else value
            for name, value in self
            if value != getattr(default, name) and name not in but
        }

    def within_root(self, folder: str | None) -> str | None:
        """`folder`, which must be inside the storage root, or the root itself if it is None."""
        if folder and self.storage_root and not Path(folder).is_relative_to(self.storage_root):
            raise SeatrialError(
                f"{folder} is not inside {_ROOT}, {self.storage_root}. Give only one of them."
            )
        return folder or self.storage_root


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
    params = with_valid_keys(flattened(given), model.names().values())
    for key in _FOLDERS:
        root, folder = params.get(_ROOT), params.get(key)
        if isinstance(root, str) and isinstance(folder, str) and "://" not in folder:
            params[key] = os.path.join(root, os.path.expanduser(folder))
    return params


def flattened(given: Mapping[Any, Any], prefix: str = "", depth: int = 3) -> _Pairs:
    for key, value in given.items():
        if isinstance(value, Mapping) and depth > 1:
            yield from flattened(value, f"{prefix}{key}.", depth - 1)
        else:
            yield f"{prefix}{key}", value

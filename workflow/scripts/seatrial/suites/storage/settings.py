"""The `storage` section of the campaign file."""

import math
import os
from collections import Counter
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from seatrial.core.config.settings import (
    Count,
    Memory,
    Several,
    SuiteSettings,
    as_entries,
    choice,
)
from seatrial.core.execution.containers import Container
from seatrial.core.spec import Scale
from seatrial.suites.storage.checkpoint.entry import Checkpointing
from seatrial.suites.storage.entries import (
    FOLDER_KEYS,
    Entry,
    refuse_repeats,
    refuse_too_many,
)
from seatrial.suites.storage.params import LocalFolder
from seatrial.suites.storage.training.entry import Cache, Training

DEFAULT_DATA_DIR = "data"

Rules = Annotated[Literal["v2.0", "v3.0"], choice("version of the rules", ["v2.0", "v3.0"])]
_FOLDER: TypeAdapter[str] = TypeAdapter(LocalFolder, config={"defer_build": True})
_FOLDERS: TypeAdapter[list[str]] = TypeAdapter(
    Annotated[list[LocalFolder], Field(min_length=1)], config={"defer_build": True}
)
_TEXT = {"type": "string", "minLength": 1}


def _one_or_list(given: Any) -> Any:
    """One folder stays a text: only the folders of a list are part of their cases' names."""
    if not isinstance(given, list | tuple):
        return _FOLDER.validate_python(given)
    refuse_too_many(len(given), "the")
    folders = _FOLDERS.validate_python(typed := as_entries(given))
    refuse_repeats("it", typed, [os.path.normpath(x) for x in folders])
    return folders


LocalFolders = Annotated[
    str | list[str],
    BeforeValidator(_one_or_list),
    WithJsonSchema({"anyOf": [_TEXT, {"type": "array", "minItems": 1, "items": _TEXT}]}),
]


class Folders(NamedTuple):
    """One choice of an entry's `data_dir` and `checkpoint_dir`. None: left out, or not used."""

    data_dir: str | None
    checkpoint_dir: str | None
    named: dict[str, str]  # those that are not the whole section's one, by their keys


class StorageSettings(SuiteSettings):
    HEADINGS = ("container",)

    data_dir: LocalFolders | None = Field(
        None,
        description="An existing folder on the storage under test, or a list of them to compare. "
        f"Left out: `{DEFAULT_DATA_DIR}` in the working folder, which is created.",
    )
    checkpoint_dir: LocalFolders | None = Field(
        None,
        description="An existing folder for checkpoints, or a list of them to compare. "
        "Left out: `<data_dir>/checkpoints`.",
    )
    host_memory: Memory | None = Field(
        None,
        description="Each host's memory for sizing datasets, such as `512 GiB`. "
        "Left out: taken from the inventory.",
    )
    cache: Cache = Field(
        "evict",
        description="`evict` keeps the page cache out of a training result. "
        "`warm` fills it first, and labels the result.",
    )
    rules: Rules | None = Field(
        None,
        description="The version of MLPerf Storage's rules to follow. Left out: the one that each "
        "workload comes from, and v2.0 for checkpoints.",
    )
    datagen_ranks_per_node: Count = Field(8, description="Ranks that write a dataset.")
    container: Container | None = Field(None, description="Run this suite's ranks in an image.")
    training: Several[Training] | None = Field(
        None, description="The training cases. A list for a setting or parameter makes a sweep."
    )
    checkpointing: Several[Checkpointing] | None = Field(
        None, description="The checkpointing cases. They take lists too."
    )

    @field_validator("training", "checkpointing", mode="before")
    @classmethod
    def _check_count(cls, entries: Any, info: ValidationInfo) -> Any:
        kind = Training if info.field_name == "training" else Checkpointing
        refuse_too_many(kind.count_in(entries), "its")
        return entries

    @model_validator(mode="after")
    def _check_entries(self) -> Self:
        if not self._entries:
            raise ValueError("it measures nothing; add training or checkpointing")
        names = Counter(x.name.lower() for x in self._entries if x.name)
        for name in (name for name, count in names.items() if count > 1):
            raise ValueError(f"two entries have the name '{name}'; rename one")
        count, has_lists = 0, any(isinstance(getattr(self, x), list) for x in FOLDER_KEYS)
        for entry in (x for x in self._entries if has_lists or x.listed):
            for one in entry.combinations:
                folders = math.prod(map(len, self._choices(one, "full").values()))
                count += folders * len(getattr(one, "accelerators", [1]))
        refuse_too_many(count, "its")
        return self

    @property
    def _entries(self) -> list[Entry]:
        return [*(self.training or ()), *(self.checkpointing or ())]

    def _choices(self, entry: Entry, scale: Scale) -> dict[str, list[str | None]]:
        """For each key that decides where it reads or writes, the folders to take in turn."""
        inherited = entry.workload(scale).inherited
        every = {
            key: [own]
            if (own := getattr(entry, key))
            else list(dict.fromkeys(map(inherited, as_entries(getattr(self, key)))))
            for key in FOLDER_KEYS
        }
        keys = entry.folder_keys(scale, has_checkpoint_dir=any(every["checkpoint_dir"]))
        return {key: every[key] for key in keys}

    def folders_of(
        self, entry: Entry, scale: Scale, earlier: Mapping[str, str] | None = None
    ) -> list[Folders]:
        """For an entry without lists, each combination of the section's.

        `earlier` holds the folder of each list that was once the section's only one.
        """
        usual = {key: getattr(self, key) for key in FOLDER_KEYS} | dict(earlier or {})
        choices, found = self._choices(entry, scale), []
        # The section's checkpoint_dir is what such an entry would use without its own data_dir.
        is_aside = isinstance(entry, Checkpointing) and entry.data_dir and self.checkpoint_dir
        for chosen in (dict(zip(choices, x, strict=True)) for x in product(*choices.values())):
            named = {k: x for k, x in chosen.items() if x and (is_aside or x != usual[k])}
            found.append(Folders(chosen.get("data_dir"), chosen.get("checkpoint_dir"), named))
        return found

    @property
    def data_folder(self) -> Path:
        """For the entries and suites that name none. Of a list, it is the first."""
        only_checkpoints = None if self.training else self.checkpoint_dir
        return Path(as_entries(self.data_dir or only_checkpoints or DEFAULT_DATA_DIR)[0]).absolute()

    @property
    def more_data_folders(self) -> tuple[str, ...]:
        return tuple(as_entries(self.data_dir)[1:])

    def has_one_folder(self, scale: Scale) -> bool:
        """Whether the inventory describes `data_folder`, which every node must then have.

        Otherwise a folder that is missing holds back only its own cases.
        """
        every = [one for entry in self._entries for one in entry.combinations]
        is_listed = any(isinstance(getattr(self, key), list) for key in FOLDER_KEYS)
        if is_listed or any(x.data_dir or x.checkpoint_dir for x in every):
            return False
        return not self.names_no_folder or any(
            "data_dir" in self._choices(x, scale) and not x.workload(scale).storage_root
            for x in every
        )

    @property
    def names_no_folder(self) -> bool:
        return not (self.data_dir or (self.checkpoint_dir and not self.training))

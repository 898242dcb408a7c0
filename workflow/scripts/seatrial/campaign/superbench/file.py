"""Read SuperBench's configuration file. Unknown keys are kept, so that they can be listed."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from seatrial.core.config.settings import Count, choice, validated, with_valid_keys
from seatrial.core.config.user_files import read_settings
from seatrial.core.errors import SeatrialError

PATTERNS = ("all-nodes", "pair-wise", "k-batch", "topo-aware")


def as_names(value: Any) -> list[str]:
    """A list, or one text. SuperBench joins a list with spaces for its command lines."""
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str | None) for item in items):
        raise ValueError("expected a name or a list of names")
    return re.findall(r"[^,;\s]+", " ".join(filter(None, items)).lower())


def _lower_keys(given: Any) -> Any:
    if not isinstance(given, Mapping):
        raise ValueError("expected keys with values")
    names = [str(key).strip().lower() for key in given]
    # A benchmark's heading with nothing under it is still a benchmark.
    pairs = ((key, {} if value is None else value) for key, value in given.items())
    return with_valid_keys(pairs, names)


Names = Annotated[list[str], BeforeValidator(as_names)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, given: Any) -> Any:
        return {key: value for key, value in _lower_keys(given).items() if value != {}}

    @property
    def others(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Pattern(_Section):
    type: Annotated[str, choice("pattern", PATTERNS)]
    batch: Count | None = None


class Mode(_Section):
    name: Annotated[str, choice("mode", ["local", "torch.distributed", "mpi"])] = "local"
    proc_num: Count | None = None
    node_num: Annotated[str, Field(pattern=r"^(?i:all|\d+)$")] = "all"
    parallel: bool = True
    prefix: str = ""
    env: dict[str, Any] = Field(default_factory=dict)
    pattern: Pattern | None = None


class Parameters(_Section):
    """Each benchmark has its own."""


class Entry(_Section):
    enable: bool = False
    timeout: Annotated[float, Field(ge=0)] = 0
    modes: list[Mode] = Field(default_factory=list)
    frameworks: Names = Field(default_factory=list)
    models: Names = Field(default_factory=list)
    parameters: Parameters = Field(default_factory=Parameters)


class Configuration(_Section):
    enable: Names = Field(default_factory=list)
    env: dict[str, Any] = Field(default_factory=dict)
    monitor: Any = None
    var: Any = None  # a place for anchors
    benchmarks: Annotated[dict[str, Entry], BeforeValidator(_lower_keys)]

    def enabled(self) -> list[str]:
        """The list at the top beats each benchmark's own key, without which it is off."""
        if named := [name for name in self.enable if name not in ("false", "no", "off")]:
            return list(dict.fromkeys(named))
        return [name for name, entry in self.benchmarks.items() if entry.enable]


class File(_Section):
    version: Any = None  # SuperBench does not read it either.
    superbench: Configuration


def read_configuration(path: Path) -> File:
    content = read_settings(path)
    if not any(str(key).strip().lower() == "superbench" for key in content):
        raise SeatrialError(f"{path} has no key `superbench`, so it is not SuperBench's.")
    return validated(File, content, f"{path}: ")

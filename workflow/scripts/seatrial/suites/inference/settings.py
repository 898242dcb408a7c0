"""The suite's section of the campaign file."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from seatrial.core.config.settings import (
    Entries,
    Folder,
    Settings,
    SuiteSettings,
    as_entries,
    choice,
)
from seatrial.suites.inference.scenario import MAX_RUNS, PROMPT_SETS
from seatrial.suites.inference.task import Options

_MAX_TOKENS = 2**20


def lengths_of(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,7})\s*/\s*(\d{1,7})\s*", text)
    if not found or not all(0 < int(count) <= _MAX_TOKENS for count in found.groups()):
        raise ValueError(f"'{text}' must be input and output token counts, as in 2048/128")
    return int(found[1]), int(found[2])


_Lengths = Annotated[str, AfterValidator(lambda text: "{}/{}".format(*lengths_of(text)))]


class ProviderSettings(Settings):
    name: str = Field(
        description="Such as `PyTorch`, `OrtGenAI`, `NativeOpenVINO`, `llama-cpp` or `MLX`."
    )
    config: dict[str, Any] = Field(
        {}, description="The keys of a scenario's `Config`, such as `{device_type: CPU}`."
    )

    @model_validator(mode="after")
    def _has_valid_options(self) -> Self:
        Options.model_validate(self.config)
        return self


def _as_providers(value: Any) -> Any:
    items = re.split(r"[,;\s]+", value.strip()) if isinstance(value, str) else as_entries(value)
    return [{"name": item} if isinstance(item, str) else item for item in items]


class InferenceSettings(SuiteSettings):
    scenarios: Entries[str] = Field([], description="MLPerf Client's scenario files.")
    prompt_set: Annotated[str, choice("set", PROMPT_SETS)] = Field(
        "base", description="Which prompt set of the scenarios to use."
    )
    models: Entries[str] = Field(
        [],
        description="Hugging Face names, folders, `.gguf` files, or shapes as in `random:tiny`.",
    )
    providers: Annotated[list[ProviderSettings], BeforeValidator(_as_providers)] = Field(
        [], description="Runtimes for `models`; a name alone will do. By default PyTorch."
    )
    prompts: Entries[str] = Field([], description="Prompt files for `models`.")
    lengths: Entries[_Lengths] = Field(
        [],
        description="Random prompts for `models`: `2048/128` is 2048 tokens in and 128 out. "
        "With no `prompts`, by default 128/128 and 2048/128, or less in a smoke run.",
    )
    iterations: int = Field(3, ge=1, le=MAX_RUNS, description="Timed runs of each prompt.")
    warm_up: int = Field(1, ge=0, le=MAX_RUNS, description="Untimed runs before the timed ones.")
    cache_dir: Folder | None = Field(
        None, description="The download cache; every node must see it. By default `downloads`."
    )
    download: Annotated[str, choice("behaviour", ["normal", "forced", "skip_all"])] | None = Field(
        None, description="Overrides a scenario's `DownloadBehavior`."
    )

    @model_validator(mode="after")
    def _names_a_model(self) -> Self:
        if not (self.scenarios or self.models):
            raise ValueError("give scenarios, models or both")
        model_keys = {"providers", "prompts", "lengths", "iterations", "warm_up"}
        if not self.models and (unused := sorted(model_keys & self.model_fields_set)):
            raise ValueError(f"{unused[0]} is for `models`; a scenario's file has its own")
        return self

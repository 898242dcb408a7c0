"""The training workloads of MLPerf Storage, and the accelerators that they run on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

from seatrial.core.config.settings import choice, nearest, one_of
from seatrial.core.spec import Scale
from seatrial.suites.storage.training.parameters import FORMATS, PREFIX
from seatrial.suites.storage.training.parameters import Workload as Workload

_SMOKE_EPOCHS = 2
_NO_BUFFER = 2  # Every reader is further ahead than a shuffle buffer of so few samples.


@dataclass(frozen=True)
class Model:
    framework: str
    format: str
    sample_bytes: float
    sample_stdev_bytes: float
    samples_per_file: int
    batch_size: int
    read_threads: int
    au_floor: float
    default_files: int  # the default of mlpstorage's commands
    smoke_steps: int  # chosen so that the default campaign's data stays under 8 GB
    step_time_s: float = 0
    computation_threads: int = 1
    epochs: int = 5
    checkpoints: bool = False
    shuffles_samples: bool = True
    buffered_samples: int = 1024  # in tf.data's shuffle buffer
    rules: str = "v2.0"  # the version of MLPerf Storage that it comes from


# fmt: off
MODELS = {
    "unet3d": Model(
        "pytorch", "npz", 146_600_628, 68_341_808, samples_per_file=1, batch_size=7,
        read_threads=4, au_floor=0.9, default_files=168, smoke_steps=4, checkpoints=True,
    ),
    "resnet50": Model(
        "tensorflow", "tfrecord", 114_660.07, 0, samples_per_file=1251, batch_size=400,
        read_threads=8, au_floor=0.9, default_files=1024, smoke_steps=25, computation_threads=8,
        shuffles_samples=False,
    ),
    "cosmoflow": Model(
        "tensorflow", "tfrecord", 2_828_486, 71_311, samples_per_file=1, batch_size=1,
        read_threads=4, au_floor=0.7, default_files=524_288, smoke_steps=500, buffered_samples=2,
    ),
    "retinanet": Model(
        "pytorch", "jpeg", 322_957, 0, samples_per_file=1, batch_size=24, read_threads=8,
        au_floor=0.85, default_files=1_170_301, smoke_steps=100, epochs=8, rules="v3.0",
    ),
}
# fmt: on
# The pairs that MLPerf has timed, each with its changes to the model's row.
_PAIRS: dict[tuple[str, str], dict[str, Any]] = {
    ("unet3d", "a100"): {"step_time_s": 0.636},
    ("unet3d", "h100"): {"step_time_s": 0.323},
    ("unet3d", "b200"): {
        "step_time_s": 0.162,
        "checkpoints": False,
        "default_files": 7200,
        "rules": "v3.0",
    },
    ("resnet50", "a100"): {"step_time_s": 0.435},
    ("resnet50", "h100"): {"step_time_s": 0.224},
    ("cosmoflow", "a100"): {"step_time_s": 0.00551},
    ("cosmoflow", "h100"): {"step_time_s": 0.0035},
    ("retinanet", "b200"): {"step_time_s": 0.04755},
    ("retinanet", "mi355"): {"step_time_s": 0.0634, "batch_size": 32},
}
ACCELERATORS = sorted({accelerator for _, accelerator in _PAIRS})
# Accelerators that MLPerf has not timed, each with the timed one that has the same processor.
SAME_PROCESSOR = {
    "a800": "a100",
    "h200": "h100",
    "h800": "h100",
    "gh200": "h100",
    "gb200": "b200",
}
_NAMED = [*ACCELERATORS, *SAME_PROCESSOR]
_NAME = "[a-z0-9][a-z0-9_.-]{0,31}"
_STEP_TIME = "train.computation_time"
_PARQUET = "its dataset is Parquet, and Seatrial writes and reads only " + ", ".join(FORMATS)


def model_name(value: Any) -> str:
    if (name := str(value).strip().lower()) in ("dlrm", "flux"):
        raise ValueError(f"{name} is not supported: {_PARQUET}")
    return one_of("model", MODELS)(value)


def accelerator_name(value: Any) -> str:
    """Any name that can be part of a case's folder. `check_pair` says whether it has a time."""
    name = str(value).strip().lower()
    if type(value) not in (str, int) or not re.fullmatch(_NAME, name):
        raise ValueError(
            "expected one accelerator, such as h100, or a name of your own with at most 32 "
            "letters, digits, '-', '_' and '.'"
        )
    return name


ModelName = Annotated[str, choice("model", MODELS), BeforeValidator(model_name)]
Accelerator = Annotated[
    str,
    BeforeValidator(accelerator_name),
    WithJsonSchema({"anyOf": [{"enum": _NAMED}, {"type": "string"}]}),
]


def accelerators_of(model: str) -> list[str]:
    return [accelerator for name, accelerator in _PAIRS if name == model]


def is_mlperf_pair(model: str, accelerator: str) -> bool:
    """Whether MLPerf has timed this model on this accelerator. No other pair is in its rules."""
    return (model, accelerator) in _PAIRS


def _timed_as(model: str, accelerator: str) -> str | None:
    name = SAME_PROCESSOR.get(accelerator, accelerator)
    return name if is_mlperf_pair(model, name) else None


def check_pair(model: str, accelerator: str, params: Mapping[str, Any]) -> None:
    """A run needs a step time: MLPerf's, or one in `params`, which has dotted keys."""
    if _timed_as(model, accelerator) or _STEP_TIME in params:
        return
    own = f"set the parameter {_STEP_TIME} to the seconds that a step takes on it"
    if accelerator in _NAMED:
        raise ValueError(
            f"MLPerf has no step time for {model} on {accelerator}; it has one for "
            f"{', '.join(accelerators_of(model))}. To emulate {accelerator}, {own}"
        )
    raise ValueError(
        f"unknown accelerator '{accelerator}'; the nearest is '{nearest(accelerator, _NAMED)}' "
        f"(valid: {', '.join(_NAMED)}). For an accelerator of your own, {own}"
    )


def outside_rules(model: str, accelerator: str, chosen: Workload) -> str:
    """Why the accelerator is outside MLPerf's rules, and whose step time it has. Empty if not."""
    if is_mlperf_pair(model, accelerator):
        return ""
    whose, lender = "the site's own", _timed_as(model, accelerator)
    if lender and chosen.step_time_s == table_row(model, lender).step_time_s:
        whose = (
            f"that of {lender}, which has the same processor. If {accelerator} is faster, it asks "
            f"more of storage: set {_STEP_TIME} to what you measure"
        )
    return (
        f"{model} on {accelerator} is outside MLPerf's rules, which give it no step time. "
        f"The step time of {chosen.step_time_s:g} s is {whose}."
    )


def table_row(model: str, accelerator: str) -> Model:
    """A pair without a step time of MLPerf's has 0, so that the site's own shows as a change."""
    return replace(MODELS[model], **_PAIRS.get((model, _timed_as(model, accelerator) or ""), {}))


def workload(model: str, accelerator: str, scale: Scale, params: Mapping[str, Any]) -> Workload:
    """The model's defaults on this accelerator, overridden by the user's parameters."""
    row = table_row(model, accelerator)
    fields = vars(row) | ({"epochs": _SMOKE_EPOCHS} if scale == "smoke" else {})
    keys = Workload.names()
    defaults = {keys[name]: value for name, value in fields.items() if name in keys}
    chosen = Workload.model_validate(defaults | dict(params)).of_model(model, MODELS)
    # A value that asks for what happens anyway is no change, for a case's name or for the rules.
    return chosen.model_copy(
        update={
            "prefix": None if chosen.prefix == PREFIX else chosen.prefix,
            "reshuffles": False if chosen.reshuffles is False else None,
            "file_shuffle": "off" if chosen.file_shuffle == "off" else None,
            **_sample_shuffle(chosen, row),
        }
    )


def _sample_shuffle(chosen: Workload, row: Model) -> dict[str, Any]:
    """`seed` is kept only where it asks for a shuffle buffer, and then with the buffer's size."""
    asked, size = chosen.sample_shuffle, chosen.shuffle_size
    is_on = asked != "off" if asked else row.shuffles_samples
    held = size or row.buffered_samples
    if chosen.pattern == "tensorflow" and is_on and (asked or size) and held > _NO_BUFFER:
        return {"sample_shuffle": "seed", "shuffle_size": held}
    is_changed = asked == "off" and (row.shuffles_samples or chosen.pattern == "pytorch")
    return {
        "sample_shuffle": "off" if is_changed else None,
        "shuffle_size": None if size == row.buffered_samples else size,
    }

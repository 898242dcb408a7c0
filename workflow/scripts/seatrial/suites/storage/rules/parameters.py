"""Which parameters each division may change.

`changes` holds only the values that differ from the workload's own, under MLPerf's dotted keys.
"""

from collections.abc import Iterator, Mapping

from seatrial.suites.storage.rules.ruling import V2, V3, Reason, note, rule

_STORAGE = {"checkpoint.checkpoint_folder", "storage.storage_type", "storage.storage_root"}
_READER = ("read_threads", "computation_threads", "transfer_size", "prefetch_size", "odirect")
_CLOSED_TRAINING = {
    *(f"dataset.{x}" for x in ("num_files_train", "num_subfolders_train", "data_folder")),
    *(f"reader.{x}" for x in _READER),
    *_STORAGE,
}
_OPEN_TRAINING = {
    "framework",
    "dataset.format",
    "dataset.num_samples_per_file",
    "reader.data_loader",
}
# v3.0's mlpstorage sets these itself, all but the prefetch window, which CLOSED may change.
_CLOSED_IN_V3 = {
    *(f"dataset.{x}" for x in ("skip_listing", "listing_validation_interval")),
    *(f"dataset.{x}" for x in ("num_files_generated", "total_disk_bytes")),
    *(f"storage.storage_options.{x}" for x in ("storage_library", "uri_scheme", "prefetch_window")),
    "storage.s3_force_path_style",
    "reader.odirect",  # by --o-direct
}
_LISTED_PREFETCH = ("0", "1", "2")


def of_training(version: str, model: str, changes: Mapping[str, object]) -> Iterator[Reason]:
    if not changes:
        yield rule(True, "No parameter is changed.", "3.6.2")
    for key, value in changes.items():
        changed, is_on = f"{key} is {value}", str(value).lower() == "true"
        if key == "reader.prefetch_size" and str(value) not in _LISTED_PREFETCH:
            text = "The rules list 0, 1 and 2, but results with up to 36 were published as CLOSED."
            yield note(f"{changed}. {text}", "3.6.2")
        elif key == "reader.odirect" and is_on and version == V2:
            yield rule(model == "unet3d", "reader.odirect is allowed only with unet3d.")
        elif key == "workflow.checkpoint" and is_on and (version, model) == (V3, "unet3d"):
            text = "The rules do not list it, but such results were published as CLOSED."
            yield note(f"{changed}. {text}", "3.6.2")
        elif (model, key, value) == ("resnet50", "reader.file_shuffle", "off"):
            yield rule(True, f"{changed}, as in MLPerf's own workload.", "3.6.2")
        elif key in _OPEN_TRAINING:
            yield Reason(
                division="OPEN", text=f"{changed}; only OPEN may change it.", number="3.6.2"
            )
        else:
            is_closed = key in _CLOSED_TRAINING or (version == V3 and key in _CLOSED_IN_V3)
            yield _closed_or_invalid(is_closed, changed, "3.6.2" if is_closed else "3.6.3")


def of_checkpointing(version: str, changes: Mapping[str, object]) -> Iterator[Reason]:
    if not changes:
        yield rule(True, "No parameter is changed.", "4.6.3")
    for key, value in changes.items():
        is_closed = key in _STORAGE or (version == V3 and key in _CLOSED_IN_V3)
        number = "4.3.2" if key == "checkpoint.fsync" else "4.6.3"
        yield _closed_or_invalid(is_closed, f"{key} is {value}", number)


def _closed_or_invalid(is_closed: bool, changed: str, number: str) -> Reason:
    may = "CLOSED may" if is_closed else "neither CLOSED nor OPEN may"
    return rule(is_closed, f"{changed}; {may} change it.", number)

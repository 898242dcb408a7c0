"""Every key of DLIO's configuration takes effect, or is refused with its own reason."""

import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from seatrial.campaign.settings import parse_campaign
from seatrial.core.errors import SeatrialError
from seatrial.suites.storage import dlio_keys
from seatrial.suites.storage.checkpoint.models import Checkpoints, checkpoints
from seatrial.suites.storage.params import dotted
from seatrial.suites.storage.training.workloads import Workload, workload
from tests.rigs.site import CHECKOUT, cases_of, checkpointing, storage, training

# What LoadConfig reads in DLIO for MLPerf Storage v1.0, v2.0 and v3.0, and what mlpstorage adds.
SECTIONS = {
    "checkpoint": "checkpoint_after_epoch checkpoint_folder checkpoint_mechanism_classname fsync "
    "epochs_between_checkpoints layer_parameters mode model_size num_checkpoints_read num_layers "
    "num_checkpoints_write optimization_groups pipeline_parallelism randomize_tensor rank_sync "
    "recovery_rank_shift steps_between_checkpoints tensor_parallelism time_between_checkpoints "
    "type",
    "checkpoint.ksm": "await_time high_ram_trigger low_ram_exit madv_mergeable_id",
    "dataset": "chunk_size compression compression_level data_folder data_gen_method format "
    "enable_chunking file_prefix generation_buffer_size keep_files listing_validation_interval "
    "num_files_eval num_files_generated num_files_train num_samples_per_file num_subfolders_eval "
    "num_subfolders_train record_dims record_element_bytes record_element_type record_length "
    "record_length_bytes record_length_bytes_resize record_length_bytes_stdev skip_listing "
    "record_length_resize record_length_stdev total_disk_bytes",
    "dataset.hdf5": "chunk_dims max_shape num_dset_per_record",
    "dataset.parquet": "columns generation_batch_size partition_by row_group_size use_s3dlio_gen",
    "evaluation": "epochs_between_evals eval_after_epoch eval_time eval_time_stdev",
    "metric": "au",
    "model": "layer_parameters model_datatype model_size model_size_bytes name num_layers type "
    "optimization_groups optimizer_datatype",
    "model.parallelism": "data pipeline tensor zero_stage",
    "model.transformer": "ffn_hidden_size hidden_size num_attention_heads num_kv_heads vocab_size",
    "output": "folder log_file metric.exclude_end_steps metric.exclude_start_steps",
    "profiling": "iostat_devices profiler",
    "reader": "batch_size batch_size_eval computation_threads data_loader data_loader_classname "
    "data_loader_sampler dont_use_mmap file_access file_shuffle multiprocessing_context odirect "
    "pin_memory prefetch_size preprocess_time preprocess_time_stdev read_threads read_type "
    "reader_classname sample_shuffle shuffle_size transfer_size transformed_record_dims "
    "transformed_record_element_type write_threads",
    "storage": "post_generation_settle_seconds s3_force_path_style storage_library storage_options "
    "storage_options.prefetch_window storage_root storage_type",
    "train": "computation_time computation_time_stdev epochs seed seed_change_epoch "
    "total_training_steps computation_time.lam computation_time.mean computation_time.type",
    "workflow": "checkpoint debug evaluation generate_data profiling train",
}
KEYS = ["framework", *(f"{x}.{key}" for x, keys in SECTIONS.items() for key in keys.split())]
# The values of MLPerf's files for these workloads, without their folders and counts of files.
COSMOFLOW = """
model: {name: cosmoflow}
framework: tensorflow
workflow: {generate_data: False, train: True}
dataset: {num_samples_per_file: 1, record_length_bytes: 2828486, record_length_bytes_stdev: 71311,
          format: tfrecord, skip_listing: true, listing_validation_interval: 1000}
reader: {read_threads: 4, batch_size: 1, file_shuffle: seed, sample_shuffle: seed, shuffle_size: 2}
train: {epochs: 5, computation_time: 0.00350}
metric: {au: 0.70}
evaluation:
"""
UNET3D_V1 = """
model: unet3d
workflow: {generate_data: False, train: True, checkpoint: True}
dataset: {record_length: 146600628, record_length_stdev: 68341808, record_length_resize: 2097152}
data_reader: {batch_size: 7, file_shuffle: seed, sample_shuffle: seed, pin_memory: on}
train: {computation_time: {mean: 0.323, stdev: 0, type: normal}, total_training_steps: -1,
        seed_change_epoch: True}
checkpoint: {checkpoint_after_epoch: 5, epochs_between_checkpoints: 2, model_size: 499153191}
"""
LLAMA_70B = """
workload:
  model:
    name: llama_70b
    type: transformer
    num_layers: 80
    model_datatype: fp16
    optimizer_datatype: fp32
    parallelism: {tensor: 8, pipeline: 1, zero_stage: 3, data: 8}
    transformer: {vocab_size: 128256, hidden_size: 8192, ffn_hidden_size: 28672}
  framework: pytorch
  workflow: {generate_data: False, train: False, checkpoint: True}
  checkpoint: {time_between_checkpoints: 5, num_checkpoints_write: 10, num_checkpoints_read: 10,
               fsync: True, mode: subset, recovery_rank_shift: False}
"""


def chosen(model, params):
    if model.startswith("llama"):
        return checkpoints(model, "full", dotted(params, Checkpoints))
    return workload(model, "h100", "full", dotted(params, Workload))


def specs(kind, **entry):
    campaign = {"scale": "full", "storage": {kind: [entry], "host_memory": "1 GiB"}}
    return [case.spec.text() for case in cases_of(parse_campaign(campaign))]


@pytest.mark.parametrize("model", [Workload, Checkpoints])
def test_no_key_of_dlio_is_unknown(model):
    for key in KEYS:
        name = dlio_keys.SPELLINGS.get(key, key)
        if name in model.names().values():
            assert dotted({key: "7"}, model) == {name: "7"}
            continue
        row = next(x for x in model.FIXED if x.covers(name))
        for value in row.accepted.split():
            assert dotted({key: value}, model) == {}
        if row.accepted != dlio_keys.ANY:
            with pytest.raises(ValueError, match=re.escape(f"cannot be honoured. {row.reason}")):
                dotted({key: "7"}, model)


@pytest.mark.parametrize(
    ("kind", "entry", "text"),
    [
        ("training", {"model": "cosmoflow", "accelerator": "h100"}, COSMOFLOW),
        ("training", {"model": "unet3d", "accelerator": "h100"}, UNET3D_V1),
        ("checkpointing", {"model": "llama3-70b", "ranks": 8}, LLAMA_70B),
    ],
)
def test_a_pasted_workload_file_plans_the_workload_itself(kind, entry, text):
    assert specs(kind, **entry, params=yaml.safe_load(text)) == specs(kind, **entry)


@pytest.mark.parametrize("none", [0, -1])
def test_a_workload_files_counts_of_checkpoints_are_the_entrys(none):
    counts = {"checkpoint": {"num_checkpoints_write": 3, "num_checkpoints_read": none}}
    planned = [checkpointing(params=counts), checkpointing(writes=3, reads=0)]
    by_params, by_keys = (cases_of(parse_campaign(x))[-1].spec for x in planned)
    assert by_params == by_keys
    assert (by_params.settings["writes"], by_params.settings["reads"]) == (3, 0)
    with pytest.raises(
        SeatrialError, match=r"writes is 2, and checkpoint.num_checkpoints_write is 3"
    ):
        cases_of(parse_campaign(checkpointing(params=counts, writes=2)))


@pytest.mark.parametrize(
    "params",
    [
        yaml.safe_load("reader: {file_shuffle: off}"),
        {"reader.file_shuffle": "OFF"},
        {"++workload.reader.file_shuffle": "False"},
        {"data_reader": {"File_Shuffle": "off"}},
    ],
)
def test_every_way_to_write_off_is_off(params):
    assert chosen("unet3d", params).changes(chosen("unet3d", {})) == {"reader.file_shuffle": "off"}


@pytest.mark.parametrize(
    ("model", "params", "text"),
    [
        ("unet3d", {"reader.file_shufle": "off"}, "nearest valid one is 'reader.file_shuffle'"),
        ("unet3d", {"reader.pin_memroy": True}, "nearest valid one is 'reader.pin_memory'"),
        ("unet3d", {"reader.file_shuffle": "sead"}, "the nearest is 'seed'"),
        ("unet3d", {"reader.pin_memory": [True, False]}, "changes nothing, so it takes no list"),
        ("unet3d", {"dataset": {"record_length": 9, "record_length_bytes": 9}}, "given twice"),
        ("unet3d", {"dataset.file_prefix": "../x"}, "should match pattern"),
        ("unet3d", {"dataset.format": "parquet"}, "cannot be honoured"),
        ("unet3d", {"storage.storage_type": "direct_fs"}, "set reader.odirect"),
        ("unet3d", {"reader.transfer_size": 512}, "expected 0, or at least 4096"),
        ("unet3d", {"reader.transfer_size": 512.0}, "expected 0, or at least 4096"),
        ("unet3d", {"model": {"name": "resnet50"}}, "model.name is resnet50, and the model is"),
        ("unet3d", {"workflow": {"evaluation": True, "profiling": True}}, r"evaluation.*profiling"),
        ("llama3-8b", {"model.name": "llama_1t"}, "model.name is llama_1t"),
        ("llama3-8b", {"model.parallelism.zero_stage": 0}, "only the first replica writes"),
        ("llama3-8b", {"model.parallelism.pipeline": 2}, "stage 3 does not work with a pipeline"),
        ("llama3-1t", {"model.parallelism.pipeline": 200}, "is above model.num_layers"),
        ("llama3-1t", {"model.parallelism.data": 10**9}, "the most is 1,048,576"),
    ],
)
def test_a_mistake_is_named(model, params, text):
    with pytest.raises(ValueError, match=text):
        chosen(model, params)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 10**20) | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)


@given(st.sampled_from(["resnet50", "llama3-8b"]), st.sampled_from(KEYS), VALUES)
def test_any_value_of_any_key_is_refused_or_survives_its_spec(model, key, value):
    try:
        own = chosen(model, {key: value})
    except ValueError:
        return
    stored = own.model_dump(mode="json", by_alias=True)
    assert type(own).model_validate(stored).changes(own) == {}


def test_a_new_key_is_stored_only_when_it_changes_something():
    def stored(params):
        (*_, case) = cases_of(parse_campaign(storage(training(params=params))))
        return case.spec.settings["workload"]

    changes = {"dataset.file_prefix": "scan", "train.seed_change_epoch": False}
    assert stored(changes) == stored({}) | changes
    assert not changes.keys() & stored({"dataset.file_prefix": "img"}).keys()


def table_row(row):
    keys = ", ".join(f"`{key}`" for key in row.patterns.split())
    values = ", ".join(f"`{value}`" for value in row.accepted.split())
    shown = {dlio_keys.ANY: "any", "": "none"}.get(row.accepted, values)
    return f"| {keys} | {shown} | {row.reason}. |"


def test_the_manual_has_the_same_keys_values_and_reasons():
    page = (CHECKOUT / "docs/parameters.md").read_text()
    tables = {
        part.partition("\n")[0]: re.findall(r"^\| `.*", part, re.MULTILINE)
        for part in re.split(r"^#+ ", page, flags=re.MULTILINE)
    }
    both = tables["In both"]
    assert tables["In training"] + both == list(map(table_row, dlio_keys.TRAINING))
    assert tables["In checkpointing"] + both == list(map(table_row, dlio_keys.CHECKPOINTING))
    assert tables["Other spellings"] == [
        f"| `{a}` | `{b}` |" for a, b in dlio_keys.SPELLINGS.items()
    ]
    effective = page.partition("## Other spellings")[0]
    for key in (*Workload.names().values(), *Checkpoints.names().values()):
        assert f"`{key}`" in effective

"""DLIO's other spellings of keys, and its keys that change nothing here, each with the reason.

The keys that take effect are the fields of `Workload` and `Checkpoints`.
"""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

ANY = "*"
NO_OBJECTS = "Seatrial reads and writes files, not objects. Mount the store as a file system"

SPELLINGS = {
    "model": "model.name",
    "model.model_size_bytes": "model.model_size",
    "checkpoint.model_size": "model.model_size",
    "checkpoint.num_layers": "model.num_layers",
    "checkpoint.tensor_parallelism": "model.parallelism.tensor",
    "checkpoint.pipeline_parallelism": "model.parallelism.pipeline",
    "checkpoint.optimization_groups": "model.optimization_groups",
    "checkpoint.layer_parameters": "model.layer_parameters",
    "dataset.record_length": "dataset.record_length_bytes",
    "dataset.record_length_stdev": "dataset.record_length_bytes_stdev",
    "dataset.record_length_resize": "dataset.record_length_bytes_resize",
    "train.computation_time.mean": "train.computation_time",
    "train.computation_time.stdev": "train.computation_time_stdev",
    "reader.preprocess_time.mean": "reader.preprocess_time",
    "reader.preprocess_time.stdev": "reader.preprocess_time_stdev",
}


@dataclass(frozen=True)
class Fixed:
    """Keys for something that Seatrial does in only one way."""

    patterns: str  # separated by spaces; a star stands for the rest of a key
    accepted: str  # the values that describe that way, separated by spaces
    reason: str

    def covers(self, key: str) -> bool:
        return any(fnmatchcase(key, pattern) for pattern in self.patterns.split())

    def refusal(self, key: str, value: Any) -> str:
        """Empty if the value is accepted."""
        values = value if isinstance(value, list | tuple) else [value]
        accepted = self.accepted.split()
        if ANY not in accepted and not all(_word(x) in map(_word, accepted) for x in values):
            advice = f"Set it to {' or '.join(accepted)}, or leave" if accepted else "Leave"
            return f"{key} cannot be honoured. {self.reason}. {advice} it out"
        if len(values) > 1:
            return f"{key} changes nothing, so it takes no list. {self.reason}"
        return ""


def _word(value: Any) -> str | float:
    """One form for a value, whether YAML typed it or a command line gave it as text."""
    word = str(value).strip().lower() if isinstance(value, str | int | float) else ""
    try:
        return float(word)
    except ValueError:
        return {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}.get(word, word)


_NO_EVALUATION = "Seatrial runs no evaluation, like MLPerf's workloads"
_NO_DISTRIBUTION = "Every step takes the same time, `train.computation_time`"
_NO_PAUSE = "Readers never pause, so that a wait for data is a wait for storage"
_NO_PROFILER = "Seatrial starts no profiler. Its results hold latencies and the client's CPU use"

# fmt: off
_BOTH = (
    Fixed("workflow.generate_data", "true false",
          "A campaign and `datagen` write the files that are missing, and nothing else writes any"),
    Fixed("workflow.evaluation", "false", _NO_EVALUATION),
    Fixed("workflow.profiling", "false", _NO_PROFILER),
    Fixed("profiling.profiler", "none", _NO_PROFILER),
    Fixed("profiling.iostat_devices", "", _NO_PROFILER),
    Fixed("workflow.debug", "false", "A run has one level of logging"),
    Fixed("storage.storage_library storage.storage_options* storage.s3_* reader.storage_*", "",
          NO_OBJECTS),
    Fixed("storage.post_generation_settle_seconds", "0",
          "Each file is synced before it gets its name, so no pause follows"),
    Fixed("checkpoint.checkpoint_mechanism_classname", "", "Seatrial loads none of DLIO's classes"),
    Fixed("checkpoint.randomize_tensor", "true",
          "Storage could compress or deduplicate tensors that are not random"),
    Fixed("checkpoint.ksm.*", "", "No tensor is held in memory, so there are no pages to merge"),
    Fixed("checkpoint.steps_between_checkpoints", "-1", "No checkpoint is written within an epoch"),
    Fixed("model.optimization_groups model.layer_parameters", "",
          "Tensor sizes follow from `model.model_size` in training, and from `model.transformer` "
          "in checkpointing"),
    Fixed("output.folder output.log_file hydra.*", "",
          "Results and logs go to the campaign's results folder, or to `--results-dir`"),
    Fixed("workload defaults", "", "The model and the accelerator choose the workload"),
)
TRAINING = (
    Fixed("workflow.train", "true",
          "A training run trains. To only write a dataset, use `seatrial storage training "
          "datagen`"),
    Fixed("model.type", "cnn", "A transformer's checkpoints are a checkpointing workload"),
    Fixed("model.num_layers model.model_datatype model.optimizer_datatype model.parallelism.* "
          "model.transformer.* checkpoint.time_between_checkpoints checkpoint.num_checkpoints_* "
          "checkpoint.mode checkpoint.rank_sync checkpoint.recovery_rank_shift "
          "checkpoint.shrink_to", "",
          "It belongs to a checkpointing workload. Training writes one file of `model.model_size`"),
    Fixed("checkpoint.type", "rank_zero", "In training, rank 0 writes the checkpoint"),
    Fixed("checkpoint.fsync", "true", "In training, a checkpoint is always synced"),
    Fixed("dataset.num_files_eval dataset.num_subfolders_eval", "0", _NO_EVALUATION),
    Fixed("reader.batch_size_eval evaluation.eval_time* evaluation.eval_after_epoch "
          "evaluation.epochs_between_evals", ANY,
          "It applies only to an evaluation, and none is run"),
    Fixed("dataset.record_length_bytes_resize reader.transformed_record_element_type "
          "reader.pin_memory", ANY,
          "It applies to a sample in memory, and changes no read"),
    Fixed("reader.transformed_record_dims", "", "Samples are not transformed in memory"),
    Fixed("dataset.skip_listing dataset.listing_validation_interval dataset.num_files_generated",
          ANY, "File names are always computed, from the count that the dataset on disk has"),
    Fixed("dataset.total_disk_bytes", ANY, "It is a note that `datasize` prints"),
    Fixed("dataset.generation_buffer_size dataset.data_gen_method", ANY,
          "Files are streamed from Seatrial's own generator, before any timed read"),
    Fixed("reader.write_threads", "1",
          "Each rank writes one file at a time. Set `datagen_ranks_per_node` or `--num-processes`"),
    Fixed("dataset.keep_files", "true", "A run never deletes its dataset. `seatrial clean` does"),
    Fixed("dataset.compression", "none", "The samples are random bytes, which do not compress"),
    Fixed("dataset.compression_level dataset.chunk_size", ANY,
          "It applies only with compression or chunking, which are off"),
    Fixed("dataset.enable_chunking", "false", "Chunking is for HDF5, which is not supported"),
    Fixed("dataset.hdf5.* dataset.parquet.*", "", "HDF5 and Parquet are not supported"),
    Fixed("dataset.record_dims", "",
          "A sample is a square image. Give its size as `dataset.record_length_bytes`"),
    Fixed("dataset.record_element_type", "uint8", "A sample's pixels are bytes"),
    Fixed("dataset.record_element_bytes", "1", "A sample's pixels are bytes"),
    Fixed("reader.reader_classname reader.data_loader_classname reader.data_loader_sampler", "",
          "Seatrial loads none of DLIO's classes. `reader.data_loader` chooses how files are read"),
    Fixed("reader.multiprocessing_context", "fork spawn forkserver",
          "Readers are threads, or the forked workers of a real `DataLoader`"),
    Fixed("reader.dont_use_mmap", "true false", "Files are read, and never mapped"),
    Fixed("reader.file_access", "multi", "A dataset is many files, and not one shared file"),
    Fixed("reader.read_type", "on_demand",
          "Samples that are kept in memory would not measure storage. See `cache: warm`"),
    Fixed("reader.preprocess_time reader.preprocess_time_stdev", "0", _NO_PAUSE),
    Fixed("reader.preprocess_time.*", "", _NO_PAUSE),
    Fixed("train.computation_time_stdev", "0",
          "Every step takes the same time. Otherwise ranks would wait for each other, and AU "
          "would fall through no fault of the storage"),
    Fixed("train.computation_time.type", "normal", _NO_DISTRIBUTION),
    Fixed("train.computation_time.*", "", _NO_DISTRIBUTION),
    Fixed("output.metric.exclude_start_steps", "1", "AU leaves out only an epoch's first step"),
    Fixed("output.metric.exclude_end_steps", "0", "AU leaves out only an epoch's first step"),
    *_BOTH,
)
CHECKPOINTING = (
    Fixed("workflow.train", "false", "Checkpointing does not train"),
    Fixed("workflow.checkpoint", "true", "Checkpointing is all that this workload does"),
    Fixed("model.type", "transformer", "The models are transformers"),
    Fixed("model.model_size", "",
          "The size follows from `model.transformer`. `checkpoint.shrink_to` scales it down"),
    Fixed("checkpoint.type", "all_ranks", "Every rank writes its own shards"),
    Fixed("checkpoint.mode", "default subset",
          "A run is a subset when it has fewer ranks than the model trains on"),
    Fixed("checkpoint.rank_sync", "true false",
          "The ranks start each checkpoint together, and the slowest sets its time"),
    Fixed("checkpoint.checkpoint_after_epoch checkpoint.epochs_between_checkpoints", "",
          "There are no epochs. Set `checkpoint.time_between_checkpoints`"),
    Fixed("dataset.* reader.* train.* evaluation.* metric.au output.metric.*", "",
          "It belongs to a training workload. Checkpointing reads no dataset, and has no steps"),
    *_BOTH,
)
# fmt: on

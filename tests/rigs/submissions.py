"""A submission tree as mlpstorage v3.0 leaves it, with the figures of two published CLOSED results.

Training is TTA's unet3d, and checkpointing is OpenLake's llama3-8b. The system is made up.
"""

import json
from contextlib import contextmanager
from datetime import datetime, timedelta

import yaml

SUBMITTER = "closed/Acme"
TRAINING = f"{SUBMITTER}/results/fast/training/unet3d"
CHECKPOINTS = f"{SUBMITTER}/results/fast/checkpointing/llama3-8b"
DESCRIPTION = f"{SUBMITTER}/systems/fast.yaml"
START = datetime.fromisoformat("2026-07-24T12:32:43")
_POWER = """{min_psus_active: 1, psus_configured: [
          {unit_count: 2, inlet_voltage: 240, nameplate_power_watts: 1400, efficiency: Gold}]}"""
_NODES = f"""
    - friendly_description: A server
      quantity: 3
      chassis:
        model_name: S1
        cpu_model: C1
        cpu_qty: 2
        cpu_cores: 64
        memory_capacity: 256
        rack_units: 2
        power: {_POWER}
      networking: [{{type: infiniband, state: up, speed: 400, traffic: [data], unit_count: 1}}]
      operating_system: {{name: Linux, version: "9.4"}}"""
SYSTEM = f"""\
system_under_test:
  solution:
    submission_name: fast
    friendly_description: A parallel file system
    architecture: {{storage_location: remote, benchmark_API: file, product_API: file,
      client_footprint: open_source, client_installation: installable}}
    capabilities: {{multi_host: true, simultaneous_write: true, simultaneous_read: true,
      remap_time_in_seconds: 0}}
    usable_capacity_tib: 111.5
    availability: preview
  deployment: onprem
  total_rack_units: 6
  product_nodes:{_NODES}
  clients:{_NODES}
"""


def _write(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    dump = json.dumps if path.suffix == ".json" else yaml.safe_dump
    path.write_text(content if isinstance(content, str) else dump(content))


@contextmanager
def edited(folder, pattern):
    (path,) = folder.glob(pattern)
    content = (json.loads if path.suffix == ".json" else yaml.safe_load)(path.read_text())
    yield content
    _write(path, content)


def _run(parent, stem, start, parameters, given, summary=None, seconds=60, accelerator=None):
    folder = parent / f"{start:%Y%m%d_%H%M%S}"
    end = start + timedelta(seconds=seconds)
    metadata = {
        "accelerator": accelerator,
        "parameters": parameters,
        "override_parameters": given,
        "invocation_start_time": start.isoformat(),
        "invocation_end_time": end.isoformat(),
        "args": {"data_dir": "/mnt/d", "checkpoint_folder": "/mnt/c", "results_dir": "/r"},
    }
    _write(folder / f"{stem.partition('_')[0]}_{folder.name}_metadata.json", metadata)
    if stem == "training_datasize":
        return
    for name in (f"{stem}.stdout.log", f"{stem}.stderr.log", "dlio.log", "dlio_config/hydra.yaml"):
        _write(folder / name, "PRUNED BY STAFF\n")
    _write(folder / "dlio_config/config.yaml", {"workload": parameters})
    _write(folder / "dlio_config/overrides.yaml", [f"++workload.{k}={v}" for k, v in given.items()])
    _write(folder / "fs_separation.json", {"same_filesystem": False})
    if summary:
        _write(folder / "summary.json", summary | {"start": str(start), "end": str(end)})
        _write(folder / "0_output.json")
        _write(folder / "0_per_epoch_stats.json")
        _write(parent / "results.json", [])


def _training(folder):
    dataset = {"format": "npz", "num_files_train": "148000", "num_samples_per_file": 1}
    dataset |= {"record_length_bytes": 146600628, "record_length_bytes_stdev": 68341808}
    parameters = {
        "model": {"name": "unet3d"},
        "framework": "pytorch",
        "dataset": dataset,
        "reader": {"data_loader": "pytorch", "batch_size": 7, "file_shuffle": "seed"},
        "train": {"epochs": 5, "computation_time": 0.162},
        "metric": {"au": 0.9},
    }
    given = {"dataset.num_files_train": "148000", "dataset.num_subfolders_train": "14"}
    given |= {"reader.odirect": "True", "reader.read_threads": "32", "dataset.skip_listing": "True"}
    given |= {"dataset.listing_validation_interval": "100", "dataset.data_folder": "/mnt/d/unet3d"}
    summary = {"num_accelerators": 16, "num_hosts": 4, "num_files_train": 148000}
    summary["host_memory_GB"] = [4030.3449096679688, 0.0, 0.0, 0.0]
    summary["metric"] = {"train_au_mean_percentage": 94.19980126218456}
    for hours, step in ((13, "datasize"), (12, "datagen")):
        _run(folder / step, f"training_{step}", START - timedelta(hours=hours), parameters, {})
    for number in range(6):
        start = START + timedelta(seconds=1251 * number)
        _run(folder / "run", "training_run", start, parameters, given, summary, 1248, "b200")


def checkpoint_call(root, after_s=0, writes=10, reads=10):
    """It takes 517 s."""
    sizes = {"vocab_size": 128256, "hidden_size": 4096, "ffn_hidden_size": 14336}
    sizes |= {"num_attention_heads": 32, "num_kv_heads": 8}
    counts = {"num_checkpoints_write": writes, "num_checkpoints_read": reads}
    parameters = {
        "model": {"name": "llama_8b", "num_layers": 32, "transformer": sizes},
        "framework": "pytorch",
        "checkpoint": {"time_between_checkpoints": 5, "fsync": True} | counts,
    }
    given = {f"checkpoint.{key}": count for key, count in counts.items()}
    given |= {"storage.storage_type": "s3", "storage.storage_options.storage_library": "s3dlio"}
    given |= {"storage.s3_force_path_style": "true", "checkpoint.checkpoint_folder": "c/llama3-8b"}
    metric = {"checkpoint_size_GB": 104.70452117919922}
    metric |= {"save_checkpoint_io_mean_GB_per_second": 6.721265847525814} if writes else {}
    metric |= {"load_checkpoint_io_mean_GB_per_second": 11.54586773861578} if reads else {}
    summary = {"num_accelerators": 8, "num_hosts": 1, "host_memory_GB": [755.8430023193359]}
    start, summary["metric"] = START + timedelta(seconds=after_s), metric
    _run(root / CHECKPOINTS, "checkpointing_run", start, parameters, given, summary, 517)


def submission(root):
    _training(root / TRAINING)
    checkpoint_call(root)
    _write(root / DESCRIPTION, SYSTEM)
    for name in (DESCRIPTION.replace(".yaml", ".pdf"), "Acme/.mlps-image-pool", ".git/HEAD"):
        _write(root / name)
    return root

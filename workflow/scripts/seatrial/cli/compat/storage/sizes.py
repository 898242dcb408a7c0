"""The commands that only calculate: `datasize` and `configview`."""

import itertools
import math
import shlex
from argparse import Namespace
from typing import Any

import yaml

from seatrial.cli.compat.storage import gates, layout, request
from seatrial.cli.compat.storage.log import RESULT, log
from seatrial.cli.compat.storage.option import PROGRAM
from seatrial.core.config.units import GIB, counted
from seatrial.suites.storage.checkpoint.shards import sharding
from seatrial.suites.storage.specs import CheckpointRun
from seatrial.suites.storage.training import sizing
from seatrial.suites.storage.training.workloads import (
    ACCELERATORS,
    MODELS,
    SAME_PROCESSOR,
    accelerators_of,
    check_pair,
)

_SUBFOLDERS = "dataset.num_subfolders_train"
_CARRIED = (
    *("systemname", "data_dir", "ssh_username", "mpi_bin", "mpi_params", "mpi_btl", "exec_type"),
    *("container_image", "container_python", "container_flags", "oversubscribe"),
    "skip_fs_separation_gate",
)


def _size(size_bytes: int) -> str:
    return f"{size_bytes} bytes ({size_bytes / GIB:.2f} GiB)"


def _keep(options: Namespace, **facts: Any) -> None:
    # Without `init`, a file in the folder would keep `init` from taking it later.
    if not (options.what_if or (options.division and not options.organization)):
        layout.RunFolder.create(options).write_metadata(**facts)


def _with_a_step_time(options: Namespace) -> Namespace:
    """A dataset's size does not depend on it, and v3.0's README sizes a pair that has none."""
    if options.accelerator_type not in (*ACCELERATORS, *SAME_PROCESSOR):  # It may be mistyped.
        return options
    try:
        check_pair(options.model, options.accelerator_type, request.given_params(options))
    except ValueError as error:
        log.warning(f"Warning: the size holds, but a run would be refused: {error}.")
        return Namespace(**vars(options) | {"accelerator_type": None})
    return options


def training(options: Namespace) -> None:
    run = request.workload(sized := _with_a_step_time(options))
    hosts = options.num_client_hosts or len(request.hosts(options, 1))
    shape, batch_size = run.place.shape, run.workload.batch_size
    for_memory = request.files_for_memory(options, shape, hosts)
    files = max(for_memory, sizing.files_for_steps(shape, options.max_accelerators, batch_size))
    size_bytes, subfolders = round(files * shape.nominal_file_bytes), shape.subfolders or 0
    why = f"five times the memory of {counted(hosts, 'host')}"
    log.info(f"The size is set by {why if files == for_memory else '500 steps an epoch'}.")
    log.log(RESULT, f"Number of training files: {files}")
    log.log(RESULT, f"Number of training subfolders: {subfolders}")
    log.log(RESULT, f"Total disk space required for training: {_size(size_bytes)}")
    if not subfolders and (advised := sizing.subfolders_for(files)) > 1:
        log.warning(f"For about 10,000 files a folder, add --param {_SUBFOLDERS}={advised}")
    more = ", add --data-dir to" if options.division and not options.data_dir else ""
    log.log(RESULT, f"To generate it{more}:\n{_datagen_command(options, files)}")
    gates.warn_if_refused(sized)
    _keep(options, num_files_train=files, num_subfolders_train=subfolders, size_bytes=size_bytes)


def _datagen_command(options: Namespace, files: int) -> str:
    words = ["training", "datagen"]
    if options.division:
        words = [options.division, "training", options.model, "datagen", "file"]
    if options.mpi_bin != "srun" or isinstance(options.hosts, list):  # or else the job's nodes
        words.append(f"--hosts={','.join(options.hosts)}")
    if not options.division:
        words.append(f"--model={options.model}")
    words += [f"--num-processes={options.max_accelerators}", f"--results-dir={options.results_dir}"]
    for name in _CARRIED:
        if (value := vars(options)[name]) not in (None, False, "mpi", "auto"):
            flag = f"--{name.replace('_', '-')}"
            words.append(flag if value is True else f"{flag}={value}")
    for key, value in (request.given_params(options) | {request.FILES: str(files)}).items():
        words += ["--param", f"{key}={value}"]
    return f"{PROGRAM} {shlex.join(words)}"


def checkpointing(options: Namespace) -> None:
    run = request.checkpointing(options).case.spec.settings_as(CheckpointRun)
    shards = sharding(run.model, run.workload, options.num_processes)
    files, size_bytes = shards.total
    log.log(RESULT, f"{run.model} on {shards.ranks} ranks, in {shards.mode} mode")
    first = 0
    for share, alike in itertools.groupby(shards.shares):
        last = first + len(list(alike)) - 1
        who = f"Rank {first}" if first == last else f"Ranks {first} to {last}, each"
        log.log(RESULT, f"  {who}: {_size(share.size_bytes)} in {counted(share.files, 'file')}")
        first = last + 1
    log.log(RESULT, f"One checkpoint: {_size(size_bytes)} in {files} files")
    if run.writes:
        log.log(RESULT, f"Disk space for {run.writes} of them: {_size(run.writes * size_bytes)}")
    _keep(options, mode=shards.mode, files=files, size_bytes=size_bytes)


def _show(**shown: Any) -> None:
    text = yaml.safe_dump(shown, explicit_start=True, sort_keys=False, width=math.inf)
    log.log(RESULT, text.rstrip())


def training_configview(options: Namespace) -> None:
    """v2.0's takes no --model, so without one, show every model that fits."""
    timed_as = SAME_PROCESSOR.get(options.accelerator_type, options.accelerator_type)
    fitting = [x for x in MODELS if timed_as in accelerators_of(x)]
    for model in [options.model] if options.model else fitting or MODELS:
        chosen = request.with_enough_files(Namespace(**vars(options) | {"model": model}))
        run = request.workload(chosen)
        workload = layout.training_config(run)
        _show(
            accelerator=run.accelerator,
            num_accelerators=options.num_accelerators,
            workload=workload,
        )
        gates.warn_if_refused(chosen)


def checkpointing_configview(options: Namespace) -> None:
    workload = layout.config(request.checkpointing(options).case.spec)
    _show(
        accelerator=options.accelerator_type, num_processes=options.num_processes, workload=workload
    )

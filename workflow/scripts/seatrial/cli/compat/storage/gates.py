"""What may keep a run from starting: its division's rules, and the results' file system."""

import os
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from seatrial.cli.compat.storage import request, terminal
from seatrial.cli.compat.storage.log import CommandError, Exit, log
from seatrial.cli.compat.storage.request import Request
from seatrial.core.document import json_text
from seatrial.core.files import write_whole
from seatrial.core.result import now
from seatrial.core.system.machine import node_name
from seatrial.suites.storage.rules import divisions as rules
from seatrial.suites.storage.rules.ruling import V2, Ruling
from seatrial.suites.storage.specs import CheckpointRun, TrainingRun
from seatrial.suites.storage.table import CHECKPOINTING, DATAGEN

_SEPARATION = "fs_separation.json"
_ENOUGH_FILES = 10**10


def _workload_ruling(options: Namespace) -> Ruling:
    """Of the model and the parameters alone, whatever hosts will run them."""
    return rules.training(request.workload(options), {node_name(): 1}, 0, _ENOUGH_FILES)


def _folders(request: Request) -> tuple[Path, Path]:
    """The data's and the results', or the nearest above them that exist."""
    data, results = (
        next(x for x in (path, *path.parents) if x.exists())
        for folder in (request.case.data_folder, request.options.results_dir)
        for path in [Path(str(folder)).absolute()]
    )
    return data, results


def _ruling_before(request: Request, memory_gib: Mapping[str, int]) -> Ruling | None:
    """By the rules that can be judged before the run, but for those about the folders."""
    spec, options = request.case.spec, request.options
    if spec.benchmark == DATAGEN.name:
        return _workload_ruling(options) if options.division in ("closed", "open") else None
    if spec.benchmark == CHECKPOINTING.name:
        return rules.checkpointing(spec.settings_as(CheckpointRun), spec.ranks_by_node())
    run = spec.settings_as(TrainingRun)
    total_bytes = len(spec.nodes) * request.claimed_memory_bytes
    if memory_gib:
        total_bytes = rules.ruled_memory_bytes(memory_gib[x] for x in spec.nodes)
    return rules.training(run, spec.ranks_by_node(), total_bytes, run.workload.files or 0)


def apply_rules(request: Request, memory_gib: Mapping[str, int]) -> None:
    """Raise if the run would not be of its division. A dry run shows the ruling either way.

    `memory_gib` is empty if the hosts were not probed.
    """
    options, is_run = request.options, request.case.spec.benchmark != DATAGEN.name
    ruling = deciding = _ruling_before(request, memory_gib)
    if not ruling:
        return
    if is_run and request.site.transport == "local":  # Other hosts may mount them differently.
        # v2.0 has no rule about the results' file system, for which v3.0's form has its own gate.
        is_waived = options.division or options.skip_fs_separation_gate
        folders = _folders(request)
        deciding = ruling.and_also(rules.folders(V2 if is_waived else ruling.version, *folders))
        ruling = ruling.and_also(rules.folders(ruling.version, *folders))
    error, afterwards = refusal(options, deciding), refusal(options, ruling)
    if error or afterwards or (is_run and options.what_if):
        terminal.show_ruling(ruling)
    if error:
        raise error
    if afterwards and options.skip_fs_separation_gate:
        log.warning("Warning: the run may start, but it will be INVALID and exit 1.")


def refusal(
    options: Namespace, ruling: Ruling | None, *, has_run: bool = False
) -> CommandError | None:
    """The error to raise if the command's division, or v2.0's --closed, forbids this ruling."""
    wanted = options.division or ("closed" if options.closed else "whatif")
    if (
        not ruling
        or wanted == "whatif"
        or ruling.allows("CLOSED" if wanted == "closed" else "OPEN")
    ):
        return None
    invalid = ruling.division == "INVALID"
    if invalid and options.allow_invalid_params:
        return None
    if options.division:
        instead = "open" if ruling.division == "OPEN" else "whatif"
    else:
        instead = "--open or --allow-invalid-params" if invalid else "--open"
    found = "outside the rules" if ruling.division == "WHATIF" else ruling.division
    kept = " Its results are kept." if has_run else ""
    message = f"The run is {found}, not {wanted.upper()}.{kept} Correct that, or use {instead}."
    return CommandError(message, Exit.AGAINST_THE_RULES)


def warn_if_refused(options: Namespace) -> None:
    """For the commands that only calculate."""
    if options.division and (error := refusal(options, ruling := _workload_ruling(options))):
        terminal.show_ruling(ruling)
        log.warning(f"Warning: `{options.division}` will refuse these settings. {error}")


def _share_a_file_system(request: Request) -> bool | None:
    """None if this machine runs no rank, and so may not have the data's file system."""
    if node_name() not in request.case.spec.nodes:
        return None
    data, results = _folders(request)
    return data.stat().st_dev == results.stat().st_dev


def separation_fault(request: Request) -> str:
    """v3.0's gate: writing the results must not load the storage under test."""
    options = request.options
    if not options.division or options.skip_fs_separation_gate or not _share_a_file_system(request):
        return ""
    return (
        f"The results folder {options.results_dir} is on the file system under test, that of "
        f"{request.case.data_folder}. Choose one on another, or add --skip-fs-separation-gate for "
        "a run that need not follow the rules."
    )


def record_separation(request: Request, folder: Path) -> None:
    if not request.options.division or (is_same := _share_a_file_system(request)) is None:
        return
    paths = {"data_or_chkpt": str(request.case.data_folder), "results": request.options.results_dir}
    facts = {"version": 1, "method": "st_dev", "same_filesystem": is_same}
    facts |= {f"{name}_path": path for name, path in paths.items()}
    facts |= {f"{name}_realpath": os.path.realpath(path) for name, path in paths.items()}
    facts |= {"probed_at": now().isoformat(timespec="seconds"), "probed_by_host": node_name()}
    write_whole(folder / _SEPARATION, json_text(facts), durable=False)

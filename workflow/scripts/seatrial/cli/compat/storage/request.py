"""Turn a command's options into a campaign of one entry, and plan that entry's case."""

import math
import os
import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site
from seatrial.cli.compat.storage import launcher, runs
from seatrial.cli.compat.storage.layout import has_tree, parent_of
from seatrial.cli.compat.storage.log import CommandError, log
from seatrial.cli.compat.storage.options import param_key
from seatrial.core.config.hosts import Slots, parse_hosts
from seatrial.core.config.settings import problems
from seatrial.core.config.units import GIB
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import Case
from seatrial.core.system.machine import is_this_machine, node_name
from seatrial.suites.storage.checkpoint import cases as checkpoint_cases
from seatrial.suites.storage.checkpoint.models import COUNTS
from seatrial.suites.storage.dataset.layout import Shape
from seatrial.suites.storage.rules.divisions import SUBSET_RANKS
from seatrial.suites.storage.settings import StorageSettings
from seatrial.suites.storage.specs import DatasetRequest, TrainingRun
from seatrial.suites.storage.table import DATAGEN
from seatrial.suites.storage.training import cases as training_cases
from seatrial.suites.storage.training import sizing
from seatrial.suites.storage.training.workloads import MODELS, accelerators_of, table_row

FILES = "dataset.num_files_train"
_ROOT, _DATA = "storage.storage_root", "dataset.data_folder"
_CHECKPOINTS = "checkpoint.checkpoint_folder"
_DIRECT = "reader.odirect"
_ON_V3 = "b200"  # for a command that names no accelerator
# The start of a key's path in the campaign, which would mean nothing on this command line.
_ENTRY = re.compile(r"^storage\.\w+\[0\]\.?(params\.?)?(: )?|^(storage|cluster)\.(?=\w+[:.])")


@dataclass(frozen=True)
class Request:
    options: Namespace
    site: Site
    case: Case

    @property
    def claimed_memory_bytes(self) -> int:
        return claimed_memory_bytes(self.options)


def claimed_memory_bytes(options: Namespace) -> int:
    """Of one host."""
    return round((vars(options).get("client_host_memory_in_gb") or 0) * GIB)


@contextmanager
def _as_bad_arguments() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise CommandError("\n".join(_ENTRY.sub("", x) for x in problems(error))) from None
    except (SeatrialError, ValueError) as error:
        raise CommandError(str(error)) from None


def given_params(options: Namespace) -> dict[str, str]:
    params: dict[str, str] = {}
    for argument in options.params:
        key, value = param_key(argument), argument.partition("=")[2].strip()
        if not (key and value):
            raise CommandError(f"--params: expected KEY=VALUE, not '{argument}'.")
        if params.setdefault(key, value) != value:
            raise CommandError(f"--params: {key} is given twice.")
    is_direct = vars(options).get("o_direct") and options.command != "datagen"
    if is_direct and params.setdefault(_DIRECT, "true").lower() != "true":
        raise CommandError(f"--o-direct contradicts {_DIRECT}={params[_DIRECT]}.")
    return params


def hosts(options: Namespace, ranks: int) -> Slots:
    with _as_bad_arguments():
        is_default = isinstance(options.hosts, tuple)  # Given hosts are a list.
        held = launcher.held_allocation(options) if is_default else None
        listed = parse_hosts(" ".join(held.nodes if held else options.hosts))
    if not listed:
        raise CommandError("--hosts lists no host.")
    slots = sum(count or ranks for count in listed.values())
    times = -(-ranks // slots) if getattr(options, "oversubscribe", False) else 1
    return {node_name() if is_this_machine(x) else x: n and n * times for x, n in listed.items()}


def _site(options: Namespace, ranks: int, storage: dict[str, Any]) -> Site:
    get = vars(options).get
    nodes = [f"{x}:{slots}" if slots else x for x, slots in hosts(options, ranks).items()]
    cluster = {"nodes": nodes, "ssh_user": get("ssh_username")}
    cluster |= launcher.settings(options, len(nodes))
    if options.dialect == "v3.0":
        storage["rules"] = options.dialect
    container = {key: get(f"container_{key}") for key in ("image", "python", "flags")}
    if (kind := get("exec_type", "mpi")) != "mpi":
        # To mlpstorage, "docker" means any container.
        storage["container"] = container | {"runtime": None if kind == "docker" else kind}
    elif any(container.values()):
        raise CommandError("The --container options need --exec-type docker, podman or apptainer.")
    campaign = parse_campaign({"scale": "full", "cluster": cluster, "storage": storage})
    return Site(campaign, on_slurm=False, allocation=launcher.held_allocation(options))


def _settings(site: Site) -> StorageSettings:
    assert site.campaign.storage
    return site.campaign.storage


def _folder(given: str | None, params: dict[str, str], key: str) -> str | None:
    if given and key in params:
        raise CommandError(f"Give a folder either by its option or as {key}, not both.")
    if not (given and _ROOT in params):
        return given
    root = Path(os.path.expanduser(params[_ROOT])).absolute()
    if not (root / given).is_relative_to(root):  # In a campaign the root would stand in for it.
        raise CommandError(f"{given} is not inside {_ROOT}, {root}. Give only one of them.")
    return os.path.join(params[_ROOT], given)


def _accelerator(options: Namespace) -> str:
    timed = accelerators_of(options.model)
    default = _ON_V3 if options.division and _ON_V3 in timed else timed[0]
    return vars(options).get("accelerator_type") or default


def _default_files(options: Namespace) -> int:
    if not options.division:
        return MODELS[options.model].default_files
    return table_row(options.model, _accelerator(options)).default_files


def _sized_files(options: Namespace) -> int:
    """What the system's last `datasize` of this model asked for. 0 if there was none."""
    if not has_tree(options):
        return 0
    root = Path(options.results_dir)
    sizings = parent_of(Namespace(**vars(options) | {"command": "datasize"})).glob("*")
    records = (runs.Run(root, str(x.relative_to(root))).metadata for x in sorted(sizings)[::-1])
    return next((x for record in records if isinstance(x := record.get("num_files_train"), int)), 0)


def files_for_memory(options: Namespace, shape: Shape, hosts: int) -> int:
    """v2.0 rounds down, and v3.0 up."""
    memory_bytes = hosts * claimed_memory_bytes(options)
    if options.division:
        return math.ceil(sizing.MEMORY_MULTIPLE * memory_bytes / shape.nominal_file_bytes)
    return sizing.files_for_memory(shape, memory_bytes)


def with_enough_files(options: Namespace) -> Namespace:
    """v3.0's manual gives `datagen` and `run` no count, and the default may break the rules."""
    if options.division not in ("closed", "open") or FILES in given_params(options):
        return options
    run, count = workload(options), len(hosts(options, 1))
    shape, accelerators = run.place.shape, vars(options).get("num_accelerators", 0)
    counts = {
        "the default": _default_files(options),
        "what `datasize` asked for": _sized_files(options),
        "five times the hosts' memory": files_for_memory(options, shape, count),
        "500 steps an epoch": sizing.files_for_steps(shape, accelerators, run.workload.batch_size),
    }
    why = max(counts, key=counts.__getitem__)
    log.info(f"{FILES} is not given, so it is {counts[why]:,}: {why}.")
    return Namespace(**vars(options) | {"params": [*options.params, f"{FILES}={counts[why]}"]})


def _training_site(options: Namespace, ranks: int) -> Site:
    params = {FILES: str(_default_files(options))} | given_params(options)
    data_dir = _folder(options.data_dir, params, _DATA)
    if data_dir and data_dir.rstrip("/").endswith(tuple(MODELS)):
        params[_DATA] = os.path.abspath(data_dir)
    entry = {"model": options.model, "accelerator": _accelerator(options), "params": params}
    checkpoint_dir = _folder(vars(options).get("checkpoint_folder"), params, _CHECKPOINTS)
    storage = {"data_dir": data_dir, "checkpoint_dir": checkpoint_dir, "training": [entry]}
    return _site(options, ranks, storage)


def _run_of(site: Site) -> TrainingRun:
    (entry,) = _settings(site).training or []
    return training_cases.run_of(_settings(site), entry, site.scope({}))


def workload(options: Namespace) -> TrainingRun:
    """The run that the options describe, before it is assigned to hosts or a launcher."""
    unlaunched = dict.fromkeys(["mpi_bin", "mpi_params"]) | {"mpi_btl": "auto"}
    with _as_bad_arguments():
        return _run_of(_training_site(Namespace(**vars(options) | unlaunched), 1))


def datagen(options: Namespace) -> Request:
    options = with_enough_files(options)
    with _as_bad_arguments():
        site = _training_site(options, ranks := options.num_processes)
        run, scope = _run_of(site), site.scope({}).first(min(ranks, len(site.nodes)))
        # DLIO has to be told of subfolders, so there are none unless they are asked for.
        wanted = DatasetRequest(place=run.place, files=run.workload.files, flat=True)
        name, folder = f"{DATAGEN.name}-{run.model}", run.place.folder
        cost = sizing.datagen_cost(run.place.shape, len(scope.nodes), wanted.files or 0)
        case = DATAGEN.case(name, wanted, scope, cost=cost, ranks=ranks, data_folder=folder)
        return Request(options, site, case)


def training(options: Namespace) -> Request:
    options = with_enough_files(options)
    with _as_bad_arguments():
        site = _training_site(options, ranks := options.num_accelerators)
        (entry,) = _settings(site).training or []
        planned = training_cases.planned_run(_settings(site), entry, ranks, site.scope({}))
        return Request(options, site, planned.case())


def checkpointing(options: Namespace) -> Request:
    params, ranks = given_params(options), options.num_processes
    entry: dict[str, Any] = {"model": options.model, "ranks": ranks, "params": params}
    if options.accelerator_type and options.division:
        entry["accelerator"] = options.accelerator_type
    elif options.accelerator_type:
        log.warning(
            "Warning: --accelerator-type has no effect under v2.0's rules for checkpoints. For "
            "v3.0's, start the command with closed, open or whatif."
        )
    if options.checkpoint_subset and (options.model, ranks) != ("llama3-8b", SUBSET_RANKS):
        raise CommandError(f"--checkpoint-subset is only for llama3-8b on {SUBSET_RANKS} ranks.")
    for phase in ("write", "read"):
        by_option = getattr(options, f"num_checkpoints_{phase}")
        by_param = params.pop(f"checkpoint.num_checkpoints_{phase}", None)
        if by_option is not None and by_param is not None:
            raise CommandError(f"The number of checkpoints to {phase} is given twice.")
        count = next(x for x in (by_option, by_param, COUNTS["full"]) if x is not None)
        entry[f"{phase}s"] = 0 if count == "-1" else count
    if options.command == "datasize":  # Reads take no space, however many they are.
        entry["reads"] = None
    folder = _folder(options.checkpoint_folder, params, _CHECKPOINTS)
    if options.command == "run" and not (folder or params.keys() & {_CHECKPOINTS, _ROOT}):
        raise CommandError("checkpointing run needs --checkpoint-folder.")
    with _as_bad_arguments():
        entry["nodes"] = len(hosts(options, ranks))
        site = _site(options, ranks, {"checkpoint_dir": folder, "checkpointing": [entry]})
        (checked,) = _settings(site).checkpointing or []
        planned = checkpoint_cases.planned_run(_settings(site), checked, site.scope({}))
        return Request(options, site, planned.case())

"""Turn a command's options into a campaign of one entry, and plan that entry's case."""

import os
import re
import shutil
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site
from seatrial.cli.compat.storage.log import CommandError, log
from seatrial.cli.compat.storage.options import param_key
from seatrial.core.config.hosts import Slots, parse_hosts
from seatrial.core.config.settings import problems
from seatrial.core.config.units import GIB
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import Case
from seatrial.core.system import mpi_install
from seatrial.core.system.machine import is_this_machine, node_name
from seatrial.suites.storage.checkpoint import cases as checkpoint_cases
from seatrial.suites.storage.checkpoint.models import COUNTS
from seatrial.suites.storage.settings import StorageSettings
from seatrial.suites.storage.specs import DatasetRequest, TrainingRun
from seatrial.suites.storage.table import DATAGEN
from seatrial.suites.storage.training import cases as training_cases
from seatrial.suites.storage.training import sizing
from seatrial.suites.storage.training.workloads import MODELS, accelerators_of

FILES = "dataset.num_files_train"
_ROOT, _DATA = "storage.storage_root", "dataset.data_folder"
_CHECKPOINTS = "checkpoint.checkpoint_folder"
_OPEN_MPI_FLAG = re.compile(r"(?<![\w-])--?(g|prte|pmix)?mca\b")
# The start of a key's path in the campaign, which would mean nothing on this command line.
_ENTRY = re.compile(r"^storage\.\w+\[0\]\.?(params\.?)?(: )?|^(storage|cluster)\.(?=\w+[:.])")


@dataclass(frozen=True)
class Request:
    options: Namespace
    site: Site
    case: Case

    @property
    def claimed_memory_bytes(self) -> int:
        return int(self.options.client_host_memory_in_gb or 0) * GIB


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
    return params


def hosts(options: Namespace, ranks: int) -> Slots:
    with _as_bad_arguments():
        listed = parse_hosts(" ".join(options.hosts))
    if not listed:
        raise CommandError("--hosts lists no host.")
    slots = sum(count or ranks for count in listed.values())
    times = -(-ranks // slots) if getattr(options, "oversubscribe", False) else 1
    return {node_name() if is_this_machine(x) else x: n and n * times for x, n in listed.items()}


def _mpi(options: Namespace) -> str | None:
    """The launcher's path, or None for the wheel's."""
    get = vars(options).get
    if _OPEN_MPI_FLAG.search(str(get("mpi_params") or "")):  # No other launcher takes it.
        try:
            return mpi_install.find("openmpi", os.environ.get("MPI4PY_LIBMPI"), "--mca").launcher
        except mpi_install.NoLauncherError:
            raise CommandError(
                "--mpi-params has --mca, a flag of Open MPI, whose mpirun is not on PATH. Load "
                "its module, or leave the flag out."
            ) from None
    if not (name := get("mpi_bin")):
        return None
    # Only an MPICH can start the ranks in a container, so there the wheel's is not passed over.
    site_launchers = mpi_install.on_path(name) if get("exec_type", "mpi") == "mpi" else []
    if not (launcher := next(iter(site_launchers), None) or shutil.which(name)):
        log.warning(f"Warning: {name} is not on PATH, so the mpich wheel's is used.")
    return launcher


def _site(options: Namespace, ranks: int, storage: dict[str, Any]) -> Site:
    get = vars(options).get
    nodes = [f"{x}:{slots}" if slots else x for x, slots in hosts(options, ranks).items()]
    cluster = {"nodes": nodes, "ssh_user": get("ssh_username"), "launcher_flags": get("mpi_params")}
    cluster["mpi"] = _mpi(options)
    container = {key: get(f"container_{key}") for key in ("image", "python", "flags")}
    if (kind := get("exec_type", "mpi")) != "mpi":
        # To mlpstorage, "docker" means any container.
        storage["container"] = container | {"runtime": None if kind == "docker" else kind}
    elif any(container.values()):
        raise CommandError("The --container options need --exec-type docker, podman or apptainer.")
    campaign = parse_campaign({"scale": "full", "cluster": cluster, "storage": storage})
    return Site(campaign, on_slurm=False)


def _settings(site: Site) -> StorageSettings:
    assert site.campaign.storage
    return site.campaign.storage


def _folder(given: str | None, params: dict[str, str], key: str) -> str | None:
    if given and key in params:
        raise CommandError(f"Give a folder either by its option or as {key}, not both.")
    return given and os.path.join(params.get(_ROOT, ""), given)


def _training_site(options: Namespace, ranks: int) -> Site:
    params = {FILES: str(MODELS[options.model].default_files)} | given_params(options)
    data_dir = _folder(options.data_dir, params, _DATA)
    if data_dir and data_dir.rstrip("/").endswith(tuple(MODELS)):
        params[_DATA] = os.path.abspath(data_dir)
    accelerator = vars(options).get("accelerator_type") or accelerators_of(options.model)[0]
    entry = {"model": options.model, "accelerator": accelerator, "params": params}
    checkpoint_dir = _folder(vars(options).get("checkpoint_folder"), params, _CHECKPOINTS)
    storage = {"data_dir": data_dir, "checkpoint_dir": checkpoint_dir, "training": [entry]}
    return _site(options, ranks, storage)


def _run_of(site: Site) -> TrainingRun:
    (entry,) = _settings(site).training or []
    return training_cases.run_of(_settings(site), entry, site.scope({}))


def workload(options: Namespace) -> TrainingRun:
    """The run that the options describe, before it is assigned to hosts."""
    with _as_bad_arguments():
        return _run_of(_training_site(options, 1))


def datagen(options: Namespace) -> Request:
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
    with _as_bad_arguments():
        site = _training_site(options, ranks := options.num_accelerators)
        (entry,) = _settings(site).training or []
        planned = training_cases.planned_run(_settings(site), entry, ranks, site.scope({}))
        return Request(options, site, planned.case())


def checkpointing(options: Namespace) -> Request:
    params, ranks = given_params(options), options.num_processes
    entry: dict[str, Any] = {"model": options.model, "ranks": ranks, "params": params}
    for phase in ("write", "read"):
        by_option = getattr(options, f"num_checkpoints_{phase}")
        by_param = params.pop(f"checkpoint.num_checkpoints_{phase}", None)
        if by_option is not None and by_param is not None:
            raise CommandError(f"The number of checkpoints to {phase} is given twice.")
        entry[f"{phase}s"] = next(x for x in (by_option, by_param, COUNTS["full"]) if x is not None)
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

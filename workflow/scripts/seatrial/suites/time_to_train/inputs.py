"""What a run needs of its folders, devices and command. `seatrial plan` checks that too."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from seatrial.core.config.units import counted
from seatrial.core.errors import SeatrialError, explain
from seatrial.core.spec import Scale, Spec
from seatrial.core.system import machine
from seatrial.core.system.hung_mounts import require_answers
from seatrial.suites.time_to_train import placement, records
from seatrial.suites.time_to_train.specs import RunSettings
from seatrial.suites.time_to_train.workloads import RECIPES, SPLITS


def devices_for_each_model(settings: RunSettings, ranks: int) -> int:
    models, devices = (x.models, x.devices) if (x := settings.throughput) else (1, ranks)
    if ranks % devices or ranks > models * devices:
        raise SeatrialError(
            f"{models:,} models on {counted(devices, 'device')} each do not fill these "
            f"{ranks:,} evenly. Change throughput or nodes."
        )
    return devices


def require_a_batch(settings: RunSettings, scale: Scale, samples: int, devices: int) -> None:
    if samples < (batch := devices * (settings.method.batch_size or RECIPES[scale].batch_size)):
        raise SeatrialError(
            f"{settings.root} has {samples:,} training samples, fewer than a global batch of "
            f"{batch:,}. Set a smaller batch_size, or fewer nodes."
        )


def staged_folder(settings: RunSettings, scale: Scale, node: str) -> Path | None:
    """On this node. At full scale, neither the copy nor the dataset may be in RAM."""
    stage_dir, root = settings.method.stage_dir, Path(settings.root)
    staged = placement.stage_folder(stage_dir, node) if stage_dir else None
    for folder in (root, staged.parent) if staged else (root,):
        if scale == "full" and machine.file_system(folder)["type"] in ("tmpfs", "ramfs"):
            raise SeatrialError(f"{folder} on {node} is in RAM, which the rules do not allow.")
    return staged


def refusals(specs: list[Spec], gpus: Mapping[str, int | None], on_slurm: bool) -> Iterator[str]:
    """Only what this machine can tell: it need not see the nodes' folders and programs."""
    runs = [(spec, spec.settings_as(RunSettings)) for spec in specs]
    samples: dict[str, int | None] = {}
    is_a_node = any(machine.is_this_machine(node) for spec in specs for node in spec.nodes)
    for root in dict.fromkeys(x.root for spec, x in runs if x.root and spec.scale != "smoke"):
        try:
            samples[root] = _training_samples(Path(root), is_a_node=is_a_node)
        except (SeatrialError, OSError) as error:
            yield explain(error)
    for spec, settings in runs:
        here = None if on_slurm else next(filter(machine.is_this_machine, spec.nodes), None)
        try:
            if settings.command and here:
                _require_program(settings.command, spec.env)
            elif settings.root and spec.scale == "smoke":
                _check(spec, settings, RECIPES["smoke"].samples[0], _ranks(spec, gpus), here)
            elif settings.root in samples:
                _check(spec, settings, samples[settings.root], _ranks(spec, gpus), here)
        except (SeatrialError, OSError) as error:
            yield explain(error)


def _check(
    spec: Spec, settings: RunSettings, samples: int | None, ranks: int | None, here: str | None
) -> None:
    """`here` is this machine's name, if it is one of the nodes."""
    scale = spec.scale or "full"
    if here and samples is None:
        raise SeatrialError(f"The data folder {settings.root} does not exist on {here}.")
    if ranks:
        devices = devices_for_each_model(settings, ranks)
    else:  # Each node has one device at least.
        devices = settings.throughput.devices if settings.throughput else len(spec.nodes)
    if samples is not None:
        require_a_batch(settings, scale, samples, devices)
    if here and "$" not in (settings.method.stage_dir or ""):  # A job may set the variable.
        staged_folder(settings, scale, here)


def _training_samples(root: Path, *, is_a_node: bool) -> int | None:
    """None if this machine does not have the folder. One record of each split is read."""
    require_answers([str(root)])
    if not (root.exists() if is_a_node else _is_what_the_nodes_see(root)):
        return None
    names = {split: records.listing(root / split) for split in SPLITS}
    for split in SPLITS:
        records.read(root / split / names[split][0], RECIPES["full"])
    return len(names["train"])


def _is_what_the_nodes_see(root: Path) -> bool:
    """Not if it is closed to us here, or is empty on the system's disk, like a bare mount point."""
    with suppress(OSError):
        return bool(os.listdir(root)) or root.stat().st_dev != Path("/").stat().st_dev
    return False


def _ranks(spec: Spec, gpus: Mapping[str, int | None]) -> int | None:
    """A node without GPUs has one, or two if it trains alone."""
    counts = [count for node in spec.nodes if (count := gpus.get(node)) is not None]
    if len(counts) < len(spec.nodes):
        return None
    return 2 if counts == [0] else sum(max(count, 1) for count in counts)


def _require_program(command: Sequence[str], env: Mapping[str, str]) -> None:
    if "=" in (program := command[0]):  # It is run by `env`, which takes that for a variable.
        return
    path = os.pathsep.join(filter(None, [env.get("PATH"), os.environ.get("PATH")]))
    if not shutil.which(program, path=path):
        raise SeatrialError(f"The command's program {program} is not found, or is not executable.")

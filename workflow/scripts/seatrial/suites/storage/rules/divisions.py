"""MLPerf Storage's rules for one run: CLOSED, OPEN or INVALID, and every reason.

The rules also demand MLPerf's own code, so a ruling describes a run and is no official result.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, Self

from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted, format_bytes, format_quantity
from seatrial.core.document import Record
from seatrial.core.result import Conditions
from seatrial.core.system.machine import file_system
from seatrial.suites.storage.checkpoint.models import COUNTS, LLAMAS, checkpoints
from seatrial.suites.storage.specs import CheckpointRun, TrainingRun
from seatrial.suites.storage.training import sizing
from seatrial.suites.storage.training.workloads import table_row, workload

RUNS = 5
MIN_RANKS_PER_HOST = 4  # of checkpointing
SUBSET_RANKS = 8
Division = Literal["CLOSED", "OPEN", "INVALID"]
_BEST_FIRST: list[Division] = ["CLOSED", "OPEN", "INVALID"]

_CLOSED_KEYS = {
    *(f"dataset.{x}" for x in ("num_files_train", "num_subfolders_train", "data_folder")),
    *(f"reader.{x}" for x in ("read_threads", "computation_threads", "transfer_size")),
    *("reader.prefetch_size", "reader.odirect", "checkpoint.checkpoint_folder"),
    *("storage.storage_type", "storage.storage_root"),
}
_OPEN_KEYS = {"framework", "dataset.format", "dataset.num_samples_per_file", "reader.data_loader"}
_MAX_PREFETCH = 2


class Reason(Record):
    division: Division  # the best division that the run can still have
    text: str


class Ruling(Record):
    division: Division
    version: str  # of the rules
    reasons: tuple[Reason, ...]  # the worst first

    @classmethod
    def of(cls, version: str, reasons: Iterable[Reason]) -> Self:
        ordered = sorted(reasons, key=lambda x: -_BEST_FIRST.index(x.division))
        return cls(division=ordered[0].division, version=version, reasons=tuple(ordered))

    def and_also(self, reasons: Iterable[Reason]) -> Self:
        return self.of(self.version, (*self.reasons, *reasons))


def rule(held: bool, text: str) -> Reason:
    return Reason(division="CLOSED" if held else "INVALID", text=text)


def _parameters(changes: Conditions) -> Iterator[Reason]:
    if not changes:
        yield rule(True, "No parameter is changed.")
    for key, value in changes.items():
        if key in _OPEN_KEYS:
            yield Reason(division="OPEN", text=f"{key} is {value}; only OPEN may change it.")
        else:
            may = "CLOSED may" if key in _CLOSED_KEYS else "neither CLOSED nor OPEN may"
            yield rule(key in _CLOSED_KEYS, f"{key} is {value}; {may} change it.")


def _spread(ranks: Mapping[str, int]) -> str:
    counts = sorted(set(ranks.values()), reverse=True)
    alike = ((count, fold(x for x in ranks if ranks[x] == count)) for count in counts)
    return " and ".join(f"{count:,} on {hosts}" for count, hosts in alike)


def training(run: TrainingRun, ranks: Mapping[str, int], memory_bytes: int, files: int) -> Ruling:
    """The rules that can be judged before the run. `memory_bytes` is the total of all hosts."""
    chosen, shape, count = run.workload, run.place.shape, sum(ranks.values())
    default = workload(run.model, run.accelerator, "full", {})
    for_memory = sizing.files_for_memory(shape, memory_bytes)
    for_steps = sizing.files_for_steps(shape, count, chosen.batch_size)
    memory = format_bytes(memory_bytes, binary=True)
    reasons = [
        *_parameters(chosen.changes(default)),
        rule(
            files >= for_memory,
            f"The dataset has {files:,} files; five times the hosts' {memory} of memory is "
            f"{for_memory:,}.",
        ),
        rule(
            files >= for_steps,
            f"The dataset has {files:,} files; {sizing.RULE_STEPS} steps of "
            f"{counted(count, 'accelerator')} take {for_steps:,}.",
        ),
        rule(
            len(set(ranks.values())) == 1,
            f"Every host must run the same number of accelerators: {_spread(ranks)}.",
        ),
    ]
    if chosen.direct:
        reasons.append(rule(run.model == "unet3d", "reader.odirect is allowed only with unet3d."))
    if chosen.prefetch_batches > _MAX_PREFETCH:
        reasons.append(rule(False, "reader.prefetch_size must be 0, 1 or 2."))
    if default.checkpoints:
        does = "does" if run.checkpoints else "does not"
        text = f"{run.model} must write a checkpoint after its fifth epoch; this run {does}."
        reasons.append(rule(bool(run.checkpoints), text))
    if run.cache == "warm":
        reasons.append(rule(False, "The page cache was filled on purpose."))
    return Ruling.of(table_row(run.model, run.accelerator).rules, reasons)


def utilization(au: float, least: float) -> Reason:
    return rule(au >= least, f"AU is {format_quantity(au, '%')}; the least allowed is {least:g}%.")


def folders(version: str, data: Path, results: Path) -> Iterator[Reason]:
    """The rules about the file systems of the data and, after v2.0, of the results."""
    kind = file_system(data)["type"]
    in_memory = kind in ("tmpfs", "ramfs")
    yield rule(not in_memory, f"The data must be on stable storage; it is on {kind}.")
    if version != "v2.0":
        apart = not results.exists() or results.stat().st_dev != data.stat().st_dev
        text = "The results must not be on the file system under test; they are on"
        yield rule(apart, f"{text} {'another' if apart else 'that one'}.")


def checkpointing(run: CheckpointRun, ranks: Mapping[str, int]) -> Ruling:
    """The rules that can be judged before the run."""
    count, own, full = sum(ranks.values()), LLAMAS[run.model].ranks, COUNTS["full"]
    if count < own:
        geometry = rule(
            count == SUBSET_RANKS and len(ranks) == 1,
            f"A subset of {run.model}'s {own:,} ranks must be {SUBSET_RANKS} on one host; "
            f"this one is {count:,} on {len(ranks):,}.",
        )
    else:
        text = f"It has {count:,} ranks; CLOSED needs {own:,}, and OPEN allows more."
        geometry = Reason(division="CLOSED" if count == own else "OPEN", text=text)
    reasons = [
        *_parameters(run.workload.changes(checkpoints(run.model, "full", {}))),
        geometry,
        rule(
            min(ranks.values()) >= MIN_RANKS_PER_HOST,
            f"Every host needs {MIN_RANKS_PER_HOST} ranks or more: {_spread(ranks)}.",
        ),
        rule(
            {run.writes, run.reads} <= {0, full},
            f"It writes {run.writes} checkpoints and reads {run.reads}; a run has {full} of each, "
            "in one call or in two.",
        ),
    ]
    return Ruling.of("v2.0", reasons)


def cleared(label: str) -> Reason:
    """No user can empty a file system's own cache, so that is said, and not held against a run."""
    held = {
        "evicted": "the files were evicted from the page cache",
        "other host": "each file was read by a host that had not written it",
        "unproven": "the files were evicted from the page cache. That the file system's own cache "
        "was cleared is unproven",
    }
    what = f"the files {'stayed in' if label == 'resident' else 'may have been in'} the page cache"
    return rule(label in held, f"Caches must be cleared before reading; {held.get(label, what)}.")

"""MLPerf Storage's rules for one run, in v2.0 and v3.0."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from seatrial.core.config.hosts import fold
from seatrial.core.config.units import GIB, counted, format_bytes, format_quantity
from seatrial.core.system.machine import file_system
from seatrial.suites.storage.checkpoint.models import COUNTS, LLAMAS, checkpoints
from seatrial.suites.storage.checkpoint.shards import sharding
from seatrial.suites.storage.dataset.layout import Shape
from seatrial.suites.storage.rules import parameters
from seatrial.suites.storage.rules.accelerators import ACCELERATOR_MEMORY_GB, COUNTED_IN_V3
from seatrial.suites.storage.rules.ruling import V2, V3, Reason, Ruling, note, rule
from seatrial.suites.storage.specs import CheckpointRun, TrainingRun
from seatrial.suites.storage.training import sizing
from seatrial.suites.storage.training.workloads import (
    is_mlperf_pair,
    outside_rules,
    table_row,
    workload,
)

MIN_RANKS_PER_HOST = 4  # of checkpointing
SUBSET_RANKS = 8
AU_RULE = "3.3.2"
_CHECKPOINTS = COUNTS["full"]
CLEARED_BELOW = 3  # times a host's memory
ONE_PHASE = note(
    f"This call has one phase. A result needs {_CHECKPOINTS} writes and then {_CHECKPOINTS} "
    "reads, in one call or in two."
)


def _spread(ranks: Mapping[str, int]) -> str:
    counts = sorted(set(ranks.values()), reverse=True)
    alike = ((count, fold(x for x in ranks if ranks[x] == count)) for count in counts)
    return " and ".join(f"{count:,} on {hosts}" for count, hosts in alike)


def _version_with(model: str, accelerator: str) -> str | None:
    """The version whose rules count this workload. None if MLPerf has not timed it."""
    return table_row(model, accelerator).rules if is_mlperf_pair(model, accelerator) else None


def training(run: TrainingRun, ranks: Mapping[str, int], memory_bytes: int, files: int) -> Ruling:
    """The rules that can be judged before the run. `memory_bytes` is the total of all hosts."""
    chosen, own_version = run.workload, _version_with(run.model, run.accelerator)
    row = table_row(run.model, run.accelerator)
    version = run.rules or row.rules
    # A site's own step time is that of its own batch. A borrowed one holds only for the lender's.
    is_own = not own_version and chosen.step_time_s != row.step_time_s
    own = {"train.computation_time": chosen.step_time_s, "reader.batch_size": chosen.batch_size}
    default = workload(run.model, run.accelerator, "full", own if is_own else {})
    changes = chosen.changes(default)
    if chosen.loader == default.framework:  # MLPerf's workload files name it.
        changes.pop("reader.data_loader", None)
    reasons = [counted_workload(version, run.model, run.accelerator)]
    if whose_step_time := outside_rules(run.model, run.accelerator, chosen):
        reasons = [reasons[0].model_copy(update={"text": whose_step_time})]
    if default.checkpoints:
        changes.pop("workflow.checkpoint", None)
        if version == own_version == V2:
            does = "does" if run.checkpoints else "does not"
            text = f"{run.model} must write a checkpoint after its fifth epoch; this run {does}."
            reasons.append(rule(bool(run.checkpoints), text))
    reasons += parameters.of_training(version, run.model, changes)
    count = sum(ranks.values())
    reasons += dataset_size(run.place.shape, chosen.batch_size, count, memory_bytes, files)
    reasons.append(even_spread(ranks))
    if run.cache == "warm":
        reasons.append(rule(False, "The page cache was filled on purpose."))
    return Ruling.of(version, reasons)


def counted_workload(version: str, model: str, accelerator: str) -> Reason:
    pair = f"{model} on {accelerator}"
    own_version = _version_with(model, accelerator)
    if own_version == version:
        return rule(True, f"{pair} is a workload of {version}.", "2.1.11")
    text = f"MLPerf has no step time for {pair}, so no published result compares with this run."
    if own_version:
        text = f"{pair} is no workload of {version}. It counts under the {own_version} rules."
    return Reason(division="WHATIF", text=text, number="2.1.11")


def ruled_memory_bytes(memories_gib: Iterable[int]) -> int:
    """The total memory that a dataset is held against, from each host's in GiB rounded up.

    Submitters size their datasets by that figure rounded down. On a small host a whole GiB would
    matter, so at most 3% is taken off.
    """
    return int(sum(max(gib - 1, 0.97 * gib) for gib in memories_gib) * GIB)


def dataset_size(
    shape: Shape, batch_size: int, accelerators: int, memory_bytes: int, files: int
) -> Iterator[Reason]:
    """`memory_bytes` is the total of all hosts."""
    for_memory = sizing.files_for_memory(shape, memory_bytes)
    for_steps = sizing.files_for_steps(shape, accelerators, batch_size)
    has, memory = f"The dataset has {files:,} files", format_bytes(memory_bytes, binary=True)
    text = f"{has}; five times the hosts' {memory} of memory is {for_memory:,}."
    yield rule(files >= for_memory, text, "3.1.2")
    steps = f"{sizing.RULE_STEPS} steps of {counted(accelerators, 'accelerator')}"
    yield rule(files >= for_steps, f"{has}; {steps} take {for_steps:,}.", "3.1.2")


def even_spread(ranks: Mapping[str, int]) -> Reason:
    text = f"Every host must run the same number of accelerators: {_spread(ranks)}."
    return rule(len(set(ranks.values())) == 1, text, "3.3.6")


def utilization(au: float, least: float) -> Reason:
    text = f"AU is {format_quantity(au, '%')}; the least allowed is {least:g}%."
    return rule(au >= least, text, AU_RULE)


def folders(version: str, data: Path, results: Path) -> Iterator[Reason]:
    """The rules about the file systems of the data and, after v2.0, of the results."""
    kind = file_system(data)["type"]
    in_memory = kind in ("tmpfs", "ramfs")
    yield rule(not in_memory, f"The data must be on stable storage; it is on {kind}.")
    if version != V2:
        apart = not results.exists() or results.stat().st_dev != data.stat().st_dev
        text = "The results must not be on the file system under test; they are on"
        yield rule(apart, f"{text} {'another' if apart else 'that one'}.", "3.4.2, 4.4.2")


def checkpointing(run: CheckpointRun, ranks: Mapping[str, int]) -> Ruling:
    """The rules that can be judged before the run."""
    version, changes = run.rules or V2, run.workload.changes(checkpoints(run.model, "full", {}))
    count, llama = sum(ranks.values()), LLAMAS[run.model]
    if llama.ranks < count == llama.ranks_per_replica * (run.workload.replicas or 0):
        del changes["model.parallelism.data"]  # It only says what these ranks do anyway.
    reasons = [
        *parameters.of_checkpointing(version, changes),
        *checkpoint_ranks(version, run.model, ranks),
        checkpoint_counts(version, run.writes, run.reads),
    ]
    if version == V3:
        reasons += accelerator_memory(run.model, run.accelerator, count)
    elif run.accelerator:
        reasons.append(note(f"The accelerator, {run.accelerator}, matters only under {V3}."))
    if not (run.writes and run.reads):
        reasons.append(ONE_PHASE)
    return Ruling.of(version, reasons)


def checkpoint_ranks(version: str, model: str, ranks: Mapping[str, int]) -> Iterator[Reason]:
    count, own, step = sum(ranks.values()), LLAMAS[model].ranks, LLAMAS[model].ranks_per_replica
    if count == own or (count > own and count % step == 0):
        text = f"It has {count:,} ranks; CLOSED needs {own:,}, and OPEN allows more."
        yield Reason(division="CLOSED" if count == own else "OPEN", text=text, number="4.6.1")
    elif count > own:
        yield rule(False, f"It has {count:,} ranks; OPEN needs a multiple of {step:,}.", "4.6.4")
    elif version == V2:
        yield rule(
            count == SUBSET_RANKS and len(ranks) == 1,
            f"A subset of {model}'s {own:,} ranks must be {SUBSET_RANKS} on one host; "
            f"this one is {count:,} on {len(ranks):,}.",
        )
    else:
        text = f"It has {count:,} of {model}'s {own:,} ranks, and so only a part of a checkpoint."
        only = f"The only subset in {V3} is llama3-8b on {SUBSET_RANKS} ranks."
        yield rule(False, f"{text} {only}", "4.3.5")
    text = f"Every host needs {MIN_RANKS_PER_HOST} ranks or more: {_spread(ranks)}."
    yield rule(min(ranks.values()) >= MIN_RANKS_PER_HOST, text, "4.6.2")


def checkpoint_counts(version: str, writes: int, reads: int) -> Reason:
    """Of one call, which may have only one of the phases."""
    is_usual = {writes, reads} <= {0, _CHECKPOINTS}
    does = f"It writes {counted(writes, 'checkpoint')} and reads {reads}"
    if version == V3 and not is_usual:
        text = f"{does}; only OPEN may have other counts than {_CHECKPOINTS}."
        return Reason(division="OPEN", text=text, number="4.6.4")
    text = f"{does}; a run has {_CHECKPOINTS} of each, in one call or in two."
    return rule(is_usual, text, "4.7.1")


def accelerator_memory(model: str, accelerator: str | None, ranks: int) -> Iterator[Reason]:
    """v3.0's rule. Like mlpstorage, it sets the accelerators' GB against the checkpoint's GiB."""
    name = accelerator or COUNTED_IN_V3[0]
    if name not in COUNTED_IN_V3:
        text = f"{name} is no accelerator of {V3}, which has {' and '.join(COUNTED_IN_V3)}."
        yield Reason(division="WHATIF", text=text, number="4.3.4")
    if name in ACCELERATOR_MEMORY_GB:
        whole = sharding(model, checkpoints(model, "full", {}), LLAMAS[model].ranks)
        size_gib, memory_gb = whole.total.size_bytes / GIB, ranks * ACCELERATOR_MEMORY_GB[name]
        assumed = "" if accelerator else f" No accelerator is named, so {name} is assumed."
        yield rule(
            memory_gb >= size_gib,
            f"The accelerators' memory must hold the checkpoint of {size_gib:,.0f} GiB; "
            f"{ranks:,} × {name} have {memory_gb:,} GB.{assumed}",
            "4.3.4",
        )


def outgrows_memory(
    run: CheckpointRun, ranks: Mapping[str, int], memory_bytes: Mapping[str, int]
) -> bool:
    """Whether every host's checkpoints together are over three times the largest host's memory."""
    shares = sharding(run.model, run.workload, sum(ranks.values())).shares
    # Which ranks a host gets is the launcher's choice, so each rank counts as the smallest.
    least_bytes = min(ranks.values()) * min(share.size_bytes for share in shares)
    return max(run.writes, run.reads) * least_bytes > CLEARED_BELOW * max(memory_bytes.values())


def cleared(label: str, *, outgrown: bool = False) -> Reason:
    """No user can empty a file system's own cache, so that is said, and not held against a run."""
    held = {
        "evicted": "the files were evicted from the page cache",
        "other host": "each file was read by a host that had not written it",
        "unproven": "the files were evicted from the page cache. That the file system's own cache "
        "was cleared is unproven",
    }
    if outgrown and label not in held:
        text = f"each host wrote over {CLEARED_BELOW} times its memory"
        return rule(True, f"Caches need no clearing before reading: {text}.", "4.3.1")
    what = f"the files {'stayed in' if label == 'resident' else 'may have been in'} the page cache"
    text = f"Caches must be cleared before reading; {held.get(label, what)}."
    return rule(label in held, text, "4.3.1")

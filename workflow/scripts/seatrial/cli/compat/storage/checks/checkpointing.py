"""One checkpointing result: a call that writes and reads, or one call for each."""

from collections.abc import Iterator
from pathlib import Path

from seatrial.cli.compat.storage.checks import run_files
from seatrial.cli.compat.storage.checks.findings import Finding, judged, warning
from seatrial.cli.compat.storage.checks.run_files import Run, whole_number
from seatrial.core.errors import SeatrialError
from seatrial.suites.storage.checkpoint.models import checkpoints
from seatrial.suites.storage.rules import divisions, parameters, sequence
from seatrial.suites.storage.rules.ruling import V3, Reason, rule
from seatrial.suites.storage.rules.sequence import Call

_COUNTS = ("checkpoint.num_checkpoints_write", "checkpoint.num_checkpoints_read")
# mlpstorage sets these from the number of ranks, which has rules of its own.
_FROM_RANKS = ("checkpoint.mode", "model.parallelism.data")
_SIZES = ("hidden_size", "ffn_hidden_size", "num_attention_heads", "num_kv_heads", "vocab_size")
_FIXED = (
    *("framework", "checkpoint.fsync", "checkpoint.time_between_checkpoints", "model.num_layers"),
    *(f"model.transformer.{x}" for x in _SIZES),
)


def check_checkpointing(folder: Path, division: str, files: tuple[str, ...]) -> Iterator[Finding]:
    """`folder` is a model's, and `files` are the patterns of those that each run needs."""
    paths = yield from run_files.stamped("2.1.23", folder)
    if len(paths) not in (1, 2):
        yield Finding("2.1.23", folder, f"It must hold one or two runs; it holds {len(paths)}.")
    yield from run_files.tabled("2.1.22", folder)
    runs, calls = list[Run](), list[Call]()
    for path in paths:
        yield from run_files.required_files(("2.1.25", "2.1.26"), path, "checkpointing_run", files)
        try:
            run = run_files.read_run(path)
            call = run.call(*(whole_number(run.parameters, key) for key in _COUNTS))
            yield from judged(path, division, _reasons(run, call, folder.name))
            yield from run_files.separation("4.4", run, "checkpoint_folder")
            yield from _caches(run, call)
            runs.append(run)
            calls.append(call)
        except (SeatrialError, OSError) as error:
            yield run_files.unreadable("2.1.25", path, error)
    if calls and len(calls) == len(paths):
        yield from judged(folder, division, _together(folder, runs, calls))
    facts = {
        "the number of ranks": [x.summary.num_accelerators for x in runs],
        "the number of hosts": [x.summary.num_hosts for x in runs],
    }
    yield from run_files.alike(folder, facts)


def _reasons(run: Run, call: Call, model: str) -> Iterator[Reason]:
    metric = run.summary.metric
    if (call.writes and not metric.write_rate) or (call.reads and not metric.read_rate):
        raise SeatrialError("Its summary.json lacks the rate of a phase that it was to run.")
    yield from run.own_reasons()
    changes = run.changes(checkpoints(model, "full", {}).model_dump(by_alias=True), _FIXED)
    changes = {key: x for key, x in changes.items() if key not in (*_COUNTS, *_FROM_RANKS)}
    yield from parameters.of_checkpointing(V3, changes)
    yield from divisions.checkpoint_ranks(V3, model, run.ranks_by_host)
    yield divisions.checkpoint_counts(V3, call.writes, call.reads)
    yield from divisions.accelerator_memory(model, run.accelerator, run.summary.num_accelerators)


def _together(folder: Path, runs: list[Run], calls: list[Call]) -> Iterator[Reason]:
    own = list(run_files.own_set_reasons(folder, runs, has_warm_up=False))
    yield from own or (*sequence.phases(V3, calls), *sequence.consecutive(V3, calls))
    if len(calls) == 2 and any(x.writes and x.reads for x in calls):
        yield rule(False, "Of two calls, the first only writes and the second only reads.", "4.7.1")


def _caches(run: Run, call: Call) -> Iterator[Finding]:
    """DLIO's files do not show whether a cache was cleared, so a reviewer has to ask."""
    written_gib = call.writes * run.summary.metric.checkpoint_gib
    memory_gib = sum(run.summary.memory_gib)
    if call.writes and not run.result and written_gib <= divisions.CLEARED_BELOW * memory_gib:
        text = (
            f"It wrote {written_gib:,.0f} GiB from hosts with {memory_gib:,.0f} GiB of memory, so "
            "the caches had to be cleared before reading. Its files cannot show that they were."
        )
        yield warning("4.3.1", run.path, text)

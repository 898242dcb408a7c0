"""One training result: its datasize and datagen, a warm-up and five runs."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path

from seatrial.cli.compat.storage.checks import run_files
from seatrial.cli.compat.storage.checks.findings import Finding, judged, only, warning
from seatrial.cli.compat.storage.checks.run_files import Run, whole_number
from seatrial.core.config.units import GIB
from seatrial.core.errors import SeatrialError
from seatrial.suites.storage.dataset.layout import Shape
from seatrial.suites.storage.rules import divisions, parameters, sequence
from seatrial.suites.storage.rules.ruling import V3, Reason
from seatrial.suites.storage.training.workloads import accelerators_of, workload

_FILES, _PER_FILE = "dataset.num_files_train", "dataset.num_samples_per_file"
# These define the workload, so their values are compared even if nobody overrode them.
_FIXED = (
    *("framework", "dataset.format", _PER_FILE, "dataset.record_length_bytes"),
    *("dataset.record_length_bytes_stdev", "reader.batch_size", "train.epochs"),
    *("train.computation_time", "train.total_training_steps", "metric.au"),
)


def check_training(folder: Path, division: str, files: tuple[str, ...]) -> Iterator[Finding]:
    """`folder` is a model's, and `files` are the patterns of those that each run needs."""
    yield from only("2.1.12", folder, ("datasize", "datagen", "run"))
    sized = yield from _sized(folder / "datasize")
    generated = yield from _generated(folder / "datagen")
    parent, runs = folder / "run", list[Run]()
    paths = yield from run_files.stamped("2.1.17", parent)
    yield from judged(parent, division, [sequence.run_count(bool(paths), len(paths[1:]), V3)])
    yield from run_files.tabled("2.1.16", parent)
    for path in paths:
        yield from run_files.required_files(("2.1.19", "2.1.20"), path, "training_run", files)
        try:
            run = run_files.read_run(path)
            yield from judged(path, division, _reasons(run, folder.name))
            yield from run_files.separation("3.4", run, "data_dir")
            yield from _dataset(run, sized, generated)
            yield from _single_host(run)
            runs.append(run)
        except (SeatrialError, OSError) as error:
            yield run_files.unreadable("2.1.19", path, error)
    if len(runs) == len(paths) > 1:  # Otherwise a run that cannot be read would look like a pause.
        own = list(run_files.own_set_reasons(folder, runs, has_warm_up=True))
        calls = [x.call() for x in runs]
        yield from judged(parent, division, own or sequence.consecutive(V3, calls))
    facts: dict[str, list[object]] = {
        "their accelerator": [_accelerator(x) for x in runs],
        "the number of accelerators": [x.summary.num_accelerators for x in runs],
        "the number of hosts": [x.summary.num_hosts for x in runs],
        "the number of files": [x.summary.num_files_train for x in runs],
    }
    yield from run_files.alike(parent, facts)


def _accelerator(run: Run) -> str:
    return run.accelerator or str(run.overrides.get("", "")).partition("_")[2]


def _reasons(run: Run, model: str) -> Iterator[Reason]:
    summary, accelerator = run.summary, _accelerator(run)
    if (named := run.parameters.get("model.name", model)) != model:
        raise SeatrialError(f"It is a run of {named}, in the folder of {model}.")
    if not accelerator or summary.metric.au is None:
        raise SeatrialError(f"It records no {'AU' if accelerator else 'accelerator'}.")
    yield from (own := list(run.own_reasons()))
    yield divisions.counted_workload(V3, model, accelerator)
    if accelerator not in accelerators_of(model):
        return
    default = workload(model, accelerator, "full", {})
    defaults = default.model_dump(by_alias=True) | {"reader.data_loader": default.framework}
    yield from parameters.of_training(V3, model, run.changes(defaults, _FIXED))
    per_file = whole_number(defaults | run.parameters, _PER_FILE) or 1
    shape = Shape.of(model, default.model_copy(update={"samples_per_file": per_file}))
    ranks, hosts, files = summary.num_accelerators, summary.num_hosts, summary.num_files_train
    # Published datasets were sized for each host's memory in whole GiB, rounded down.
    memory_bytes = int(sum(summary.memory_gib) / hosts) * hosts * GIB
    if not run.result:
        yield from divisions.dataset_size(shape, default.batch_size, ranks, memory_bytes, files)
        yield divisions.even_spread(run.ranks_by_host)
    # Seatrial's AU is of the whole run, and DLIO's is the mean of epochs. One miss is enough.
    if not any(x.number == divisions.AU_RULE and x.is_shown for x in own):
        yield divisions.utilization(summary.metric.au, default.floor_percent)


def _files_of(folder: Path) -> int:
    return whole_number(run_files.read_parameters(folder, run_files.read_metadata(folder)), _FILES)


def _sized(parent: Path) -> Generator[Finding, None, int | None]:
    """The least number of files that a datasize asked for.

    Results were published without one, so its absence is a warning. Rule 3.1.2 sizes them anew.
    """
    counts = []
    if not (paths := (yield from run_files.stamped("2.1.12", parent))):
        yield warning("2.1.12", parent, "There is no record of `datasize`.")
    for path in paths:
        try:
            counts.append(_files_of(path))
        except (SeatrialError, OSError) as error:
            yield replace(run_files.unreadable("3.3.1", path, error), is_violation=False)
    return min(counts, default=None)


def _generated(parent: Path) -> Generator[Finding, None, int | None]:
    """The number of files of the latest datagen."""
    paths, count = (yield from run_files.stamped("2.1.13", parent)), None
    if len(paths) != 1:
        yield Finding(
            "2.1.13", parent, f"It must hold one run of `datagen`; it holds {len(paths)}."
        )
    for path in paths:
        yield from run_files.required_files(("2.1.14", "2.1.15"), path, "training_datagen", ())
        try:
            count = _files_of(path)
        except (SeatrialError, OSError) as error:
            yield run_files.unreadable("2.1.14", path, error)
    return count


def _dataset(run: Run, sized: int | None, generated: int | None) -> Iterator[Finding]:
    files = run.summary.num_files_train
    if generated is not None and files > generated:
        yield Finding("3.2.1", run.path, f"It read {files:,} files; datagen wrote {generated:,}.")
    if sized is not None and files < sized:
        yield warning("3.3.1", run.path, f"It read {files:,} files; datasize asked for {sized:,}.")


def _single_host(run: Run) -> Iterator[Finding]:
    named = run.metadata and run.metadata.args.get("hosts")
    if isinstance(named, list) and len(named) > run.summary.num_hosts == 1 and not run.result:
        yield Finding("3.3.4", run.path, f"It ran on one host, and --hosts names {len(named)}.")

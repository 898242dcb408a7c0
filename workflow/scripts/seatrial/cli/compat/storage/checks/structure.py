"""Walk a submission tree from its root to each result."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from seatrial.cli.compat.storage.checks.checkpointing import check_checkpointing
from seatrial.cli.compat.storage.checks.findings import Finding, folders, only
from seatrial.cli.compat.storage.checks.system import check_systems
from seatrial.cli.compat.storage.checks.training import check_training
from seatrial.cli.compat.storage.layout import SUMMARY
from seatrial.core.errors import SeatrialError, explain
from seatrial.suites.storage.checkpoint.models import LLAMAS
from seatrial.suites.storage.rules.ruling import V3
from seatrial.suites.storage.training.workloads import MODELS, accelerators_of, table_row

DIVISIONS = ("closed", "open")
_OTHER_BENCHMARKS = ("vector_database", "kv_cache")
_TRAINED = [x for x in MODELS if any(table_row(x, y).rules == V3 for y in accelerators_of(x))]
_CHECKS = {
    "training": ("2.1.11", _TRAINED, check_training),
    "checkpointing": ("2.1.21", list(LLAMAS), check_checkpointing),
}


@dataclass
class Review:
    findings: list[Finding] = field(default_factory=list)
    checked: list[Path] = field(default_factory=list)  # the folder of each model's result
    unchecked: list[Path] = field(default_factory=list)  # those of the other benchmarks


def submitters_of(root: Path) -> list[Path]:
    return [x for division in DIVISIONS for x in folders(root / division)]


def review(root: Path, submitters: Collection[str], *, needs_outputs: bool) -> Review:
    """With no `submitters`, all are checked."""
    found = Review(list(_top_level(root)))
    files = (*(["*output.json"] if needs_outputs else []), "*per_epoch_stats.json", SUMMARY)
    for submitter in submitters_of(root):
        if not submitters or submitter.name in submitters:
            try:
                for finding in _submitter(submitter, found, files):
                    found.findings.append(finding)  # One by one, so that an error drops none.
            except (SeatrialError, OSError) as error:
                found.findings.append(Finding("-", submitter, f"Not all is read. {explain(error)}"))
    found.findings = list(dict.fromkeys(found.findings))
    return found


def _top_level(root: Path) -> Iterator[Finding]:
    for folder in folders(root):
        holds_code = folder.name == "code-images" or (folder / ".mlps-image-pool").exists()
        if folder.name == "whatif":
            yield Finding(
                "2.1.2", folder, "whatif runs are no part of a submission. Move them out."
            )
        elif folder.name not in DIVISIONS and not holds_code:
            text = "The only folders allowed here are closed, open and those of code images."
            yield Finding("2.1.2", folder, text)


def _submitter(folder: Path, found: Review, files: tuple[str, ...]) -> Iterator[Finding]:
    yield from only("2.1.5", folder, ("results", "systems"))
    if not (folder / "systems").is_dir():
        yield Finding("2.1.5", folder / "systems", "It is missing.")
    if not (systems := folders(folder / "results")):
        yield Finding("2.1.8", folder / "results", "It must hold a folder for each system.")
    yield from check_systems(folder)
    for system in systems:
        yield from only("2.1.10", system, (*_CHECKS, *_OTHER_BENCHMARKS))
        if not (benchmarks := folders(system)):
            yield Finding("2.1.10", system, "It holds no benchmark's results.")
        found.unchecked += [x for x in benchmarks if x.name in _OTHER_BENCHMARKS]
        for benchmark in (x for x in benchmarks if x.name in _CHECKS):
            number, models, check = _CHECKS[benchmark.name]
            yield from only(number, benchmark, models)
            if not folders(benchmark):
                yield Finding(number, benchmark, "It holds no model's results.")
            for model in (x for x in folders(benchmark) if x.name in models):
                found.checked.append(model)
                yield from check(model, folder.parent.name, files)

"""`validate`: check a submission tree against v3.0's rules, and name each violation."""

import csv
import io
import re
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from seatrial.cli.compat.storage.checks.findings import Finding, folders
from seatrial.cli.compat.storage.checks.structure import Review, review, submitters_of
from seatrial.cli.compat.storage.log import RESULT, CommandError, Exit, log
from seatrial.core.config.units import counted
from seatrial.core.files import write_whole
from seatrial.core.groups import grouped
from seatrial.report.table import inert
from seatrial.suites.storage.rules.ruling import V3

_COLUMNS = (
    "division",
    "submitter",
    "system",
    "benchmark",
    "model",
    "status",
    "rule",
    "path",
    "text",
)
_NOT_CHECKED = (
    "Not checked: code images and their hashes, provenance.json, submission.yaml, what a PDF says, "
    "vectordb and kvcache. MLCommons accepts only runs of its own code, and its validator decides."
)


def validate(options: Namespace) -> None:
    root, table = Path(options.submission_dir), options.csv and Path(options.csv)
    submitters = _checked_options(options, root, table)
    found = review(root, submitters, needs_outputs=not options.skip_output_file)
    for line in _lines(root, found):
        log.log(RESULT, _printable(line))
    if table:
        write_whole(table, _csv(root, found))
    violations = sum(x.is_violation for x in found.findings)
    if not found.checked:
        raise CommandError(_why_empty(root), Exit.AGAINST_THE_RULES)
    counts = (
        f"{counted(len(found.checked), 'result')} checked against the {V3} rules: "
        f"{counted(violations, 'violation')}, "
        f"{counted(len(found.findings) - violations, 'warning')}."
    )
    log.log(RESULT, f"{_NOT_CHECKED}\n{counts}")
    if violations:
        raise CommandError(f"{root} breaks the {V3} rules.", Exit.AGAINST_THE_RULES)


def _checked_options(options: Namespace, root: Path, table: Path | None) -> set[str]:
    """Gives the submitters that were named."""
    if not root.is_dir():
        raise CommandError(f"There is no folder {root}.", Exit.NO_RESULTS)
    if not re.fullmatch(r"v?3\.0(\.\d+)?", options.mlperf_version or V3, re.IGNORECASE):
        raise CommandError(f"--mlperf-version: only the {V3} rules can be validated.")
    if options.reference_checksum:
        log.warning("Warning: --reference-checksum has no effect. Code images are not checked.")
    if table and table.exists():
        with table.open("rb") as file:
            if file.readline(200).strip().decode(errors="replace") != ",".join(_COLUMNS):
                raise CommandError(f"--csv: {table} is no table of `validate`. Name another file.")
    named = {x.strip() for x in (options.submitters or "").split(",") if x.strip()}
    known = sorted({x.name for x in submitters_of(root)})
    if unknown := sorted(named.difference(known)):
        has = ", ".join(known) or "none"
        raise CommandError(f"--submitters: {root} has no {', '.join(unknown)}. It has {has}.")
    return named


def _why_empty(root: Path) -> str:
    text = f"{root} holds no training or checkpointing result under closed/ or open/."
    if any((root / x).is_dir() for x in ("training", "checkpointing")):
        return f"{text} It has v2.0's layout, whose runs `reports reportgen` judges."
    if (root / "whatif").is_dir():
        return f"{text} Runs under whatif/ are outside the rules."
    if (root / "results").is_dir() or submitters_of(root.parent):
        return f"{text} Name the folder that holds closed/ or open/."
    return text


def _printable(text: str) -> str:
    """A tree may come from anyone, and its names must not steer the terminal."""
    return "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)


def _severity(finding: Finding) -> str:
    return "violation" if finding.is_violation else "warning"


def _lines(root: Path, found: Review) -> Iterator[str]:
    """Runs in one folder that have the same finding share a line."""
    ordered = sorted(found.findings, key=lambda x: not x.is_violation)
    for alike in grouped(ordered, lambda x: (x.rule, x.text, x.path.parent)).values():
        first, names = alike[0], ",".join(x.path.name for x in alike)
        path = first.path
        if len(alike) > 1:
            is_all = [x.path for x in alike] == folders(path.parent)
            path = path.with_name("*" if is_all else f"{{{names}}}")
        rule = "" if first.rule == "-" else f" [{first.rule}]"
        text = " ".join(first.text.split())
        yield f"{_severity(first).capitalize()}{rule} {path.relative_to(root)}: {text}"
    yield from (f"Not checked: {x.relative_to(root)}" for x in found.unchecked)


def _csv(root: Path, found: Review) -> str:
    """A row for each finding, and one for each result that has no violation."""
    rows = [(x.path, _severity(x), x.rule, x.text) for x in found.findings]
    broken = {x.path for x in found.findings if x.is_violation}
    above = broken | {parent for path in broken for parent in path.parents}
    for result in found.checked:
        submitter, system = result.parents[3], result.parents[1].name
        described = {submitter / "systems" / f"{system}.{x}" for x in ("yaml", "pdf")}
        if result not in above and broken.isdisjoint({*described, *result.parents}):
            rows.append((result, "no violation", "", ""))
    rows += [(x, "not checked", "", "") for x in found.unchecked]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_COLUMNS)
    for path, status, rule, what in sorted(rows):
        below = path.relative_to(root)
        division, submitter_name, kind, system, benchmark, model = (*below.parts, *[""] * 6)[:6]
        system = Path(system).stem if kind == "systems" else system
        cells = (division, submitter_name, system, benchmark, model, status, rule.strip("-"))
        writer.writerow(inert(_printable(x)) for x in (*cells, str(below), " ".join(what.split())))
    return text.getvalue()

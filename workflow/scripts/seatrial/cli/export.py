"""`seatrial export`: write a campaign's storage runs as MLPerf Storage's results tree."""

import logging
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from seatrial.analysis.campaign import load_results
from seatrial.cli.compat.storage import description, layout, results_dir
from seatrial.cli.compat.storage.export import SMOKE, Entry, entries_of, write_entry
from seatrial.cli.compat.storage.log import log_to_terminal
from seatrial.cli.locate import results_folder
from seatrial.cli.main import parser_for
from seatrial.core.config.units import counted
from seatrial.core.errors import SeatrialError
from seatrial.core.groups import grouped
from seatrial.suites.storage.rules.ruling import V2, V3


def main(words: list[str]) -> None:
    parser = parser_for("export")
    add = parser.add_argument
    add("campaign", type=Path, metavar="RESULTS", help="results/<campaign>, or the campaign's file")
    add("folder", type=Path, metavar="DIR", help="the tree: a new folder, or one to add to")
    add("--organization", metavar="NAME", help="the submitter; default: the tree's own")
    add("--systemname", metavar="NAME", help="the system under test; default: the campaign's name")
    add(
        "--division",
        choices=results_dir.DIVISIONS,
        help="file every result there; default: by its ruling, and whatif if that is neither",
    )
    given = parser.parse_args(words)
    log_to_terminal(logging.INFO)
    results = load_results(results_folder(given.campaign)).intact()
    entries, root = entries_of(results), given.folder.absolute()
    system = results_dir.checked_name(given.systemname or results.plan.campaign, "--systemname")
    organization = _organization(given, entries)
    names = _system_names(system, entries) if organization else [system] * len(entries)
    trees, is_submission = [], False
    for entry, name in zip(entries, names, strict=True):
        tree = Namespace(dialect=V3 if organization else V2, results_dir=str(root))
        tree.organization, tree.division = organization, given.division or _division(entry)
        tree.systemname = name
        is_submission |= tree.division != "whatif"
        _export(entry, tree)
        trees.append((entry, layout.description_path(tree)))
    for path, described in grouped(trees, lambda x: x[1]).items():
        nodes = {x for entry, _ in described for x in entry.first.spec.nodes}
        _describe(path, {x: results.surveys.get(x, {}) for x in sorted(nodes)})
    if any(x.is_smoke for x in entries):
        print(SMOKE)
    print(f"Next: seatrial storage reports reportgen --results-dir {given.folder}")
    if is_submission:
        print(f"Then: seatrial storage validate {given.folder}")
    elif organization:
        print("No result is CLOSED or OPEN, so `validate` has none to check.")


def _system_names(system: str, entries: Sequence[Entry]) -> list[str]:
    """A system has room for one result of each model, so several get a system each."""
    models = Counter(x.model for x in entries)
    labels = [re.sub(r"[^A-Za-z0-9._]+", "-", x.label)[:90].strip("-") for x in entries]
    suffixes = labels if len(set(labels)) == len(labels) else [x.name for x in entries]
    return [
        results_dir.checked_name(f"{system}-{suffix}", "--systemname")
        if models[entry.model] > 1
        else system
        for entry, suffix in zip(entries, suffixes, strict=True)
    ]


def _organization(given: Namespace, entries: Sequence[Entry]) -> str | None:
    """None for v2.0's layout. For v3.0's, the folder becomes that organization's."""
    root, is_pinned = given.folder, (given.folder / results_dir.SENTINEL).exists()
    if all(x.ruling.version == V2 for x in entries):
        if is_pinned or given.organization or given.division:
            raise SeatrialError(
                f"The campaign ran under the {V2} rules, whose tree has no organization and no "
                f"division. Export it to a folder that is no {V3} tree, without those options, "
                f"or run it with `storage.rules: {V3}`."
            )
        return None
    if not (given.organization or is_pinned):
        raise SeatrialError(f"A new {V3} tree needs the submitter's name: give --organization.")
    organization = str(given.organization or results_dir.organization_of(root))
    results_dir.pin(root, organization)
    return organization


def _division(entry: Entry) -> str:
    counts = entry.ruling.version == V3 and entry.ruling.allows("OPEN") and not entry.is_smoke
    return entry.ruling.division.lower() if counts else "whatif"


def _export(entry: Entry, tree: Namespace) -> None:
    written = dict(write_entry(entry, tree))
    new, parent = sum(written.values()), list(written)[-1].parent
    smoke = " (smoke run)" if entry.is_smoke else ""
    print(f"{entry.label}{smoke}: {entry.ruling.heading}")
    for reason in (x for x in entry.ruling.reasons if x.is_shown and not entry.is_smoke):
        print(f"  {reason.label}: {reason.text}")
    print(f"  {counted(len(entry.runs), 'run')} in {parent}{'' if new else ', as before'}")
    others = [x for x in parent.glob("[0-9]*") if x.is_dir() and x not in written]
    if others and tree.organization:
        print(
            f"  Warning: that folder also holds {counted(len(others), 'other run')}, and the rules "
            "allow one result there. Move them away, or give another --systemname."
        )


def _describe(path: Path, hosts: Mapping[str, Mapping[str, Any]]) -> None:
    """The runs are over, so a description that disagrees with them stops nothing."""
    if not path.exists():
        description.draft(path, hosts)
        return
    try:
        differences = description.drift(path, hosts)
    except SeatrialError as error:
        differences = str(error)
    if differences:
        print(f"Warning: {differences}")

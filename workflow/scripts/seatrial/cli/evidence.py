"""`seatrial evidence`: write one archive about a node, for a support case."""

import difflib
from pathlib import Path

from seatrial.cli.main import parser_for
from seatrial.cli.verdict import judged
from seatrial.core.config.units import counted, format_bytes
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import Plan
from seatrial.report.archive.node_record import NodeRecord
from seatrial.report.archive.write import archive_files, archive_name, require_new, write_archive


def main(words: list[str]) -> None:
    parser = parser_for("evidence")
    add = parser.add_argument
    add("campaign", type=Path, metavar="RESULTS", help="results/<campaign>, or the campaign's file")
    add("node", metavar="NODE", help="one node's name")
    add(
        "-o",
        "--output",
        type=Path,
        default=Path(),
        metavar="FILE",
        help="a new .tar.gz or .zip file, or a folder; default: evidence-CAMPAIGN-NODE.tar.gz",
    )
    arguments = parser.parse_args(words)
    if not (path := arguments.output).is_dir():
        _require_usable(path)
    verdict = judged(arguments.campaign)
    node = _known_node(arguments.node, verdict.results.plan)
    name, record = archive_name(verdict, node), NodeRecord(verdict, node)
    path = path / f"{name}.tar.gz" if path.is_dir() else path
    write_archive(path, name, files := archive_files(record))
    print(
        f"Wrote {path}: {counted(len(record.findings), 'finding')} about {node}, in "
        f"{counted(len(files), 'file')} ({format_bytes(path.stat().st_size)}).\n"
        "Known kinds of secret are removed. A log can hold anything, so read the logs first."
    )


def _require_usable(path: Path) -> None:
    require_new(path)
    if not path.name.lower().endswith((".tar.gz", ".tgz", ".zip")):
        raise SeatrialError(f"--output: {path} is no folder, and does not end in .tar.gz or .zip.")
    if not path.parent.is_dir():
        raise SeatrialError(f"--output: there is no folder {path.parent}.")


def _known_node(given: str, plan: Plan) -> str:
    nodes = [*plan.fingerprints, *plan.excluded]
    if given in nodes:
        return given
    if len(alike := [x for x in nodes if x.lower() == given.strip().lower()]) == 1:
        return alike[0]
    nearest = difflib.get_close_matches(given[:100], nodes, n=3, cutoff=0)
    advice = " Name one node at a time." if set(given) & set("[, ") else ""
    raise SeatrialError(
        f"The campaign has no node '{given}'. The nearest names are: {', '.join(nearest)}.{advice}"
    )

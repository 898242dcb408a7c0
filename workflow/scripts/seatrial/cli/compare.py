"""`seatrial compare`: what changed between two campaigns."""

import argparse
from pathlib import Path

from seatrial.analysis import compare as comparing
from seatrial.analysis.campaign import CampaignResults, load_results
from seatrial.cli import tables
from seatrial.cli.main import parser_for
from seatrial.core.config.hosts import fold
from seatrial.core.config.quantities import share
from seatrial.core.config.units import format_quantity
from seatrial.core.errors import SeatrialError
from seatrial.report.compare_json import compare_json

_MOST_MOVES = 200


def add_least_effect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--least-effect",
        default="5%",
        metavar="SHARE",
        help="the smallest change that counts; default: 5%%",
    )


def least_effect(arguments: argparse.Namespace) -> float:
    try:
        return share(arguments.least_effect)
    except ValueError as error:
        raise SeatrialError(f"--least-effect: {error}.") from None


def main(words: list[str]) -> int:
    parser = parser_for("compare")
    parser.add_argument("old", type=Path, metavar="OLD", help="results/<campaign>")
    parser.add_argument("new", type=Path, metavar="NEW")
    add_least_effect(parser)
    parser.add_argument("--json", action="store_true", help="print every change as JSON")
    arguments = parser.parse_args(words)
    least = least_effect(arguments)
    old, new = (load_results(x, with_errors=True).intact() for x in (arguments.old, arguments.new))
    found = comparing.compare(old, new, least)
    if arguments.json:
        print(compare_json(old, new, found, least), end="")
    else:
        _show(found, new)
    return int(found.has_regressed)


def _show(found: comparing.Comparison, results: CampaignResults) -> None:
    new = results.folder
    if moves := found.shown:
        headings = ("", "case", "metric", "where", "old", "new", "change", "")
        tables.show(headings, map(_row, moves[:_MOST_MOVES]))
    for family, nodes in found.lost.items():
        print(f"Lost: {new} lacks results of {family}" + (f" on {fold(nodes)}" if nodes else ""))
    if found.left_out:
        print(f"Not compared, as {new} leaves them out: {fold(found.left_out)}")
    if found.unmatched:
        print(f"Not compared, as {new} has other settings: {', '.join(sorted(found.unmatched))}")
    for (what, was, now_is), names in found.inventory.items():
        print(f"Inventory of {fold(names)}: {what} was {was}, and is {now_is}")
    worse, better, odd = found.counts
    print(
        f"{'Regression' if found.has_regressed else 'No regression'}: of {found.compared:,} "
        f"{'smoke ' if results.plan.scale == 'smoke' else ''}measurements, {worse:,} are worse and "
        f"{better:,} better beyond their noise."
        + (f" {odd:,} more may be worse, but no other measurement confirms that." if odd else "")
        + (f" The worst {_MOST_MOVES} rows are shown." if moves[_MOST_MOVES:] else "")
    )


def _row(move: comparing.Move) -> list[str]:
    series, locations, (old, new) = move.series, move.locations, move.typical
    where = locations[0].label
    if locations[1:]:
        where = f"{len(locations):,} parts of {fold(move.nodes)}"
    values = (format_quantity(x, series.unit) for x in (old, new))
    way, change = "worse" if move.gain < 0 else "better", f"{new / old - 1:+.1%}" if old else ""
    way += "" if move.is_confirmed else "?"
    return [way, series.family, series.name, where, *values, change, move.means]

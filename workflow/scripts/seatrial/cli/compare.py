"""`seatrial compare`: what changed between two campaigns."""

from pathlib import Path

from seatrial.analysis import compare as comparing
from seatrial.analysis.campaign import load_results
from seatrial.cli import tables
from seatrial.cli.main import parser_for
from seatrial.core.config.hosts import fold
from seatrial.core.config.quantities import share
from seatrial.core.config.units import format_quantity
from seatrial.core.errors import SeatrialError

_MOST_MOVES = 200


def main(words: list[str]) -> int:
    parser = parser_for("compare")
    parser.add_argument("old", type=Path, metavar="OLD", help="results/<campaign>")
    parser.add_argument("new", type=Path, metavar="NEW")
    parser.add_argument("--least-effect", default="5%", metavar="SHARE", help="default: 5%%")
    arguments = parser.parse_args(words)
    old, new = arguments.old, arguments.new
    try:
        least = share(arguments.least_effect)
    except ValueError as error:
        raise SeatrialError(f"--least-effect: {error}.") from None
    before, after = (load_results(x, with_errors=True).intact() for x in (old, new))
    found = comparing.compare(before, after, least)
    found.moves = [move for move in found.moves if move.is_confirmed or move.gain < 0]
    if found.moves:
        headings = ("", "case", "metric", "where", "old", "new", "change", "")
        tables.show(headings, map(_row, found.moves[:_MOST_MOVES]))
    for family, nodes in found.lost.items():
        print(f"Lost: {new} lacks results of {family}" + (f" on {fold(nodes)}" if nodes else ""))
    if found.left_out:
        print(f"Not compared, as {new} leaves them out: {fold(found.left_out)}")
    if found.unmatched:
        print(f"Not compared, as {new} has other settings: {', '.join(sorted(found.unmatched))}")
    for (what, was, now_is), names in found.inventory.items():
        print(f"Inventory of {fold(names)}: {what} was {was}, and is {now_is}")
    worse, better = (
        sum(len(x.indexes) for x in found.moves if x.is_confirmed and sign * x.gain > 0)
        for sign in (-1, 1)
    )
    odd = sum(len(x.indexes) for x in found.moves if not x.is_confirmed and x.gain < 0)
    print(
        f"{'Regression' if found.has_regressed else 'No regression'}: of {found.compared:,} "
        f"{'smoke ' if after.plan.scale == 'smoke' else ''}measurements, {worse:,} are worse and "
        f"{better:,} better beyond their noise."
        + (f" {odd:,} more may be worse, but no other measurement confirms that." if odd else "")
        + (f" The worst {_MOST_MOVES} rows are shown." if found.moves[_MOST_MOVES:] else "")
    )
    return int(found.has_regressed)


def _row(move: comparing.Move) -> list[str]:
    series, locations = move.series, move.locations
    nodes = {node for x in locations for node in ([x.node] if x.node else x.spec.nodes)}
    where = f"{len(locations):,} parts of {fold(nodes)}" if locations[1:] else locations[0].label
    pairs = zip(move.old_values, (series.column[index] for index in move.indexes), strict=True)
    by_change = sorted(pairs, key=lambda pair: pair[1] / (pair[0] or 1))
    old, new = by_change[len(by_change) // 2]  # of the part with the median change
    values = (format_quantity(x, series.unit) for x in (old, new))
    way, change = "worse" if move.gain < 0 else "better", f"{new / old - 1:+.1%}" if old else ""
    way += "" if move.is_confirmed else "?"
    return [way, series.family, series.name, where, *values, change, move.means]

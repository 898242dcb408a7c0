"""`seatrial compare`: what changed between two campaigns."""

import argparse
from pathlib import Path

from seatrial.analysis import compare as comparing
from seatrial.analysis.campaign import CampaignResults, CaseRecord, load_results
from seatrial.analysis.case_settings import Difference
from seatrial.cli import tables
from seatrial.cli.main import parser_for
from seatrial.core.config.hosts import fold
from seatrial.core.config.quantities import share
from seatrial.core.config.units import counted, format_quantity
from seatrial.core.errors import SeatrialError
from seatrial.core.groups import grouped
from seatrial.report.compare_json import compare_json

_MOST_MOVES, _MOST_PAIRS, _MOST_SETTINGS = 200, 8, 3
_DEMAND = ("accelerator", "accelerators", "train.computation_time", "reader.batch_size")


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
    _show_pairs(found)
    aside = found.aside or comparing.Comparison()
    if moves := [*found.shown, *aside.shown]:
        headings = ("", "case", "metric", "where", "old", "new", "change", "")
        tables.show(headings, map(_row, moves[:_MOST_MOVES]))
    for family, nodes in (found.lost | aside.lost).items():
        where = f" on {fold(nodes)}" if nodes else ""
        print(f"Lost: {new} lacks results of {results.plan.shown(family)}{where}")
    if found.left_out:
        print(f"Not compared, as {new} leaves them out: {fold(found.left_out)}")
    if names := [found.labels.get(x, x) for x in sorted(found.unmatched)]:
        print(f"Not compared, as {new} has other settings: {', '.join(names)}")
    for line in found.explained:
        print(f"  {line}")
    for (what, was, now_is), hosts in found.inventory.items():
        print(f"Inventory of {fold(hosts)}: {what} was {was}, and is {now_is}")
    worse, better, odd = found.counts
    print(
        f"{'Regression' if found.has_regressed else 'No regression'}: of {found.compared:,} "
        f"{'smoke ' if results.plan.scale == 'smoke' else ''}measurements, {worse:,} are worse and "
        f"{better:,} better beyond their noise."
        + (f" {odd:,} more may be worse, but no other measurement confirms that." if odd else "")
        + (f" The worst {_MOST_MOVES} rows are shown." if moves[_MOST_MOVES:] else "")
        + _differing(found.changed)
        + (_set_aside(aside) if found.aside else "")
    )


def _set_aside(aside: comparing.Comparison) -> str:
    worse, better, _ = aside.counts
    text = f" Where a setting differs, {worse:,} of {aside.compared:,} more are worse"
    text += f" and {better:,} better"
    if aside.lost:
        text += f", and {counted(len(aside.lost), 'case has', 'cases have')} no result"
    return f"{text}. Only the cases with equal settings decide the exit code."


def _show_pairs(found: comparing.Comparison) -> None:
    for text, alike in grouped(found.matches, lambda x: _in_words(x.differences)).items():
        print(text)
        names = dict.fromkeys((_name(x.old.case), _name(x.new.case)) for x in alike)
        for was, now in list(names)[:_MOST_PAIRS]:
            print(f"  {now}" if was == now else f"  {was} beside {now}")
        if len(names) > _MOST_PAIRS:
            print(f"  and {len(names) - _MOST_PAIRS:,} more, which --json lists")
    if any(x.key in _DEMAND for x in found.changed):
        print("Their accelerators ask for different read rates, so judge the storage by AU.")


def _name(case: CaseRecord) -> str:
    return case.label if case.variant else case.spec.family


def _in_words(differences: list[Difference]) -> str:
    changed, following = ([str(x) for x in differences if x.follows == y] for y in (False, True))
    if not changed:
        return f"The work is the same, but {'; '.join(following) or 'its name is not'}."
    text = f"{counted(len(changed), 'setting differs', 'settings differ')}: {'; '.join(changed)}."
    return text + (f" With that, {'; '.join(following)}." if following else "")


def _differing(changed: list[Difference]) -> str:
    """For the last line, which may be all that a script passes on."""
    if changed[_MOST_SETTINGS:]:
        return f" The campaigns differ in {', '.join(dict.fromkeys(x.key for x in changed))}."
    return f" The campaigns differ: {'; '.join(map(str, changed))}." if changed else ""


def _row(move: comparing.Move) -> list[str]:
    series, locations, (old, new) = move.series, move.locations, move.typical
    where = locations[0].label
    if locations[1:]:
        where = f"{len(locations):,} parts of {fold(move.nodes)}"
    values = (format_quantity(x, series.unit) for x in (old, new))
    way, change = "worse" if move.gain < 0 else "better", f"{new / old - 1:+.1%}" if old else ""
    way += "" if move.is_confirmed else "?"
    return [way, series.family_label, series.name, where, *values, change, move.means]

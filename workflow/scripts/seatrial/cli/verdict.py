"""`seatrial report`, `verdict`, `clear` and `compare`: what stored results say."""

from dataclasses import replace
from pathlib import Path

from seatrial.analysis import compare as comparing
from seatrial.analysis.campaign import load_results
from seatrial.analysis.verdict import judge
from seatrial.campaign.file import load_campaign
from seatrial.cli import tables
from seatrial.cli.workflow import campaign_file, results_folder
from seatrial.core.acceptance import Acceptance, share
from seatrial.core.attempts import append_attempt
from seatrial.core.errors import SeatrialError
from seatrial.core.hosts import fold
from seatrial.core.plan import REPORT
from seatrial.core.result import now
from seatrial.core.units import format_quantity
from seatrial.report.plain import for_terminal

_CODES = {"accept": 0, "reject": 1, "incomplete": 2}
_MOST_MOVES = 200


def report(folder: Path) -> None:
    from seatrial.report.write import write_report  # matplotlib takes a while to load.

    write_report(judge(load_results(folder)))
    print(folder / REPORT)


def verdict(given: Path | None) -> int:
    """Of a campaign file, by the criteria that it has now."""
    if given and not given.exists():
        raise SeatrialError(f"There is no {given}.")
    results, is_stale = load_results(results_folder(given)), False
    if not (given and given.is_dir()):
        campaign = load_campaign([campaign_file(given)], {})
        is_stale = campaign.asked != results.plan.asked
        acceptance = Acceptance.of(campaign.accept, campaign.outliers)
        results = replace(results, plan=results.plan.model_copy(update={"acceptance": acceptance}))
    found = replace(judge(results), is_stale=is_stale)
    print(for_terminal(found))
    return _CODES[found.word]


def clear(folder: Path, name: str, reason: str) -> None:
    """Only what is on the record now. A later wrong result rejects again."""
    if not reason.strip("… "):
        raise SeatrialError("Say why it no longer counts, as in --reason 'GPU replaced'.")
    wrong = [
        (case.spec.folder, attempt)
        for case in load_results(folder).cases
        for attempt in case.defects
        if attempt.defect and attempt.defect.kind == "wrong result" and not attempt.cleared
        if name in (case.spec.folder, case.spec.case) or (name,) == attempt.defect.nodes
    ]
    if not wrong:
        raise SeatrialError(f"No case or node '{name}' has a wrong result that is not cleared.")
    for case, attempt in wrong:
        cleared = f"{reason.strip()} ({now():%Y-%m-%d %H:%M} UTC)"
        append_attempt(folder / case, attempt.model_copy(update={"cleared": cleared}))
        print(f"Cleared: {case}: {attempt.cause}")
    report(folder)


def compare(old: Path, new: Path, least_effect: str) -> int:
    try:
        least = share(least_effect)
    except ValueError as error:
        raise SeatrialError(f"--least-effect: {error}.") from None
    before, after = (load_results(x, with_errors=True).intact() for x in (old, new))
    found = comparing.compare(before, after, least)
    if found.moves:
        headings = ("", "case", "metric", "where", "old", "new", "change", "")
        tables.show(headings, map(_row, found.moves[:_MOST_MOVES]))
    for family, nodes in found.lost.items():
        print(f"Lost: {new} lacks figures of {family}" + f" on {fold(nodes)}" * bool(nodes))
    if found.left_out:
        print(f"Not compared, as {new} leaves them out: {fold(found.left_out)}")
    if found.unmatched:
        print(f"Not compared, as {new} asks for other work: {', '.join(sorted(found.unmatched))}")
    for (what, was, now_is), names in found.inventory.items():
        print(f"Inventory of {fold(names)}: {what} was {was}, and is {now_is}")
    worse, better = (
        sum(len(move.places) for move in found.moves if sign * move.gain > 0) for sign in (-1, 1)
    )
    print(
        f"{'Regression' if found.has_regressed else 'No regression'}: of {found.compared:,} "
        f"{'smoke ' * (after.plan.scale == 'smoke')}figures, {worse:,} are worse and {better:,} "
        "better beyond their noise."
        + f" The worst {_MOST_MOVES} rows are shown."
        * bool(found.moves[_MOST_MOVES:])
    )
    return int(found.has_regressed)


def _row(move: comparing.Move) -> list[str]:
    figure, places = move.figure, move.places
    nodes = {node for x in places for node in ([x.node] if x.node else x.spec.nodes)}
    where = places[0].label if len(places) == 1 else f"{len(places):,} parts of {fold(nodes)}"
    values = (format_quantity(x, figure.unit) for x in (move.old, move.new))
    way, change = "worse" if move.gain < 0 else "better", f"{figure.sign * move.gain:+.1%}"
    return [way, figure.family, figure.name, where, *values, change, move.means]

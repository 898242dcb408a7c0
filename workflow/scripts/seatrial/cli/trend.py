"""`seatrial trend`: many campaigns over time, and the nodes that drift."""

import sys
from pathlib import Path

from seatrial.analysis.trend.campaigns import campaign_folders, load_campaigns
from seatrial.analysis.trend.drift import Trend, trend_of
from seatrial.cli import tables
from seatrial.cli.compare import add_least_effect, least_effect
from seatrial.cli.main import parser_for
from seatrial.cli.strict import NO_VERDICT
from seatrial.core.config.hosts import fold
from seatrial.report.plain import printable
from seatrial.report.trend import wording
from seatrial.report.trend.as_json import trend_json
from seatrial.report.trend.page import require_writable, write_page

_CODES: dict[wording.Outcome, int] = {"steady": 0, "declined": 1, "unconfirmed": 2, "too few": 2}
_MOST_ROWS = 40


def main(words: list[str]) -> int:
    parser = parser_for("trend")
    parser.epilog = "Exits with 0 if all is steady, 2 if it is too early to tell, 3 on an error."
    parser.add_argument(
        "folders", type=Path, nargs="+", metavar="FOLDER", help="results, or results/<campaign>"
    )
    parser.add_argument(
        "--output", type=Path, default="trend.html", metavar="FILE", help="default: trend.html"
    )
    add_least_effect(parser)
    parser.add_argument("--json", action="store_true", help="print the trend as JSON")
    try:
        arguments = parser.parse_args(words)
    except SystemExit as ending:  # argparse's 2 would read as "too early to tell".
        return NO_VERDICT if ending.code else 0
    least, folders = least_effect(arguments), campaign_folders(arguments.folders)
    require_writable(arguments.output)  # before the long wait

    def announce(folder: Path) -> None:
        if sys.stderr.isatty():
            number = folders.index(folder) + 1
            print(f"Reading campaign {number} of {len(folders)}", end="\r", file=sys.stderr)

    trend = trend_of(load_campaigns(folders, announce), least)
    write_page(trend, arguments.output)
    if sys.stderr.isatty():
        print(file=sys.stderr)
    if arguments.json:
        print(trend_json(trend, arguments.output), end="")
    else:
        _show(trend, arguments.output)
    return _CODES[wording.outcome(trend)]


def _show(trend: Trend, page: Path) -> None:
    print(wording.headline(trend))
    for title, findings in wording.tables(trend):
        nodes = {x.worst.node for x in findings} if findings is trend.drifts else None
        print("\n" + printable(f"{title}: {fold(nodes)}" if nodes else f"{title}:"))
        rows = ([*map(printable, wording.row(trend, x))] for x in findings[:_MOST_ROWS])
        tables.show(("where", "parts", "metric", "change", "when"), rows)
        if more := len(findings[_MOST_ROWS:]):
            print(f"The page and --json have {more:,} more.")
    print()
    for note in wording.notes(trend):
        print(printable(f"Note: {note}"))
    print(f"The plots are in {page}")

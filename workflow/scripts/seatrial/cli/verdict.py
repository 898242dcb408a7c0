"""`seatrial verdict`: judge stored results. A campaign file brings the criteria that it has now."""

from dataclasses import replace
from pathlib import Path

from seatrial.analysis.campaign import load_results
from seatrial.analysis.verdict import Verdict, judge
from seatrial.campaign.file import load_campaign
from seatrial.cli.locate import campaign_file, results_folder
from seatrial.cli.main import parser_for
from seatrial.cli.strict import VERDICT_CODES
from seatrial.core.errors import SeatrialError
from seatrial.report.plain import for_terminal
from seatrial.report.summary import summarize
from seatrial.report.verdict_json import verdict_json


def main(words: list[str]) -> int:
    parser = parser_for("verdict")
    parser.add_argument("campaign", type=Path, nargs="?", help="its file, or results/<campaign>")
    parser.add_argument("--json", action="store_true", help="print what verdict.json holds")
    arguments = parser.parse_args(words)
    verdict = judged(arguments.campaign)
    if arguments.json:
        print(verdict_json(verdict, summarize(verdict)), end="")
    else:
        print(for_terminal(verdict))
    return VERDICT_CODES[verdict.decision]


def judged(given: Path | None) -> Verdict:
    """Of a results folder or a campaign file, or else of the default campaign."""
    if given and not given.exists():
        raise SeatrialError(f"There is no {given}.")
    results, is_stale = load_results(results_folder(given)), False
    if not (given and given.is_dir()):
        campaign = load_campaign([campaign_file(given)], {})
        is_stale = campaign.asked != results.plan.asked
        acceptance = campaign.acceptance()
        results = replace(results, plan=results.plan.model_copy(update={"acceptance": acceptance}))
    return replace(judge(results), is_stale=is_stale)

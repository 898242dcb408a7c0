"""`seatrial clear`: clear recorded faults, once their cause is gone. A later one counts again."""

from pathlib import Path

from seatrial.analysis.campaign import load_results
from seatrial.analysis.verdict import judge
from seatrial.cli import decisions
from seatrial.cli.locate import results_folder
from seatrial.cli.main import parser_for
from seatrial.cli.report import report
from seatrial.core.errors import SeatrialError


def main(words: list[str]) -> None:
    parser = parser_for("clear")
    parser.add_argument("folder", type=Path, metavar="DIR", help="results/<campaign>, or its file")
    parser.add_argument("name", metavar="WHAT", help="a case, nodes, or a finding's id")
    decisions.add_reason(parser, "what was repaired")
    arguments = parser.parse_args(words)
    reason, folder = (
        decisions.reason_of(arguments, "GPU replaced"),
        results_folder(arguments.folder),
    )
    verdict = judge(load_results(folder))
    standing = [*verdict.findings, *(finding for finding, _ in verdict.waived)]
    recorded = (finding for finding in standing if finding.found_by)
    if not (chosen := decisions.named(recorded, arguments.name)):
        raise SeatrialError(
            f"No case or node '{arguments.name}' has a recorded fault that is not cleared. Other "
            "findings end with `seatrial retest` or `seatrial waive`."
        )
    decisions.decide(verdict, chosen, entry="clear", reason=reason)
    for finding in chosen:
        print(f"Cleared: {verdict.results.plan.shown(finding.source)}: {finding.text}")
    report(folder)

"""`seatrial waive`: accept findings, or nodes that were not tested, with a reason."""

from pathlib import Path

from seatrial.analysis.campaign import load_results
from seatrial.analysis.findings import Finding
from seatrial.analysis.verdict import judge
from seatrial.cli import decisions
from seatrial.cli.locate import results_folder
from seatrial.cli.main import parser_for
from seatrial.core.config.hosts import fold
from seatrial.core.errors import SeatrialError
from seatrial.report.plain import for_terminal
from seatrial.report.write import write_report


def main(words: list[str]) -> None:
    parser = parser_for("waive")
    parser.add_argument("campaign", type=Path, help="its file, or results/<campaign>")
    parser.add_argument(
        "names",
        nargs="+",
        metavar="WHAT",
        help="a finding's id, nodes such as gpu[03,07], or a case",
    )
    decisions.add_reason(parser, "why it is accepted")
    arguments = parser.parse_args(words)
    reason = decisions.reason_of(arguments, "replaced next week, ticket 4711")
    verdict = judge(load_results(folder := results_folder(arguments.campaign)))
    untested = verdict.exempt.untested - verdict.exempt.waived_nodes.keys()
    findings, nodes = dict[str, Finding](), set[str]()
    for name in arguments.names:
        own, hosts = decisions.named(verdict.findings, name), decisions.hosts_in(name)
        if not (own or hosts & untested):
            raise SeatrialError(
                f"'{name}' names no finding and no untested node that is not waived already. "
                f"`seatrial verdict {folder}` lists the findings with their ids. If you have "
                "changed the criteria, run the campaign first."
            )
        own += _repeating(own, verdict.findings)
        findings |= {finding.id: finding for finding in own}
        nodes |= (hosts | {x.node for x in own if x.kind == "dead node"}) & untested
    if (
        nodes
        and nodes | verdict.exempt.waived_nodes.keys() >= verdict.results.plan.fingerprints.keys()
    ):
        raise SeatrialError(f"With {fold(nodes)} waived, no node would be left that was tested.")
    decisions.decide(
        verdict,
        findings.values(),
        entry="waive",
        reason=reason,
        nodes=sorted(nodes),
        gaps={node: sorted(verdict.exempt.gaps[node]) for node in sorted(nodes)},
    )
    write_report(verdict := judge(load_results(folder)))
    print(for_terminal(verdict))


def _repeating(named: list[Finding], every: list[Finding]) -> list[Finding]:
    """A measurement that misses a limit may trail its peers and the reference as well."""
    parts = {x.evidence: {x.part, *x.parts} for x in named if x.evidence}
    others = (finding for finding in every if finding.kind != "criterion")
    return [x for x in others if x.evidence in parts and parts[x.evidence].issuperset(x.parts)]

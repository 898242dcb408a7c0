"""`seatrial retest`: after a repair, measure again all that touches some nodes."""

import shlex
import sys
from pathlib import Path

from seatrial.analysis.campaign import load_results
from seatrial.analysis.verdict import judge
from seatrial.campaign.run import orphans
from seatrial.campaign.site import Site
from seatrial.cli import decisions, run
from seatrial.cli.locate import add_profile_argument, campaign_file, site_of
from seatrial.cli.main import parser_for
from seatrial.core.config.hosts import fold, parse_hosts
from seatrial.core.config.settings import nearest
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import require_plan


def main(words: list[str]) -> None:
    parser = parser_for("retest")
    parser.epilog = "Arguments after -- go to Snakemake."
    parser.add_argument("campaign", type=Path, help="its file, or results/<campaign>")
    parser.add_argument("nodes", nargs="+", metavar="NODES", help="such as gpu[03,07]")
    decisions.add_reason(parser, "what was repaired")
    add_profile_argument(parser)
    split = words.index("--") if "--" in words else len(words)
    arguments, more = parser.parse_args(words[:split]), words[split + 1 :]
    reason = decisions.reason_of(arguments, "GPU replaced")
    if {"-n", "--dry-run", "--dryrun", "--touch"} & set(more):
        raise SeatrialError("A retest goes on the campaign's record, so it cannot be a dry run.")
    path, site = _campaign(arguments.campaign, arguments.profile)
    nodes = _nodes(" ".join(arguments.nodes), site)
    site.check_partition()
    _require_usable(site, nodes)
    require_plan(site.folder)
    orphans.take_over(site.folder)  # A run that is going on would not see the retest.
    verdict = judge(results := load_results(site.folder))
    replaces = {
        case.spec.folder: case.result.provenance.started
        for case in results.cases
        if case.result and not case.prepares and not nodes.isdisjoint(case.spec.nodes)
    }
    standing = [*verdict.findings, *(finding for finding, _ in verdict.waived)]
    findings = [finding for finding in standing if not nodes.isdisjoint(finding.nodes)]
    decisions.decide(
        verdict, findings, entry="retest", reason=reason, nodes=sorted(nodes), replaces=replaces
    )
    print(
        f"Retesting {fold(nodes)}: {len(replaces):,} result(s) are measured again. If this is "
        f"interrupted, `seatrial run {shlex.quote(str(path))}` goes on.",
        file=sys.stderr,
        flush=True,
    )
    run.start(path, site, more)


def _campaign(given: Path, profile: str | None) -> tuple[Path, Site]:
    if not given.is_dir():
        return (path := campaign_file(given)), site_of(path, profile)
    file, *flags = require_plan(given).run_with or ("",)
    if Path(file).is_file():
        site = site_of(Path(file), profile or (flags[-1] if flags else None))
        if site.folder.resolve() == given.resolve():
            return Path(file), site
    raise SeatrialError(f"Name the campaign file of {given}, from the folder in which it ran.")


def _nodes(text: str, site: Site) -> set[str]:
    try:
        nodes = set(parse_hosts(text))
    except ValueError as error:
        raise SeatrialError(f"{error}.") from None
    if excluded := nodes.intersection(site.excluded):
        raise SeatrialError(f"Take {fold(excluded)} out of cluster.exclude first.")
    if not nodes or (unknown := sorted(nodes.difference(site.nodes))):
        name = unknown[0] if nodes else ""
        raise SeatrialError(
            f"The campaign has no node '{name}'; the nearest is {nearest(name, site.nodes)}."
        )
    return nodes


def _require_usable(site: Site, nodes: set[str]) -> None:
    """SLURM starts no job on a drained node, even in a reservation."""
    if site.transport != "slurm":
        return
    if not (faults := {x: fault for x in sorted(nodes) if (fault := site.slurm_nodes[x].fault)}):
        return
    resume = ["scontrol", "update", f"NodeName={fold(faults)}", "State=RESUME"]
    reserve = ["scontrol", "create", "reservation", "ReservationName=retest", "StartTime=now"]
    reserve += ["Duration=1-0", "Flags=MAINT,IGNORE_JOBS", f"Nodes={fold(site.nodes)}"]
    raise SeatrialError(
        f"{' '.join(list(faults.values())[:3])} No job can start there, so nothing was changed. "
        f"Have an administrator run\n  {shlex.join(resume)}\n"
        "and then retest again. To keep other users' jobs off until the verdict is in, first "
        "reserve the campaign's nodes, and set cluster.slurm.reservation to retest:\n"
        f"  {shlex.join(reserve)} Users=$USER"
    )

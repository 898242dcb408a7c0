"""`seatrial retest`: after a repair, measure again all that touches some nodes."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from seatrial.analysis.campaign import load_results
from seatrial.analysis.verdict import judge
from seatrial.campaign.run import orphans
from seatrial.campaign.run.preflight import preflight
from seatrial.campaign.site import Site
from seatrial.cli import decisions, run
from seatrial.cli.locate import add_profile_argument, campaign_file, site_of
from seatrial.cli.main import parser_for
from seatrial.cli.strict import errors_apart_from_verdicts
from seatrial.core.burn_in import SUITE as BURN_IN
from seatrial.core.config.hosts import fold, fold_for_slurm, parse_hosts
from seatrial.core.config.settings import nearest
from seatrial.core.config.units import counted
from seatrial.core.confirmation import CONFIRM
from seatrial.core.document import DamagedFileError
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import RESULT, require_plan
from seatrial.core.result import Result


def main(words: list[str]) -> None:
    with errors_apart_from_verdicts(words):
        _retest(words)


def _retest(words: list[str]) -> None:
    parser = parser_for("retest")
    parser.add_argument("campaign", type=Path, help="its file, or results/<campaign>")
    parser.add_argument("nodes", nargs="+", metavar="NODES", help="such as gpu[03,07]")
    decisions.add_reason(parser, "what was repaired")
    add_profile_argument(parser)
    run.add_run_arguments(parser)
    split = words.index("--") if "--" in words else len(words)
    arguments, more = parser.parse_args(words[:split]), words[split + 1 :]
    reason = decisions.reason_of(arguments, "GPU replaced")
    if more:
        # Snakemake is slow to import.
        from seatrial.campaign.run.adapter.options import runs_jobs

        if not runs_jobs(more):
            raise SeatrialError(
                "A retest goes on the campaign's record, so it cannot be a dry run."
            )
    path, site = _campaign(arguments.campaign, arguments.profile)
    nodes = _nodes(" ".join(arguments.nodes), site)
    site.check_slurm()
    require_plan(site.folder)
    orphans.take_over(site.folder)  # A run that is going on would not see the retest.
    stored = dict(_stored_results(site.folder, nodes))
    # A segment stands for its other nodes, which the new segments do not need.
    planned = {case.spec.folder for case in site.cases({}) if not case.by_node}
    involved = {x for name in stored.keys() & planned for x in stored[name].spec.nodes}
    _require_usable(site, nodes, involved.intersection(site.nodes) - nodes)
    replaces = {name: result.provenance.started for name, result in stored.items()}
    verdict = judge(load_results(site.folder))
    standing = [*verdict.findings, *(finding for finding, _ in verdict.waived)]
    findings = [finding for finding in standing if not nodes.isdisjoint(finding.nodes)]
    decisions.decide(
        verdict, findings, entry="retest", reason=reason, nodes=sorted(nodes), replaces=replaces
    )
    replaced = counted(len(replaces.keys() & planned), "result is", "results are")
    anew = ", and the burn-in starts anew there" if getattr(site.campaign, BURN_IN) else ""
    print(
        f"Retesting {fold(nodes)}: {replaced} replaced"
        f"{anew}. If this is interrupted, `seatrial run {shlex.quote(str(path))}` goes on.",
        file=sys.stderr,
        flush=True,
    )
    run.start(path, site, more, arguments)


def _campaign(given: Path, profile: str | None) -> tuple[Path, Site]:
    if not given.is_dir():
        return (path := campaign_file(given)), site_of(path, profile)
    if (plan := require_plan(given)).is_partial:
        raise SeatrialError(
            f"{given} is of a run with --only. Retest the campaign that it came from."
        )
    file, *flags = plan.run_with or ("",)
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


def _stored_results(folder: Path, nodes: set[str]) -> Iterator[tuple[str, Result]]:
    """Even those that the stored plan lacks, as a node's do while it is excluded."""
    for path in sorted(folder.glob(f"*/*/{RESULT}")):
        with suppress(DamagedFileError):
            if path.parts[-3] != CONFIRM and nodes.intersection(
                (x := Result.load(path)).spec.nodes
            ):
                yield x.spec.folder, x.model_copy(update={"measurements": (), "details": {}})


def _require_usable(site: Site, nodes: set[str], others: set[str]) -> None:
    """Results are set aside only if their cases can run. `others` share such a case."""
    faults = {}
    if site.submits:
        faults = {node: site.slurm_nodes[node].fault for node in site.nodes}
    elif site.transport != "local":
        faults = preflight(site, (), None).unfit
    if own := {node: faults[node] for node in sorted(nodes) if faults.get(node)}:
        _refuse(site, own)
    if shared := {node: faults[node] for node in sorted(others) if faults.get(node)}:
        raise SeatrialError(
            f"{' '.join(list(shared.values())[:3])} Cases of {fold(nodes)} also need "
            f"{fold(shared)}, so nothing was changed. Retest them together once all can run, or "
            f"add {fold(shared)} to cluster.exclude."
        )


def _refuse(site: Site, faults: dict[str, str]) -> NoReturn:
    """SLURM starts no job on a drained node, even in a reservation."""
    cause = " ".join(list(faults.values())[:3])
    if not site.submits:
        raise SeatrialError(f"{cause} Nothing was changed.")
    resume = ["scontrol", "update", f"NodeName={fold_for_slurm(faults)}", "State=RESUME"]
    reserve = ["scontrol", "create", "reservation", "ReservationName=retest", "StartTime=now"]
    reserve += ["Duration=1-0", "Flags=MAINT,IGNORE_JOBS", f"Nodes={fold_for_slurm(site.nodes)}"]
    raise SeatrialError(
        f"{cause} No job can start there, so nothing was changed. "
        f"Have an administrator run\n  {shlex.join(resume)}\n"
        "and then retest again. To keep other users' jobs off until the verdict is in, first "
        "reserve the campaign's nodes, and set cluster.slurm.reservation to retest:\n"
        f"  {shlex.join(reserve)} Users=$USER"
    )

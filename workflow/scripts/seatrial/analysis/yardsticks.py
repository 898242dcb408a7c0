"""Criteria that name no figure: against the reference, the fleet, or an earlier campaign."""

from dataclasses import replace
from pathlib import Path

from seatrial.analysis import links
from seatrial.analysis.campaign import CampaignResults, load_results
from seatrial.analysis.compare import Move, compare
from seatrial.analysis.findings import Finding, remedy_for, with_readings
from seatrial.analysis.limits import Judgement
from seatrial.analysis.noise import as_loss
from seatrial.analysis.outliers import of_collectives, outliers
from seatrial.analysis.peers import Fleet
from seatrial.analysis.reference import Floors
from seatrial.analysis.screening import Rules
from seatrial.core.config.quantities import share
from seatrial.core.config.units import format_quantity
from seatrial.core.errors import SeatrialError


def reference(judgement: Judgement, floors: Floors) -> None:
    floors.apply(judgement, judgement.matched)
    for name, nodes in floors.unknown(judgement.matched).items():
        name = name.replace("{", "{{").replace("}", "}}")
        judgement.lacking[f"There are no reference figures for the {name} of {{}}."] = nodes
    if not (judgement.checked or judgement.lacking):
        judgement.unjudged = "There are no reference figures for anything that was measured."


def fleet(judgement: Judgement, results: CampaignResults, peers: Fleet) -> None:
    within = share(judgement.criterion.within or "")
    matched = {x: chosen for x, chosen in judgement.matched.items() if x.role == "result"}
    found = outliers(peers.peers(matched), Rules(as_loss(within), is_a_limit=True))
    cases = {x.locations[index].spec.folder for x in matched for index in matched[x][:1]}
    network = [x for x in links.of_network(results) if x.source in cases]
    for finding in (*found.findings, *network, *of_collectives(list(matched))):
        if not finding.is_confirmed:
            text = "{} trailed in one reading, which needs another."
            judgement.lacking.setdefault(text, set()).add(finding.node)
            judgement.in_doubt.append(finding)
        elif finding.loss > within:
            _miss(judgement, finding)
    judgement.checked = found.compared
    lone = {x.locations[i].node for each in found.alone for x, own in each.members for i in own}
    judgement.lacking["{}: too few nodes are of that type for a comparison."] = lone - found.nodes
    if families := sorted({each.first.family for each in found.alone}):
        judgement.notes.append(f"Too few peers for some of: {', '.join(families[:5])}.")
    if not (found.compared or lone):
        judgement.unjudged = "Nothing that it names was measured on three parts or more."
    _name_the_worst(judgement)


def earlier_campaign(judgement: Judgement, results: CampaignResults) -> None:
    criterion = judgement.criterion
    # It is named from the working folder, which holds results/<campaign>.
    folder = results.folder.absolute().parents[1] / Path(criterion.against or "").expanduser()
    try:
        old = load_results(folder, with_errors=True).intact()
        within = share(criterion.within or "")
        found = compare(old, results, within, only=judgement.matched)
    except SeatrialError as error:
        judgement.unjudged = str(error)
        return
    judgement.checked = found.compared
    worst: dict[tuple[str, str], Finding] = {}
    for move in (x for x in found.moves if x.gain < 0 and x.is_confirmed):  # The worst come first.
        for index, was in zip(move.indexes, move.old_values, strict=True):
            location = move.series.locations[index]
            if (key := (location.owner, location.spec.folder)) not in worst:
                worst[key] = _regression(move, index, was)
    for finding in worst.values():
        _miss(judgement, finding)
    if doubted := sum(len(x.indexes) for x in found.moves if x.gain < 0 and not x.is_confirmed):
        judgement.notes.append(f"{doubted:,} single reading(s) are worse, and nothing agrees.")
    if found.new:
        judgement.notes.append(f"{criterion.against} lacks: {', '.join(sorted(found.new)[:5])}.")
    if not found.compared:
        judgement.unjudged = f"{criterion.against} has none of these measurements."
    _name_the_worst(judgement)


def _regression(move: Move, index: int, was: float) -> Finding:
    series, evidence = move.series, move.series.evidence(index)
    location = series.locations[index]
    now, before = (format_quantity(x, series.unit) for x in (evidence.value, was))
    what = f"{location.part if location.owner else location.spec.case + ':'} {series.name}".strip()
    return Finding(
        "criterion",
        location.owner,
        with_readings(f"{what} is {now}, and was {before}", evidence),
        location.spec.folder,
        remedy_for(location.part) if location.owner else "check the set-up",
        location.part,
        evidence=evidence,
        loss=-move.gain,
        to_repeat=(location.spec.folder,),
    )


def _miss(judgement: Judgement, finding: Finding) -> None:
    about = f"{judgement.criterion} {finding.about}"
    judgement.findings.append(replace(finding, kind="criterion", about=about))
    judgement.missed += 1


def _name_the_worst(judgement: Judgement) -> None:
    if worst := max(judgement.findings, key=lambda finding: finding.loss, default=None):
        judgement.worst = f"{worst.node} {worst.text}".strip()

"""Criteria that name no figure: against the reference, the fleet, or an earlier campaign."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from seatrial.analysis import collective_search, links
from seatrial.analysis.burn_in.findings import against_the_fleet
from seatrial.analysis.campaign import CampaignResults, load_results
from seatrial.analysis.collectives import of_collectives
from seatrial.analysis.compare import Comparison, Move, compare
from seatrial.analysis.family import LEAST_PEERS
from seatrial.analysis.findings import Finding, remedy_for, with_readings
from seatrial.analysis.limits import Judgement
from seatrial.analysis.noise import as_loss
from seatrial.analysis.outliers import outliers
from seatrial.analysis.peers import Fleet, is_compared
from seatrial.analysis.reference import Floors
from seatrial.analysis.screening import Rules
from seatrial.analysis.series import Location, Matched, locations_of
from seatrial.core.config.quantities import share
from seatrial.core.config.units import format_beside, format_share
from seatrial.core.errors import SeatrialError

_MOST_WARNINGS = 3
_ROUNDING = 0.005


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
    found = outliers(peers.peers(matched), Rules(as_loss(within), is_a_limit=True), [within])
    cases = {x.locations[index].spec.folder for x in matched for index in matched[x][:1]}
    network = [x for x in links.of_network(results) if x.source in cases]
    searched = collective_search.judged_by(results, judgement.criterion, matched)
    network += [x for x in collective_search.findings(results, searched) if x.is_confirmed]
    burned = against_the_fleet(results, matched, within)
    for finding in (
        *burned.findings,
        *found.findings,
        *network,
        *of_collectives(list(matched), results),
    ):
        if finding.is_confirmed and finding.loss > within:
            _miss(judgement, finding)
        elif finding.remedy == "measure again":
            _await_reading(judgement, finding)
    judgement.checked = found.compared + burned.compared
    judgement.judged |= _locations(_with_peers(matched))
    for case, search in ((x.case, x.search) for x in searched):
        if (limit := search.conclusion.slow_below) is not None:
            judgement.checked += len(search.layout.nodes)
            judgement.judged.update(Location(case.spec, x, "") for x in search.layout.nodes)
            if not matched and 1 - limit > within + _ROUNDING:
                judgement.warnings.append(f"nccl-search sees no loss of less than {1 - limit:.0%}.")
    lone = _without_peers(matched, peers) | burned.lone
    judgement.lacking["{}: too few nodes are of that type for a comparison."] = lone
    if families := sorted({each.first.family for each in found.alone}):
        judgement.warnings.append(f"Too few peers to compare some of: {', '.join(families[:5])}.")
    blamed = {finding.node for finding in judgement.findings}
    judgement.lacking["{} gave a rate of zero."] = _without_a_rate(matched) - blamed
    if not (judgement.checked or lone or network or _links_were_judged(matched)):
        judgement.unjudged = "A comparison takes three parts, and nothing was measured on so many."
    _name_the_worst(judgement)


def _locations(matched: Matched) -> set[Location]:
    return set(locations_of(matched))


def _with_peers(matched: Matched) -> Matched:
    """A case of all nodes gives one value, which is compared with nothing."""
    return {
        series: chosen
        for series, chosen in matched.items()
        if is_compared(series) or (len(chosen) >= LEAST_PEERS and not series.is_a_count)
    }


def _links_were_judged(matched: Matched) -> bool:
    return any(x.benchmark == "links" and len(x.locations) >= LEAST_PEERS for x in matched)


def _without_peers(matched: Matched, fleet: Fleet) -> set[str]:
    """A node's GPUs may agree with each other, and all be slow."""
    own = (x for x in matched if is_compared(x) and x.locations[0].subject == "node")
    nodes = {x.node for x in {series.locations[i] for series in own for i in matched[series]}}
    counts = Counter(fleet.types[node] for node in nodes)
    return {node for node in nodes if counts[fleet.types[node]] < LEAST_PEERS}


def _without_a_rate(matched: Matched) -> set[str]:
    """If most nodes give zero, none of them trails its peers."""
    rates = (x for x in matched if x.sign > 0 and is_compared(x) and not x.values.all())
    return {x.locations[index].node for x in rates for index in matched[x] if not x.column[index]}


def _await_reading(judgement: Judgement, finding: Finding) -> None:
    text = "{} trailed in one reading, and a second reading is still due."
    judgement.lacking.setdefault(text, set()).update(finding.nodes)
    judgement.in_doubt.append(finding)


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
    located = _locations(judgement.matched) if found.compared else set()
    judgement.judged = {x for x in located if x.spec.folder not in found.uncompared}
    worst: dict[tuple[str, str], Finding] = {}
    for move in (x for x in found.moves if x.gain < 0):  # The confirmed come first, by their loss.
        for index, was in zip(move.indexes, move.old_values, strict=True):
            location = move.series.locations[index]
            if (key := (location.owner, location.spec.folder)) in worst or move.series.is_a_count:
                continue
            worst[key] = finding = _regression(move, index, was, within)
            if move.is_confirmed:
                _miss(judgement, finding)
            elif move.series.is_crowded(index):
                _await_reading(judgement, replace(finding, ends=location.spec.nodes))
            elif location.subject == "node" and finding.node and not move.series.is_repeated(index):
                _await_reading(judgement, finding)
            elif len(judgement.warnings) < _MOST_WARNINGS:
                judgement.warnings.append(f"{finding.sentence}. No other measurement confirms it.")
    _note_gaps(judgement, old, results, found)
    _name_the_worst(judgement)


def _note_gaps(
    judgement: Judgement, old: CampaignResults, new: CampaignResults, found: Comparison
) -> None:
    name = judgement.criterion.against
    families = {series.locations[0].spec.family_folder for series in judgement.matched}
    for family in sorted(families & found.lost.keys()):
        if nodes := found.lost[family]:
            judgement.lacking.setdefault("{} gave fewer measurements than before.", set()).update(
                nodes
            )
        else:
            judgement.unjudged = f"{new.plan.shown(family)} gave fewer measurements than before."
    benchmarks = {(case.spec.suite, case.spec.benchmark) for case in old.cases}
    for case in (new.by_folder[folder] for folder in sorted(found.uncompared)):
        if (case.spec.suite, case.spec.benchmark) not in benchmarks:
            continue
        if case.own_node:
            text = "The earlier campaign did not measure the devices of {} in the same way."
            judgement.lacking.setdefault(text, set()).add(case.own_node)
        else:
            shown = new.plan.shown(case.spec.folder)
            judgement.unjudged = f"{name} has no case with the settings of {shown}."
    judged = {location.spec.folder for location in judgement.judged}
    of_storage = (x for x in found.matches if x.new.is_storage and x.new.case.spec.folder in judged)
    if changed := list(dict.fromkeys(str(x) for match in of_storage for x in match.changed)):
        listed = "; ".join(changed[:_MOST_WARNINGS])
        judgement.warnings.append(f"Compared with {name}, although {listed}.")
    if not found.compared:
        judgement.unjudged = f"{name} has none of these measurements."
    elif found.new:
        listed = ", ".join(sorted(found.new)[:5])
        judgement.warnings.append(f"Not compared, as {name} lacks them: measurements of {listed}.")


def _regression(move: Move, index: int, was: float, within: float) -> Finding:
    series, evidence = move.series, move.series.evidence(index)
    location = series.locations[index]
    now, before = format_beside(evidence.value, was, series.unit)
    change = f" ({format_share(abs(evidence.value / was - 1), within)} worse)" if was else ""
    what = f"{location.part if location.owner else location.case_label + ':'} {series.name}".strip()
    return Finding(
        "criterion",
        location.owner,
        with_readings(f"{what} is {now}, and was {before}{change}", evidence, was),
        location.spec.folder,
        remedy_for(location.part) if location.owner else "check the set-up",
        location.part,
        evidence=evidence,
        loss=-move.gain,
        to_repeat=(location.spec.folder,),
        expected=was,
        expected_is="the earlier campaign",
    )


def _miss(judgement: Judgement, finding: Finding) -> None:
    about = f"{judgement.criterion.rule} {finding.about}"
    judgement.findings.append(replace(finding, kind="criterion", about=about))
    judgement.missed += 1


def _name_the_worst(judgement: Judgement) -> None:
    if worst := max(judgement.findings, key=lambda finding: finding.loss, default=None):
        judgement.worst = worst.sentence

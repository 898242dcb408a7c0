"""What nccl-search concluded, as findings. Its wrong sums are on the record of faults instead."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.findings import Finding
from seatrial.analysis.noise import as_share
from seatrial.analysis.screening import SERIOUS
from seatrial.analysis.series import Series, is_like
from seatrial.core.collective_search import DETAILS_KEY, Culprit, Search, Unsettled
from seatrial.core.config.acceptance import FLEET, Criterion
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted
from seatrial.core.errors import SeatrialError
from seatrial.core.health import Remedy
from seatrial.core.spec import Spec

BENCHMARK = "nccl-search"
OF_ONE_NODE = ("node", "adapter", "nvlink")
_VERBS = {"slow": "are slow", "hung": "hang", "failed": "fail", "wrong": "give wrong sums"}
_LONGEST_LIST = 120  # A finding's text is shown beside each of its nodes.


@dataclass(frozen=True)
class Searched:
    case: CaseRecord
    search: Search


def searches(results: CampaignResults) -> list[Searched]:
    found = []
    for case in results.measured("node", BENCHMARK):
        try:
            found.append(Searched(case, Search.model_validate(case.details.get(DETAILS_KEY))))
        except ValidationError:
            raise SeatrialError(
                f"The result of {case.spec.folder} holds no search that can be read. Delete it, "
                "and run the campaign again."
            ) from None
    return found


def listed(nodes: Collection[str]) -> str:
    names = fold(nodes)
    return names if len(names) <= _LONGEST_LIST else f"{len(nodes):,} nodes, such as {min(nodes)}"


def heading(culprit: Culprit) -> str:
    """Which all-reduces suffer, and how."""
    nodes, racks, rail = listed(culprit.nodes), culprit.racks, culprit.rail
    rack, on_rail = f"rack {racks[0]}" if racks else nodes, rail and f" on {rail}"
    sides = [f"rack {x}" for x in racks] if racks[1:] else [nodes, listed(culprit.others)]
    between = f"between {' and '.join(sides)}{on_rail}"
    where = {
        "node": f"with {nodes}",
        "adapter": f"through {rail or 'the adapters'} of {nodes}",
        "nvlink": f"over the NVLink of {nodes}",
        "rack": f"within {rack}",
        "rack-rail": f"within {rack}{on_rail}",
        "rail": f"on the rail {rail}",
        "uplink": f"over the uplink of {rack}{on_rail}",
        "between": f"over the uplink {between}" if racks[1:] else between,
    }
    return f"All-reduces {where[culprit.kind]} {_VERBS[culprit.symptom]}"


def is_in_the_way(culprit: Culprit, group: Collection[str]) -> bool:
    """Whether a collective among these nodes goes through the part."""
    inside = set(culprit.nodes).intersection(group)
    if culprit.kind == "uplink":
        return 0 < len(inside) < len(group)
    if culprit.kind == "between":
        return bool(inside) and not set(culprit.others).isdisjoint(group)
    return bool(inside)


def loss_of(culprit: Culprit) -> float:
    is_slow = culprit.symptom == "slow"
    return max(1 - culprit.share, 0) if is_slow and culprit.share is not None else 1


def judged_by(
    results: CampaignResults, criterion: Criterion, matched: Iterable[Series]
) -> list[Searched]:
    """A search gives no measurements. It counts by name, or with a benchmark across its nodes."""
    if criterion.against != FLEET or not (every := searches(results)):
        return []
    specs = (at.spec for series in matched if series.suite == "node" for at in series.locations)
    crossed = {spec.nodes[0] for spec in specs if spec.nodes[1:]}
    is_named = (criterion.benchmark or "").lower() in ("", "node", BENCHMARK)
    is_named = is_named and not (criterion.metric or criterion.where)

    def is_chosen(spec: Spec) -> bool:
        group = results.plan.groups.get(criterion.group.lower(), ()) if criterion.group else None
        is_in_group = group is None or spec.nodes[0] in group
        return is_named and is_in_group and is_like(spec.case, criterion.case)

    return [x for x in every if is_chosen(x.case.spec) or crossed.intersection(x.case.spec.nodes)]


def remarks(results: CampaignResults) -> list[str]:
    """As with outliers, a cluster that is too small for a comparison may still be accepted."""
    return [
        f"{BENCHMARK} could not judge the speed of {listed(each.case.spec.nodes)}: that takes "
        "three nodes whose all-reduces finish."
        for each in searches(results)
        if each.search.conclusion.slow_below is None
    ]


def findings(results: CampaignResults, only: Sequence[Searched] | None = None) -> Iterator[Finding]:
    failed = [x for x in results.cases if x.status == "failed" and x.spec.nodes[1:]]
    failed = [x for x in failed if x.subject == "node"]
    for searched in searches(results) if only is None else only:
        case, conclusion = searched.case, searched.search.conclusion
        for culprit in (x for x in conclusion.culprits if x.symptom != "wrong"):
            yield _of_culprit(case, culprit, failed)
        for number, doubt in enumerate(conclusion.unsettled):
            if doubt.symptom != "wrong":
                yield _of_doubt(case, doubt, number)
        for node in (x for x in conclusion.lost if x not in results.plan.dead):
            text = f"{node} was lost to the search. {case.details.get('lost', {}).get(node, '')}"
            yield Finding(
                "dead node", node, text.strip(), case.spec.folder, "reboot", is_serious=True
            )


def _of_culprit(case: CaseRecord, culprit: Culprit, failed: Sequence[CaseRecord]) -> Finding:
    text, loss = f"{heading(culprit)}. {culprit.evidence}", loss_of(culprit)
    suffered = (x.spec.folder for x in failed if is_in_the_way(culprit, x.spec.nodes))
    if culprit.symptom != "slow" and (names := list(suffered)):
        text += f" This explains {counted(len(names), 'failed case')}, such as {names[0]}."
    is_own = culprit.kind in OF_ONE_NODE
    return Finding(
        *("collective", culprit.nodes[0] if is_own else "", text, case.spec.folder),
        remedy=_remedy(culprit),
        part=_part(culprit),
        ends=() if is_own else (*culprit.nodes, *culprit.others),
        are_ends_sound=not is_own,
        is_confirmed=True,
        is_serious=loss >= as_share(SERIOUS),
        loss=loss,
        about=f"{culprit.kind} {culprit.symptom}",
    )


def _part(culprit: Culprit) -> str:
    """It also tells a retest which of the findings that name no node is still there."""
    if culprit.kind in OF_ONE_NODE:
        return "nvlink" if culprit.kind == "nvlink" else culprit.rail
    return " ".join(filter(None, [culprit.kind, *culprit.racks, culprit.rail]))


def _remedy(culprit: Culprit) -> Remedy:
    if culprit.kind == "nvlink":
        return "reset"
    return "reboot" if culprit.kind == "node" and culprit.symptom != "slow" else "check the cable"


def _of_doubt(case: CaseRecord, doubt: Unsettled, number: int) -> Finding:
    nodes = listed(doubt.nodes)
    text = f"The search could not judge {nodes}."
    if doubt.symptom:
        text = f"All-reduces among {nodes} {_VERBS[doubt.symptom]}, and no part is singled out."
    return Finding(
        *("collective", "", f"{text} {doubt.evidence}", case.spec.folder),
        remedy="measure again" if doubt.symptom else "check the set-up",
        part="unsettled",
        ends=doubt.nodes,
        is_serious=True,
        about=str(number),
    )

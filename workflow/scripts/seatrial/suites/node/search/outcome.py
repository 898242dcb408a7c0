"""A search in words and as a result: a line for each round, its wrong results and its warnings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from seatrial.core.collective_search import (
    DETAILS_KEY,
    Conclusion,
    Reading,
    Round,
    Search,
    Unsettled,
)
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted
from seatrial.core.faults import wrong_result
from seatrial.core.health import HealthWarning
from seatrial.core.result import Check, Outcome
from seatrial.suites.node.search.journal import Journal
from seatrial.suites.node.search.wiring import is_port

_OF_ONE_NODE = ("node", "adapter", "nvlink")


def line(number: int, finished: Round) -> str:
    readings = finished.readings
    rates = [x.rate for x in readings if x.rate is not None]
    words = [f"round {number}: {counted(len(readings), 'test')}"]
    if rates:
        words.append(" to ".join(dict.fromkeys(f"{x:.3g}" for x in (min(rates), max(rates)))))
        words[-1] += " GB/s"
    endings = Counter(x.ending for x in readings if x.ending != "done")
    return ", ".join([*words, *(f"{count:,} {ending}" for ending, count in endings.items())])


def not_yet_placed(nodes: Iterable[str]) -> HealthWarning:
    """For the record, in case the search never ends."""
    nodes = sorted(nodes)
    return wrong_result(nodes, f"An all-reduce among {fold(nodes)} gave a wrong sum.")


def common_failure(journal: Journal, conclusion: Conclusion) -> str:
    """The usual cause, if no group ever ran: that lies in the set-up, and not in a node."""
    readings = [reading for finished in journal.rounds for reading in finished.readings]
    groups = [reading for reading in readings if reading.test.nodes[1:]] or readings
    has_found = conclusion.culprits or any(x.ending == "wrong" for x in readings)
    if has_found or any(x.ending == "done" for x in groups):
        return ""
    return Counter(x.note for x in groups).most_common(1)[0][0]


def outcome_of(
    journal: Journal, conclusion: Conclusion, dead: Mapping[str, str], unfit: Mapping[str, str]
) -> Outcome:
    """Both give a cause by node: the dead gave no sign of life, and the unfit could not run."""
    readings = [reading for finished in journal.rounds for reading in finished.readings]
    untested = (
        Unsettled(symptom=None, nodes=(node,), evidence=cause) for node, cause in unfit.items()
    )
    lost = tuple(node for node in dict.fromkeys([*conclusion.lost, *dead]) if node not in unfit)
    more = {"lost": lost, "unsettled": (*conclusion.unsettled, *untested)}
    search = Search(
        layout=journal.layout, rounds=journal.rounds, conclusion=conclusion.model_copy(update=more)
    )
    health = (*_wrong_results(conclusion, readings), *_over_tcp(journal))
    evidence = f"every element on every rank after every call, in {counted(len(readings), 'test')}"
    is_right = not any(reading.ending == "wrong" for reading in readings)
    return Outcome(
        checks=(Check(name="the allreduce is right", evidence=evidence),) if is_right else (),
        details={
            DETAILS_KEY: search.model_dump(mode="json"),
            "lost": dict(dead),
            "transports": {way: fold(nodes) for way, nodes in journal.transports.items()},
        },
    ).with_health(health)


def _wrong_results(conclusion: Conclusion, readings: list[Reading]) -> Iterator[HealthWarning]:
    """A wrong sum needs no second reading, so each is on the record in one of these."""
    covered: set[str] = set()
    for culprit in (x for x in conclusion.culprits if x.symptom == "wrong"):
        covered.update(nodes := (*culprit.nodes, *culprit.others))
        part = {"adapter": culprit.rail, "nvlink": "nvlink"}.get(culprit.kind, "")
        for own in ([x] for x in nodes) if culprit.kind in _OF_ONE_NODE else [[*nodes]]:
            text = f"All-reduces with {fold(own)} give wrong sums. {culprit.evidence}"
            yield wrong_result(own, text, part)
    for doubt in (x for x in conclusion.unsettled if x.symptom == "wrong"):
        covered.update(doubt.nodes)
        yield wrong_result(doubt.nodes, doubt.evidence)
    wrong = (x.test.nodes for x in readings if x.ending == "wrong")
    if others := {node for nodes in wrong if covered.isdisjoint(nodes) for node in nodes}:
        yield not_yet_placed(others)


def _over_tcp(journal: Journal) -> Iterator[HealthWarning]:
    rails = journal.layout.rails
    if (nodes := journal.transports.get("NET/Socket")) and rails and all(map(is_port, rails)):
        text = f"The GPUs of {fold(nodes)} talked over TCP, though there are active RDMA adapters."
        yield HealthWarning(node="", text=text, remedy="check the set-up")

"""The links case: find the rails, run a step on each, and join their results."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from seatrial.core.benchmark import Benchmark, Job, Scope
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.job_watch import NeverResumedError
from seatrial.core.execution.steps import Steps
from seatrial.core.result import Outcome, Result
from seatrial.core.system.rail_choice import port_name
from seatrial.suites.mpi.links.cases import ADAPTERS, PAIRS, is_port
from seatrial.suites.mpi.specs import Links

Adapters = Mapping[str, Mapping[str, bool]]  # by node: whether each port and interface is up


def measure(job: Job, steps: Steps) -> Outcome:
    run = _Run(job, steps, links := job.spec.settings_as(Links))
    found = run.step(ADAPTERS, "", nodes := job.spec.nodes).details
    adapters = {node: own["is_up"] for node, own in found.items()}
    left_out = left_out_by_most([own["left_out"] for own in found.values()], adapters)
    rails = rails_of(links.rails, adapters, left_out)
    up = {name for own in adapters.values() for name in own if own[name] and is_port(name)}
    is_only_way = not links.rails and len({*rails, *up}) == 1  # MPI then needs no restricting.
    results, findings, errors = list[Result](), list[dict[str, Any]](), list[SeatrialError]()
    for rail in rails:
        hosts = [node for node in nodes if adapters[node].get(rail)]
        findings += [
            {"kind": "down", "nodes": [node], "rail": rail, "is_absent": rail not in adapters[node]}
            for node in sorted({*nodes} - {*hosts})
        ]
        if len(hosts) < 2:
            continue
        result = run.pairs("" if is_only_way else rail, hosts)
        if isinstance(result, SeatrialError):
            errors.append(result)
            findings.append({"kind": "failed", "nodes": [], "rail": rail, "cause": str(result)})
        elif result.status == "not run":
            return Outcome.not_run(result.reason)
        else:
            results.append(result)
    if errors and not results:
        raise errors[0]
    results = results or [run.step(PAIRS, "", nodes)]
    if results[0].status == "not run":
        return Outcome.not_run(results[0].reason)
    findings += [finding for result in results for finding in result.details["findings"]]
    key = "the campaign does not name it"
    others = {x: key if links.rails else left_out.get(x, "few nodes have it") for x in up}
    return Outcome(
        checks=tuple(dict.fromkeys(x for result in results for x in result.checks)),
        warnings=tuple(dict.fromkeys(x for result in results for x in result.warnings)),
        measurements=tuple(x for result in results for x in result.measurements),
        details={
            "findings": findings,
            "rails": [result.details["rail"] for result in results],
            "left_out": {x: why for x, why in sorted(others.items()) if x not in rails},
        },
    )


@dataclass(frozen=True)
class _Run:
    job: Job
    steps: Steps
    links: Links

    def step(self, benchmark: Benchmark, rail: str, hosts: Sequence[str]) -> Result:
        name = "-".join(filter(None, [benchmark.name, *rail.split("/")]))
        settings = self.links.model_copy(update={"rails": (rail,) if rail else ()})
        scope = Scope(self.job.spec.scale or "full", tuple(hosts))
        case = benchmark.case(name, settings.for_spec(), scope, cost=None, ranks=len(hosts))
        stored = self.steps.stored(case) if benchmark is PAIRS else None
        return stored if stored and stored.status == "measured" else self.steps.run(benchmark, case)

    def pairs(self, rail: str, hosts: Sequence[str]) -> Result | SeatrialError:
        """A failure is returned if it is this rail's own, so that the others are still measured."""
        try:
            return self.step(PAIRS, rail, hosts)
        except SeatrialError as error:
            if error.defect or not rail or isinstance(error, NeverResumedError):
                raise
            try:  # A lost node, a lost allocation or the time limit would fail this step too.
                self.step(ADAPTERS, "", self.job.spec.nodes)
            except SeatrialError:
                raise error from None
            return error


def left_out_by_most(reasons: Sequence[Mapping[str, str]], adapters: Adapters) -> dict[str, str]:
    """The ports that are no rail on most of the nodes that have them, each with a reason."""
    present = Counter(name for own in adapters.values() for name in own)
    votes = Counter(name for own in reasons for name in own)
    return {x: why for own in reasons for x, why in own.items() if 2 * votes[x] > present[x]}


def rails_of(
    named: Sequence[str], adapters: Adapters, left_out: Mapping[str, str] | None = None
) -> list[str]:
    """The named rails, or else the other ports that half the nodes have.

    A rail that is down on every node stays, as its switch may be what failed. Only a cluster with
    no rail up at all is taken to have no RDMA network.
    """
    present = Counter(name for own in adapters.values() for name in own)
    counts = Counter(name for own in adapters.values() for name, is_up in own.items() if is_up)
    if not named:
        usual = (x for x in present if is_port(x) and 2 * present[x] >= len(adapters))
        rails = sorted(x for x in usual if x not in (left_out or {}))
        return rails if any(counts[rail] for rail in rails) else []
    spelled = {name.lower(): name for name in present}
    rails = [
        spelled.get(port_name(x).lower()) or spelled.get(x.lower()) or x.replace(":", "/")
        for x in named
    ]
    can_measure = any(counts[rail] > 1 for rail in rails)
    for rail in (rail for rail in rails if not (present[rail] and can_measure)):
        raise SeatrialError(
            f"The campaign names the rail {rail}, which is up on {counts[rail]} of the nodes. They "
            f"have {', '.join(name for name, _ in counts.most_common(20))}."
        )
    return list(dict.fromkeys(rails))

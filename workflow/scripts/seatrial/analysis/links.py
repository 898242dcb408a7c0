"""The pairs that a links case measured, rail by rail, and what it found."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.findings import Finding
from seatrial.analysis.noise import as_share
from seatrial.analysis.screening import SERIOUS
from seatrial.core.config.units import format_quantity


@dataclass(frozen=True)
class Rail:
    name: str  # empty for the way that MPI chooses itself
    nodes: list[str]
    pairs: NDArray[np.intp]  # two indexes into `nodes` for each
    latency_us: NDArray[np.float64]
    bytes_per_s: NDArray[np.float64]
    accused: list[list[int]]

    def matrix(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        matrix = np.full((len(self.nodes),) * 2, np.nan)
        a, b = self.pairs.T
        matrix[a, b] = matrix[b, a] = values
        return matrix


def rails(case: CaseRecord) -> Iterator[Rail]:
    details = case.details
    for rail in details.get("rails", ()):
        table, nodes = np.loadtxt(io.StringIO(rail["pairs"]), ndmin=2), list(rail["nodes"])
        slow = [x for x in details["findings"] if x["rail"] == rail["name"] and x["kind"] != "down"]
        accused = [[nodes.index(node) for node in finding["nodes"]] for finding in slow]
        pairs = table[:, :2].astype(np.intp)
        yield Rail(rail["name"], nodes, pairs, table[:, 2], table[:, 3], accused)


def of_network(results: CampaignResults) -> Iterator[Finding]:
    """The case has confirmed each of these itself."""
    for case in results.measured("mpi", "links"):
        for found in case.details["findings"]:
            nodes, text, loss = tuple(found["nodes"]), culprit(found), 1.0
            if found["kind"] != "down":
                speeds = found["value"], found["healthy"]
                value, healthy = (format_quantity(x, found["unit"]) for x in speeds)
                # A detour from a slow node is slow too, so it must not be called healthy.
                beside = "detours" if found["kind"] == "link" else "healthy ones"
                text += f": {value}, where {beside} give {healthy}"
                loss = 1 - min(speeds) / max(speeds)
            node, ends = (nodes[0], ()) if len(nodes) == 1 else ("", nodes)
            yield Finding(
                *("network", node, text, case.spec.folder, "check the cable", found["rail"], ends),
                is_confirmed=not _may_be_alone(found),
                is_serious=loss >= as_share(SERIOUS) and not _may_be_alone(found),
                loss=loss,
                about=found.get("metric", ""),
            )


def _may_be_alone(found: dict[str, Any]) -> bool:
    return bool(found["kind"] == "node" and found["metric"] == "latency")


def culprit(found: dict[str, Any]) -> str:
    nodes, rail = found["nodes"], found["rail"] and f" on {found['rail']}"
    if found["kind"] == "down":
        return f"{found['rail']} of {nodes[0]} is down"
    if found["kind"] == "link":
        return f"the link between {' and '.join(nodes)} is slow{rail}"
    doubt = ", unless it is alone on its switch" if _may_be_alone(found) else ""
    return f"node {nodes[0]} is slow{rail}{doubt}"


def left_out(results: CampaignResults) -> set[str]:
    """The nodes without which a links case went on."""
    planned = set(results.plan.fingerprints)
    groups = [planned & set(nodes) for nodes in results.plan.groups.values()] or [planned]
    tested = [set(x.spec.nodes) for x in results.cases if is_links(x)]
    return {
        node for nodes in tested for group in groups if nodes <= group for node in group - nodes
    }


def is_links(case: CaseRecord) -> bool:
    return (case.spec.suite, case.spec.benchmark) == ("mpi", "links")

"""The pairs that a links case measured, rail by rail, and what it found."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.findings import Finding, tolerances
from seatrial.analysis.inventory import unused_ports
from seatrial.analysis.noise import as_share
from seatrial.analysis.screening import SERIOUS
from seatrial.core.config.units import format_beside, format_quantity, format_share
from seatrial.core.faults import Evidence
from seatrial.core.groups import grouped
from seatrial.core.health import Remedy
from seatrial.core.result import Measurement

_LEAST_GPU_SHARE = 0.6  # as in ib-loopback
_GPUDIRECT = "so check GPUDirect: ACS on the PCIe switches, the IOMMU, and nvidia-peermem"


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
    cases = results.measured("mpi", "links")
    of_host = {case.spec.nodes: case for case in cases if not is_from_gpus(case)}
    unused = unused_ports(results) if cases else set()
    allowed = tolerances(results.plan.acceptance)
    for case in cases:
        host = of_host.get(case.spec.nodes) if is_from_gpus(case) else None
        known = {_identity(x) for x in host.details["findings"]} if host else set()
        for found in (x for x in case.details["findings"] if _identity(x) not in known):
            is_asked_for = found["kind"] != "down" or case.spec.settings.get("rails")
            if is_asked_for or (found["nodes"][0], found["rail"]) not in unused:
                yield _finding(case, found, allowed, is_host_healthy=host is not None)
        if host:
            yield from _slow_from_every_gpu(case, host)


def is_from_gpus(case: CaseRecord) -> bool:
    return case.spec.settings.get("buffers") == "gpu"


def _identity(found: dict[str, Any]) -> tuple[object, ...]:
    return found["kind"], tuple(found["nodes"]), found["rail"], found.get("metric")


def _finding(
    case: CaseRecord, found: dict[str, Any], allowed: Iterable[float], *, is_host_healthy: bool
) -> Finding:
    nodes, text, loss = tuple(found["nodes"]), culprit(found), 1.0
    node, ends = (nodes[0], ()) if len(nodes) == 1 else ("", nodes)
    remedy: Remedy = "check the cable"
    measured, beside = None, ""
    if found["kind"] != "down" and is_from_gpus(case):
        text += " from GPU memory"
    if found["kind"] == "failed":
        text += f". {found['cause']}"
    elif found["kind"] == "down":
        text += ": the node has no such device" if found.get("is_absent") else ""
    else:
        speeds = found["value"], found["healthy"]
        value, healthy = format_beside(*speeds, found["unit"])
        # A detour from a slow node is slow too, so it must not be called healthy.
        beside = "detours" if found["kind"] == "link" else "healthy ones"
        text += f": {value}, where {beside} give {healthy}"
        if speeds[1]:
            text += f" ({format_share(abs(speeds[0] / speeds[1] - 1), *allowed)} worse)"
        loss = 1 - min(speeds) / max(speeds)
        measured = Evidence(
            case=case.spec.folder,
            name=found["metric"],
            node=node,
            part=found["rail"],
            unit=found["unit"],
            value=found["value"],
        )
    if is_host_healthy and found["kind"] == "node":
        text, remedy = f"{text}. From host memory it is not, {_GPUDIRECT}", "check the set-up"
    return Finding(
        *("network", node, text, case.spec.folder, remedy, found["rail"], ends),
        is_confirmed=found["kind"] != "failed" and not _may_be_alone(found),
        is_serious=loss >= as_share(SERIOUS) and not _may_be_alone(found),
        loss=loss,
        about=found.get("metric", ""),
        expected=found["healthy"] if measured else None,
        expected_is=beside,
        measured=measured,
    )


def _slow_from_every_gpu(case: CaseRecord, host: CaseRecord) -> Iterator[Finding]:
    """If all nodes are set up alike, none trails its peers, and only host memory shows the loss."""
    from_host = _usual(host.all("median_bandwidth"))
    from_gpus = (x for x in case.all("gpu_median_bandwidth") if x.conditions["transport"] == "RDMA")
    for rail, rate in _usual(from_gpus).items():
        if rate < _LEAST_GPU_SHARE * from_host.get(rail, 0):
            gpu, usual = (format_quantity(x, "B/s") for x in (rate, from_host[rail]))
            text = (
                f"most links{rail and f' on {rail}'} give {gpu} from GPU memory and {usual} from "
            )
            text += f"host memory, {_GPUDIRECT}, and that MPI does not copy through the host"
            yield Finding(
                *("network", "", text, case.spec.folder, "check the set-up", rail),
                loss=1 - rate / from_host[rail],
                about="GPUDirect",
            )


def _usual(medians: Iterable[Measurement]) -> dict[str, float]:
    by_rail = grouped(medians, lambda x: x.part)
    return {rail: float(np.median([x.value for x in own])) for rail, own in by_rail.items()}


def _may_be_alone(found: dict[str, Any]) -> bool:
    return bool(found["kind"] == "node" and found["metric"] == "latency")


def culprit(found: dict[str, Any]) -> str:
    nodes, rail = found["nodes"], found["rail"] and f" on {found['rail']}"
    if found["kind"] == "down":
        return f"{found['rail']} of {nodes[0]} is down"
    if found["kind"] == "failed":
        return f"the links{rail} could not be measured"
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

"""From a node's state to findings. Nothing here reads the machine."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from seatrial.core.check import gpu_rules, host_rules, link_rules, log_rules, port_rules
from seatrial.core.check.evidence import Evidence, Outcomes
from seatrial.core.check.options import Options
from seatrial.core.check.table import CHECKS, Finding, Unread, found
from seatrial.core.groups import grouped

__all__ = ["Finding", "Judgement", "judge"]

_MOST_NAMED = 8
# By the kind of a reading: its subject, and the check that needs it most.
_READINGS = {
    "reader": ("the node", "hang"),
    "bus": ("the PCI bus", "gpu-count"),
    "driver": ("the GPU driver", "gpu-count"),
    "gpu": ("a GPU", "gpu-count"),
    "pcie": ("a PCIe device", "pcie-width"),
    "log": ("the kernel's log", "xid"),
    "ports": ("the RDMA driver", "port-state"),
    "port": ("a port", "port-state"),
    "adapters": ("a network adapter", "port-state"),
    "interfaces": ("the network's drivers", "port-state"),
    "memory": ("EDAC", "memory-uncorrected"),
    "locked": ("the limit on locked memory", "locked-memory"),
    "mount": ("a mount", "mounts"),
}


@dataclass(frozen=True)
class Judgement:
    findings: list[Finding]  # faults first
    unread: list[str]
    cannot_tell: list[str]  # those of `unread` without which the node is not known to be healthy


def judge(
    state: dict[str, Any], options: Options, before: dict[str, Any] | None = None
) -> Judgement:
    """With an earlier state of the node, counters and the log are judged by what is new."""
    evidence = Evidence(state, options, before)
    rules = (gpu_rules, link_rules, log_rules, port_rules, host_rules)
    outcomes = chain(_silent(evidence), *(x.judge(evidence) for x in rules))
    kept = [x for x in dict.fromkeys(outcomes) if x.check not in options.skip]
    findings = [x for x in kept if isinstance(x, Finding)]
    findings.sort(key=lambda x: (not x.is_fault, list(CHECKS).index(x.check)))
    vital, others = (
        list(_sentences([x for x in kept if isinstance(x, Unread) and x.is_vital == is_vital]))
        for is_vital in (True, False)
    )
    return Judgement(findings, vital + others, vital)


def _silent(evidence: Evidence) -> Outcomes:
    state, wait = evidence.state, f"did not answer within {evidence.limit('hang'):g} s"
    for kind, name, error in state["failed"]:
        subject, check = _READINGS[kind]
        yield Unread(check, name or subject, error, is_vital=True)
    for kind, name in state["unanswered"]:
        subject, check = _READINGS[kind]
        if kind == "mount":
            yield found("mounts", {"part": name}, wait)
            continue
        parts = (x for x in state["gpus"] + state["ports"] if name in (x["part"], x["bus_id"]))
        part = next(parts, None) if name else None
        if "hang" in evidence.options.skip:
            yield Unread(check, name or subject, f"it {wait}", is_vital=True)
        yield found("hang", evidence.named(part) if part else {"part": subject}, wait)


def _sentences(unread: list[Unread]) -> Iterator[str]:
    """One for each reason, however many parts and checks share it."""
    for reason, alike in grouped(unread, lambda x: x.reason).items():
        by_check = grouped(alike, lambda x: x.check)
        parts = {check: _some([x.part for x in by_check[check] if x.part]) for check in by_check}
        for names, checks in grouped(parts, parts.__getitem__).items():
            yield f"Could not read {', '.join(checks)}{f' of {names}' if names else ''}: {reason}."


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")

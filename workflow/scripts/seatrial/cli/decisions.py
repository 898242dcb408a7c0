"""What `clear`, `waive` and `retest` share: choosing findings, and recording a decision."""

import argparse
import getpass
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from seatrial.analysis.findings import Finding
from seatrial.analysis.verdict import Verdict
from seatrial.core import faults
from seatrial.core.config.hosts import parse_hosts
from seatrial.core.errors import SeatrialError
from seatrial.core.faults import Decision, PastFinding
from seatrial.core.report_files import remove_reports
from seatrial.core.result import now


def add_reason(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--reason", required=True, help=f"{what}; every report shows it")


def reason_of(arguments: argparse.Namespace, example: str) -> str:
    reason = " ".join(arguments.reason.encode(errors="replace").decode().split())
    if not reason.strip("…. "):
        raise SeatrialError(f"Give the reason, as in --reason '{example}'.")
    return reason


def hosts_in(name: str) -> set[str]:
    with suppress(ValueError):
        return set(parse_hosts(name))
    return set()


def named(findings: Iterable[Finding], name: str) -> list[Finding]:
    """By a finding's id, by its nodes, or by its case. A link needs both of its ends."""
    hosts = hosts_in(name)
    return [
        x
        for x in findings
        if name.lower() == x.id
        or any(name in (case, case.partition("/")[2]) for case in (x.source, *x.found_by))
        or (x.nodes and hosts.issuperset(x.nodes))
    ]


def decide(verdict: Verdict, findings: Iterable[Finding], **decided: Any) -> None:
    noted = (
        PastFinding(
            id=x.id,
            kind=x.kind,
            node=x.node,
            part=x.part,
            text=x.text,
            source=x.source,
            evidence=x.evidence,
        )
        for x in findings
    )
    try:
        user = getpass.getuser().encode(errors="replace").decode()
    except (KeyError, OSError):  # A container's user may have no name.
        user = "an unknown user"
    decision = Decision(
        time=now(), user=user, findings=tuple(noted), verdict=verdict.decision, **decided
    )
    faults.keep_faults(verdict.results.folder)
    remove_reports(verdict.results.folder)  # A retest may fail before its run gets that far.
    faults.append(verdict.results.folder, decision)

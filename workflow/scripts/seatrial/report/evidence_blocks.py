"""The findings' evidence for the page: a block for each node, compressed if there are many."""

import base64
import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from markupsafe import Markup

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.evidence.hardware import Identity
from seatrial.analysis.evidence.log import MOST_LINES, LogEnd, Logs
from seatrial.analysis.evidence.reproduction import Command
from seatrial.analysis.finding_evidence import FindingEvidence, evidence_of
from seatrial.analysis.findings import Finding
from seatrial.analysis.verdict import Verdict
from seatrial.core.attempts import read_attempts
from seatrial.core.faults import Decision
from seatrial.core.groups import grouped

_MOST_WRITTEN_BLOCKS, _WRITTEN_BYTES, _PACKED_BYTES = 40, 600_000, 2_000_000
_BLOCKS_IN_A_PACK = 32
# The most characters of each log. Each is tried in turn, until a pack fits its share of the page.
_LOG_LENGTHS = (3000, 1000, 300, 0)
_ALL_LOG_LINES, _LEAST_LOG_LINES = 40_000, 8  # of all packed findings together, and of each


@dataclass(frozen=True)
class Attempt:
    """The findings of one attempt at a case, which share its hardware, commands and log."""

    every: list[FindingEvidence]
    log_lines: int

    @property
    def first(self) -> FindingEvidence:
        return self.every[0]

    @property
    def hardware(self) -> list[Identity]:
        return list({(x.label, x.text): x for each in self.every for x in each.hardware}.values())

    @property
    def commands(self) -> list[Command]:
        return list(dict.fromkeys(x for each in self.every for x in each.commands))

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(x for each in self.every for x in each.notes))

    @cached_property
    def log(self) -> LogEnd:
        return self.first.log_end(self.log_lines)


def by_attempt(every: list[FindingEvidence], log_lines: int = MOST_LINES) -> list[Attempt]:
    shared = grouped(every, lambda x: (x.origin.case, x.origin.log_folder, x.time, x.finding.ends))
    return [Attempt(own, log_lines) for own in shared.values()]


class Block(NamedTuple):
    title: str  # a node, or the case of findings that are no one node's
    findings: list[Finding]
    rejects: bool
    is_waived: bool


class Pack(NamedTuple):
    blocks: list[Block]
    data: str  # a list of their HTML, deflated and in base64


class Blocks(NamedTuple):
    written: list[tuple[Block, Markup]]
    packs: list[Pack]


Render = Callable[[list[Attempt], int], Markup]  # with the most characters of a log


def waivers(verdict: Verdict) -> dict[str, Decision]:
    return {finding.id: decision for finding, decision in verdict.waived}


def _blocks(verdict: Verdict) -> list[Block]:
    waived = waivers(verdict)

    def gravity(x: Finding) -> tuple[bool, ...]:
        return x.id in waived, not verdict.rejects(x), not x.is_serious

    every = {x.id: x for x in (*verdict.findings, *(finding for finding, _ in verdict.waived))}
    by_title = grouped(sorted(every.values(), key=gravity), lambda x: x.node or x.source)
    return [
        Block(title, own, gravity(own[0])[:2] == (False, False), own[0].id in waived)
        for title, own in by_title.items()
    ]


def blocks(verdict: Verdict, render: Render) -> Blocks:
    """The gravest are written out, so that they print and need no script."""
    every, written, size = _blocks(verdict), list[tuple[Block, Markup]](), 0
    for block in every[:_MOST_WRITTEN_BLOCKS]:
        html = render(_attempts(verdict, block), _LOG_LENGTHS[0])
        if (size := size + len(html)) > _WRITTEN_BYTES:
            break
        written.append((block, html))
    return Blocks(written, list(_packs(verdict, every[len(written) :], render)))


def _attempts(verdict: Verdict, block: Block, log_lines: int = MOST_LINES) -> list[Attempt]:
    return by_attempt([evidence_of(verdict, finding) for finding in block.findings], log_lines)


def _packs(verdict: Verdict, every: list[Block], render: Render) -> Iterator[Pack]:
    left_bytes, lengths = _PACKED_BYTES, list(_LOG_LENGTHS)
    left_findings = sum(len(block.findings) for block in every)
    lines = min(max(_ALL_LOG_LINES // (left_findings or 1), _LEAST_LOG_LINES), MOST_LINES)
    for start in range(0, len(every), _BLOCKS_IN_A_PACK):
        own = every[start : start + _BLOCKS_IN_A_PACK]
        attempts = [_attempts(verdict, block, lines) for block in own]
        count = sum(len(block.findings) for block in own)
        while True:
            text = json.dumps([render(x, lengths[0]) for x in attempts], ensure_ascii=False)
            data = base64.b64encode(zlib.compress(text.encode(errors="replace"))).decode()
            if len(data) <= left_bytes * count / left_findings or not lengths[1:]:
                break
            del lengths[0]
        left_bytes, left_findings = left_bytes - len(data), left_findings - count
        yield Pack(own, data)


def log_of_failure(results: CampaignResults, case: CaseRecord) -> LogEnd:
    """That of a failed case's last attempt."""
    last = read_attempts(results.folder / case.spec.folder)[-1]
    return Logs(results.folder).end(case.spec.folder, last.started, [case.spec])

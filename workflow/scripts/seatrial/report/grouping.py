"""A thousand nodes' cases, gathered so that what they have in common is said once."""

import re
from collections import Counter
from collections.abc import Iterable

from seatrial.analysis.campaign import CaseRecord
from seatrial.core.attempts import Attempt
from seatrial.core.groups import grouped

_MOST_EXAMPLES = 20
# An attempt stores only its cause. A time limit or a dead node adds other words to these.
_INTERRUPTED = re.compile(
    r"It was interrupted\.|Its supervisor was ended by (signal )?SIG(INT|TERM|HUP)\."
    r"|Its SLURM job \S+ (ended as CANCELLED|was preempted)\.( It was interrupted\.)?"
)


def families(cases: Iterable[CaseRecord]) -> dict[str, list[CaseRecord]]:
    return grouped(cases, lambda case: case.spec.family_folder)


def is_interruption(attempt: Attempt) -> bool:
    """Whether someone stopped it, which says nothing about the case or its nodes."""
    is_harmless = attempt.cut_short and not (attempt.defect or attempt.faults)
    return is_harmless and bool(_INTERRUPTED.fullmatch(attempt.cause))


def failures(case: CaseRecord) -> list[Attempt]:
    """Its earlier failed attempts, without interruptions."""
    return [attempt for attempt in case.earlier_failures if not is_interruption(attempt)]


def status(case: CaseRecord) -> str:
    """As `case.status`, but "interrupted" if that is all that went wrong with its last attempt."""
    is_interrupted = case.status == "failed" and _INTERRUPTED.fullmatch(case.cause)
    return "interrupted" if is_interrupted else case.status


def statuses(cases: Iterable[CaseRecord]) -> dict[str, int]:
    return dict(sorted(Counter(map(status, cases)).items()))


def kept(cases: Iterable[CaseRecord]) -> list[CaseRecord]:
    """Those that are shown with an earlier result, because a rerun failed."""
    measured = (case for case in cases if case.status == "measured")
    return [x for x in measured if (rerun := x.failed_rerun) and not is_interruption(rerun)]


def retried(cases: Iterable[CaseRecord]) -> list[CaseRecord]:
    """The other measured cases that had a failed attempt."""
    measured = [case for case in cases if case.status == "measured" and failures(case)]
    folders = {case.spec.folder for case in kept(measured)}
    return [case for case in measured if case.spec.folder not in folders]


def troubled(cases: Iterable[CaseRecord]) -> list[CaseRecord]:
    """Those that failed now or earlier. Those that found a fault come first."""
    found = [case for case in cases if status(case) == "failed" or failures(case)]
    return sorted(found, key=lambda case: not any(x.defect for x in case.earlier_failures))


def examples(cases: list[CaseRecord]) -> list[CaseRecord]:
    """The cases of a family to show: the first that was measured, and those with a failure."""
    first = [case for case in cases if case.status == "measured"][:1] or cases[:1]
    return list({x.spec.folder: x for x in first + troubled(cases)[:_MOST_EXAMPLES]}.values())


def warnings(cases: Iterable[CaseRecord]) -> dict[str, list[str]]:
    """Each warning, with the cases that gave it."""
    found: dict[str, list[str]] = {}
    for case in cases:
        for warning in case.result.warnings if case.result else ():
            found.setdefault(warning, []).append(case.label)
    return found


def skipped(cases: Iterable[CaseRecord]) -> dict[tuple[str, str], list[str]]:
    """What was left out of cases that were measured: the nodes, by benchmark and reason."""
    found: dict[tuple[str, str], list[str]] = {}
    for case in cases:
        for reason in case.details.get("not_run", ()):
            found.setdefault((case.spec.benchmark, reason), []).extend(case.spec.nodes)
    return found

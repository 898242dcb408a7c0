"""A thousand nodes' cases, gathered so that what they have in common is said once."""

from collections.abc import Iterable

from seatrial.analysis.campaign import CaseRecord
from seatrial.core.groups import grouped

_MOST_EXAMPLES = 20


def families(cases: Iterable[CaseRecord]) -> dict[str, list[CaseRecord]]:
    return grouped(cases, lambda case: case.spec.family_folder)


def examples(cases: list[CaseRecord]) -> list[CaseRecord]:
    """The cases of a family to show: the first that was measured, and those with a failure."""
    first = [case for case in cases if case.status == "measured"][:1] or cases[:1]
    troubled = [x for x in cases if x.status == "failed" or x.earlier_failures]
    troubled.sort(key=lambda case: not any(x.defect for x in case.earlier_failures))
    return list({x.spec.folder: x for x in first + troubled[:_MOST_EXAMPLES]}.values())


def warnings(cases: Iterable[CaseRecord]) -> dict[str, list[str]]:
    """Each warning, with the cases that gave it."""
    found: dict[str, list[str]] = {}
    for case in cases:
        for warning in case.result.warnings if case.result else ():
            found.setdefault(warning, []).append(case.spec.case)
    return found


def skipped(cases: Iterable[CaseRecord]) -> dict[tuple[str, str], list[str]]:
    """What was left out of cases that were measured: the nodes, by benchmark and reason."""
    found: dict[tuple[str, str], list[str]] = {}
    for case in cases:
        for reason in case.details.get("not_run", ()):
            found.setdefault((case.spec.benchmark, reason), []).extend(case.spec.nodes)
    return found

"""`junit.xml`: the verdict, each criterion and each case as a test."""

import re
from collections import Counter
from xml.etree import ElementTree

from seatrial.analysis.verdict import Verdict
from seatrial.report.plain import in_full, printable
from seatrial.report.summary import summarize

_TAGS = {
    **dict.fromkeys(("reject", "not met"), "failure"),
    **dict.fromkeys(("incomplete", "error", "failed"), "error"),
    **dict.fromkeys(("not judged", "not run", "waiting", "waived"), "skipped"),
}


def junit(verdict: Verdict) -> str:
    plan = verdict.results.plan
    root = ElementTree.Element("testsuites", name=plan.campaign)
    suites: dict[str, ElementTree.Element] = {}

    def add(
        suite: str, name: str, status: str, lines: list[str], seconds: float = 0
    ) -> ElementTree.Element:
        if suite not in suites:
            suites[suite] = ElementTree.SubElement(root, "testsuite", name=suite)
        group = f"{suite}.smoke" if plan.scale == "smoke" else suite
        facts = {"classname": group, "name": _without_controls(name), "time": f"{seconds:.3f}"}
        test = ElementTree.SubElement(suites[suite], "testcase", facts)
        if status in _TAGS:
            lines = [_without_controls(line) for line in lines if line] or [status]
            ending = ElementTree.SubElement(test, _TAGS[status], message=lines[0])
            ending.text = "\n".join(lines)
        return test

    summary = summarize(verdict)
    accepted = add("verdict", "accepted", summary.decision, [summary.headline, *summary.reasons])
    said = "\n".join(map(printable, in_full(summary)))
    ElementTree.SubElement(accepted, "system-out").text = said
    for number, waiver in enumerate(verdict.waivers, start=1):
        add("verdict", f"waiver {number}", "waived", [waiver])
    for x in verdict.judgements:
        lines = [finding.sentence for finding in x.findings]
        add("criteria", str(x.criterion), x.status, [*lines, x.error, x.gap or x.worst])
    for case in verdict.results.cases:
        if not case.prepares or case.status == "failed":
            ran = case.result.provenance if case.result else None
            seconds = (ran.finished - ran.started).total_seconds() if ran else 0
            is_excused = case.is_missing and case.own_node in verdict.exempt.excused
            status = "waived" if is_excused else case.status
            test = add(case.spec.suite, case.spec.case, status, [case.cause], seconds)
            if case.label != case.spec.case:  # A CI system follows a test by its lasting name.
                ElementTree.SubElement(test, "system-out").text = _without_controls(case.label)
    for element in (root, *suites.values()):
        counts = Counter(inner.tag for inner in element.iter())
        tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        element.attrib |= {name: str(counts[tag]) for name, tag in tags.items()}
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def _without_controls(text: str) -> str:
    """XML cannot hold most control characters, such as those that colour a program's output."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)

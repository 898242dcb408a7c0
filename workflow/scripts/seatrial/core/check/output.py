"""A judgement as text, as JSON and in Prometheus' format."""

import json
from collections import Counter
from dataclasses import asdict
from typing import Any

from seatrial.core.check.findings import Judgement
from seatrial.core.check.options import Options
from seatrial.core.check.table import Finding, listing
from seatrial.core.config.units import counted

STATUSES = ("OK", "WARNING", "CRITICAL", "UNKNOWN")  # Nagios's, by exit code
_MOST_SUMMARY = 200


def exit_code(judgement: Judgement) -> int:
    if any(finding.is_fault for finding in judgement.findings):
        return 2
    return 3 if judgement.cannot_tell else 1 if judgement.findings else 0


def _level(finding: Finding) -> str:
    return "fault" if finding.is_fault else "warning"


def _printable(text: str) -> str:
    """Drivers and users name the parts, and a line break would start a line of their own."""
    return "".join(x if x.isprintable() else "?" for x in text)


def summary(state: dict[str, Any], judgement: Judgement) -> str:
    """One line. Nagios ends it at a bar, and NHC passes it through a shell in single quotes."""
    code, findings, end = exit_code(judgement), judgement.findings, ""
    if code == 3:
        text = judgement.cannot_tell[0]
    elif findings:
        more = f" (and {len(findings) - 1} more)" if findings[1:] else ""
        text, end = findings[0].text, f" Remedy: {findings[0].remedy}.{more}"
    else:
        gpus = sum(x.get("status") == "read" for x in state["gpus"])
        of_some = f"{gpus} of " if gpus < len(state["gpus"]) else ""
        ports = sum(x["active"] for x in state["ports"])
        text = f"no findings in {of_some}{counted(len(state['gpus']), 'GPU')}, "
        text += f"{counted(ports, 'active RDMA port')} and the host."
        end = " Not everything could be read." if judgement.unread else ""
    if len(text := f"{STATUSES[code]}: {text}") + len(end) > _MOST_SUMMARY:
        text = f"{text[: _MOST_SUMMARY - len(end) - 3]}..."
    return _printable(text + end).translate({ord(x): None for x in "|'\""})


def as_text(state: dict[str, Any], judgement: Judgement, options: Options) -> str:
    lines = [summary(state, judgement)]
    lines += [f"{_level(x)}, {x.check}: {x.text} Remedy: {x.remedy}." for x in judgement.findings]
    lines += judgement.unread
    if options.skip:
        lines.append(f"Skipped: {', '.join(options.skip)}.")
    return "\n".join(map(_printable, lines))


def as_json(state: dict[str, Any], judgement: Judgement, options: Options) -> str:
    code = exit_code(judgement)
    content = {
        "format": 1,
        "node": state["node"],
        "status": STATUSES[code].lower(),
        "exit_code": code,
        "summary": summary(state, judgement),
        "findings": [asdict(x) for x in judgement.findings],
        "unread": judgement.unread,
        "options": asdict(options),
        "state": state,
    }
    return json.dumps(content, indent=1)


def as_prometheus(state: dict[str, Any], judgement: Judgement, options: Options) -> str:
    # The textfile collector refuses a whole file in which a series comes twice.
    findings = Counter(
        _labels(x.check, asdict(x), level=_level(x), remedy=x.remedy) for x in judgement.findings
    )
    errors = {
        _labels(check, part): sum(counts.values())
        for part in [*state["gpus"], *state["ports"], *(state["memory"] or ())]
        for check, counts in part.get("counts", {}).items()
        if counts and check not in options.skip
    }
    families = {
        "status": ("0 healthy, 1 warning, 2 fault, 3 cannot tell.", {"": exit_code(judgement)}),
        "findings": ("Findings, by check and part.", findings),
        "unread": ("The number of things that could not be read.", {"": len(judgement.unread)}),
        "errors": ("The sum of the counters that a check reads.", errors),
    }
    lines = []
    for name, (meaning, series) in families.items():
        metric = f"seatrial_check_{name}"
        lines += [f"# HELP {metric} {meaning}", f"# TYPE {metric} gauge"]
        lines += [f"{metric}{labels} {value}" for labels, value in series.items()]
    return "\n".join(lines)


def _labels(check: str, part: dict[str, Any], **more: str) -> str:
    labels = {"check": check} | {x: part.get(x) or "" for x in ("part", "bus_id", "serial")} | more
    escapes = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
    pairs = (f'{name}="{value.translate(escapes)}"' for name, value in labels.items())
    return "{" + ",".join(pairs) + "}"


def as_table() -> str:
    rows = listing()
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

"""What the outputs for programs share: strict JSON, and one form for times and effects."""

import json
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.findings import Finding
from seatrial.analysis.verdict import Ruling, Verdict
from seatrial.report.summary import Effect

_EFFECTS: dict[Ruling, Effect] = {"reject": "rejects", "incomplete": "blocks", "accept": "warns"}


def effect_of(verdict: Verdict, finding: Finding) -> Effect:
    """Its own, which may be milder than that of the entry that it is part of."""
    return _EFFECTS[verdict.effect(finding)]


def iso_time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def measured_between(results: CampaignResults) -> tuple[datetime, datetime] | None:
    """When the first result that counts was started, and when the last was finished."""
    every = [
        result.provenance
        for case in results.cases
        for result in (case.result, *case.later)
        if result and result.status == "measured" and not case.prepares
    ]
    return (min(x.started for x in every), max(x.finished for x in every)) if every else None


def strict_json(document: Mapping[str, Any]) -> str:
    """A line for each key and for each object in a list, which is compact and suits grep.

    JSON has no NaN and no infinity, so those become null.
    """
    lines = []
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            text = "[\n" + ",\n".join(f"  {_line(item)}" for item in value) + "\n ]"
        else:
            text = _line(value)
        lines.append(f" {_line(key)}: {text}")
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _line(value: Any) -> str:
    try:
        return json.dumps(value, allow_nan=False)
    except ValueError:
        return json.dumps(_finite(value), allow_nan=False)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

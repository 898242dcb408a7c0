"""`seatrial trend --json`. docs/outputs.md describes every key."""

from pathlib import Path
from typing import Any

from seatrial.analysis.trend.drift import Course, Finding, Trend
from seatrial.analysis.trend.snapshot import Metric, Snapshot
from seatrial.report.for_programs import iso_time, strict_json
from seatrial.report.trend import wording

VERSION = 1


def trend_json(trend: Trend, page: Path) -> str:
    campaigns = trend.campaigns
    return strict_json(
        {
            "version": VERSION,
            "outcome": wording.outcome(trend),
            "headline": wording.headline(trend),
            "scale": campaigns.snapshots[0].scale,
            "least_effect": trend.least_effect,
            "page": str(page),
            "drifting": sorted({x.worst.node for x in trend.drifts}),
            "drifts": [_finding(trend, x) for x in trend.drifts],
            "unconfirmed": [_finding(trend, x) for x in trend.unconfirmed],
            "shifts": [_finding(trend, x) for x in trend.shifts],
            "ended": [_finding(trend, x) | {"ended_by": x.ended_by} for x in trend.ended],
            "notes": wording.notes(trend),
            "campaigns": [_campaign(x) for x in campaigns.snapshots],
            "left_out": [{"folder": str(x), "reason": y} for x, y in campaigns.left_out.items()],
            "metrics": [_course(x) for x in trend.courses],
        }
    )


def _campaign(snapshot: Snapshot) -> dict[str, Any]:
    return {
        "name": snapshot.name,
        "folder": str(snapshot.folder),
        "time": iso_time(snapshot.time),
        "verdict": snapshot.decision,
        "nodes": len(snapshot.nodes),
        "drain": sorted(snapshot.drain),
        "missing_cases": snapshot.missing,
    }


def _metric(metric: Metric) -> dict[str, Any]:
    return {
        "family": metric.family,
        "metric": metric.name,
        "unit": metric.unit,
        "better": "higher" if metric.sign > 0 else "lower",
        "group": (metric.node_type and metric.node_type.group) or None,
        "device": metric.device or None,
        "conditions": dict(metric.conditions),
    }


def _finding(trend: Trend, finding: Finding) -> dict[str, Any]:
    x, snapshots = finding.worst, trend.campaigns.snapshots
    return {
        "node": x.node or None,
        "part": x.part or None,
        "case": x.case or None,
        **_metric(x.metric),
        "direction": "worse" if x.loss > 0 else "better",
        "change": x.share,
        "before": x.before,
        "now": x.now,
        "shape": "gradual" if x.is_gradual else "step",
        "since": iso_time(snapshots[x.first].time),
        "since_campaign": snapshots[x.first].name,
        "parts": finding.parts,
        "metrics": finding.metrics,
        "values": x.values.tolist(),
    }


def _course(course: Course) -> dict[str, Any]:
    values = {"median": course.median, "min": course.lowest, "max": course.highest}
    return _metric(course.metric) | {name: x.tolist() for name, x in values.items()}

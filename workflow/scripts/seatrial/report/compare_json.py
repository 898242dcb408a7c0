"""`seatrial compare --json`. docs/outputs.md describes every key."""

from typing import Any

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.case_settings import Difference
from seatrial.analysis.compare import Comparison, Move
from seatrial.report.for_programs import strict_json

VERSION = 1


def compare_json(
    old: CampaignResults, new: CampaignResults, found: Comparison, least_effect: float
) -> str:
    return strict_json(
        {
            "version": VERSION,
            "old": str(old.folder),
            "new": str(new.folder),
            "scale": new.plan.scale,
            "least_effect": least_effect,
            "regression": found.has_regressed,
            **_outcome(found),
            "with_other_settings": found.aside and _outcome(found.aside),
            "left_out": sorted(found.left_out),
            "other_settings": sorted(found.unmatched),
            "not_paired": [{"family": x, "cause": cause} for x, cause in found.causes.items()],
            "settings": list(map(_setting, found.changed)),
            "pairs": [
                {
                    "old": match.old.case.spec.folder,
                    "new": match.new.case.spec.folder,
                    "settings": list(map(_setting, match.differences)),
                }
                for match in found.matches
            ],
            "inventory": [
                {"what": what, "old": was, "new": now, "nodes": nodes}
                for (what, was, now), nodes in found.inventory.items()
            ],
        }
    )


def _outcome(found: Comparison) -> dict[str, Any]:
    return {
        "compared": found.compared,
        **found.counts._asdict(),
        "changes": [_change(move) for move in found.shown],
        "lost": [{"family": x, "nodes": sorted(nodes)} for x, nodes in found.lost.items()],
    }


def _change(move: Move) -> dict[str, Any]:
    series, (old, new) = move.series, move.typical
    return {
        "direction": "worse" if move.gain < 0 else "better",
        "is_confirmed": move.is_confirmed,
        "family": f"{series.suite}/{series.family}",
        "metric": series.name,
        "unit": series.unit,
        "old": old,
        "new": new,
        "change": new / old - 1 if old else None,
        "measurements": len(move.indexes),
        "nodes": sorted(move.nodes),
        "parts": sorted({location.part for location in move.locations} - {""}),
        "note": move.means or None,
        "settings": list(map(_setting, move.settings)),
    }


def _setting(x: Difference) -> dict[str, Any]:
    return {"key": x.key, "old": x.old, "new": x.new, "follows": x.follows}

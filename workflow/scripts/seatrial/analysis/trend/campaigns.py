"""Find the campaigns of a trend, load them one at a time, and put them in order."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from seatrial.analysis.campaign import load_results
from seatrial.analysis.trend.snapshot import Part, Parts, Snapshot, snapshot_of
from seatrial.analysis.verdict import judge
from seatrial.core.errors import SeatrialError, explain
from seatrial.core.plan import PLAN


@dataclass
class Campaigns:
    snapshots: list[Snapshot]  # the oldest first
    parts: list[Part]  # by their numbers
    left_out: dict[Path, str] = field(default_factory=dict)  # each with the reason
    # For each snapshot, the cases whose results an earlier one already holds.
    copied: list[set[str]] = field(default_factory=list)


def campaign_folders(given: Sequence[Path]) -> list[Path]:
    """Each is a campaign's folder, or holds some. One that is named twice counts once."""
    found: dict[Path, Path] = {}
    for path in given:
        if not path.is_dir():
            raise SeatrialError(f"There is no folder {path}. Name one like results.")
        inner = [] if (path / PLAN).exists() else sorted(path.glob(f"*/{PLAN}"))
        if not (inner or given[1:] or (path / PLAN).exists()):
            raise SeatrialError(f"Neither {path} nor a folder in it holds a campaign's {PLAN}.")
        # A run that failed in its preflight leaves a folder without a plan. It is left out later.
        for folder in [plan.parent for plan in inner] or [path]:
            found.setdefault(folder.resolve(), folder)
    return list(found.values())


def load_campaigns(folders: Sequence[Path], announce: Callable[[Path], None]) -> Campaigns:
    parts, snapshots, left_out = Parts(), [], {}
    for folder in folders:
        announce(folder)
        try:
            snapshots.append(_load(folder, parts))
        except (SeatrialError, OSError) as error:
            left_out[folder] = explain(error)
    if not snapshots:
        reasons = " ".join(f"{folder}: {why}" for folder, why in list(left_out.items())[:3])
        raise SeatrialError(f"No campaign can be used. {reasons}")
    campaigns = Campaigns([], parts.listed(), left_out)
    has_full = any(x.scale == "full" for x in snapshots)
    for snapshot in snapshots:
        if has_full and snapshot.scale == "smoke":
            left_out[snapshot.folder] = "A smoke run does not compare with full runs."
    in_order = sorted(snapshots, key=lambda x: (x.time, x.finished, x.name))
    for snapshot, copied in _without_copies(in_order, left_out):
        campaigns.snapshots.append(snapshot)
        campaigns.copied.append(copied)
    names = Counter(x.name for x in campaigns.snapshots)
    for snapshot in campaigns.snapshots:
        if names[snapshot.name] > 1:
            snapshot.name = str(snapshot.folder)
    return campaigns


def _load(folder: Path, parts: Parts) -> Snapshot:
    if not (folder / PLAN).exists():
        raise SeatrialError(f"It has no {PLAN}, so no campaign has started there.")
    results = load_results(folder)
    if results.plan.is_partial:
        raise SeatrialError("A run with --only measures chosen nodes, and not the fleet.")
    if not (snapshot := snapshot_of(judge(results), parts)):
        raise SeatrialError("It has no measurements.")
    return snapshot


def _without_copies(
    snapshots: list[Snapshot], left_out: dict[Path, str]
) -> Iterator[tuple[Snapshot, set[str]]]:
    """One bad reading must not count twice because its folder was copied."""
    first_in: dict[str, Path] = {}  # by the digest of a result
    for snapshot in (x for x in snapshots if x.folder not in left_out):
        results = snapshot.results
        copied = {case for case, digest in results.items() if digest in first_in}
        if len(copied) == len(results):
            left_out[snapshot.folder] = f"It is a copy of {first_in[results[min(copied)]]}."
        else:
            first_in.update((x, snapshot.folder) for x in results.values() if x not in first_in)
            yield snapshot, copied

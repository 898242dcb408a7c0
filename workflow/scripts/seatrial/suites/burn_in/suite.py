"""The suite's declaration, and its section of the campaign file expanded into segments."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from seatrial.core import owned
from seatrial.core.authorship import Author
from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.burn_in import SUITE as NAME
from seatrial.core.burn_in_metrics import metrics
from seatrial.core.errors import SeatrialError
from seatrial.core.groups import grouped
from seatrial.core.plan import RESULT, SPEC, Case, Cost
from seatrial.core.suite import Suite
from seatrial.suites.burn_in.segments import segments
from seatrial.suites.burn_in.settings import LOADS, BurnInSettings
from seatrial.suites.burn_in.specs import Load, Segment
from seatrial.suites.burn_in.timing import STORAGE_FILE_BYTES

SEGMENT = Benchmark(
    suite=NAME,
    name="segment",
    module=f"{__package__}.measure",
    method=1,
    gpus=True,
    runs_steps=True,
    fills_its_job=True,
    requires=("torch",),
)


def plan(settings: BurnInSettings, scope: Scope) -> list[Case]:
    """As for a first run with no time limit. A run plans from the hours that each node has."""
    loads, cases = _loads(settings, scope), list[Case]()
    parent = Path(settings.data_dir or scope.data_folder) if "storage" in loads else None
    others = scope.more_data_folders if parent and not settings.data_dir else ()
    duration_s = settings.duration_s(scope.scale)
    for name, group in scope.each_group().items():
        # Campaigns, and groups that run at the same time, must not remove each other's files.
        own = f"burn-in-{scope.short_digest([scope.results_folder, name])}"
        segment = Segment(
            number=1,
            seconds=duration_s,
            loads=loads,
            data_folder=str(parent / own) if parent else None,
            rails=group.rail_names,
            more_data_folders=tuple(str(Path(x, own)) for x in others),
        )
        pattern = SEGMENT.case(
            f"{name}-segment-1".lstrip("-"),
            segment,
            group,
            cost=None,
            ranks=len(group.nodes),
            data_folder=str(parent) if parent else None,
            more_folders=others,
        )
        more = {"by_node": True, "outlives_a_node": True, "shared_storage": bool(parent)}
        cases += segments(
            pattern.model_copy(update=more),
            dict.fromkeys(group.nodes, duration_s),
            duration_s,
            settings.segment_s(scope.scale),
        )
    return cases


def _loads(settings: BurnInSettings, scope: Scope) -> tuple[Load, ...]:
    has_storage = bool(settings.data_dir) or scope.has_storage
    if not settings.loads:
        return tuple(x for x in LOADS if x != "storage" or has_storage)
    if "storage" in settings.loads and not has_storage:
        raise SeatrialError("burn_in: the storage load needs a folder. Set burn_in.data_dir.")
    return tuple(x for x in LOADS if x in settings.loads)


def to_write(cases: list[Case]) -> Iterator[tuple[Case, Cost]]:
    """A segment removes its files, so a group needs the space of its widest one."""
    for folder, own in grouped(cases, lambda x: x.spec.settings["data_folder"]).items():
        if folder:
            files = len((widest := max(own, key=lambda x: x.spec.ranks)).spec.nodes)
            size_bytes = files * STORAGE_FILE_BYTES[widest.spec.scale or "smoke"]
            cost = Cost(seconds=0, files=files, size_bytes=size_bytes)
            yield from (
                (widest.model_copy(update={"data_folder": x}), cost) for x in widest.folders
            )


def clean(results: Path, campaign: str, dry_run: bool) -> Iterable[str]:
    """What a killed segment has left."""
    cases = tuple(x.parent for x in results.glob(f"{NAME}/*/{SPEC}"))
    author = Author(results, campaign, cases, RESULT)
    folders = {x for spec in author.specs for x in spec.settings_as(Segment).data_folders}
    return owned.clean(author, map(Path, folders), dry_run)


SUITE = Suite(
    name=NAME,
    description="Every load on all nodes at once, for hours or weeks, in segments.",
    settings=BurnInSettings,
    benchmarks=(SEGMENT,),
    plan=plan,
    shared_storage=False,
    subject="cluster",
    narrow=lambda settings, nodes: settings,
    to_write=to_write,
    clean=clean,
    report=f"{__package__}.report",
    metrics=metrics,
)

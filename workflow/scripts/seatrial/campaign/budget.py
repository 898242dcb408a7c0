"""What a campaign costs before it runs, and what of it does not fit."""

from collections.abc import Iterator
from pathlib import Path

from seatrial.campaign.run.run_plan import RunPlan
from seatrial.campaign.suites import benchmark_of, suites
from seatrial.core.benchmark import USUAL_GPUS
from seatrial.core.config.units import format_seconds
from seatrial.core.groups import grouped
from seatrial.core.plan import Case, Cost
from seatrial.core.system.free_space import shortage

_TIMED_BY_GPUS = ("node", "inference", "time_to_train")


def node_hours(case: Case) -> float:
    return len(case.spec.nodes) * case.cost.seconds / 3600 if case.cost else 0


def to_write(run_plan: RunPlan) -> Iterator[tuple[Case, Cost]]:
    """The data that is still to be written, less what is there of it."""
    pending = grouped(run_plan.ready.values(), lambda case: case.spec.suite)
    for suite in suites():
        yield from suite.to_write(pending.get(suite.name, []))


def shortages(run_plan: RunPlan) -> Iterator[str]:
    by_device: dict[int, tuple[Path, list[Cost]]] = {}
    for case, cost in to_write(run_plan):
        if folder := _where(run_plan, case):
            by_device.setdefault(folder.stat().st_dev, (folder, []))[1].append(cost)
    for folder, costs in by_device.values():
        if lack := shortage(folder, sum(x.files for x in costs), sum(x.size_bytes for x in costs)):
            yield f"Not enough free space in {folder}: {lack}."
    yield from _too_long(run_plan)


def _too_long(run_plan: RunPlan) -> Iterator[str]:
    """Once for all cases that differ only in their nodes."""
    limit_of = run_plan.site.time_limit_s
    late = (x for x in run_plan.ready.values() if x.cost and x.cost.seconds > limit_of(x))
    for (family, limit_s), cases in grouped(
        late, lambda case: (case.family_label, limit_of(case))
    ).items():
        name = (
            f"{family} ({len(cases):,} cases)"
            if cases[1:]
            else run_plan.plan.shown(cases[0].spec.folder)
        )
        expected = format_seconds(max(case.cost.seconds for case in cases if case.cost))
        limit = format_seconds(limit_s)
        yield f"{name} should take {expected}; time_limit or the partition allows {limit}."


def unknowns(run_plan: RunPlan) -> Iterator[str]:
    unseen = {case.data_folder for case, _ in to_write(run_plan) if not _where(run_plan, case)}
    for folder in sorted(filter(None, unseen)):
        yield f"{folder} does not exist on this machine, so its free space is not known."
    kinds = {(x.spec.suite, x.spec.benchmark): x.spec for x in run_plan.ready.values()}
    yield from sorted({benchmark_of(spec).cost_caveat for spec in kinds.values()} - {""})
    site = run_plan.site
    unprobed = (x for x in site.nodes if x not in run_plan.gpus and site.expect_of(x).gpus is None)
    if any(suite in _TIMED_BY_GPUS for suite, _ in kinds) and any(unprobed):
        yield (
            f"The times assume {USUAL_GPUS} GPUs in each node that has not been probed yet. Set "
            "cluster.expect.gpus to correct that."
        )
    if not all(case.cost for case in run_plan.cases.values()):
        yield (
            "The datasets' sizes follow from the nodes' memory, which has not been probed yet. "
            "Set cluster.expect.memory to see them."
        )


def _where(run_plan: RunPlan, case: Case) -> Path | None:
    """The folder whose file system is to hold a dataset."""
    folder, campaign = Path(case.data_folder or ""), run_plan.site.campaign
    if folder.is_dir():
        return folder
    will_be_made = campaign.makes_data_folder and folder == campaign.data_folder
    return folder.parent if will_be_made else None

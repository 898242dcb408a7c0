"""`seatrial plan`: what a campaign would run and cost. It starts nothing and writes nothing."""

import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import yaml

from seatrial.campaign import budget
from seatrial.campaign.elapsed import Elapsed, elapsed
from seatrial.campaign.file import load_campaign
from seatrial.campaign.missing_packages import Missing, missing
from seatrial.campaign.run.readings import confirms
from seatrial.campaign.run.run_plan import RunPlan
from seatrial.campaign.run.schedule import Span
from seatrial.campaign.settings import Campaign
from seatrial.campaign.site import Site
from seatrial.campaign.suites import suites
from seatrial.cli import tables
from seatrial.cli.locate import add_campaign_arguments, campaign_file, pipeline, site_of
from seatrial.cli.main import parser_for
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted, format_bytes, format_seconds
from seatrial.core.document import json_text
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import slurm
from seatrial.core.groups import grouped
from seatrial.core.plan import Case, Cost
from seatrial.core.system import mpi_install, sysfs
from seatrial.core.system.garbage import without_garbage_collection
from seatrial.core.system.machine import node_name

_HEADINGS = ("case", "to run", "nodes", "ranks", "files", "data", "time", "limit", "node-hours")
_WAYS = {"local": "on this machine", "ssh": "over ssh", "slurm": "under SLURM"}
_MOST_NAMED = 4


@dataclass(frozen=True)
class _Forecast:
    run_plan: RunPlan
    elapsed: Elapsed
    node_hours: float
    to_write: list[Cost]
    missing: Missing
    notes: list[str]
    shortages: list[str]
    refusals: list[str]


def main(words: list[str]) -> None:
    add_campaign_arguments(parser := parser_for("plan"))
    parser.add_argument("--json", action="store_true", help="print the plan, with elapsed_s")
    arguments = parser.parse_args(words)
    with without_garbage_collection():
        forecast = _forecast(campaign_file(arguments.file), arguments.profile)
        if arguments.json:
            print(json_text(_as_json(forecast)), end="")
        else:
            _show(forecast)
    faults = {"cannot run": forecast.refusals, "does not fit": forecast.shortages}
    if said := ["\n  ".join([f"The campaign {what}:", *x]) for what, x in faults.items() if x]:
        raise SeatrialError("\n".join(said))


def _forecast(path: Path, profile: str | None) -> _Forecast:
    site, notes = _site(path, profile)
    run_plan = RunPlan(site)
    pending = run_plan.ready.values()
    has_gpus = any(run_plan.gpus.get(x, site.expect_of(x).gpus) != 0 for x in site.nodes)
    return _Forecast(
        run_plan=run_plan,
        elapsed=elapsed(run_plan, _jobs_at_once(site)),
        node_hours=sum(map(budget.node_hours, pending)),
        to_write=[cost for _, cost in budget.to_write(run_plan)],
        missing=missing(pending, pipeline(), has_gpus=has_gpus),
        notes=[*notes, *budget.unknowns(run_plan)],
        shortages=list(budget.shortages(run_plan)),
        refusals=list(dict.fromkeys(_refusals(run_plan))),
    )


def _refusals(run_plan: RunPlan) -> Iterator[str]:
    site = run_plan.site
    gpus = {x: run_plan.gpus.get(x, site.expect_of(x).gpus) for x in site.nodes}
    if site.transport == "local" and not (sysfs.gpu_bus_ids() or sysfs.nvidia_is_loaded()):
        gpus = {node: count or 0 for node, count in gpus.items()}
    pending = grouped((case.spec for case in run_plan.ready.values()), lambda spec: spec.suite)
    for suite in suites():
        if suite.refusals and suite.name in pending:
            causes = suite.refusals(pending[suite.name], gpus, site.transport == "slurm")
            yield from (f"{suite.name}: {cause}" for cause in causes)


def _site(path: Path, profile: str | None) -> tuple[Site, list[str]]:
    """With what had to be assumed, as this machine need not be one of the cluster's."""
    try:
        (site := site_of(path, profile)).check_partition()
    except SeatrialError:
        campaign = load_campaign([path], {})
        on_slurm = profile == "slurm" if profile else campaign.cluster.slurm is not None
        if on_slurm and (why := _why_slurm_is_absent()):
            return _off_the_cluster(campaign, why)
        if not on_slurm and profile != "allocation" and (notes := _lacking_mpi(campaign)):
            site = Site(_with_the_wheel(campaign), on_slurm=False)
            if node_name() not in site.nodes:
                return site, notes
        raise
    return site, []


def _why_slurm_is_absent() -> str:
    if not shutil.which("scontrol"):
        return "This machine has no SLURM."
    try:
        slurm.nodes()
    except SeatrialError as error:
        return f"{str(error).splitlines()[-1].rstrip('.')}."
    return ""


def _off_the_cluster(campaign: Campaign, why: str) -> tuple[Site, list[str]]:
    cluster = campaign.cluster
    if not (all(x.nodes for x in cluster.groups.values()) and (cluster.nodes or cluster.groups)):
        raise SeatrialError(
            f"{why} To plan without asking for a partition's nodes, list them in cluster.nodes, "
            "or in each of cluster.groups."
        )
    lacking = _lacking_mpi(campaign)
    site = Site(_with_the_wheel(campaign) if lacking else campaign, on_slurm=True)
    site.assume_partition()
    return site, [f"{why} The partition's nodes and time limit were not checked.", *lacking]


def _lacking_mpi(campaign: Campaign) -> list[str]:
    cluster = campaign.cluster
    try:
        mpi_install.find(cluster.mpi, cluster.mpi_library)
    except SeatrialError:
        return [f"This machine has no {cluster.mpi}, so the mpich wheel stands in for it."]
    return []


def _with_the_wheel(campaign: Campaign) -> Campaign:
    cluster = campaign.cluster.model_copy(update={"mpi": None, "mpi_library": None})
    return campaign.model_copy(update={"cluster": cluster})


def _jobs_at_once(site: Site) -> int:
    settings = yaml.safe_load((pipeline() / "profiles" / site.profile / "config.yaml").read_bytes())
    return int(settings.get("jobs") or settings["cores"])


def _as_json(forecast: _Forecast) -> dict[str, Any]:
    run_plan, spans = forecast.run_plan, forecast.elapsed.suites
    return run_plan.plan.model_dump(mode="json") | {
        "elapsed_s": forecast.elapsed.elapsed_s,
        "suites": {name: asdict(x) | {"elapsed_s": x.elapsed_s} for name, x in spans.items()},
        "node_hours": forecast.node_hours,
        "to_run": [*run_plan.ready, *run_plan.readings.pending],
        "counts": run_plan.tally().as_json(),
        "batches": {
            name: [list(each) for each in batch.rounds]
            for name, batch in (run_plan.batches | run_plan.reading_batches).items()
        },
        "missing": forecast.missing.model_dump(),
        "notes": forecast.notes,
        "does_not_fit": forecast.shortages,
        "cannot_run": forecast.refusals,
    }


def _show(forecast: _Forecast) -> None:
    run_plan, site = forecast.run_plan, forecast.run_plan.site
    families = grouped(run_plan.cases.values(), lambda case: case.family_label)
    print(f"Campaign {site.campaign.campaign}, at {site.campaign.scale} scale, ", end="")
    way = "inside this allocation" if site.profile == "allocation" else _WAYS[site.transport]
    print(f"{way}: {fold(site.nodes)}")
    if site.excluded:
        print(f"Excluded: {fold(site.excluded)}")
    tables.show(_HEADINGS, (_row(name, cases, run_plan) for name, cases in families.items()))
    if forecast.elapsed.suites:
        print()
        tables.show(("suite", "cases", "jobs", "elapsed", "how"), _elapsed_rows(forecast.elapsed))
        print()
    for line in _summary(forecast):
        print(line)


def _row(name: str, cases: list[Case], run_plan: RunPlan) -> list[str]:
    first = max(cases, key=lambda case: case.cost.seconds if case.cost else 0)
    left = [case for case in cases if case.spec.folder in run_plan.staleness.pending]
    row = [name, f"{len(left):,} of {len(cases):,}", tables.nodes_of(x.spec for x in cases)]
    if not (cost := first.cost):
        return [*row, f"{first.spec.ranks:,}", *["?"] * 5]
    return [
        *row,
        f"{first.spec.ranks:,}",
        f"{cost.files:,}" if cost.files else "",
        format_bytes(cost.size_bytes) if cost.files else "",
        format_seconds(cost.seconds),
        format_seconds(run_plan.site.time_limit_s(first)),
        f"{sum(map(budget.node_hours, left)):,.2f}",
    ]


def _elapsed_rows(whole: Elapsed) -> Iterator[list[str]]:
    for name, span in whole.suites.items():
        counts = f"{span.cases:,}", f"{span.jobs:,}"
        yield [name, *counts, format_seconds(span.elapsed_s), "; ".join(_how(span))]
    yield [
        "driver",
        "",
        "",
        format_seconds(whole.driver_s),
        "the preflight, the last health check and the report",
    ]


def _how(span: Span) -> Iterator[str]:
    if span.nodes_at_once:
        yield f"{counted(span.nodes_at_once, 'node')} at once for {format_seconds(span.per_node_s)}"
    if span.rounds:
        rounds = (
            f"{counted(span.rounds, 'round')} of up to {span.groups_at_once:,} groups side by side"
        )
        yield f"{rounds} for {format_seconds(span.in_rounds_s)}"
    if span.in_turn:
        yield f"{counted(span.in_turn, 'job')} in turn for {format_seconds(span.in_turn_s)}"
    if span.segments:
        segments = counted(span.segments, "segment")
        yield f"{segments} back to back for {format_seconds(span.segments_s)}"


def _summary(forecast: _Forecast) -> Iterator[str]:
    run_plan, costs = forecast.run_plan, forecast.to_write
    size_bytes, files = sum(x.size_bytes for x in costs), sum(x.files for x in costs)
    tally, later = run_plan.tally(), run_plan.readings.pending.values()
    later_node_hours = sum(map(budget.node_hours, later))
    yield (
        f"To run: {len(run_plan.ready) + len(later):,} of {tally.total:,} cases, about "
        f"{forecast.node_hours + later_node_hours:,.2f} node-hours on healthy hardware. To write: "
        f"{format_bytes(size_bytes)} in {files:,} files."
    )
    if composition := tally.composition():
        yield composition
    if forecast.elapsed.suites:
        is_known = all(case.cost for case in run_plan.ready.values())
        queue = ", and the wait in SLURM's queue" if run_plan.site.submits else ""
        total = format_seconds(forecast.elapsed.elapsed_s)
        yield f"Elapsed: {'about' if is_known else 'at least'} {total}{queue}."
    if later:
        yield (
            f"Among the cases to run: {counted(len(later), 'later reading')} of suspects, about "
            f"{later_node_hours:,.2f} node-hours."
        )
    elif confirms(run_plan.plan):
        limit = format_seconds(run_plan.site.acceptance.confirm_s)
        yield f"Suspects are then measured again, for at most {limit} on each node (`confirm`)."
    yield from forecast.notes
    for module, users in forecast.missing.modules.items():
        more = f" and {len(users) - _MOST_NAMED} more" if users[_MOST_NAMED:] else ""
        yield f"Not installed: {module}, for {', '.join(users[:_MOST_NAMED])}{more}."
    if forecast.missing.command:
        yield f"To install: {forecast.missing.command}"

"""`seatrial plan`: what a campaign would run and cost. It starts nothing and writes nothing."""

from seatrial.campaign import budget
from seatrial.campaign.run.readings import confirms
from seatrial.campaign.run.run_plan import RunPlan
from seatrial.cli import tables
from seatrial.cli.locate import add_campaign_arguments, campaign_file, site_of
from seatrial.cli.main import parser_for
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import format_bytes, format_seconds
from seatrial.core.errors import SeatrialError
from seatrial.core.groups import grouped
from seatrial.core.plan import Case

_HEADINGS = ("case", "to run", "nodes", "ranks", "files", "data", "time", "limit", "node-hours")
_WAYS = {"local": "on this machine", "ssh": "over ssh", "slurm": "under SLURM"}


def main(words: list[str]) -> None:
    add_campaign_arguments(parser := parser_for("plan"))
    arguments = parser.parse_args(words)
    site = site_of(campaign_file(arguments.file), arguments.profile)
    site.check_partition()
    run_plan = RunPlan(site)
    pending = run_plan.staleness.pending
    families = grouped(run_plan.cases.values(), lambda case: case.spec.family_folder)
    print(f"Campaign {site.campaign.campaign}, at {site.campaign.scale} scale, ", end="")
    print(f"{_WAYS[site.transport]}: {fold(site.nodes)}")
    if site.excluded:
        print(f"Excluded: {fold(site.excluded)}")
    tables.show(_HEADINGS, (_row(name, cases, run_plan) for name, cases in families.items()))
    costs = [cost for _, cost in budget.to_write(run_plan)]
    hours = sum(budget.node_hours(run_plan.cases[name]) for name in pending)
    print(
        f"To run: {len(pending):,} of {len(run_plan.cases):,} jobs, about {hours:,.2f} node-hours "
        f"on healthy hardware. To write: {format_bytes(sum(x.size_bytes for x in costs))} in "
        f"{sum(x.files for x in costs):,} files."
    )
    if later := run_plan.readings.pending.values():
        print(
            f"Also to run: {len(later):,} later reading(s) of suspects, about "
            f"{sum(map(budget.node_hours, later)):,.2f} node-hours."
        )
    elif confirms(run_plan.plan):
        limit = format_seconds(site.acceptance.confirm_s)
        print(f"Suspects are then measured again, for at most {limit} on each node (`confirm`).")
    for unknown in budget.unknowns(run_plan):
        print(unknown)
    if shortages := list(budget.shortages(run_plan)):
        raise SeatrialError("The campaign does not fit:" + "".join(f"\n  {x}" for x in shortages))


def _row(name: str, cases: list[Case], run_plan: RunPlan) -> list[str]:
    first, cost = cases[0], cases[0].cost
    left = [case for case in cases if case.spec.folder in run_plan.staleness.pending]
    row = [name, f"{len(left):,} of {len(cases):,}", tables.nodes_of(x.spec for x in cases)]
    if not cost:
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

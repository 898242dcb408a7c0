"""The burn-in's main figure: the time under load, and what fared worst in it."""

from collections.abc import Iterator

from seatrial.analysis.burn_in.tables import format_time
from seatrial.analysis.campaign import CampaignResults
from seatrial.core.config.hosts import fold
from seatrial.report.main_results import MainResult, worst_of

_MOST_NAMED = 4


def main_results(results: CampaignResults) -> Iterator[MainResult]:
    if not (burn_in := results.burn_in).finished:
        return
    times_s = [x.loaded_s for x in burn_in.hours.values()]
    value = " to ".join(dict.fromkeys(map(format_time, (min(times_s), max(times_s)))))
    details = [f"Under load on each node, of {format_time(burn_in.asked_s)} asked."]
    for title, nodes in (
        ("Short of that", [x for x in burn_in.hours if burn_in.missing_s(x)]),
        ("Lost under load", [x for x, hours in burn_in.hours.items() if hours.losses]),
        ("Counted errors", list(burn_in.errors)),
    ):
        if nodes:
            details.append(
                f"{title}: {f'{len(nodes):,} nodes' if nodes[_MOST_NAMED:] else fold(nodes)}."
            )
    is_at_fault = len(details) > 1
    products = (x for x in results.series if (x.suite, x.metric) == ("burn_in", "products_rate"))
    slowest = min((worst_of(x, results) for x in products), key=lambda x: x.standing, default=None)
    if slowest and slowest.is_at_fault:
        details.append(f"Matrix products ran at {slowest.value} {slowest.where}.")
        is_at_fault = True
    on_gpus = {kind.is_gpu for kind, _, _ in burn_in.measured() if kind.model}
    label = "Burn-in"
    if False in on_gpus:
        label += ", partly on the CPU" if True in on_gpus else " on the CPU"
    yield MainResult("burn_in", label, value, " ".join(details), "burn_in", is_at_fault)

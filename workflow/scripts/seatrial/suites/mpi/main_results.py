"""The MPI suite's main figures: the worst link, and one sweep between two ranks and among all."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from seatrial.analysis import links
from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.inventory import unused_ports
from seatrial.analysis.sweeps import headline
from seatrial.core.config.units import format_bytes, format_quantity
from seatrial.core.groups import grouped
from seatrial.report.main_results import MainResult, counted_value

# Of each list, the first that the campaign has is shown.
_PREFERRED = (
    ("imb-pingpong", "osu-latency", "osu-bw"),
    ("imb-allreduce", "osu-allreduce", "imb-alltoall", "osu-alltoall"),
)


def main_results(results: CampaignResults) -> Iterator[MainResult]:
    by_benchmark = grouped(results.measured("mpi"), lambda case: case.spec.benchmark)
    for case in by_benchmark.pop("links", ()):
        yield _links(results, case)
    shown = [x for names in _PREFERRED for x in [x for x in names if x in by_benchmark][:1]]
    for benchmark in shown or list(by_benchmark)[:1]:
        yield _sweep(results, by_benchmark[benchmark])


def _links(results: CampaignResults, case: CaseRecord) -> MainResult:
    unused = unused_ports(results)
    faults = [x for x in case.details["findings"] if not _is_unused(case, x, unused)]
    value, detail = _worst_fault(faults) if faults else _slowest_node(case)
    # A rail can also be slow from every GPU alike, which the case itself cannot see.
    others = (x for x in links.of_network(results) if x.source == case.spec.folder)
    if other := None if faults else next(others, None):
        detail += f" {other.sentence[0].upper()}{other.sentence[1:]}."
    label = "Network links from GPU memory" if links.is_from_gpus(case) else "Network links"
    if group := case.spec.case.partition("links-")[2]:
        label += f", {group}"
    return MainResult("mpi", label, value, detail, case.spec.case, bool(faults or other), "links")


def _is_unused(case: CaseRecord, found: dict[str, Any], unused: set[tuple[str, str]]) -> bool:
    """A spare port is down, and the verdict does not count that as a fault either."""
    is_down = found["kind"] == "down" and not case.spec.settings.get("rails")
    return is_down and (found["nodes"][0], found["rail"]) in unused


def worst_first(faults: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(faults, key=_share_of_healthy)


def _share_of_healthy(found: dict[str, Any]) -> float:
    """0 for a port that is down, or a rail that could not be measured."""
    if found["kind"] in ("down", "failed"):
        return 0
    return float(min(found["value"], found["healthy"]) / max(found["value"], found["healthy"]))


def _worst_fault(faults: list[dict[str, Any]]) -> tuple[str, str]:
    worst = worst_first(faults)[0]
    text = links.culprit(worst)
    detail = text if worst["kind"] == "down" else text[0].upper() + text[1:]
    if worst["kind"] in ("down", "failed"):
        value = "port down" if worst["kind"] == "down" else "not measured"
    else:
        value, healthy = (format_quantity(worst[x], worst["unit"]) for x in ("value", "healthy"))
        detail += (
            f"; {'its detours' if worst['kind'] == 'link' else 'healthy nodes'} give {healthy}"
        )
    if faults[1:]:
        detail += f". It is the worst of {len(faults):,} faults"
    return value, f"{detail}."


def _slowest_node(case: CaseRecord) -> tuple[str, str]:
    medians = case.all("median_bandwidth") or case.all("gpu_median_bandwidth")
    slowest = min(medians, key=lambda m: m.value)
    detail = (
        f"The median link of {slowest.node}, the slowest of {len(case.spec.nodes):,} nodes, over "
        f"{slowest.conditions['transport']}.{_warned(case)}"
    )
    return format_quantity(slowest.value, slowest.unit), detail


def _warned(case: CaseRecord) -> str:
    return " It has a warning." if case.result and case.result.warnings else ""


def _sweep(results: CampaignResults, cases: list[CaseRecord]) -> MainResult:
    """The time at the smallest size that moves anything, and the highest rate."""
    curve = headline(cases)
    sizes = [size for size in curve.times if size] or list(curve.times)
    value_of = partial(counted_value, results, curve.case)
    top = max(curve.rates.values(), key=value_of, default=None)
    shown = curve.times[min(sizes)] if sizes or not top else top
    size_bytes = int(shown.conditions["size_bytes"])
    detail = f"At {format_bytes(size_bytes, binary=True)}, over" if size_bytes else "Over"
    detail += f" {curve.conditions['transport']}"
    if top and top is not shown:
        detail += f"; up to {format_quantity(value_of(top), top.unit)}"
    spec, value = curve.case.spec, format_quantity(value_of(shown), shown.unit)
    detail += f".{_warned(curve.case)}"
    label, anchor = f"MPI, {spec.case}", f"mpi-{spec.benchmark}"
    return MainResult("mpi", label, value, detail, anchor, benchmark=spec.benchmark)

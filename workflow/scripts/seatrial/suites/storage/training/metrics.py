"""A training run's measurements, from what each rank counted. Pure arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from seatrial.core.groups import grouped
from seatrial.core.result import Better, Conditions, Measurement, Role
from seatrial.suites.storage.training.cache import Residency
from seatrial.suites.storage.training.epoch import Timing
from seatrial.suites.storage.training.histogram import Histogram, merged


@dataclass(frozen=True)
class Epoch:
    timing: Timing
    samples: int
    size_bytes: int
    residency: Residency
    ended: float = 0  # seconds since 1970


@dataclass(frozen=True)
class RankRecord:
    host: str
    cpus: frozenset[int]
    peak_memory_bytes: int
    epochs: list[Epoch]
    read_latency: Histogram
    open_latency: Histogram


@dataclass(frozen=True)
class Rates:
    au: float
    samples_per_second: float
    bytes_per_second: float


_UNITS = {"au": "%", "samples_per_second": "samples/s", "bytes_per_second": "B/s"}


def elapsed_s(table: Sequence[Sequence[Epoch]]) -> float:
    """`table[rank][epoch]`. The slowest rank sets each epoch's time."""
    return sum(max(e.timing.elapsed_s for e in epoch) for epoch in zip(*table, strict=True))


def rates(table: Sequence[Sequence[Epoch]], compute_s: float) -> Rates:
    """Total work over total time. `compute_s` is the nominal time of an epoch's counted steps."""
    seconds = elapsed_s(table)
    return Rates(
        au=fmean(
            100 * compute_s * len(rank) / sum(e.timing.counted_s for e in rank) for rank in table
        ),
        samples_per_second=sum(e.samples for rank in table for e in rank) / seconds,
        bytes_per_second=sum(e.size_bytes for rank in table for e in rank) / seconds,
    )


def by_host(records: Sequence[RankRecord]) -> dict[str, list[RankRecord]]:
    return grouped(records, lambda record: record.host)


def residency_by_epoch(records: Sequence[RankRecord]) -> list[Residency]:
    epochs = zip(*(record.epochs for record in records), strict=True)
    return [sum((e.residency for e in epoch), Residency()) for epoch in epochs]


def cpu_percent(records: Sequence[RankRecord]) -> float:
    """The CPU time of one host's ranks, as a share of the CPUs that they may use."""
    cpus = len(frozenset().union(*(record.cpus for record in records)))
    cpu_s = sum(e.timing.cpu_s for record in records for e in record.epochs)
    return 100 * cpu_s / (cpus * elapsed_s([record.epochs for record in records]))


def _wait_percents(records: Sequence[RankRecord], wait: str) -> list[float]:
    return [
        100
        * sum(getattr(e.timing, f"{wait}_s") for e in record.epochs)
        / sum(e.timing.counted_s for e in record.epochs)
        for record in records
    ]


def longest_waits(records: Sequence[RankRecord]) -> dict[str, float]:
    """The most that any rank lost to each cause, in percent. All the others wait for that rank."""
    return {wait: max(_wait_percents(records, wait)) for wait in ("data_wait", "oversleep")}


def measurements(
    records: Sequence[RankRecord], compute_s: float, au_floor: float, conditions: Conditions
) -> list[Measurement]:
    found: list[Measurement] = []

    def add(metric: str, value: float, unit: str, better: Better, role: Role, **more: Any) -> None:
        more = {"conditions": conditions, "role": role, **more}
        found.append(Measurement(metric=metric, value=value, unit=unit, better=better, **more))

    table = [record.epochs for record in records]
    epochs = list(zip(*table, strict=True))
    whole = rates(table, compute_s)
    each = [rates([[e] for e in epoch], compute_s) for epoch in epochs]
    for metric, unit in _UNITS.items():
        samples = tuple(getattr(epoch, metric) for epoch in each)
        floor = au_floor if metric == "au" else None
        add(metric, getattr(whole, metric), unit, "higher", "result", samples=samples, floor=floor)

    for kind in ("read", "open"):
        latency = merged(getattr(record, f"{kind}_latency") for record in records)
        for name, percent in (("p50", 50), ("p99", 99), ("p99.9", 99.9), ("max", 100)):
            role: Role = "result" if (kind, name) == ("read", "p50") else "detail"
            add(f"{kind}_latency_{name}", latency.percentile_ns(percent) / 1e6, "ms", "lower", role)

    # With the utilization, these three make up the counted time.
    for metric in ("data_wait", "barrier_wait", "oversleep"):
        role = "context" if metric == "oversleep" else "detail"
        add(metric, fmean(_wait_percents(records, metric)), "%", "lower", role)

    cpu_s = sum(e.timing.cpu_s for rank in table for e in rank)
    size_gb = sum(e.size_bytes for rank in table for e in rank) / 1e9
    add("client_cpu_per_gb", cpu_s / size_gb, "s/GB", "lower", "context")
    add("client_peak_memory", max(x.peak_memory_bytes for x in records), "B", "lower", "context")
    for host, local in by_host(records).items():
        add_of_host = partial(add, unit="%", better="lower", role="context", node=host)
        add_of_host("client_cpu", cpu_percent(local))
        percents = tuple(p for r in residency_by_epoch(local) if (p := r.percent) is not None)
        if percents:
            add_of_host("cache_resident", max(percents), samples=percents)

    for number, (epoch, together) in enumerate(zip(epochs, each, strict=True), start=1):
        own = conditions | {"epoch": number}
        for metric, unit in _UNITS.items():
            value = getattr(together, metric)
            add(f"epoch_{metric}", value, unit, "higher", "detail", conditions=own)
        for rank, record in enumerate(records):
            alone = rates([[epoch[rank]]], compute_s)
            where = {"node": record.host, "part": f"rank {rank}", "conditions": own}
            for metric, unit in _UNITS.items():
                add(f"rank_{metric}", getattr(alone, metric), unit, "higher", "detail", **where)
    return found

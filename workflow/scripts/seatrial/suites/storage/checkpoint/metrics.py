"""A checkpointing run's measurements, from what each rank timed. Pure arithmetic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean

from seatrial.core.groups import grouped
from seatrial.core.result import Check, Conditions, Measurement
from seatrial.suites.storage.training import evidence
from seatrial.suites.storage.training.cache import Residency
from seatrial.suites.storage.training.evidence import UNPROBED, UNSEEN, CacheFinding

_MAX_HARNESS_PERCENT = 20


@dataclass(frozen=True)
class Pass:
    """One rank's write or read of one checkpoint."""

    started: float  # seconds since 1970
    elapsed_s: float


@dataclass
class RankRecord:
    host: str
    passes: dict[str, list[Pass]] = field(default_factory=dict)  # by phase: "write", "read"
    moved_bytes: dict[str, int] = field(default_factory=dict)
    storage_s: float = 0  # of the writes, spent inside calls to the file system
    write_cpu_s: float = 0
    residency: list[Residency] = field(default_factory=list)  # before each read
    peak_memory_bytes: int = 0

    def total_s(self, phase: str) -> float:
        return sum(one.elapsed_s for one in self.passes[phase])


def durations_s(records: Sequence[RankRecord], phase: str) -> tuple[float, ...]:
    """The slowest rank sets each checkpoint's time."""
    checkpoints = zip(*(record.passes[phase] for record in records), strict=True)
    return tuple(max(one.elapsed_s for one in ranks) for ranks in checkpoints)


def harness_percent(records: Sequence[RankRecord]) -> float:
    """The share of the slowest writer's time that it spent outside calls to the file system."""
    slowest = max(records, key=lambda record: record.total_s("write"))
    return max(100 * (1 - slowest.storage_s / slowest.total_s("write")), 0)


def measurements(
    records: Sequence[RankRecord], size_bytes: int, conditions: Conditions, cache: str
) -> Iterator[Measurement]:
    for phase in records[0].passes:
        times_s = durations_s(records, phase)
        own = conditions | ({"cache": cache} if phase == "read" else {})
        mean_s, rates = fmean(times_s), tuple(size_bytes / seconds for seconds in times_s)
        time = partial(Measurement, unit="s", better="lower", conditions=own)
        rate = partial(Measurement, unit="B/s", better="higher", conditions=own)
        yield time(metric=f"{phase}_time", value=mean_s, samples=times_s)
        yield rate(metric=f"{phase}_rate", value=size_bytes / mean_s, samples=rates)
        for rank, record in enumerate(records):
            yield rate(
                metric=f"rank_{phase}_rate",
                value=record.moved_bytes[phase] / record.total_s(phase),
                role="detail",
                node=record.host,
                part=f"rank {rank}",
            )
    cost = partial(Measurement, better="lower", role="context", conditions=conditions)
    peak_bytes = max(record.peak_memory_bytes for record in records)
    yield cost(metric="client_peak_memory", value=peak_bytes, unit="B")
    if "write" in records[0].passes:
        yield cost(metric="write_harness", value=harness_percent(records), unit="%")
        cpu_s = sum(record.write_cpu_s for record in records)
        size_gb = sum(record.moved_bytes["write"] for record in records) / 1e9
        yield cost(metric="client_cpu_per_gb", value=cpu_s / size_gb, unit="s/GB")


def restored_ranks(hosts: Sequence[str]) -> list[int]:
    """Whose shards each rank restores: those of another host, unless its own has most ranks."""
    by_host = list(grouped(range(len(hosts)), hosts.__getitem__).values())
    order, shift = [rank for ranks in by_host for rank in ranks], max(map(len, by_host))
    sources = dict(zip(order, order[shift:] + order[:shift], strict=True))
    return [sources[rank] for rank in range(len(hosts))]


def judge_cache(
    records: Sequence[RankRecord], own_cache: str = "", *, of_other_hosts: bool = False
) -> CacheFinding:
    """`of_other_hosts`: this run wrote the files, and no host read one that it had written."""
    probes = [probe for record in records for probe in record.residency]
    percents = [probe.percent for probe in probes if probe.percent is not None]
    if not probes:
        return CacheFinding("")
    if len(percents) < len(probes):
        return CacheFinding("unverified", warnings=(UNPROBED,))
    seen = f"{max(percents):.2f}% of a rank's files was resident before it read them, at the most."
    if max(percents) > evidence.MAX_RESIDENT_PERCENT["evict"]:
        warning = f"The checkpoints stayed in the page cache, so this may be memory's speed: {seen}"
        return CacheFinding("resident", warnings=(warning,))
    if own_cache and of_other_hosts:
        why = f"An eviction from {own_cache} is unproven, so no host read what it had written."
        check = Check(name="restored by another host", evidence=f"{why} {seen} {UNSEEN}")
        return CacheFinding("other host", checks=(check,))
    if own_cache:
        advice = "Write and read in one run, on two or more hosts with equally many ranks."
        return evidence.unproven(own_cache, advice)
    check = Check(name="evicted from the page cache", evidence=f"{seen} {UNSEEN}")
    return CacheFinding("evicted", checks=(check,))


def writer_warnings(records: Sequence[RankRecord], fsync: bool) -> Iterator[str]:
    if "write" not in records[0].passes:
        return
    if not fsync:
        yield "Without fsync, a write's time may be that of a copy into the page cache."
    if (share := harness_percent(records)) > _MAX_HARNESS_PERCENT:
        yield (
            f"The slowest rank spent {share:.0f}% of its writes generating data or waiting for a "
            "CPU, so storage may be faster than this. Use more hosts or cores."
        )

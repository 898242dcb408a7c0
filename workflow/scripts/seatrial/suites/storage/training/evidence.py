"""The checks and warnings of a training run: the work done, the page cache, the client's load."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from seatrial.core.config.units import format_bytes
from seatrial.core.result import Check, require
from seatrial.suites.storage.dataset import contents
from seatrial.suites.storage.dataset.layout import Shape
from seatrial.suites.storage.training import metrics
from seatrial.suites.storage.training.cache import Policy
from seatrial.suites.storage.training.metrics import RankRecord
from seatrial.suites.storage.training.schedule import Schedule
from seatrial.suites.storage.training.workloads import Workload

# Five times the memory leaves at most 20% cached; the rest allows for sampling error.
MAX_RESIDENT_PERCENT = {"evict": 1.0, "outgrow": 30.0}
MIN_WARM_PERCENT = 99.0
_MAX_REREAD = 1.02
BUSY_CPU_PERCENT = 80.0
_MAX_OVERSLEEP = 0.02
UNPROBED = (
    "The page cache could not be probed, so nothing shows that the reads missed it. Linux "
    "reports residency only for files that the user owns or may write, and that can be mapped."
)
UNSEEN = "This cannot see a cache in a server, a controller or a hypervisor."


@dataclass(frozen=True)
class CacheFinding:
    label: str
    checks: tuple[Check, ...] = ()
    warnings: tuple[str, ...] = ()


def unproven(own_cache: str, advice: str) -> CacheFinding:
    warning = (
        f"The eviction is unproven: the reads may have come from {own_cache}, which Seatrial can "
        f"neither empty nor probe. {advice}"
    )
    return CacheFinding("unproven", warnings=(warning,))


def _files_opened(records: Sequence[RankRecord]) -> int:
    return sum(sum(record.open_latency.counts) for record in records)


def judge_cache(
    policy: Policy, workload: Workload, records: Sequence[RankRecord], own_cache: str = ""
) -> CacheFinding:
    """The label says what the probe saw, not what was asked for."""
    hosts = metrics.by_host(records).values()
    probes = [probe for local in hosts for probe in metrics.residency_by_epoch(local)]
    percents = [probe.percent for probe in probes if probe.percent is not None]
    if policy == "warm":
        warning = "The cache was kept warm on purpose: this measures the client, not storage."
        if percents and min(percents) < MIN_WARM_PERCENT:
            warning += f" Only {min(percents):.1f}% of the dataset stayed in it."
        return CacheFinding("warm", warnings=(warning,))
    if len(percents) < len(probes):
        is_bypassed = workload.direct and not own_cache
        return CacheFinding("bypassed" if is_bypassed else "unverified", warnings=(UNPROBED,))
    seen = (
        f"{max(percents):.2f}% of {probes[0].files:,} probed files was resident before an epoch, "
        "at the most."
    )
    if max(percents) > MAX_RESIDENT_PERCENT[policy]:
        warning = f"The dataset stayed in the page cache, so this may be memory's speed: {seen}"
        return CacheFinding("resident", warnings=(warning,))
    rereads = workload.format == "npz" and workload.samples_per_file > 1 and not workload.direct
    samples = sum(epoch.samples for record in records for epoch in record.epochs)
    visits = _files_opened(records) * workload.samples_per_file
    if rereads and policy == "evict" and visits > _MAX_REREAD * samples:
        warning = (
            f"An npz file is read whole however few of its {workload.samples_per_file:,} samples "
            "are wanted, so many reads may come from the page cache. Use reader.odirect, or full "
            "scale."
        )
        return CacheFinding("reread", warnings=(warning,))
    if own_cache and policy == "evict":
        return unproven(own_cache, "A dataset of five times the hosts' memory outgrows it.")
    name = "evicted from the page cache" if policy == "evict" else "five times the hosts' memory"
    label = "evicted" if policy == "evict" else "5x memory"
    return CacheFinding(label, checks=(Check(name=name, evidence=f"{seen} {UNSEEN}"),))


def check_work(schedule: Schedule, shape: Shape, records: Sequence[RankRecord]) -> Iterator[Check]:
    epochs = [epoch for record in records for epoch in record.epochs]
    samples = sum(epoch.samples for epoch in epochs)
    yield require(
        all(epoch.samples == schedule.samples for epoch in epochs),
        "every rank read every sample of its steps",
        f"{samples:,} samples, of {schedule.samples * len(epochs):,} planned",
    )
    whole = shape.format in contents.END_CHECKS
    files_read = _files_opened(records) if whole else samples / shape.samples_per_file
    size_bytes = sum(epoch.size_bytes for epoch in epochs)
    distinct = max(schedule.samples * len(records) // shape.samples_per_file, 1)
    low, high = contents.mean_file_bytes_range(shape, distinct)
    yield require(
        low <= size_bytes / files_read <= high,
        "the bytes read fit the workload",
        f"{size_bytes:,} bytes, or {format_bytes(size_bytes / files_read)} a file, where the "
        f"workload's mean is {format_bytes(shape.nominal_file_bytes)}",
    )


def loader_warnings(schedule: Schedule, default: Workload) -> Iterator[str]:
    chosen = schedule.workload
    if chosen.pattern == "pytorch" and chosen.computation_threads != default.computation_threads:
        yield "reader.computation_threads had no effect: only TensorFlow's loader has such threads."
    if chosen.loader == "pytorch" and schedule.is_short and schedule.readers > 1:
        yield (
            f"An epoch of {schedule.steps:,} steps is short for a DataLoader with "
            f"{schedule.readers} workers, so AU may be higher or lower than in a long epoch."
        )


def client_warnings(records: Sequence[RankRecord]) -> Iterator[str]:
    for host, local in metrics.by_host(records).items():
        timings = [epoch.timing for record in local for epoch in record.epochs]
        oversleep = sum(t.oversleep_s for t in timings) / sum(t.counted_s for t in timings)
        if (busy := metrics.cpu_percent(local)) > BUSY_CPU_PERCENT:
            yield f"The ranks used {busy:.0f}% of the CPUs of {host}: the client may be the limit."
        elif oversleep > _MAX_OVERSLEEP:
            yield (
                f"The ranks on {host} woke late for {100 * oversleep:.1f}% of the time, which "
                "lowers AU through no fault of the storage."
            )

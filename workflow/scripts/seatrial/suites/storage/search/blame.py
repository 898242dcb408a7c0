"""Whether storage or the client kept a run below its floor. Pure logic."""

from seatrial.core.config.units import counted, format_quantity
from seatrial.core.result import Result
from seatrial.suites.storage.training.evidence import BUSY_CPU_PERCENT, MIN_WARM_PERCENT

# Reading from a cache is never quite as fast as the ceiling's few files, hence the margins.
_NEAR_CEILING = 0.6
_MAX_OWN_LOSS = 0.5


def blame(failed: Result, ceiling: Result) -> tuple[str, str]:
    """The bottleneck, and the evidence. Both results are of the same ranks on the same hosts."""
    au, rate = failed.one("au"), failed.one("bytes_per_second")
    own_au, most = ceiling.one("client_au"), ceiling.one("client_ceiling")
    cpu = max((m for m in failed.measurements if m.metric == "client_cpu"), key=lambda m: m.value)
    shown = [format_quantity(m.value, m.unit) for m in (au, rate, cpu, own_au, most)]
    count = counted(failed.spec.ranks, "accelerator")
    evidence = (
        f"With {count}, AU was {shown[0]} at {shown[1]}, and the "
        f"ranks used {shown[2]} of the busiest host's CPUs. With the data in memory, the same "
        f"ranks reached {shown[3]} AU, and {shown[4]} with no step time."
    )
    # The run from memory shows nothing of a host that was held up only during the failed one.
    late = failed.details.get("longest_waits", {}).get("oversleep", 0)
    if was_late := 100 * au.value >= (au.floor or 100) * (100 - late):
        evidence += f" In the run from storage, a rank woke late for {late:.1f}% of the time."
    if was_cached := _read_from_memory(failed):
        evidence += " The whole dataset was in the page cache, as `cache: warm` asks."
    client = (
        was_late
        or was_cached
        or 100 - own_au.value >= _MAX_OWN_LOSS * (100 - au.value)
        or rate.value >= _NEAR_CEILING * most.value
        or cpu.value > BUSY_CPU_PERCENT
    )
    return "client" if client else "storage", evidence


def _read_from_memory(failed: Result) -> bool:
    """Such reads keep a CPU busy. A rank that idles waits for the file system instead."""
    probes = [x for m in failed.measurements if m.metric == "cache_resident" for x in m.samples]
    if min(probes, default=0) < MIN_WARM_PERCENT:
        return False
    timings = [epoch["timing"] for rank in failed.details["ranks"] for epoch in rank]
    is_warm = failed.one("au").conditions.get("cache") == "warm"
    return is_warm and all(x["cpu_s"] >= x["data_wait_s"] / 2 for x in timings)

"""Findings about storage runs: a missed AU floor, who is to blame for it, and invalid runs."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.findings import Finding
from seatrial.core.config.units import format_quantity
from seatrial.core.document import DamagedFileError
from seatrial.core.plan import RESULT
from seatrial.core.result import Measurement, Result
from seatrial.core.system.own_cache import own_cache

_BUSY_CPU_PERCENT, _LATE_PERCENT = 80, 2


def of_floors(results: CampaignResults) -> Iterator[Finding]:
    """A search is meant to pass the floor, and fails only if one accelerator does."""
    for case in results.measured("storage") if results.plan.scale == "full" else ():
        if case.spec.benchmark == "search" and not case.one("accelerators").value:
            is_client = case.details.get("limit") == "client"
            cause = case.details["evidence"] if is_client else ""
            yield _missed(case, "not even one accelerator holds the floor", cause)
        elif case.spec.benchmark == "training" and not case.spec.is_warm_up:
            for au in (x for x in case.all("au") if x.value < (x.floor or 0)):
                text = f"AU is {format_quantity(au.value, '%')}, below its floor of {au.floor:g}%"
                yield _missed(case, text, _of_the_client(case, au))


def _missed(case: CaseRecord, text: str, client_cause: str) -> Finding:
    text, folder = f"{case.spec.case}: {text}", case.spec.folder
    if client_cause:
        text += f". {client_cause}"
        return Finding("client", "", text, folder, "measure again", is_serious=True)
    return Finding("AU floor", "", text, folder, "check the set-up")


def _of_the_client(case: CaseRecord, au: Measurement) -> str:
    """How the client kept the run below its floor. Empty if storage alone would have."""
    waited, late = (sum(x.value for x in case.all(name)) for name in ("data_wait", "oversleep"))
    # The wait at the barrier is for the slowest rank, which one of these two holds up. In the
    # means, which are all that the first release kept, many healthy ranks would hide that rank.
    if longest := case.details.get("longest_waits"):
        waited, late = longest["data_wait"], longest["oversleep"]
    by_storage = (100 - au.value) * waited / (waited + late) if late else 100
    if late > _LATE_PERCENT and by_storage <= 100 - (au.floor or 0):
        return (
            f"The ranks woke late for {late:.1f}% of the time, and waited {waited:.1f}% for data."
        )
    for cpu in (x for x in case.all("client_cpu") if x.value > _BUSY_CPU_PERCENT):
        return f"The ranks used {cpu.value:.0f}% of the CPUs of {cpu.node}; use more clients."
    return ""


def unproven_eviction(results: CampaignResults) -> str:
    """A warning for the verdict. The first release called such reads "evicted"."""
    doubtful = [case for case in results.measured("storage") if _is_unproven(case, results)]
    if not doubtful:
        return ""
    return (
        f"The eviction is unproven in {len(doubtful):,} storage case(s), such as "
        f"{doubtful[0].spec.folder}: the file system has a cache of its own, so their read rates "
        "may be too high."
    )


def _is_unproven(case: CaseRecord, results: CampaignResults) -> bool:
    headlines = (m for name in ("au", "read_time", "accelerators") for m in case.all(name))
    labels = {str(m.conditions.get("cache")) for m in headlines}
    is_direct = bool(case.spec.settings.get("workload", {}).get("reader.odirect"))
    if case.spec.is_set or labels.isdisjoint(["evicted", "unproven"]):
        return False
    return "unproven" in labels or bool(own_cache(_file_system(case, results), direct=is_direct))


def _file_system(case: CaseRecord, results: CampaignResults) -> dict[str, str]:
    """A search's result names none, but those of its steps do."""
    if "file_system" in case.details:
        return dict(case.details["file_system"])
    for path in (results.folder / case.spec.folder).glob(f"steps/*/{RESULT}"):
        with suppress(DamagedFileError, KeyError):
            return dict(Result.load(path).details["file_system"])
    return {}


def of_rulings(results: CampaignResults, judged: Collection[str]) -> Iterator[Finding]:
    """`judged` holds the cases on which a criterion rests. A set stands for its runs."""
    cases = results.measured("storage") if results.plan.scale == "full" else []
    summed = {run for case in cases if case.spec.is_set for run in case.needs}
    judged = {*judged, *(x.spec.folder for x in cases if not set(x.needs).isdisjoint(judged))}
    for case in (x for x in cases if x.spec.folder not in summed):
        ruling = case.details.get("rules", {})
        if ruling.get("division") != "INVALID" or case.spec.is_warm_up:
            continue
        reasons = [x["text"] for x in ruling["reasons"] if x["division"] == "INVALID"]
        text = f"{case.spec.case}: {' '.join(reasons[:3])}"
        if reasons[3:]:
            text += f" It breaks {len(reasons) - 3} more rule(s)."
        is_judged = case.spec.folder in judged
        yield Finding(
            "invalid run", "", text, case.spec.folder, "check the set-up", is_serious=is_judged
        )

"""Findings about storage runs: a missed AU floor, who is to blame for it, and invalid runs."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from seatrial.analysis.au_floor import Limit, Shortfall, shortfall
from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.findings import Finding, Kind
from seatrial.core.config.units import counted, format_quantity
from seatrial.core.document import DamagedFileError
from seatrial.core.faults import Evidence
from seatrial.core.health import Remedy
from seatrial.core.plan import RESULT
from seatrial.core.result import Measurement, Result
from seatrial.core.system.own_cache import own_cache

_FINDINGS: dict[Limit, tuple[Kind, Remedy]] = {
    "storage": ("AU floor", "check the set-up"),
    "client": ("client", "measure again"),
    "unknown": ("AU floor", "measure again"),
}


def of_floors(results: CampaignResults) -> Iterator[Finding]:
    """A search is meant to pass the floor, and fails only if one accelerator does."""
    for case in results.measured("storage") if results.plan.scale == "full" else ():
        missed, opening = None, ""
        if case.spec.benchmark == "search" and not case.one("accelerators").value:
            missed = past_capacity(results, case)
            opening = "not even one accelerator holds the floor. Its "
        elif case.spec.benchmark == "training" and case.result and not case.spec.is_warm_up:
            missed = shortfall(case.result)
        if missed:
            yield _finding(case, opening, missed)


def _finding(case: CaseRecord, opening: str, missed: Shortfall) -> Finding:
    text = (
        f"{opening}AU is {format_quantity(missed.au, '%')}, below its floor of {missed.floor:g}%."
    )
    text = " ".join(filter(None, [f"{case.label}:", text, missed.rates, missed.cause]))
    (kind, remedy), folder = _FINDINGS[missed.limit], case.spec.folder
    return Finding(
        *(kind, "", text, folder, remedy),
        is_serious=kind != "AU floor",  # That kind rejects.
        expected=missed.floor,
        expected_is="the AU floor",
        measured=Evidence(case=folder, name="au", node="", part="", unit="%", value=missed.au),
    )


def failed_trial(search: CaseRecord) -> Measurement | None:
    """The AU of the trial that ended a search: its last with one accelerator too many."""
    held = search.one("accelerators").value
    above = [
        au
        for au in search.all("trial_au")
        if int(au.conditions["accelerators"]) > held and au.value < (au.floor or 0)
    ]
    return min(reversed(above), key=lambda au: int(au.conditions["accelerators"]), default=None)


def past_capacity(results: CampaignResults, search: CaseRecord) -> Shortfall | None:
    """Why the trial that ended a search missed the floor. None if the search reached no limit."""
    if not (au := failed_trial(search)):
        return None
    missed = _stored_trial(results, search, au) or _without_times(search, au)
    # The search has also run the same ranks from memory, which says more than one run can.
    return replace(missed, limit=search.details["limit"], why=search.details["evidence"])


def _stored_trial(
    results: CampaignResults, search: CaseRecord, au: Measurement
) -> Shortfall | None:
    name = f"{au.conditions['trial']}-x{au.conditions['accelerators']}"
    with suppress(OSError, DamagedFileError):
        trial = Result.load(results.folder / search.spec.folder / "steps" / name / RESULT)
        # A later search that did not end may have replaced it.
        if any((m.metric, m.value) == ("au", au.value) for m in trial.measurements):
            return shortfall(trial)
    return None


def _without_times(search: CaseRecord, au: Measurement) -> Shortfall:
    """The rates follow from the search's own result and its workload."""
    rates = (x for x in search.all("trial_bytes_per_second") if x.conditions == au.conditions)
    workload, demand = search.spec.settings.get("run", {}).get("workload", {}), None
    if step_time_s := workload.get("train.computation_time"):
        batch_bytes = workload["reader.batch_size"] * workload["dataset.record_length_bytes"]
        demand = int(au.conditions["accelerators"]) * batch_bytes / step_time_s
    got = next((rate.value for rate in rates), None)
    return Shortfall(au.value, au.floor or 0, "unknown", "", got, demand, waits={})


def unproven_eviction(results: CampaignResults) -> str:
    """A warning for the verdict. The first release called such reads "evicted"."""
    doubtful = [case for case in results.measured("storage") if _is_unproven(case, results)]
    if not doubtful:
        return ""
    return (
        f"The eviction is unproven in {counted(len(doubtful), 'storage case')}, such as "
        f"{doubtful[0].label}: the file system has a cache of its own, so their read rates may be "
        "too high."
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
        text = f"{case.label}: {' '.join(reasons[:3])}"
        if reasons[3:]:
            text += f" It breaks {counted(len(reasons) - 3, 'more rule')}."
        is_judged = case.spec.folder in judged
        yield Finding(
            "invalid run", "", text, case.spec.folder, "check the set-up", is_serious=is_judged
        )

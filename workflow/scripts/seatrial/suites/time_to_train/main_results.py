"""The time-to-train suite's main figures: each score, and the cases that have none."""

from collections.abc import Iterator

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.core.config.units import format_quantity
from seatrial.report.main_results import MainResult, on_device

_MOST_CASES = 2


def trained(results: CampaignResults) -> list[CaseRecord]:
    names = ("train", "train-command", "throughput")
    return [case for name in names for case in results.headlines("time_to_train", name)]


def main_results(results: CampaignResults) -> Iterator[MainResult]:
    for case in sorted(trained(results), key=lambda x: -_unconverged(x))[:_MOST_CASES]:
        label, runs = f"Time to train, {case.spec.case}", len(case.details["traces"])
        value, details = "no score", []
        device = case.details.get("conditions", {}).get("device")
        for score in case.all("time_to_train") + case.all("time_to_train_all"):
            value, facts = format_quantity(score.value, score.unit), score.conditions
            models = f"{facts['models']} models of " if "models" in facts else ""
            text, device = f"To train {models}{facts['model']}", facts.get("device")
            for staged in case.all(f"{score.metric}_with_staging"):
                text += f"; {format_quantity(staged.value, staged.unit)} with staging"
            details.append(f"{text}.")
        if failed := _unconverged(case):
            details.append(f"{failed:,} of {runs:,} runs did not converge.")
        label = on_device(label, device)
        detail = " ".join(details)
        yield MainResult("time_to_train", label, value, detail, "time-to-train", bool(failed))


def _unconverged(case: CaseRecord) -> int:
    return sum(not trace["converged"] for trace in case.details["traces"].values())

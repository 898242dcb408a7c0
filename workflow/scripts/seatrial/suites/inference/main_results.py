"""The inference suite's main figure: for each model, the token rate of its fastest runtime."""

from collections.abc import Iterator

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.inference import comparisons
from seatrial.report.main_results import MainResult, on_device, worst_of

_MOST_MODELS = 2


def main_results(results: CampaignResults) -> Iterator[MainResult]:
    """A runtime or a model on which some device trails its peers goes before the others."""
    found = []
    for model, setups in comparisons(results.series):
        if rated := [(x, worst_of(rate, results)) for x in setups if (rate := x.one("token_rate"))]:
            found.append((model, *min(rated, key=lambda x: x[1].standing)))
    for model, setup, worst in sorted(found, key=lambda x: x[2].standing)[:_MOST_MODELS]:
        label = on_device(f"Inference, {model}", setup.device)
        detail = f"With {setup.label}, {worst.where}."
        yield MainResult("inference", label, worst.value, detail, "inference", worst.is_at_fault)

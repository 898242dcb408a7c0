"""The inference suite's main figure: for each model, the token rate of its fastest runtime."""

from collections.abc import Iterator

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.inference import comparisons
from seatrial.analysis.series import Series
from seatrial.report.main_results import MainResult, on_device, worst_part, worst_value

_MOST_MODELS = 2
_TRAILING = 0.9  # of the median


def main_results(results: CampaignResults) -> Iterator[MainResult]:
    """A runtime or a model on which some device trails its peers goes before the others."""
    found = []
    for model, setups in comparisons(results.series):
        if rated := [(x, rate) for x in setups if (rate := x.one("token_rate"))]:
            found.append((model, *min(rated, key=lambda x: _standing(x[1]))))
    for model, setup, rate in sorted(found, key=lambda x: _standing(x[2]))[:_MOST_MODELS]:
        label = on_device(f"Inference, {model}", setup.device)
        detail = f"With {setup.label}, {worst_part(rate)}."
        yield MainResult("inference", label, worst_value(rate), detail, "inference")


def _standing(rate: Series) -> float:
    return min(rate.worst[1] / (rate.median or 1), _TRAILING)

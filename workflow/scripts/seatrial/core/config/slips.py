"""Limits that cannot be what their author meant. The plan and the verdict both refuse them."""

from seatrial.core.config import quantities
from seatrial.core.config.acceptance import Criterion


def slip(criterion: Criterion, metric: str, unit: str, better: str) -> str:
    """Why the criterion's limits do not suit this metric. Empty if they do."""
    one_baseline = None if criterion.baseline_file else criterion.baseline
    for text in filter(None, [criterion.at_least, criterion.at_most, one_baseline]):
        try:
            quantities.convert(text, unit)
        except ValueError as error:
            return f"{error}, the unit of {metric}."
        value, given = quantities.parse(text)
        if unit == "%" and not given and 0 < value <= 1:
            return (
                f"{metric} is a percentage; write {100 * value:g}%, or {value:g}% if you mean it."
            )
    least, most = criterion.at_least, criterion.at_most
    if least and most and quantities.convert(least, unit) > quantities.convert(most, unit):
        return f"No value is at least {least} and at most {most}."
    # With both limits it is a range, which may be meant for either kind of metric.
    if bool(criterion.at_least) != bool(criterion.at_most) and not criterion.baseline:
        written, meant = ("at_least", "at_most") if criterion.at_least else ("at_most", "at_least")
        if (written == "at_least") != (better == "higher"):
            return (
                f"A {better} {metric} is better, so {written} would pass the worst hardware; "
                f"write {meant}, or give both for a range."
            )
    return ""

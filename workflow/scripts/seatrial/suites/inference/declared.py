"""The metrics that each of the suite's cases can give."""

from seatrial.core.metrics import Metric
from seatrial.core.spec import Spec

_OF_LLM = (
    Metric("time_to_first_token", "ms", "lower"),
    Metric("token_rate", "tokens/s", "higher", "if the answers have a second token"),
    Metric("load_time", "s", "lower"),
    Metric("peak_memory", "B", "lower"),
    Metric("peak_device_memory", "B", "lower", "if the runtime reports it"),
)


def metrics_of(spec: Spec) -> tuple[Metric, ...]:
    return _OF_LLM if spec.benchmark == "llm" else ()

"""The metrics that each of the suite's cases can give."""

from collections.abc import Iterator

from seatrial.core.metrics import Metric
from seatrial.core.spec import Spec
from seatrial.suites.time_to_train.specs import RunSettings


def metrics_of(spec: Spec) -> Iterator[Metric]:
    if spec.benchmark == "fields":
        return
    time = "time_to_train_all" if spec.benchmark == "throughput" else "time_to_train"
    yield Metric(time, "s", "lower")
    yield Metric(f"{time}_with_staging", "s", "lower", "if the log tells when staging began")
    if spec.benchmark == "train-command":
        return
    if spec.is_set or spec.settings_as(RunSettings).method.stage_dir:
        yield Metric("staging_bandwidth", "B/s", "higher", "if each node stages for one model")
    if spec.benchmark == "throughput":
        yield Metric("models_trained", "models", "higher")
    if spec.benchmark == "train":
        yield Metric("training_rate", "samples/s", "higher")
        yield Metric("data_wait", "%", "lower")

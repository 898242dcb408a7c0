"""The metrics that each of the suite's cases can give."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import product

from seatrial.core.metrics import Metric
from seatrial.core.spec import Spec
from seatrial.suites.storage.specs import CheckpointRun, TrainingRun

_AU, _BYTES = Metric("au", "%", "higher"), Metric("bytes_per_second", "B/s", "higher")
_HEADLINES = (_AU, Metric("samples_per_second", "samples/s", "higher"), _BYTES)
_PEAK_MEMORY = Metric("client_peak_memory", "B", "lower")
_CEILING = (Metric("client_au", "%", "higher"), Metric("client_ceiling", "B/s", "higher"))


def metrics_of(spec: Spec) -> Iterable[Metric]:
    return _BY_BENCHMARK[spec.benchmark](spec)


def _prefixed(prefix: str, *metrics: Metric) -> list[Metric]:
    return [replace(metric, name=f"{prefix}_{metric.name}") for metric in metrics]


def _phase(phase: str) -> list[Metric]:
    return _prefixed(phase, Metric("time", "s", "lower"), Metric("rate", "B/s", "higher"))


def _training(spec: Spec) -> Iterator[Metric]:
    yield from (*_HEADLINES, *_prefixed("epoch", *_HEADLINES), *_prefixed("rank", *_HEADLINES))
    for call, rank in product(("read", "open"), ("p50", "p99", "p99.9", "max")):
        yield Metric(f"{call}_latency_{rank}", "ms", "lower")
    for name in ("data_wait", "barrier_wait", "oversleep", "client_cpu"):
        yield Metric(name, "%", "lower")
    yield Metric("cache_resident", "%", "lower", "if the kernel shows the page cache")
    yield Metric("client_cpu_per_gb", "s/GB", "lower")
    yield _PEAK_MEMORY
    if spec.settings_as(TrainingRun).checkpoints:
        yield Metric("checkpoint_time", "s", "lower")


def _checkpointing(spec: Spec) -> Iterator[Metric]:
    run = spec.settings_as(CheckpointRun)
    for phase, count in (("write", run.writes), ("read", run.reads)):
        if count:
            yield from (*_phase(phase), Metric(f"rank_{phase}_rate", "B/s", "higher"))
    yield _PEAK_MEMORY
    if run.writes:
        yield Metric("write_harness", "%", "lower")
        yield Metric("client_cpu_per_gb", "s/GB", "lower")


def _search(spec: Spec) -> Iterator[Metric]:
    yield Metric("accelerators", "", "higher")
    yield from (replace(x, when="if any count holds the floor") for x in _HEADLINES)
    yield from (*_CEILING, *_prefixed("trial", _AU, _BYTES))


_BY_BENCHMARK: dict[str, Callable[[Spec], Iterable[Metric]]] = {
    "datasize": lambda _: (),
    "datagen": lambda _: [
        Metric("write_rate", "B/s", "higher", "if it writes at least half of the files")
    ],
    "training": _training,
    "checkpointing": _checkpointing,
    "set": lambda _: (*_HEADLINES, *_phase("write"), *_phase("read")),
    "search": _search,
    "ceiling": lambda _: _CEILING,
}

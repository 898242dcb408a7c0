"""MLPerf's logs: how Seatrial writes one, and what scoring needs of one."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from seatrial.core.document import Record
from seatrial.core.errors import SeatrialError
from seatrial.core.groups import grouped
from seatrial.suites.time_to_train.events import (
    MARK,
    Event,
    NoEventError,
    NoWholeRunError,
    events_in,
    lines_of,
)
from seatrial.suites.time_to_train.workloads import WORKLOADS, Workload

ABORTED = "was aborted"
_Events = dict[str, list[Event]]  # by key
_BAD_STATUS = re.compile(
    r"abort|fail|error|cancel|interrupt|kill|time.?out|crash|terminat|preempt|unsuccess|incomplete",
    re.IGNORECASE,
)
_MOST_INIT_MIN = 30
_LATE_MS = 1000  # A program may log its last evaluation just after it stops the clock.
_SPANS = ("init", "staging", "run")
_KEPT = {
    *(f"{span}_{end}" for span in _SPANS for end in ("start", "stop")),
    *("submission_benchmark", "number_of_nodes", "accelerators_per_node", "seed", "instance_id"),
    *("eval_error", "eval_accuracy", "train_samples", "scale"),
}


class Writer:
    def __init__(self, clock_s: Callable[[], float]) -> None:
        self._clock_s, self.lines = clock_s, list[str]()

    def event(self, key: str, value: object = None, **metadata: object) -> None:
        kinds = {"start": "INTERVAL_START", "stop": "INTERVAL_END"}
        event = {
            "namespace": "",
            "time_ms": round(1000 * self._clock_s()),
            "event_type": kinds.get(key.rpartition("_")[2], "POINT_IN_TIME"),
            "key": key,
            "value": value,
            "metadata": {"file": "seatrial", "lineno": 0, **metadata},
        }
        self.lines.append(f"{MARK} {json.dumps(event, allow_nan=False)}\n")

    def events(self, **values: object) -> None:
        for key, value in values.items():
            self.event(key, value)

    @contextmanager
    def span(self, name: str, **metadata: object) -> Iterator[None]:
        self.event(f"{name}_start", **metadata)
        yield
        self.event(f"{name}_stop", **metadata)


class Run(Record):
    """What scoring needs of a log. Times are Unix time in milliseconds."""

    name: str
    benchmark: str
    start_ms: float
    stop_ms: float
    init_ms: tuple[float, float] | None
    staging_ms: tuple[float, float] | None
    qualities: tuple[tuple[float, float], ...]  # (time, quality), until the clock stops
    nodes: int | None
    samples: str | None  # to train on
    units: int | None  # accelerators, or nodes if they have none
    seed: str | None
    instance: str | None
    is_smoke: bool
    is_aborted: bool = False  # as its run_stop says
    oddities: tuple[str, ...] = ()  # what a note on the log says after its name

    @property
    def workload(self) -> Workload:
        return WORKLOADS[self.benchmark]

    @property
    def converged(self) -> bool:
        """Whether it counts: it reached the target on the clock, and was not aborted."""
        return not self.is_aborted and any(self.workload.is_met(x) for _, x in self.qualities)

    @property
    def failure(self) -> str:
        """Why it does not count, or nothing."""
        if self.converged:
            return ""
        has_met = self.best is not None and self.workload.is_met(self.best)
        return ABORTED if has_met else "did not converge"

    @property
    def best(self) -> float | None:
        pick = min if self.workload.is_an_error else max
        return pick((quality for _, quality in self.qualities), default=None)

    @property
    def with_staging_from_ms(self) -> float:
        return min(self.start_ms, self.staging_ms[0]) if self.staging_ms else self.start_ms

    @property
    def without_staging_from_ms(self) -> float:
        return max(self.start_ms, self.staging_ms[1]) if self.staging_ms else self.start_ms

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.of(str(path), lines_of(path))

    @classmethod
    def of(cls, name: str, lines: Iterable[str]) -> Self:
        """Raises NoWholeRunError for the log of a run that crashed."""
        events = grouped((x for x in events_in(name, lines) if x.key in _KEPT), lambda x: x.key)

        def value(key: str) -> str | None:
            found = events[key][0].value if key in events else None
            return None if found is None else str(found).strip().lower()

        if (benchmark := value("submission_benchmark")) and benchmark not in WORKLOADS:
            raise SeatrialError(
                f"{name} is a log of '{benchmark[:40]}', not of {', '.join(WORKLOADS)}."
            )
        if not events:
            raise NoEventError(f"{name} has no {MARK} line of a run.")
        if not benchmark:
            raise NoWholeRunError(f"{name} has no submission_benchmark event.")
        start, stop = _clock(name, events)
        init, staging = _span(name, events, "init"), _span(name, events, "staging")
        staging = staging if staging and staging[1] < stop.time_ms else None
        evaluations = events.get(WORKLOADS[benchmark].quality_key, [])
        on_time = (x for x in evaluations if start.time_ms <= x.time_ms <= stop.time_ms + _LATE_MS)
        qualities = ((x.time_ms, _number(x.value)) for x in on_time)
        nodes, each = (_count(value(x)) for x in ("number_of_nodes", "accelerators_per_node"))
        instance = start.about("instance")  # NVIDIA's implementations put it there.
        return cls(
            name=name,
            benchmark=benchmark,
            start_ms=start.time_ms,
            stop_ms=stop.time_ms,
            init_ms=init,
            staging_ms=staging,
            qualities=tuple(x for x in qualities if math.isfinite(x[1])),
            nodes=nodes,
            samples=value("train_samples"),
            units=None if nodes is None or each is None else nodes * max(each, 1),
            seed=value("seed"),
            instance=value("instance_id") or (None if instance is None else str(instance)),
            is_smoke=value("scale") == "smoke",
            is_aborted=any(_BAD_STATUS.search(str(x.about("status"))) for x in events["run_stop"]),
            oddities=tuple(_oddities(events, init, staging)),
        )


def _clock(name: str, events: _Events) -> tuple[Event, Event]:
    """If several ranks log them, the last start and the first stop, as mlperf-logging has it."""
    for key in ("run_start", "run_stop"):
        if key not in events:
            why = "the run did not end, or its log is cut short"
            raise NoWholeRunError(f"{name} has no {key} event: {why}.")
    start, stop = events["run_start"][-1], events["run_stop"][0]
    evaluations = (x for key in ("eval_error", "eval_accuracy") for x in events.get(key, ()))
    first_line = events["run_start"][0].line
    if any(first_line < x.line < start.line for x in (stop, *evaluations)):
        raise NoWholeRunError(f"{name} starts again in line {start.line:,}; a log holds one run.")
    if stop.time_ms < start.time_ms:
        raise SeatrialError(f"{name} has its run_stop before its run_start: its clock steps back.")
    return start, stop


def _span(name: str, events: _Events, key: str) -> tuple[float, float] | None:
    """From the first start to the last stop, since every rank may log these events."""
    starts, stops = ([x.time_ms for x in events.get(f"{key}_{y}", ())] for y in ("start", "stop"))
    if not (starts and stops):
        return None
    if max(stops) < min(starts):
        raise SeatrialError(f"{name} has its {key}_stop before its start: its clock steps back.")
    return min(starts), max(stops)


def _oddities(
    events: _Events, init: tuple[float, float] | None, staging: tuple[float, float] | None
) -> Iterator[str]:
    if events["run_start"][1:] or events["run_stop"][1:]:
        yield "repeats run_start or run_stop, and is timed from the last start to the first stop"
    status = str(events["run_stop"][0].about("status") or "success")
    if status.lower() != "success" and not _BAD_STATUS.search(status):
        yield f"stops with the unknown status {status[:40]!r}, and is judged by its quality alone"
    if not staging and events.keys() & {"staging_start", "staging_stop"}:
        yield "has staging events that make no interval before run_stop, so they are ignored"
    if init and init[1] - init[0] >= _MOST_INIT_MIN * 60_000:
        yield f"takes over {_MOST_INIT_MIN} minutes to initialize, too long for the Closed division"


def _number(value: object) -> float:
    with suppress(ValueError):
        return float(str(value))
    return math.nan


def _count(text: str | None) -> int | None:
    found = re.fullmatch(r"([0-9]{1,9})(\.0)?", text or "")
    return int(found[1]) if found else None

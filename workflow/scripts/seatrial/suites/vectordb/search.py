"""Search at each width, batch size and number of clients, and compute the recall."""

import itertools
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import psutil

from seatrial.core.benchmark import Job
from seatrial.core.config.units import counted
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.case_files import load_output
from seatrial.core.result import Conditions, Measurement, Outcome
from seatrial.core.system import machine
from seatrial.core.system.machine import UNREADABLE
from seatrial.suites.vectordb import clients, metrics, neighbours
from seatrial.suites.vectordb.build import check_index
from seatrial.suites.vectordb.clients import ClientLog, Point
from seatrial.suites.vectordb.collection import Collection, find
from seatrial.suites.vectordb.engine import opened
from seatrial.suites.vectordb.indexes import INDEXES, IndexType
from seatrial.suites.vectordb.specs import Search
from seatrial.suites.vectordb.suite import MANIFEST

_BUSY = 0.8
_MIN_RECALL_QUERIES = 100


def measure(job: Job) -> Outcome:
    settings = job.spec.settings_as(Search)
    if settings.place.lacking:
        return Outcome.not_run(settings.place.lacking)
    steps = [load_output(job.campaign_dir / folder / MANIFEST) for folder in settings.steps]
    warnings = [warning for step in steps for warning in step.warnings]
    found, summaries, logs = list[Measurement](), [], dict[str, str]()
    with opened(settings.place, job.campaign_dir) as engine:
        collection = find(engine)
        checks = collection.check()
        if settings.index:
            if collection.data != settings.index.load.vectors or not collection.is_ours:
                raise SeatrialError(f"{engine.collection} is not the collection that was loaded.")
            checks.append(check_index(engine, settings.index))
            nearest = [[*map(int, ids.split())] for ids in steps[0].details["nearest"]]
        else:
            nearest = collection.nearest(settings.top_k)
        for point, width, timings, disk_io in _sweep(settings, collection):
            answers = {number: ids for log in timings for number, ids in log.found.items()}
            summary: dict[str, Any] = metrics.of(timings) | {"disk_io": disk_io}
            summary |= {"recall": neighbours.recall(answers, nearest, settings.top_k)}
            summary |= {"recall_queries": len(answers)}
            conditions = _conditions(collection, point, width)
            summaries.append(summary | conditions)
            found += _measurements(summary, conditions)
            warnings += _warnings(point, timings, summary)
            for number, log in enumerate(timings if settings.report_count else ()):
                offset_s = time.time() - time.monotonic()
                logs[f"milvus_benchmark_p{number}.csv"] = metrics.rows(log, number, offset_s)
    if engine.is_lite:
        warnings.append("Milvus Lite searches in memory, so it measures the CPU and not storage.")
    return Outcome(
        checks=tuple(checks),
        warnings=tuple(dict.fromkeys(warnings)),
        measurements=(*(m for step in steps for m in step.measurements), *found),
        details={"points": summaries},
        logs=logs,
    )


def _sweep(
    settings: Search, collection: Collection
) -> Iterator[tuple[Point, int | None, list[ClientLog], dict[str, int]]]:
    kind = INDEXES.get(collection.index, IndexType())
    if settings.widths and not kind.width_key:
        raise SeatrialError(f"Seatrial knows no search width for the index {collection.index}.")
    is_graph = kind.width_key in ("ef", "search_list")
    if is_graph and min(settings.widths, default=settings.top_k) < settings.top_k:
        raise SeatrialError(f"{kind.width_key} must be at least top_k, {settings.top_k}.")
    widths = settings.widths or [max(kind.width or 0, settings.top_k) if is_graph else kind.width]
    for count in settings.processes:
        with clients.pool_of(count) as pool:
            for width, size in itertools.product(widths, settings.batch_sizes):
                own = {kind.width_key: width} if width else {}
                params = {"metric_type": collection.metric, "params": own}
                where = collection.engine.address, collection.field, collection.data
                point, before = Point(settings, *where, params, size, count), _disk_bytes()
                timings = clients.run(pool, point)
                yield point, width, timings, {k: v - before[k] for k, v in _disk_bytes().items()}


def _disk_bytes() -> dict[str, int]:
    """The counters of this machine's disks. A remote server's are not included."""
    counters = None
    with suppress(*UNREADABLE):
        counters = psutil.disk_io_counters()
    read, written = (counters.read_bytes, counters.write_bytes) if counters else (0, 0)
    return {"total_bytes_read": read, "total_bytes_written": written}


def _conditions(collection: Collection, point: Point, width: int | None) -> Conditions:
    conditions: Conditions = {"engine": collection.engine.version, "index": collection.index}
    conditions |= {"vectors": collection.data.count, "dimension": collection.data.dimension}
    conditions |= {"distribution": collection.data.distribution} if collection.is_ours else {}
    conditions |= {"top_k": point.settings.top_k} | ({"search_width": width} if width else {})
    return conditions | {"batch_size": point.batch_size, "processes": point.processes}


def _measurements(summary: dict[str, Any], conditions: Conditions) -> Iterator[Measurement]:
    measured = partial(Measurement, better="higher", conditions=conditions)
    yield measured(metric="query_rate", value=summary["throughput_qps"], unit="queries/s")
    yield measured(metric="recall", value=summary["recall"], unit="")
    for name in ("mean", "median", "p95", "p99", "p999"):
        value = summary[f"{name}_latency_ms"]
        yield measured(metric=f"{name}_latency", value=value, unit="ms", better="lower")


def _warnings(point: Point, timings: list[ClientLog], summary: dict[str, Any]) -> Iterator[str]:
    cores = min(point.processes, len(machine.usable_cpus()))
    if sum(log.cpu_s for log in timings) > _BUSY * cores * summary["total_time_seconds"]:
        processes = counted(point.processes, "process", "processes")
        yield f"With {processes} the clients were busy, and may set the limit."
    if summary["recall_queries"] < _MIN_RECALL_QUERIES:
        yield f"Recall is from fewer than {_MIN_RECALL_QUERIES} queries; search for longer."

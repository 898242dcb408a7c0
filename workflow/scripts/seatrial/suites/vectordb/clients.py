"""Client processes that search at the same time, each with its own connection."""

import itertools
import multiprocessing
import secrets
import time
from array import array
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing.synchronize import Barrier
from threading import BrokenBarrierError
from typing import Any

from seatrial.core.errors import CutShortError, SeatrialError
from seatrial.core.execution.parent_watch import end_with_spawner
from seatrial.suites.vectordb import vectors
from seatrial.suites.vectordb.engine import connected
from seatrial.suites.vectordb.specs import Search, Vectors

_WARM_UP_BATCHES = 3
_TIMEOUT_S = 600
_barrier: Barrier


@dataclass(frozen=True)
class Point:
    """One combination of search width, batch size and number of clients."""

    settings: Search
    address: str
    field: str
    data: Vectors  # the queries have the same dimension and distribution
    params: dict[str, Any]
    batch_size: int
    processes: int


@dataclass
class ClientLog:
    """One client's batches. Times are on the machine's monotonic clock, which all share."""

    starts_s: "array[float]" = field(default_factory=lambda: array("d"))
    ends_s: "array[float]" = field(default_factory=lambda: array("d"))
    sizes: "array[int]" = field(default_factory=lambda: array("l"))
    found: dict[int, list[Any]] = field(default_factory=dict)  # the ids for each recall query
    cpu_s: float = 0


def _initialize(barrier: Barrier) -> None:
    global _barrier
    _barrier = barrier
    end_with_spawner()


@contextmanager
def pool_of(count: int) -> Iterator[ProcessPoolExecutor]:
    context = multiprocessing.get_context("spawn")  # gRPC does not survive a fork.
    with ProcessPoolExecutor(count, context, _initialize, (context.Barrier(count),)) as pool:
        try:
            yield pool
        except BrokenProcessPool:
            raise CutShortError("A client process died. Is there memory for so many?") from None


def run(pool: ProcessPoolExecutor, point: Point) -> list[ClientLog]:
    asked = [pool.submit(_client, point, number) for number in range(point.processes)]
    errors = [error for future in asked if (error := future.exception())]
    if errors:  # A failed batch is quick, and must not count as an answer.
        raise min(errors, key=lambda error: isinstance(error, BrokenBarrierError))
    return [future.result() for future in asked]


def _client(point: Point, number: int) -> ClientLog:
    try:
        with connected(point.address) as client:
            return _timed(client, point, number)
    except BaseException:
        _barrier.abort()
        raise


def _timed(client: Any, point: Point, number: int) -> ClientLog:
    settings, size, log = point.settings, point.batch_size, ClientLog()
    options = {"anns_field": point.field, "limit": settings.top_k, "search_params": point.params}

    def search(batch: vectors.Matrix) -> Any:
        name = settings.place.collection
        return client.search(name, batch.tolist(), timeout=_TIMEOUT_S, **options)

    fresh = vectors.fresh_queries(point.data, secrets.randbits(63), size)
    own = range(number, vectors.RECALL_QUERIES, point.processes)
    scored = vectors.recall_queries(point.data)
    # The recall queries go first. Fresh ones fill up their last batch.
    first = [next(fresh) for _ in range(0, len(own), size)]
    for at, batch in zip(range(0, len(own), size), first, strict=True):
        batch[: len(own[at : at + size])] = scored[own[at : at + size]]
    left = len(range(number, settings.queries, point.processes)) if settings.queries else 2**62
    for batch in itertools.islice(fresh, _WARM_UP_BATCHES):
        search(batch)
    answers = []
    _barrier.wait()
    deadline, cpu_s = time.monotonic() + (settings.runtime_s or float("inf")), time.process_time()
    for count, batch in enumerate(itertools.chain(first, fresh), start=1):
        if not left or (log.ends_s and log.ends_s[-1] >= deadline):
            break
        log.starts_s.append(time.monotonic())
        answer = search(asked := batch[:left])
        log.ends_s.append(time.monotonic())
        log.sizes.append(len(asked))
        left -= len(asked)
        if len(answer) != len(asked):
            raise SeatrialError(f"Milvus answered {len(answer)} of a batch of {len(asked)}.")
        if count <= len(first):
            answers += [hits.ids for hits in answer]
        if settings.report_count and count % settings.report_count == 0:
            print(f"client {number}: {count:,} batches", flush=True)
    log.found, log.cpu_s = dict(zip(own, answers, strict=False)), time.process_time() - cpu_s
    return log

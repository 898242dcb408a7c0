"""Our query rate beside a bare pymilvus loop's, on one server and one collection."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.steps import SEATRIAL, Bench, output
from benchmarks.table import Row, Target, in_turns
from seatrial.core import owned
from seatrial.suites.vectordb.engine import opened
from seatrial.suites.vectordb.specs import Place

_SECONDS = 3
_BARE = f"""
import itertools, sys, time, numpy, pymilvus
client, size = pymilvus.MilvusClient("http://127.0.0.1:" + sys.argv[1]), int(sys.argv[2])
drawn = numpy.random.default_rng().random((2000 // size, size, int(sys.argv[3])))
batches = itertools.cycle((drawn / numpy.linalg.norm(drawn, axis=2, keepdims=True)).tolist())
params = dict(metric_type="COSINE", params=dict(ef=200))
ask = lambda: client.search("bench", next(batches), limit=10, search_params=params)
for _ in range(3):
    ask()
start, count = time.monotonic(), 0
while time.monotonic() < start + {_SECONDS}:
    ask()
    count += size
print(count / (time.monotonic() - start))
"""


def _seatrial(folder: Path, port: str, *words: object) -> None:
    where = ("--port", port, "--collection", "bench", "--results-dir", folder)
    output("env", f"HOME={folder}", *SEATRIAL, "storage", "vectordb", *words, *where)


def _ours(folder: Path, port: str, size: int) -> float:
    _seatrial(folder, port, "run-search", "--runtime", _SECONDS, "--batch-size", size)
    latest = max(folder.rglob("statistics.json"))
    return float(json.loads(latest.read_text())["throughput_qps"])


def _bare_loop(port: str, size: int, dimension: int) -> float:
    return float(output(sys.executable, "-c", _BARE, port, size, dimension))


def rows(bench: Bench) -> Iterator[Row]:
    folder = bench.scratch
    owned.claim(folder / "server")
    place = Place(collection="bench", address=None, folder=str(folder / "server"))
    with opened(place, folder) as engine:
        port = engine.address.partition(":")[2]
        for dimension, size in ((128, 1), (1536, 1), (1536, 16)):
            shape = ("--num-vectors", 4000, "--dimension", dimension, "--index-type", "HNSW")
            _seatrial(folder, port, "datagen", *shape, "--force")
            ours = partial(_ours, folder, port, size)
            pairs = in_turns(ours, partial(_bare_loop, port, size, dimension), 2 * bench.rounds)
            work = f"Vector search, {dimension:,} dimensions, batches of {size}"
            yield Row(work, "a pymilvus loop", "queries/s", Target.within(0.1), pairs)

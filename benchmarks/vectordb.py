"""Our query rate beside a bare pymilvus loop's, on one server and one collection."""

import argparse
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.pairs import alike, output, show
from seatrial.core import owned
from seatrial.suites.vectordb.cases import Place
from seatrial.suites.vectordb.engine import opened

_SECONDS, _TOLERANCE = 3, 0.1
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
    output(
        "env",
        f"HOME={folder}",
        sys.executable,
        "-m",
        "seatrial",
        "storage",
        "vectordb",
        *words,
        *where,
    )


def _ours(folder: Path, port: str, size: int) -> float:
    _seatrial(folder, port, "run-search", "--runtime", _SECONDS, "--batch-size", size)
    latest = max(folder.rglob("statistics.json"))
    return float(json.loads(latest.read_text())["throughput_qps"])


def _bare_loop(port: str, size: int, dimension: int) -> float:
    return float(output(sys.executable, "-c", _BARE, port, size, dimension))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=8)
    rounds, rows = parser.parse_args().rounds, []
    with tempfile.TemporaryDirectory(prefix="bench-", dir=".") as scratch:
        folder = Path(scratch).absolute()
        place = Place(collection="bench", address=None, folder=str(folder / "server"))
        owned.claim(folder / "server")
        with opened(place) as engine:
            port = engine.address.partition(":")[2]
            for dimension, size in ((128, 1), (1536, 1), (1536, 16)):
                shape = ("--num-vectors", 4000, "--dimension", dimension, "--index-type", "HNSW")
                _seatrial(folder, port, "datagen", *shape, "--force")
                rates = (
                    partial(_ours, folder, port, size),
                    partial(_bare_loop, port, size, dimension),
                )
                work = f"{dimension:,} dimensions, batches of {size}"
                rows.append(alike(work, *rates, "queries/s", _TOLERANCE, rounds))
        show(rows, folder, "A bare loop")


if __name__ == "__main__":
    main()

"""Checkpoint writes and cold reads beside fio, and a rank's memory against its shard's size."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import fio, pairs
from benchmarks.pairs import Row
from seatrial.core.result import Result
from seatrial.core.units import format_bytes
from seatrial.suites.storage.checkpoint.transfer import TRANSFER_BYTES

MODEL, RANKS, SIZE_BYTES = "llama3-8b", 2, 4_000_000_000


def rows(scratch: Path, rounds: int) -> Iterator[Row]:
    root = scratch / "checkpoints"

    def run(writes: int, reads: int, ranks: int = RANKS, size_bytes: int = SIZE_BYTES) -> Result:
        entry = {"model": MODEL, "ranks": ranks, "writes": writes, "reads": reads}
        entry["params"] = {"checkpoint.shrink_to": size_bytes}
        return pairs.run_steps(scratch, {"checkpointing": [entry]}, "checkpointing")

    def clear() -> None:
        shutil.rmtree(root, ignore_errors=True)
        os.sync()
        time.sleep(pairs.SETTLE_S)

    def write() -> float:
        clear()
        return run(1, 0).one("write_rate").value

    def fio_write() -> float:
        clear()
        return fio.write_rate(scratch / "fio", 2 * RANKS, SIZE_BYTES, RANKS)

    yield pairs.beside(f"{MODEL}, checkpoint writes", write, fio_write, 0.9, 2 * rounds)
    write()
    # By kind and then by rank, so that each of fio's jobs gets the two files of one rank.
    paths = sorted(root.rglob("*.pt"), key=lambda path: ("optim" in path.name, path.name))

    def read() -> float:
        pairs.evict(paths)
        return pairs.evicted(run(0, 1), "read_rate")

    def fio_read() -> float:
        pairs.evict(paths)
        return fio.read_rate(scratch / "fio", paths, RANKS, TRANSFER_BYTES, direct=False)

    yield pairs.beside(f"{MODEL}, cold reads", read, fio_read, 0.9, 2 * rounds)
    for size_bytes in (SIZE_BYTES // 100, 2 * SIZE_BYTES):
        memory = run(1, 1, 1, size_bytes).one("client_peak_memory").value
        work = f"{MODEL}, memory of a rank with {format_bytes(size_bytes)} of shards"
        yield work, format_bytes(memory), "", "", "< 200 MB", memory < 200e6
    shutil.rmtree(root)

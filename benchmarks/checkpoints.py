"""Checkpoint writes and cold reads, beside fio on one disk."""

from collections.abc import Iterator

from benchmarks import fio
from benchmarks.steps import Bench, clear, evict, evicted
from benchmarks.table import Row, Target, in_turns
from seatrial.core.result import Result
from seatrial.suites.storage.checkpoint.transfer import TRANSFER_BYTES

_RANKS, _SIZE_BYTES = 2, 4_000_000_000
_TARGET = Target.at_least(0.95)


def rows(bench: Bench) -> Iterator[Row]:
    root, for_fio = bench.scratch / "checkpoints", bench.scratch / "fio"

    def run(writes: int, reads: int) -> Result:
        entry = {"model": "llama3-8b", "ranks": _RANKS, "writes": writes, "reads": reads}
        entry["params"] = {"checkpoint.shrink_to": _SIZE_BYTES}
        return bench.run({"storage": {"checkpointing": [entry]}}, "checkpointing")

    def write() -> float:
        clear(root)
        return run(1, 0).one("write_rate").value

    def fio_write() -> float:
        clear(root)
        return fio.write_rate(for_fio, 2 * _RANKS, _SIZE_BYTES, _RANKS)

    pairs = in_turns(write, fio_write, 2 * bench.rounds)
    yield Row("Checkpoint writes", "fio", "B/s", _TARGET, pairs)
    write()
    # By kind and then by rank, so that each of fio's jobs gets the two files of one rank.
    paths = sorted(root.rglob("*.pt"), key=lambda path: ("optim" in path.name, path.name))

    def read() -> float:
        evict(paths)
        return evicted(run(0, 1), "read_rate")

    def fio_read() -> float:
        evict(paths)
        return fio.read_rate(for_fio, paths, _RANKS, TRANSFER_BYTES, direct=False)

    pairs = in_turns(read, fio_read, 2 * bench.rounds)
    yield Row("Cold checkpoint reads", "fio", "B/s", _TARGET, pairs)

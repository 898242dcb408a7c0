"""Checkpoint writes and cold reads, beside fio on one disk."""

from collections.abc import Iterator
from functools import partial

from benchmarks import fio
from benchmarks.steps import Bench, clear, evict, evicted
from benchmarks.table import Row, Target, in_turns
from seatrial.core.result import Result
from seatrial.suites.storage.checkpoint.transfer import TRANSFER_BYTES

_RANKS, _RANK_BYTES = 2, 2_000_000_000
_TARGET = Target.at_least(0.95)


def rows(bench: Bench) -> Iterator[Row]:
    root, for_fio = bench.scratch / "checkpoints", bench.scratch / "fio"

    def run(ranks: int, writes: int, reads: int) -> Result:
        entry = {"model": "llama3-8b", "ranks": ranks, "writes": writes, "reads": reads}
        entry["params"] = {"checkpoint.shrink_to": ranks * _RANK_BYTES}
        return bench.run({"storage": {"checkpointing": [entry]}}, "checkpointing")

    def write(ranks: int) -> float:
        clear(root)
        return run(ranks, 1, 0).one("write_rate").value

    def fio_write(ranks: int) -> float:
        clear(root)
        return fio.write_rate(for_fio, 2 * ranks, ranks * _RANK_BYTES, ranks)

    # On two cores, only one rank has a core to spare for making its bytes.
    for ranks, work in ((1, "one rank"), (_RANKS, "two ranks")):
        pairs = in_turns(partial(write, ranks), partial(fio_write, ranks), 2 * bench.rounds)
        yield Row(f"Checkpoint writes, {work}", "fio", "B/s", _TARGET, pairs)
    write(_RANKS)
    # By kind and then by rank, so that each of fio's jobs gets the two files of one rank.
    paths = sorted(root.rglob("*.pt"), key=lambda path: ("optim" in path.name, path.name))

    def read() -> float:
        evict(paths)
        return evicted(run(_RANKS, 0, 1), "read_rate")

    def fio_read() -> float:
        evict(paths)
        return fio.read_rate(for_fio, paths, _RANKS, TRANSFER_BYTES, direct=False)

    pairs = in_turns(read, fio_read, 2 * bench.rounds)
    yield Row("Cold checkpoint reads", "fio", "B/s", _TARGET, pairs)

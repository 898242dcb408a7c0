"""Checkpoint writes and cold reads beside fio, and what their bytes cost to make."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fastcrc import crc32

from benchmarks import fio
from benchmarks.memory import warm_memory
from benchmarks.steps import Bench, clear, evict, evicted
from benchmarks.table import Row, Target, in_turns
from seatrial.core.keystream import Keystreams
from seatrial.core.result import Result
from seatrial.suites.storage.checkpoint.transfer import MAX_READ_BYTES, MAX_WRITE_BYTES
from seatrial.suites.storage.formats.noise import Noise

_RANKS, _RANK_BYTES = 2, 2_000_000_000
_TARGET = Target.at_least(0.95)
# On two cores, only one rank has a core to spare for making its bytes.
_COUNTS = {1: "one rank", _RANKS: "two ranks"}


@dataclass(frozen=True)
class _Checkpoints:
    bench: Bench

    @property
    def root(self) -> Path:
        return self.bench.scratch / "checkpoints"

    def run(self, ranks: int, writes: int, reads: int) -> Result:
        entry = {"model": "llama3-8b", "ranks": ranks, "writes": writes, "reads": reads}
        entry["params"] = {"checkpoint.shrink_to": ranks * _RANK_BYTES}
        with warm_memory(ranks * _RANK_BYTES):
            return self.bench.run({"storage": {"checkpointing": [entry]}}, "checkpointing")

    def write(self, ranks: int) -> fio.Speed:
        clear(self.root)
        result = self.run(ranks, 1, 0)
        return fio.Speed(result.one("write_rate").value, result.one("client_cpu_per_gb").value)

    def writes(self, ranks: int, rounds: int, *, fresh: bool) -> list[tuple[fio.Speed, fio.Speed]]:
        def with_fio() -> fio.Speed:
            clear(self.root)
            work = (2 * ranks, ranks * _RANK_BYTES, ranks, MAX_WRITE_BYTES)
            with warm_memory(ranks * _RANK_BYTES):
                return fio.write(self.bench.scratch / "fio", *work, fresh=fresh)

        return in_turns(partial(self.write, ranks), with_fio, rounds)

    def cold_reads(self) -> Row:
        self.write(_RANKS)
        # By kind and then by rank, so that each of fio's jobs gets the two files of one rank.
        paths = sorted(self.root.rglob("*.pt"), key=lambda path: ("optim" in path.name, path.name))

        def read() -> float:
            evict(paths)
            return evicted(self.run(_RANKS, 0, 1), "read_rate")

        def with_fio() -> float:
            evict(paths)
            work = (self.bench.scratch / "fio", paths, _RANKS, MAX_READ_BYTES)
            with warm_memory(_RANKS * _RANK_BYTES):
                return fio.read_rate(*work, direct=False, hint=False)

        pairs = in_turns(read, with_fio, 2 * self.bench.rounds)
        return Row("Cold checkpoint reads", "fio", "B/s", _TARGET, pairs)


def _making_bytes(rounds: int) -> Row:
    """Beside the plain way to make bytes that are as good: AES for all of them, and then a CRC."""
    noise, keystreams = Noise("a", MAX_WRITE_BYTES, buffers=2), Keystreams("a", buffers=4)

    def ours() -> float:
        start, stream = time.process_time(), noise.stream(0)
        for _ in stream(_RANK_BYTES):
            pass
        stream.crc32()
        return (time.process_time() - start) / _RANK_BYTES * 1e9

    def plain() -> float:
        start, crc = time.process_time(), 0
        for chunk in keystreams.stream(0)(_RANK_BYTES):
            crc = crc32.iso_hdlc(chunk, crc)
        return (time.process_time() - start) / _RANK_BYTES * 1e9

    pairs = in_turns(ours, plain, rounds)
    return Row("Making a checkpoint's bytes", "AES-CTR and CRC", "s/GB", Target.at_most(0.5), pairs)


def rows(bench: Bench) -> Iterator[Row]:
    yield _making_bytes(10 * bench.rounds)
    for ranks, count in _COUNTS.items():
        pairs = _Checkpoints(bench).writes(ranks, 2 * bench.rounds, fresh=False)
        yield fio.rate_row(f"Checkpoint writes, {count}", "fio", _TARGET, pairs)
    yield _Checkpoints(bench).cold_reads()
    clear(_Checkpoints(bench).root)
    for ranks, count in _COUNTS.items():
        with bench.in_memory() as memory:
            pairs = _Checkpoints(memory).writes(ranks, 2 * bench.rounds, fresh=True)
        yield from fio.tmpfs_rows(f"Checkpoint writes, {count}", Target.at_least(1), pairs)

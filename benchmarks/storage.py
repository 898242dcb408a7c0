"""Dataset generation, and cold and direct training reads, beside fio."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks import fio
from benchmarks.memory import warm_memory
from benchmarks.steps import Bench, clear, evict, evicted
from benchmarks.table import NO_TARGET, Row, Target, in_turns
from seatrial.core.config.units import MIB
from seatrial.core.result import Result
from seatrial.suites.storage.training.workloads import MODELS

_Rate = Callable[[], float]
FILES = {"unet3d": 28, "resnet50": 16, "cosmoflow": 1000}
_TARGET, _LEVEL = Target.at_least(0.95), Target.within(0.15)
# Both programs take their buffers from malloc, which this makes ask for huge pages.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


@dataclass(frozen=True)
class _Workload:
    bench: Bench
    model: str

    def _run(self, *benchmarks: str, **params: Any) -> Result:
        params["dataset.num_files_train"] = FILES[self.model]
        entry = {"model": self.model, "accelerator": "h100", "params": params}
        return self.bench.run({"storage": {"training": [entry]}}, *benchmarks)

    @property
    def root(self) -> Path:
        return self.bench.scratch / self.model

    def generation(self, *, fresh: bool) -> list[tuple[fio.Speed, fio.Speed]]:
        manifest = self._run("inventory", "datasize", "datagen")
        files, size_bytes = manifest.details["files"], manifest.details["size_bytes"]

        def generate() -> fio.Speed:
            clear(self.root)
            with warm_memory(size_bytes):
                made = self._run("datagen")
            return fio.Speed(made.one("write_rate").value, made.details["cpu_s"] / size_bytes * 1e9)

        def with_fio() -> fio.Speed:
            clear(self.root)
            work = (files, size_bytes, manifest.spec.ranks, MIB)
            with warm_memory(size_bytes):
                return fio.write(self.bench.scratch / "fio", *work, fresh=fresh)

        return in_turns(generate, with_fio, self.bench.rounds + 1)

    def reads(self) -> Iterator[Row]:
        self._run("datagen")
        paths = sorted((self.root / "train").iterdir())
        call_bytes = {x: self._read(x).details["transfer_bytes"] for x in (False, True)}
        links, jobs = self.bench.scratch / "fio", MODELS[self.model].read_threads

        @contextmanager
        def uncached(direct: bool, huge: bool) -> Iterator[None]:
            evict(paths)
            size_bytes = sum(path.stat().st_size for path in paths)
            with (
                nullcontext() if direct else warm_memory(size_bytes),
                patch.dict(os.environ, _HUGE_PAGES if huge else {}),
            ):
                yield

        def ours(direct: bool = False, huge: bool = False) -> float:
            with uncached(direct, huge):
                return evicted(self._read(direct), "bytes_per_second")

        def with_fio(direct: bool = False, huge: bool = False, hint: bool = False) -> float:
            with uncached(direct, huge):
                work = (links, paths, jobs, call_bytes[direct])
                return fio.read_rate(*work, direct=direct, hint=hint)

        def row(work: str, peer: str, target: Target, *both: *tuple[_Rate, _Rate]) -> Row:
            # A pass takes about a second, and varies much.
            pairs = in_turns(*both, 3 * self.bench.rounds)
            return Row(work.replace("#", self.model), peer, "B/s", target, pairs)

        cold, direct, fio_direct = ours, partial(ours, True), partial(with_fio, True)
        yield row("Cold reads, #", "fio", _TARGET, cold, with_fio)
        yield row("Direct reads, #", "fio", _LEVEL, direct, fio_direct)
        if self.model == "unet3d":  # What else sets the two ratios shows in large files and reads.
            hinted = partial(with_fio, hint=True)
            yield row("Cold reads, #", "fio, more readahead", NO_TARGET, cold, hinted)
            work, huge = "Direct reads into huge pages, #", partial(direct, True)
            yield row(work, "fio, huge pages", _LEVEL, huge, partial(fio_direct, True))
            yield row(work, "fio, small pages", NO_TARGET, huge, fio_direct)

    def _read(self, direct: bool) -> Result:
        params = {"train.computation_time": 0, "train.epochs": 1, "reader.odirect": direct}
        return self._run("training", **params)


def rows(bench: Bench) -> Iterator[Row]:
    for model in FILES:
        on_disk, work = _Workload(bench, model), f"Generation, {model}"
        yield fio.rate_row(work, "fio", _TARGET, on_disk.generation(fresh=False))
        yield from on_disk.reads()
        shutil.rmtree(on_disk.root)
        with bench.in_memory() as memory:
            pairs = _Workload(memory, model).generation(fresh=True)
        yield from fio.tmpfs_rows(work, NO_TARGET, pairs)

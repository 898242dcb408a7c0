"""The storage engine beside fio on one disk, and its own cost when it reads from the cache."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import checkpoints, fio, pairs
from benchmarks.pairs import Rate, Row
from seatrial.core.result import Result
from seatrial.core.units import format_bytes
from seatrial.suites.storage.workloads import MODELS

FILES = {"unet3d": 28, "resnet50": 16, "cosmoflow": 1000}
WORKLOADS = [*FILES, checkpoints.MODEL]
FLAT_OUT = {"train.computation_time": 0, "train.epochs": 1}


@dataclass(frozen=True)
class Bench:
    scratch: Path
    model: str
    rounds: int

    def run(self, *benchmarks: str, cache: str = "evict", **params: Any) -> Result:
        params["dataset.num_files_train"] = FILES[self.model]
        entry = {"model": self.model, "accelerator": "h100", "params": params}
        return pairs.run_steps(self.scratch, {"cache": cache, "training": [entry]}, *benchmarks)

    def rows(self) -> Iterator[Row]:
        manifest = self.run("inventory", "datasize", "datagen")
        root = Path(manifest.details["root"])

        def generate() -> float:
            shutil.rmtree(root)
            os.sync()
            return self.run("datagen").one("write_rate").value

        def fio_write() -> float:
            sizes = (manifest.details["files"], manifest.details["size_bytes"])
            return fio.write_rate(self.scratch / "fio", *sizes, manifest.spec.ranks)

        yield pairs.beside(f"{self.model}, generation", generate, fio_write, 0.7, self.rounds)
        yield self._cold_reads(root, direct=False)
        yield self._cold_reads(root, direct=True)
        yield from self._from_cache()
        shutil.rmtree(root)

    def _cold_reads(self, root: Path, *, direct: bool) -> Row:
        def read() -> Result:
            return self.run("training", cache="evict", **FLAT_OUT, **{"reader.odirect": direct})

        block_bytes = read().details["transfer_bytes"]
        links = self.scratch / "fio"
        paths, jobs = sorted((root / "train").iterdir()), MODELS[self.model].read_threads

        def cold(rate: Rate) -> float:
            pairs.evict(paths, settle=not direct)
            return rate()

        return pairs.beside(
            f"{self.model}, {'direct' if direct else 'cold'} reads",
            lambda: cold(lambda: pairs.evicted(read(), "bytes_per_second")),
            lambda: cold(lambda: fio.read_rate(links, paths, jobs, block_bytes, direct)),
            0.9,
            2 * self.rounds,  # A pass takes about a second, and varies much.
        )

    def _from_cache(self) -> Iterator[Row]:
        print(f"{self.model}: from the cache", file=sys.stderr)
        once = {"train.epochs": 1}
        paced = [self.run("training", cache="warm", **once) for _ in range(self.rounds)]
        flat_out = self.run("training", cache="warm", **FLAT_OUT | {"train.epochs": 5})
        name = f"{self.model} from cache"
        rate = format_bytes(flat_out.one("bytes_per_second").value)
        yield f"{name}, no step time", f"{rate}/s", "", "", "", True
        costs = [result.one("client_cpu_per_gb").value for result in paced]
        cpu = statistics.median(costs)
        shown = f"{cpu:.3f} s/GB ({min(costs):.3f} to {max(costs):.3f})"
        yield f"{name}, CPU", shown, "", "", "≤ 0.25", cpu <= 0.25
        memory = max(result.one("client_peak_memory").value for result in (*paced, flat_out))
        yield f"{name}, a rank's memory", format_bytes(memory), "", "", "< 200 MB", memory < 200e6
        au = statistics.median(result.one("au").value for result in paced)
        judged = self.model == "cosmoflow"
        yield f"{name}, h100 AU", f"{au:.1f}%", "", "", "> 95%" * judged, au > 95


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", type=Path, default=Path(), help="a folder with 9 GB free")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--models", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    arguments = parser.parse_args()
    if not shutil.which("fio"):
        sys.exit("fio is not on PATH. Install your distribution's fio package.")
    with tempfile.TemporaryDirectory(prefix="bench-", dir=arguments.dir.absolute()) as scratch:
        rows: list[Row] = []
        for model in arguments.models:
            if model in FILES:
                rows += Bench(Path(scratch), model, arguments.rounds).rows()
            else:
                rows += checkpoints.rows(Path(scratch), arguments.rounds)
    version = subprocess.run(["fio", "--version"], capture_output=True, text=True).stdout.strip()
    pairs.show(rows, arguments.dir, version)


if __name__ == "__main__":
    main()

"""The storage engine beside fio on one disk, and its own cost when it reads from the cache."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import fio
from seatrial.campaign.settings import Campaign
from seatrial.campaign.site import Site
from seatrial.core import machine, pagecache
from seatrial.core.files import write_whole
from seatrial.core.plan import SPEC
from seatrial.core.result import Result
from seatrial.core.units import format_bytes
from seatrial.suites.storage.workloads import MODELS

FILES = {"unet3d": 28, "resnet50": 16, "cosmoflow": 1000}
FLAT_OUT = {"train.computation_time": 0, "train.epochs": 1}
Rate = Callable[[], float]
Row = tuple[str, str, str, str, str, bool]


@dataclass(frozen=True)
class Bench:
    scratch: Path
    model: str
    rounds: int

    def run(self, *benchmarks: str, cache: str = "evict", **params: Any) -> Result:
        """Run steps of a one-case campaign as its rules would. Gives the last one's result."""
        params["dataset.num_files_train"] = FILES[self.model]
        entry = {"model": self.model, "accelerator": "h100", "params": params}
        storage = {"data_dir": str(self.scratch), "cache": cache, "training": [entry]}
        cases = Site(Campaign.model_validate({"storage": storage}), on_slurm=False).cases({})
        for case in (case for case in cases if case.spec.benchmark in benchmarks):
            folder = self.scratch / "results" / case.spec.folder
            write_whole(folder / SPEC, case.spec.text())
            command = [sys.executable, "-m", "seatrial", "measure", str(folder), "--out"]
            done = subprocess.run([*command, str(folder)], capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stderr)
            result = Result.load(folder / case.output)
        return result

    def beside_fio(self, work: str, ours: Rate, peer: Rate, target: float, rounds: int) -> Row:
        """Taking turns to go first, since a disk's speed drifts and one run warms the next."""
        print(f"{self.model}: {work}", file=sys.stderr)
        pairs = []
        for number in range(rounds):
            pairs.append((peer(), ours())[::-1] if number % 2 else (ours(), peer()))
        ratios = [a / b for a, b in pairs]
        ratio = statistics.median(ratios)
        a, b = (f"{statistics.median(rates) / 1e9:.2f} GB/s" for rates in zip(*pairs, strict=True))
        spread = f"{ratio:.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
        return f"{self.model}, {work}", a, b, spread, f"≥ {target}×", ratio >= target

    def rows(self) -> Iterator[Row]:
        manifest = self.run("inventory", "datasize", "datagen")
        root = Path(manifest.details["root"])

        def generate() -> float:
            shutil.rmtree(root)
            os.sync()
            return _value(self.run("datagen"), "write_rate")

        def fio_write() -> float:
            sizes = (manifest.details["files"], manifest.details["size_bytes"])
            return fio.write_rate(self.scratch / "fio", *sizes, manifest.spec.ranks)

        yield self.beside_fio("generation", generate, fio_write, 0.7, self.rounds)
        yield self._cold_reads(root, direct=False)
        yield self._cold_reads(root, direct=True)
        yield from self._from_cache()
        shutil.rmtree(root)

    def _cold_reads(self, root: Path, *, direct: bool) -> Row:
        def read() -> Result:
            result = self.run("training", cache="evict", **FLAT_OUT, **{"reader.odirect": direct})
            if (cache := result.measurements[0].conditions["cache"]) != "evicted":
                sys.exit(f"The cache was '{cache}', not evicted: is {self.scratch} on a disk?")
            return result

        block_bytes = read().details["transfer_bytes"]
        links = self.scratch / "fio"
        paths, jobs = sorted((root / "train").iterdir()), MODELS[self.model].read_threads

        def cold(rate: Rate) -> float:
            for path in paths:
                with path.open("rb") as file:
                    pagecache.evict(file.fileno())
            # A virtual machine hands freed memory back to its host within seconds, and reads
            # into it at half the speed afterwards. Both programs start after that.
            time.sleep(0 if direct else 3)
            return rate()

        return self.beside_fio(
            "direct reads" if direct else "cold reads",
            lambda: cold(lambda: _value(read(), "bytes_per_second")),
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
        rate = format_bytes(_value(flat_out, "bytes_per_second"))
        yield f"{name}, no step time", f"{rate}/s", "", "", "", True
        costs = [_value(result, "client_cpu_per_gb") for result in paced]
        cpu = statistics.median(costs)
        shown = f"{cpu:.3f} s/GB ({min(costs):.3f} to {max(costs):.3f})"
        yield f"{name}, CPU", shown, "", "", "≤ 0.25", cpu <= 0.25
        memory = max(_value(result, "client_peak_memory") for result in (*paced, flat_out))
        yield f"{name}, a rank's memory", format_bytes(memory), "", "", "< 200 MB", memory < 200e6
        au = statistics.median(_value(result, "au") for result in paced)
        judged = self.model == "cosmoflow"
        yield f"{name}, h100 AU", f"{au:.1f}%", "", "", "> 95%" * judged, au > 95


def _value(result: Result, metric: str) -> float:
    return next(m.value for m in result.measurements if m.metric == metric)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", type=Path, default=Path(), help="a folder with 9 GB free")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--models", nargs="+", choices=FILES, default=FILES)
    arguments = parser.parse_args()
    if not shutil.which("fio"):
        sys.exit("fio is not on PATH. Install your distribution's fio package.")
    with tempfile.TemporaryDirectory(prefix="bench-", dir=arguments.dir.absolute()) as scratch:
        benches = [Bench(Path(scratch), model, arguments.rounds) for model in arguments.models]
        rows = [row for bench in benches for row in bench.rows()]
    version = subprocess.run(["fio", "--version"], capture_output=True, text=True).stdout.strip()
    disk = machine.file_system(arguments.dir)["type"]
    print(f"\n{len(machine.usable_cpus())} CPUs ({machine.cpu_model()}), {disk}, {version}\n")
    print("| Work | Seatrial | fio | Ratio | Target |\n|---|---|---|---|---|")
    for *cells, target, met in rows:
        verdict = target and f"{target}: {'met' if met else 'MISSED'}"
        print(f"| {' | '.join([*cells, verdict])} |")


if __name__ == "__main__":
    main()

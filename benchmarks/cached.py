"""One rank's training reads from the page cache with no step time, beside DLIO and a C loop."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import harmonic_mean

import psutil

from benchmarks.steps import Bench, output
from benchmarks.storage import FILES
from benchmarks.table import NO_TARGET, LimitRow, Row, Target, in_turns
from benchmarks.trainers import Dlio, Load, Ours
from seatrial.core.system.machine import usable_cpus
from seatrial.suites.storage.training.schedule import Schedule

_EPOCHS = {Ours: 20, Dlio: 6}  # so that both run for several seconds


@dataclass(frozen=True)
class Cost:
    bytes_per_second: float
    cpu_s_per_gb: float
    memory_bytes: float


def _usage(process: psutil.Process) -> tuple[float, int]:
    """CPU-seconds and memory of all its family.

    A page that its members share counts once, and one that it shares with us counts in full.
    """
    cpu_s, shares_bytes, largest_bytes = 0.0, 0, 0
    for member in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            cpu_s += sum(member.cpu_times()[:4])
            memory = member.memory_full_info()
            shares_bytes, largest_bytes = shares_bytes + memory.pss, max(largest_bytes, memory.rss)
    return cpu_s, max(shares_bytes, largest_bytes)


def cost_of(kind: type[Ours | Dlio], load: Load, size_bytes: int) -> Cost:
    """Without the first epoch, in which DLIO starts its workers, or the last, which drains."""
    epochs = _EPOCHS[kind]
    trainer = kind(load.but({"train.computation_time": 0, "train.epochs": epochs}))
    said = ""
    marks: list[tuple[float, int]] = []
    with psutil.Popen(
        trainer.command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        for line in process.stdout:
            said += line
            if re.search(kind.EPOCH_ENDS, line) and len(marks) < epochs - 1:
                marks.append(_usage(process))
    if process.returncode or len(marks) < epochs - 1:
        sys.exit(said)
    chosen = load.workload
    sample_bytes = size_bytes / (FILES[load.model] * chosen.samples_per_file)
    samples = FILES[load.model] * chosen.samples_per_file // chosen.batch_size * chosen.batch_size
    cpu_s = marks[-1][0] - marks[0][0]
    if isinstance(trainer, Ours):
        cpu_s = sum(trainer.cpu_s_by_epoch()[1:-1])
    cost = Cost(
        harmonic_mean(trainer.by_epoch()[1][1:-1]) * sample_bytes,
        cpu_s / ((epochs - 2) * samples * sample_bytes / 1e9),
        max(memory_bytes for _, memory_bytes in marks),
    )
    if (cores := cost.bytes_per_second / 1e9 * cost.cpu_s_per_gb) > 1.25 * len(usable_cpus()):
        sys.exit(f"{kind.__name__}'s rate or CPU time is wrong: they need {cores:.1f} cores.")
    return cost


def _rate(load: Load, size_bytes: int) -> float:
    return cost_of(Ours, load, size_bytes).bytes_per_second


def _loop_rate(program: Path, load: Load) -> float:
    """With as many threads and the same size of a read. No reader of these files is faster."""
    schedule = Schedule(load.workload, FILES[load.model], steps=2)
    work = (schedule.readers, schedule.transfer_bytes, _EPOCHS[Ours])
    return float(output(program, *work, *(load.root / "train").iterdir()))


def _paced_au(load: Load) -> float:
    output(*(trainer := Ours(load.but({"train.epochs": 3}))).command)
    return harmonic_mean(trainer.by_epoch()[0])


def rows(bench: Bench) -> Iterator[Row | LimitRow]:
    loop = bench.scratch / "read_loop"
    output("cc", "-O2", "-pthread", "-o", loop, Path(__file__).with_name("read_loop.c"))
    for model, files in FILES.items():
        load = Load(bench, model, {"dataset.num_files_train": files})
        size_bytes = load.generate()
        ours, peer = (partial(cost_of, kind, load, size_bytes) for kind in (Ours, Dlio))
        both = partial(_rate, load, size_bytes), partial(_loop_rate, loop, load)
        rates = in_turns(*both, 3 * bench.rounds)
        yield Row(f"Cached reads, {model}: rate", "a C loop", "B/s", Target.at_least(0.9), rates)
        if model == "cosmoflow":  # Its step is the shortest.
            aus = [_paced_au(load) for _ in range(bench.rounds)]
            yield LimitRow("AU of one h100 from the cache, cosmoflow", "%", 98, aus, is_floor=True)
        pairs = in_turns(ours, peer, bench.rounds)
        for what, field, unit, target in (
            ("rate", "bytes_per_second", "B/s", NO_TARGET),
            ("CPU", "cpu_s_per_gb", "s/GB", Target.at_most(1 / 6)),
            ("memory", "memory_bytes", "B", Target.at_most(1 / 10)),
        ):
            figures = [(getattr(a, field), getattr(b, field)) for a, b in pairs]
            yield Row(f"Cached reads, {model}: {what}", "DLIO", unit, target, figures)
        shutil.rmtree(load.root)

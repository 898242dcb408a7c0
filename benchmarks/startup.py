"""The time from a rank's launch to its first read of the dataset, beside DLIO's."""

import ctypes
import os
import select
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.steps import Bench, output
from benchmarks.table import Row, Target, in_turns
from benchmarks.trainers import Dlio, Load, Ours

_IN_ACCESS = 1
_SMALL = {"dataset.record_length_bytes": 10_000, "dataset.record_length_bytes_stdev": 0}
_SHORT = {"dataset.num_files_train": 28, "train.epochs": 1, "train.computation_time": 0}


def _first_read_s(kind: type[Ours | Dlio], load: Load) -> float:
    """The kernel says when, so neither program's own clock is trusted."""
    command, libc = kind(load).command, ctypes.CDLL(None)
    with open(libc.inotify_init(), "rb", buffering=0) as events, ThreadPoolExecutor() as thread:
        libc.inotify_add_watch(events.fileno(), os.fsencode(load.root / "train"), _IN_ACCESS)
        start = time.perf_counter()
        run = thread.submit(output, *command)
        while not run.done():
            # An event that names no file is a listing.
            if select.select([events], [], [], 1)[0] and b"img_" in events.read(4096):
                elapsed_s = time.perf_counter() - start
                run.result()
                return elapsed_s
    sys.exit(f"It read nothing: {run.result()}")


def rows(bench: Bench) -> Iterator[Row]:
    for model, framework in (("unet3d", "PyTorch"), ("cosmoflow", "TensorFlow")):
        load = Load(bench, model, _SMALL | _SHORT)
        load.generate()
        ours, peer = (partial(_first_read_s, kind, load) for kind in (Ours, Dlio))
        pairs = in_turns(ours, peer, 1 + 2 * bench.rounds)[1:]  # The first fills the caches.
        work = f"Launch to first read, {model}"
        yield Row(work, f"DLIO on {framework}", "s", Target.at_most(1 / 8), pairs)

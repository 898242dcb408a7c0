"""The most emulated h100s of resnet50 that this machine holds at the AU floor, from the cache."""

import itertools
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.cached import cost_of
from benchmarks.steps import Bench, output
from benchmarks.storage import FILES
from benchmarks.table import Row, Target, in_turns
from benchmarks.trainers import Dlio, Load, Ours
from seatrial.suites.storage.dataset.layout import Layout

_FILES_A_RANK = 32  # for 100 steps
_RESOLUTION = 0.05


def _au(kind: type[Ours | Dlio], load: Load, count: int) -> float:
    """Every rank needs files of its own. Hard links keep them all in memory."""
    layout = Layout(total=count * _FILES_A_RANK, subfolders=0, format="tfrecord")
    with tempfile.TemporaryDirectory(dir=load.bench.scratch) as root:
        for split in ("train", "valid"):  # DLIO lists both.
            Path(root, split).mkdir()
        originals = itertools.cycle(sorted((load.root / "train").iterdir()))
        for index, original in zip(range(layout.total), originals, strict=False):
            Path(root, "train", layout.name(index)).hardlink_to(original)
        params = {"dataset.num_files_train": layout.total, "dataset.data_folder": root}
        trainer = kind(replace(load, accelerators=count).but(params | {"train.epochs": 1}))
        output(*trainer.command)
    (au,), _ = trainer.by_epoch()
    print(f"{kind.__name__} with {count}: AU {au:.1f}%", file=sys.stderr)
    return au


def _most(kind: type[Ours | Dlio], load: Load, size_bytes: int) -> float:
    """A count that holds, where one more, or 5% more, does not."""
    chosen = load.workload
    each = chosen.batch_size * chosen.sample_bytes / chosen.step_time_s * chosen.au_floor
    count = max(1, int(cost_of(kind, load, size_bytes).bytes_per_second / each))
    holds, fails = 0, sys.maxsize
    while fails > holds + max(1, _RESOLUTION * holds):
        au = _au(kind, load, count)
        holds, fails = (count, fails) if au >= chosen.floor_percent else (holds, count)
        # Once the cores are full, AU falls in proportion.
        guess = int(count * au / chosen.floor_percent)
        least, most = holds + max(1, int(_RESOLUTION * holds)), fails - 1
        count = min(max(guess, least), most)
    return holds or sys.exit(f"This machine does not hold one accelerator of {kind.__name__}.")


def rows(bench: Bench) -> Iterator[Row]:
    load = Load(bench, "resnet50", {"dataset.num_files_train": FILES["resnet50"]})
    size_bytes = load.generate()
    ours, peer = (partial(_most, kind, load, size_bytes) for kind in (Ours, Dlio))
    pairs = in_turns(ours, peer, max(1, bench.rounds - 2))  # A pair takes ten minutes.
    yield Row("resnet50 h100s at the AU floor", "DLIO", "", Target.at_least(8), pairs)

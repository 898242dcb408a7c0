"""DLIO and Seatrial, each training on both programs' datasets, at a load that both can carry."""

import shutil
from collections.abc import Iterator
from functools import partial

from benchmarks.steps import Bench, evict, output
from benchmarks.table import Row, Target, in_turns
from benchmarks.trainers import Dlio, Load, Ours

# Smaller samples or longer steps than MLPerf's, where DLIO would otherwise be short of CPU.
# An epoch has 100 steps or more, since the two treat its first step differently.
_PARAMS: dict[str, dict[str, float]] = {
    "unet3d": {
        "dataset.num_files_train": 700,
        "dataset.record_length_bytes": 4_000_000,
        "dataset.record_length_bytes_stdev": 1_800_000,
    },
    "resnet50": {"dataset.num_files_train": 32},
    "cosmoflow": {"dataset.num_files_train": 600, "train.computation_time": 0.05},
}


def _rate(kind: type[Ours | Dlio], load: Load) -> float:
    evict((load.root / "train").iterdir())
    output(*(trainer := kind(load)).command)
    return trainer.by_epoch()[1][0]


def rows(bench: Bench) -> Iterator[Row]:
    for model, params in _PARAMS.items():
        load = Load(bench, model, params | {"train.epochs": 1}, cache="evict")
        pairs = []
        for is_theirs in (False, True):
            if is_theirs:
                output(*Dlio(load, generate=True).command)
            load.generate()  # It adopts a dataset that is there.
            pairs += in_turns(partial(_rate, Ours, load), partial(_rate, Dlio, load), 1)
            shutil.rmtree(load.root)
        yield Row(f"Paced training, {model}", "DLIO", "samples/s", Target.within(0.05), pairs)

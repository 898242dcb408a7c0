"""A smoke run's dataset: random density fields, each made from four known parameters."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from seatrial.core import in_use, owned
from seatrial.core.benchmark import Job
from seatrial.core.files import replacing
from seatrial.core.result import Outcome
from seatrial.core.system import shared_names
from seatrial.core.system.free_space import check_free_space
from seatrial.suites.time_to_train import records
from seatrial.suites.time_to_train.specs import FieldsSettings
from seatrial.suites.time_to_train.workloads import CHANNELS, PARAMETERS, RECIPES, SPLITS


def field(
    random: np.random.Generator, side: int, parameters: NDArray[np.float64]
) -> NDArray[np.int16]:
    """Particles scattered over a log-normal density. Each parameter sets one channel's mean."""
    axes = np.meshgrid(*[np.fft.fftfreq(side)] * 2, np.fft.rfftfreq(side), indexing="ij")
    smoothing = np.exp(-20 * np.square(axes).sum(axis=0))
    waves = np.fft.rfftn(random.standard_normal([side] * 3)) * smoothing
    density = np.fft.irfftn(waves, [side] * 3, axes=(0, 1, 2))
    contrast = 0.4 * (density - density.mean()) / density.std()
    means = np.exp(contrast[..., None] + 1 + 1.5 * parameters[:CHANNELS])
    return np.asarray(random.poisson(means), np.int16)


def measure(job: Job) -> Outcome:
    root, recipe = Path(job.spec.settings_as(FieldsSettings).root), RECIPES["smoke"]
    if not owned.is_ours(root):
        check_free_space(root, sum(recipe.samples), sum(recipe.samples) * recipe.sample_bytes)
        owned.claim(root, job.campaign_dir)
    present = {path for split in SPLITS for path in shared_names.listing(root / split)}
    contents = {root / name: content for name, content in _samples()}
    # They are the same for every campaign, and another may be reading them.
    wrong = [x for x in contents if x not in present or x.read_bytes() != contents[x]]
    if wrong or present != contents.keys():
        in_use.require_unused(root, job.campaign_dir, "write files in")
        owned.claim(root, job.campaign_dir)
    with owned.using(root, job.campaign_dir):
        for path in present - contents.keys():
            path.unlink()
        for path in wrong:
            with replacing(path, durable=False) as file:
                file.write(contents[path])
    size_bytes = sum(map(len, contents.values()))
    return Outcome(details={"root": str(root), "files": len(contents), "size_bytes": size_bytes})


def _samples() -> Iterator[tuple[str, bytes]]:
    random, recipe = np.random.default_rng(0), RECIPES["smoke"]
    for split, count in zip(SPLITS, recipe.samples, strict=True):
        for index in range(count):
            # From -1 to 1, so that a constant answer has a mean error of 0.5.
            parameters = random.uniform(-1, 1, PARAMETERS)
            content = records.encode(field(random, recipe.side, parameters), parameters.tolist())
            yield f"{split}/{index:04}.tfrecord", content

"""Storage that gives `rate` bytes a second can feed `rate / demand` of the accelerators' time."""

import pytest

from seatrial.analysis.au_floor import shortfall
from tests.rigs import mounts
from tests.rigs.site import training, value

pytestmark = [pytest.mark.full, pytest.mark.alone]


@pytest.mark.parametrize(
    ("model", "ranks", "steps", "batch", "per_file", "sample_bytes", "rate", "au"),
    [
        ("unet3d", 1, 4, 7, 1, 4_000_000, 40e6, 30),  # as few steps as a smoke run
        ("unet3d", 3, 150, 2, 1, 250_000, 60e6, 60),
        (
            "unet3d",
            1,
            400,
            1,
            1,
            250_000,
            30e6,
            50,
        ),  # long enough for workers to load whole batches
        ("resnet50", 2, 200, 10, 125, 114_244, 80e6, 50),
        ("cosmoflow", 1, 500, 1, 1, 250_000, 30e6, 75),
        ("cosmoflow", 1, 150, 1, 1, 250_000, 20e6, 200),  # twice what is needed
    ],
)
def test_utilization_follows_the_closed_form(
    site, model, ranks, steps, batch, per_file, sample_bytes, rate, au
):
    params = {
        "dataset.num_files_train": ranks * steps * batch // per_file,
        "dataset.num_samples_per_file": per_file,
        "dataset.record_length_bytes": sample_bytes,
        "reader.batch_size": batch,
        "train.computation_time": au / 100 * ranks * batch * sample_bytes / rate,
        "train.epochs": 1,
    }
    case = site.generate(training(model, params, accelerators=ranks))["training"]
    backing = site.data.rename(site.folder / "backing")
    site.prefix = mounts.through_fuse(backing, site.data, "--rate", rate)
    result = site.measure(case)
    assert value(result, "au") == pytest.approx(min(au, 100), abs=2)
    assert value(result, "bytes_per_second") < 1.02 * rate
    assert result.details["au_floor_met"] == (au > (70 if model == "cosmoflow" else 90))
    if missed := shortfall(result):
        assert missed.limit == "storage"
        assert missed.demand_bytes_per_s == pytest.approx(100 / au * rate, rel=0.02)

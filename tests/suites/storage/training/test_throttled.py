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
        ("unet3d", 1, 35, 7, 1, 250_000, 20e6, 93),  # The start must not cost it the floor.
        ("unet3d", 2, 35, 7, 1, 250_000, 30e6, 87),  # Nor may the start gain it the floor.
        ("DataLoader", 1, 36, 7, 1, 250_000, 15e6, 80),
        ("unet3d", 1, 400, 1, 1, 250_000, 30e6, 50),  # Workers load whole batches.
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
    if model == "DataLoader":
        model, params["reader.data_loader"] = "unet3d", "pytorch"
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


def test_one_ranks_slow_first_batch_is_the_storages_though_the_other_waits_at_the_barrier(site):
    params = {"dataset.num_files_train": 200, "train.computation_time": 0.02, "train.epochs": 1}
    params["metric.au"] = 0.9
    case = site.generate(training(params=params, accelerators=2))["training"]
    site.plant(
        "import time\n"
        "def stall(*arguments, read=os.preadv):\n"
        "    os.preadv = read\n"
        "    if sys.modules['mpi4py.MPI'].COMM_WORLD.rank == 1:\n"
        "        time.sleep(1.5)\n"
        "    return read(*arguments)\n"
        "os.preadv = stall"
    )
    missed = shortfall(site.measure(case))
    assert missed.shares["barrier_wait"] > missed.shares["data_wait"] / 2  # One rank has each.
    assert missed.limit == "storage"
    assert "rank 1 waited" in missed.why

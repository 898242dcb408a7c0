import signal

import psutil
import pytest

from tests.rigs import mounts
from tests.rigs.site import SEATRIAL, storage, training, value
from tests.rigs.waiting import until

pytestmark = pytest.mark.full


def search_of(site, params, **entry):
    search = training(params=params, accelerators="search", **entry)
    cases = site.plan(storage(search, datagen_ranks_per_node=1))
    for step in ("inventory", "datasize", "datagen"):
        site.measure(cases[step])
    return cases["search"]


def probes(case):
    return {path.parent.name: path.read_bytes() for path in case.glob("steps/*/result.json")}


@pytest.mark.alone
def test_it_finds_throttled_storage_to_be_the_limit_and_resumes(site):
    rate, sample_bytes, step_s = 2.4e6, 100_000, 0.08
    params = {
        "dataset.num_files_train": 140,
        "dataset.record_length_bytes": sample_bytes,
        "train.computation_time": step_s,
        "train.total_training_steps": 35,
        "train.epochs": 1,
    }
    case = search_of(site, params)
    backing = site.data.rename(site.folder / "backing")
    site.prefix = mounts.through_fuse(backing, site.data, "--rate", rate)
    run = site.start(*SEATRIAL, "measure", case, "--out", case)
    until(lambda: len(probes(case)) == 2)
    (supervisor,) = (x for x in psutil.Process(run.pid).children() if "--rate" not in x.cmdline())
    supervisor.send_signal(signal.SIGINT)
    site.finish(run, fails=True)
    finished = probes(case)

    result = site.measure(case)
    assert finished.items() <= probes(case).items()
    # AU is at most the rate over the demand: 96% for two and 64% for three, at a floor of 70%.
    # So short an epoch, and a busy host, take some points off both.
    assert value(result, "accelerators") == rate // (0.7 * sample_bytes / step_s) == 2
    assert result.details["limit"] == "storage"
    assert value(result, "client_ceiling") > 5 * rate
    assert value(result, "au") >= 70


@pytest.mark.alone
def test_it_blames_the_client_for_a_warm_cache(site):
    params = {
        "dataset.num_files_train": 200,
        "dataset.record_length_bytes": 2_000_000,
        "train.computation_time": 0.0002,
        "metric.au": 0.9,
    }
    result = site.measure(search_of(site, params, cache="warm"))
    assert result.details["limit"] == "client"


def test_it_grows_its_dataset_stops_at_its_bound_and_measures_afresh_once_finished(site):
    params = {"dataset.num_files_train": None, "train.total_training_steps": 10, "metric.au": 0}
    case = search_of(site, params, max_accelerators=2)
    assert len(site.files()) == 500
    result = site.measure(case)
    assert len(site.files()) == 1000
    assert (value(result, "accelerators"), result.details["limit"]) == (2, "none")
    assert "max_accelerators" in result.details["evidence"]
    assert {m.metric: m.role for m in result.measurements} == {
        **dict.fromkeys(["accelerators", "au", "samples_per_second", "bytes_per_second"], "result"),
        **dict.fromkeys(["trial_au", "trial_bytes_per_second"], "detail"),
        **dict.fromkeys(["client_au", "client_ceiling"], "context"),
    }
    first = probes(case)
    site.measure(case)
    assert not first.items() & probes(case).items()

import random
import time

import pytest

from seatrial.core.errors import SeatrialError
from seatrial.suites.storage.dataset.layout import Dataset, Layout
from seatrial.suites.storage.training.loader import Loader
from seatrial.suites.storage.training.schedule import Schedule
from seatrial.suites.storage.training.workloads import workload
from tests.rigs.waiting import until


class Counting:
    """A reader whose storage takes no time, so that only the loader holds it back."""

    def __init__(self, log, limit=None):
        self.log, self.limit = log, limit

    def read(self, path, extent):
        for _ in range(extent.samples):
            if len(self.log) == self.limit:
                raise SeatrialError("planted")
            self.log.append(path)
            yield 1


def loader_of(tmp_path, model, steps, threads, log, limit=None, params=None):
    chosen = workload(model, "h100", "full", {"reader.read_threads": threads} | (params or {}))
    schedule = Schedule(chosen, 5000, steps)
    dataset = Dataset(tmp_path, Layout(total=5000, subfolders=0, format=chosen.format))
    readers = [Counting(log, limit) for _ in range(schedule.readers)]
    return Loader(schedule, dataset, readers, 0, "seed")


@pytest.mark.parametrize(
    ("model", "threads", "batch", "ahead"),
    [
        ("unet3d", 4, 7, 4 * 7),  # a batch in each worker
        ("unet3d", 0, 7, 0),
        # Two prefetched batches, one in each parsing thread, and two records a stream.
        ("resnet50", 8, 400, (2 + 8) * 400 + 2 * 8),
        ("cosmoflow", 4, 1, 2 + 1 + 2 * 4),
    ],
)
def test_readers_run_ahead_by_the_prefetch_and_no_further(tmp_path, model, threads, batch, ahead):
    log = []
    loader = loader_of(tmp_path, model, 500, threads, log)
    time.sleep(0.05)
    assert log == []
    for step in range(500):
        loader.take(step)
        if step in (0, 1, 100):
            expected = (step + 1) * batch + ahead
            until(lambda expected=expected: len(log) >= expected)
            time.sleep(0.05)
            assert len(log) == expected
    assert loader.finish() == len(log) == 500 * batch


def test_a_batch_has_the_time_of_its_arrival_and_not_of_its_taking(tmp_path):
    log, start = [], time.perf_counter()
    (loader := loader_of(tmp_path, "unet3d", 500, 1, log)).take(0)
    until(lambda: len(log) == 3 * 7)  # The second batch is in, since the third has followed it.
    asked = time.perf_counter()
    assert start < loader.take(1) < asked
    assert 0 < loader.reading_s() < time.perf_counter() - start


def test_any_shape_of_loader_hands_over_each_batch_only_when_it_is_whole(tmp_path):
    rng = random.Random(0)
    for _ in range(60):
        batch, steps, log = rng.randint(1, 9), rng.choice([2, 5, 23, 410]), []
        params = {"reader.batch_size": batch, "reader.prefetch_size": rng.randint(0, 4)}
        model = rng.choice(["unet3d", "resnet50", "cosmoflow"])
        loader = loader_of(tmp_path, model, steps, rng.randint(0, 5), log, params=params)
        for step in range(steps):
            loader.take(step)
            assert len(log) >= (step + 1) * batch
        assert loader.finish() == steps * batch


def test_a_readers_error_reaches_the_accelerator(tmp_path):
    loader = loader_of(tmp_path, "cosmoflow", 50, 4, [], limit=20)
    with pytest.raises(SeatrialError, match="planted"):
        list(map(loader.take, range(50)))


@pytest.mark.parametrize(
    ("model", "params", "ahead"),
    [
        ("cosmoflow", {"reader.prefetch_size": 0}, 1 + 2),
        ("cosmoflow", {"reader.computation_threads": 5}, 2 + 5 + 2),
        ("cosmoflow", {"framework": "pytorch"}, 2),
        ("unet3d", {"reader.prefetch_size": 1}, 7),
        ("unet3d", {"framework": "tensorflow"}, 3 * 7 + 2),
        ("unet3d", {"reader.data_loader": "tensorflow"}, 3 * 7 + 2),
    ],
)
def test_the_readers_parameters_set_how_far_it_runs_ahead(tmp_path, model, params, ahead):
    log, batch = [], 7 if model == "unet3d" else 1
    loader_of(tmp_path, model, 500, 1, log, params=params).take(0)
    until(lambda: len(log) >= batch + ahead)
    time.sleep(0.05)
    assert len(log) == batch + ahead


def test_a_step_waits_until_the_shuffle_buffer_is_full(tmp_path):
    params, log = {"reader.shuffle_size": 40}, []
    with pytest.raises(SeatrialError, match="planted"):  # The buffer's last sample never comes.
        loader_of(tmp_path, "cosmoflow", 4000, 1, [], limit=40, params=params).take(0)
    loader = loader_of(tmp_path, "cosmoflow", 4000, 3, log, params=params)
    for step in range(4000):
        loader.take(step)
        assert len(log) >= min(step + 1 + 40, 4000)
    assert loader.finish() == 4000

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from seatrial.suites.storage.training import sizing
from seatrial.suites.storage.training.schedule import Schedule, share, workers_reading_s
from seatrial.suites.storage.training.workloads import workload


@given(
    model=st.sampled_from(["unet3d", "resnet50"]),
    files=st.integers(1, 900),
    per_file=st.integers(1, 9),
    ranks=st.integers(1, 7),
    batch=st.integers(1, 17),
    threads=st.integers(0, 9),
)
@example(model="unet3d", files=145, per_file=1, ranks=3, batch=16, threads=4)
@example(model="unet3d", files=56_001, per_file=1, ranks=16, batch=7, threads=4)
def test_any_split_gives_each_rank_its_steps_and_no_sample_twice(
    model, files, per_file, ranks, batch, threads
):
    assume(files * per_file >= 2 * ranks * batch)
    params = {
        "dataset.num_samples_per_file": per_file,
        "reader.batch_size": batch,
        "reader.read_threads": threads,
    }
    chosen = workload(model, "h100", "full", params)
    schedule = Schedule(chosen, files, sizing.steps_per_epoch(chosen, ranks, files))
    assert schedule.steps == files * per_file // (batch * ranks)
    seen = set()
    for rank in range(ranks):
        for reader in range(schedule.readers):
            for file, first, count in schedule.extents(rank, reader, "seed"):
                assert 0 <= file < files
                assert 0 <= first < first + count <= per_file
                samples = {(file, sample) for sample in range(first, first + count)}
                assert not samples & seen
                seen |= samples
        assert len(seen) == (rank + 1) * schedule.steps * batch


@given(st.integers(0, 500), st.integers(1, 9), st.integers(1, 9))
def test_shares_are_those_of_round_robin(samples, readers, grain):
    owners = [sample // grain % readers for sample in range(samples)]
    assert [share(samples, r, readers, grain) for r in range(readers)] == [
        owners.count(r) for r in range(readers)
    ]


@given(st.integers(1, 256), st.integers(2, 30_000))
def test_workers_never_load_over_a_hundredth_of_an_epoch_in_its_first_step(threads, steps):
    schedule = Schedule(
        workload("unet3d", "h100", "full", {"reader.read_threads": threads}), 0, steps
    )
    assert schedule.is_short or threads * schedule.grain <= schedule.samples / 100


def test_many_readers_of_small_batches_make_an_epoch_short():
    """Their first 64 batches arrive together, in the step that AU leaves out."""
    chosen = workload("cosmoflow", "h100", "full", {"reader.read_threads": 64})
    assert [Schedule(chosen, 0, steps).is_short for steps in (6399, 6400)] == [True, False]


@pytest.mark.parametrize(
    ("loads_s", "reading_s"),
    [
        ([3] * 8 + [4] * 24 + [3] * 4, 36),  # Storage gives a batch a second to those who ask.
        ([4] * 5, 8),
        ([9] + [1] * 35, 17),
    ],
)
def test_workers_that_idle_at_the_start_do_not_shorten_the_reading(loads_s, reading_s):
    assert workers_reading_s(loads_s, 4) == reading_s


def order_of(model, params, rank=0, epoch=0):
    """The (file, sample) pairs that one rank of two reads, with one reader."""
    fixed = {"dataset.num_samples_per_file": 4, "reader.batch_size": 2, "reader.read_threads": 1}
    schedule = Schedule(workload(model, "h100", "full", fixed | params), files=50, steps=50)
    extents = schedule.extents(rank, 0, schedule.epoch_seed(1, epoch))
    return [(file, x) for file, first, count in extents for x in range(first, first + count)]


def in_order(files):
    return [(file, sample) for file in files for sample in range(4)]


@pytest.mark.parametrize("model", ["unet3d", "resnet50"])
def test_with_no_shuffle_each_rank_reads_its_block_in_order(model):
    off = {"reader.file_shuffle": "off", "reader.sample_shuffle": "off"}
    assert order_of(model, off, rank=1, epoch=3) == in_order(range(25, 50))
    assert order_of(model, {}, rank=1, epoch=3) != in_order(range(25, 50))


def test_with_no_file_shuffle_a_rank_shuffles_the_samples_of_its_own_block():
    first, second = (order_of("unet3d", {"reader.file_shuffle": "off"}, 1, x) for x in (0, 1))
    assert sorted(first) == sorted(second) == in_order(range(25, 50))
    assert len({tuple(first), tuple(second), tuple(sorted(first))}) == 3


def test_with_no_sample_shuffle_files_come_whole_in_a_random_order():
    order = order_of("unet3d", {"reader.sample_shuffle": "off"})
    files = [file for file, _ in order[::4]]
    assert order == in_order(files) != sorted(order)


@pytest.mark.parametrize("model", ["unet3d", "resnet50"])
def test_epochs_repeat_their_order_only_if_the_seed_does_not_change(model):
    same = {"train.seed_change_epoch": "False"}
    assert order_of(model, same, epoch=0) == order_of(model, same, epoch=1)
    assert order_of(model, {}, epoch=0) != order_of(model, {}, epoch=1)


@pytest.mark.parametrize(
    ("model", "params", "steps", "held"),
    [
        ("resnet50", {"reader.sample_shuffle": "random"}, 500, 1024),
        ("resnet50", {"reader.sample_shuffle": "seed"}, 25, 100),  # 1% of the epoch
        ("resnet50", {"reader.shuffle_size": 64}, 500, 0),  # It does not shuffle samples.
        ("cosmoflow", {"reader.shuffle_size": 64}, 10_000, 64),
        ("cosmoflow", {"reader.shuffle_size": 64, "reader.sample_shuffle": "off"}, 10_000, 0),
        ("unet3d", {"reader.shuffle_size": 64, "reader.sample_shuffle": "seed"}, 10_000, 0),
    ],
)
def test_only_tensorflows_loader_has_a_shuffle_buffer(model, params, steps, held):
    assert Schedule(workload(model, "h100", "full", params), 0, steps).held_samples == held

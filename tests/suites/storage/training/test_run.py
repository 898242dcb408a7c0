import mmap
import re
import shutil

import pytest

from seatrial.core import format_1
from seatrial.suites.storage.training.shuffle import Shuffle
from tests.rigs import mounts, needs
from tests.rigs.forked import ForkingSite
from tests.rigs.site import SEATRIAL, storage, training, value

FULL = pytest.mark.full


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A site with the default dataset, for the tests that only read it."""
    site = ForkingSite(tmp_path_factory.mktemp("site"))
    site.generate(training())
    return site


def case_of(site, entry, **settings):
    return site.plan(storage(entry, **settings))["training"]


def epochs_of(result):
    return [epoch for rank in result.details["ranks"] for epoch in rank]


@pytest.mark.parametrize(
    ("model", "ranks", "files", "per_file", "batch", "threads"),
    [
        ("unet3d", 3, 145, 1, 16, 4),
        pytest.param("resnet50", 3, 2, 101, 7, 8, marks=FULL),  # fewer files than ranks
        pytest.param("resnet50", 2, 7, 13, 5, 0, marks=FULL),
        ("resnet50", 1, 7, 13, 5, 3),
        ("unet3d", 1, 5, 3, 2, 9),
    ],
)
def test_an_uneven_split_finishes_with_every_byte_counted(
    site, model, ranks, files, per_file, batch, threads
):
    params = {
        "dataset.num_files_train": files,
        "dataset.num_samples_per_file": per_file,
        "reader.batch_size": batch,
        "reader.read_threads": threads,
    }
    result = site.train(training(model, params, accelerators=ranks))
    samples = files * per_file // (batch * ranks) * batch
    file_bytes = site.files(model)[0].stat().st_size
    sample_bytes = file_bytes if model == "unet3d" else file_bytes // per_file
    counts = [(epoch["samples"], epoch["size_bytes"]) for epoch in epochs_of(result)]
    assert counts == [(samples, samples * sample_bytes)] * ranks * 2
    assert len([m for m in result.measurements if m.metric == "rank_au"]) == ranks * 2
    shares = [value(result, name) for name in ("au", "data_wait", "barrier_wait", "oversleep")]
    assert sum(shares) == pytest.approx(100, abs=1)
    assert shares[0] <= 100
    if result.details["file_system"]["type"] != "tmpfs":
        assert value(result, "cache_resident") == 0


@pytest.mark.parametrize(
    ("model", "direct"), [("unet3d", False), ("unet3d", True), ("cosmoflow", True)]
)
@pytest.mark.full
def test_the_kernel_sees_the_reads_that_were_counted(site, model, direct):
    needs.disk(site.folder)
    params = {"dataset.record_length_bytes": 1e6, "reader.odirect": direct, "reader.batch_size": 4}
    case = site.generate(training(model, params))["training"]
    result, trace = site.traced(case, "openat,preadv,preadv2")
    counts = [int(n) for n in re.findall(r"preadv2?\b.*\) += (\d+)$", trace, re.MULTILINE)]
    size_bytes = 2 * sum(path.stat().st_size for path in site.files(model))
    assert sum(epoch["size_bytes"] for epoch in epochs_of(result)) == size_bytes
    assert (
        size_bytes <= sum(counts) <= size_bytes + 32 * 2 * mmap.PAGESIZE
    )  # and each zip's directory
    assert max(counts) == (size_bytes // 32 if direct and model == "unet3d" else 262_144)
    assert len(re.findall(r"img_.*O_DIRECT\b", trace)) == 32 * direct


@pytest.mark.full
def test_each_epoch_and_each_run_has_a_new_order_unless_seeded(shared):
    def orders(seed):
        params = {"reader.read_threads": 1, "reader.odirect": True, "train.seed": seed}
        result, trace = shared.traced(case_of(shared, training(params=params)), "openat")
        numbers = [int(n) for n in re.findall(r"img_(\d+)_of.*O_DIRECT\b", trace)]
        return result.details["seed"], numbers[:16], numbers[16:]

    needs.disk(shared.folder)
    seed, first, second = orders(None)
    assert sorted(first) == sorted(second) == list(range(16))
    assert first != second
    assert orders(seed) == (seed, first, second)
    assert shared.measure(case_of(shared, training())).details["seed"] != seed


@pytest.mark.parametrize(
    ("cache", "label", "percent", "ranks"),
    [
        ("evict", "evicted", 0, 1),
        ("warm", "warm", 100, 1),
        pytest.param("warm", "warm", 100, 2, marks=FULL),
    ],
)
def test_the_cache_is_as_the_label_says(shared, cache, label, percent, ranks):
    needs.disk(shared.folder)
    result = shared.measure(case_of(shared, training(accelerators=ranks), cache=cache))
    (resident,) = (m for m in result.measurements if m.metric == "cache_resident")
    assert resident.samples == (percent, percent)
    assert {m.conditions["cache"] for m in result.measurements} == {label}


@pytest.mark.full
def test_data_that_cannot_be_evicted_is_labelled_so(site):
    cases = site.size(training())
    site.prefix = mounts.small_disk(site.data, "size=8m")
    both = 'a=$1 b=$2; shift 2; "$@" "$a" --out "$a" && "$@" "$b"'
    output = site.run(
        "sh", "-c", both, "sh", cases["datagen"], cases["training"], *SEATRIAL, "measure"
    )
    assert "cache: resident" in " ".join(output.split())


@pytest.mark.full
def test_a_hundred_million_files_cost_neither_memory_nor_metadata_calls(site, shared):
    (backing := site.folder / "backing/cosmoflow/train").mkdir(parents=True)
    one = shutil.copy(shared.files()[0], backing / "img_000000000_of_100000000.tfrecord")
    params = {"dataset.num_files_train": 10**8, "train.total_training_steps": 100}
    entry = training(params=params, accelerators=2)
    case = case_of(site, entry, data_dir=str(site.folder / "vast"))
    trace = site.folder / "trace"
    site.prefix = mounts.through_fuse(
        backing.parents[1], site.folder / "vast", "--every-file-is", one
    )
    site.prefix += [needs.program("strace"), "-f", "-qq", "-e%file", "-o", str(trace)]
    result = site.measure(case)
    assert value(result, "client_peak_memory") < 200e6
    numbers = [int(n) for n in re.findall(r"img_(\d+)_of", trace.read_text())]
    assert len(numbers) < 2 * 2 * (100 + 100) + 2 * 64 + 10  # reads, evictions and checksums
    assert max(numbers) > 9 * 10**7


@pytest.mark.parametrize("model", ["unet3d", "cosmoflow"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(b""), "is truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "is truncated"),
        (
            lambda path: path.write_bytes((x := path.read_bytes())[:999] + bytes(9) + x[1008:]),
            "is corrupt",
        ),
    ],
    ids=["missing", "empty", "truncated", "corrupt"],
)
def test_a_damaged_file_fails_the_case_by_name(site, model, damage, cause):
    case = site.generate(training(model, {"reader.batch_size": 2}))["training"]
    damage(path := site.files(model)[5])
    error = site.error(case)
    assert f"{path} {cause}" in str(error)
    assert bool(error.defect) == (cause == "is corrupt")


def test_an_overwritten_header_is_corrupt_data(site):
    case = site.generate(training())["training"]
    (path := site.files()[5]).write_bytes(b"\1" * path.stat().st_size)
    assert site.error(case).defect.kind == "wrong result"


@pytest.mark.full
def test_a_file_that_only_a_later_rank_finds_damaged_fails_the_whole_case(site):
    case = site.generate(training(params={"train.seed": 1}, accelerators=2))["training"]
    (path := site.files()[Shuffle(16, "1 0")[15]]).unlink()  # the last that rank 1 would read
    assert f"{path} is missing" in site.refusal(case)


@pytest.mark.full
def test_an_io_error_names_the_file(site):
    case = site.generate(training())["training"]
    name = site.files()[5].name
    backing = site.data.rename(site.folder / "backing")
    site.prefix = mounts.through_fuse(backing, site.data, "--unreadable", name)
    assert f"{name}: Input/output error" in site.refusal(case)


def test_too_few_files_are_refused(shared):
    case = case_of(shared, training(params={"dataset.num_files_train": 17}))
    assert "holds 16 of this format, size and spread, and this run needs 17" in shared.refusal(case)


def test_a_step_limit_evicts_what_is_read_however_large_the_dataset(site, shared):
    needs.disk(site.folder)
    params = {"dataset.num_files_train": 10**9, "train.total_training_steps": 4, "train.seed": 1}
    content, total = shared.files()[0].read_bytes(), 10**9
    (train := site.data / "cosmoflow/train").mkdir(parents=True)
    orders = [(Shuffle(total, "1 0"), 4), (Shuffle(total, "1 verify"), 64)]
    for index in (order[i] for order, count in orders for i in range(count)):
        (train / f"img_{index:010}_of_{total}.tfrecord").write_bytes(content)  # and so cached
    result = site.measure(case_of(site, training(params=params | {"train.epochs": 1})))
    assert result.details["cache_policy"] == "evict"
    assert epochs_of(result)[0]["residency"] == {
        "files": 4,
        "probed_bytes": 4 * len(content),
        "resident_bytes": 0,
    }


@pytest.mark.full
def test_a_dataset_of_five_times_the_memory_is_sampled_and_not_evicted(site):
    cases = site.generate(training(params={"dataset.num_files_train": 300}, accelerators=2))
    site.plant("import psutil\npsutil.virtual_memory = lambda: type('M', (), {'total': 0})")
    result = site.measure(cases["training"])
    first, second = (
        [e["residency"] for e in x] for x in zip(*result.details["ranks"], strict=True)
    )
    assert sum(probe["files"] for probe in first) == 256
    # An eviction would leave none. The kernel may reclaim a few pages at any time.
    assert all(probe["resident_bytes"] > 0.9 * probe["probed_bytes"] > 0 for probe in second)
    assert result.measurements[0].conditions["cache"] == "resident"


def test_an_npz_file_that_is_read_many_times_is_not_called_evicted(site):
    needs.disk(site.folder)
    result = site.train(training("unet3d", {"dataset.num_samples_per_file": 3}))
    assert result.measurements[0].conditions["cache"] == "reread"


def test_fewer_epochs_and_a_lower_floor_are_listed_as_changes(shared):
    entry = training(params={"train.epochs": 1, "metric.au": 0.05})
    result = shared.measure(case_of(shared, entry))
    assert result.details["changed_parameters"].keys() >= {"train.epochs", "metric.au"}


def test_only_the_rates_and_the_median_read_are_results(shared):
    measurements = shared.measure(case_of(shared, training())).measurements
    assert {m.metric: m.better for m in measurements if m.role == "result"} == {
        **dict.fromkeys(["au", "samples_per_second", "bytes_per_second"], "higher"),
        "read_latency_p50": "lower",
    }
    # A result of the first release is compared with these, so its roles must be the same.
    assert all(m.role == format_1.role("storage", "training", m.metric) for m in measurements)

"""Faults that strike while a case runs. Each ends in a named cause, and none in a result."""

import re
import time
from functools import cache

import psutil
import pytest

from seatrial.core.attempts import read_attempts
from seatrial.core.execution.launch import Launch
from seatrial.suites.storage.dataset.layout import partial_path
from tests.rigs import campaigns, mounts
from tests.rigs.site import SEATRIAL, Site, checkpointing, storage, training
from tests.rigs.waiting import have_ended, ranks_of, until

pytestmark = pytest.mark.full
CUT, DELETE = "os.truncate(path, 5000)", "os.unlink(path)"
# Each is a function of `os`, and what must hold of its arguments.
READ, SYNC, DATA_SYNC = ("preadv", "True"), ("fsync", "True"), ("fdatasync", "True")
EVICTION = ("posix_fadvise", "os.POSIX_FADV_DONTNEED in arguments")
RESTORING = ("open", "arguments[0] == os.O_RDONLY")
SHARD = "global_epoch1_step1/zero_pp_rank_1_mp_rank_0_optim_states.pt"


def strike(site, path, fault, after):
    """Have a rank run `fault` as soon as it has made a certain call on that file."""
    call, condition = after
    site.plant(
        f"def strike(first, *arguments, path={str(path)!r}, real=os.{call}, **more):\n"
        "    returned = real(first, *arguments, **more)\n"
        "    descriptor = first if isinstance(first, int) else returned\n"
        f"    if os.readlink(f'/proc/self/fd/{{descriptor}}') == path and {condition}:\n"
        f"        {fault}\n"
        "    return returned\n"
        f"os.{call} = strike"
    )


def campaign_of(model, params=None):
    """Of one training case, with two ranks and one epoch."""
    entry = training(model, {"reader.batch_size": 2, "train.epochs": 1} | (params or {}))
    entry |= {"accelerators": 2, "accelerator": "b200" if model == "retinanet" else "h100"}
    return storage(entry, datagen_ranks_per_node=1, host_memory="1 GiB")


@pytest.fixture(scope="module")
def training_case(tmp_path_factory):
    """Gives a site with an intact dataset, a case, and a file that it reads."""

    @cache
    def generate(model):
        site = Site(tmp_path_factory.mktemp(model))
        assert not campaigns.measure_pending(site, campaign_of(model), "datasize", "datagen")
        return site.folder, campaigns.snapshot(site.folder, tmp_path_factory.mktemp("copy"))

    def prepare(model, params=None):
        folder, restore = generate(model)
        restore()
        site = Site(folder)
        return site, site.plan(campaign_of(model, params))["training"], site.files(model)[5]

    return prepare


def checkpoint_case(site, **entry):
    case = site.plan(checkpointing(**entry))["checkpointing"]
    return case, site.data / "checkpoints/llama3-8b" / SHARD


def cause_of(site, case):
    """Someone's `rm` or `truncate` must not be held against the hardware."""
    if site.prefix:
        cause = site.refusal(case)
    else:
        cause = campaigns.output_of(site, "measure", case, "--out", case, code=1)
    attempt = read_attempts(case)[-1]
    assert (attempt.status, attempt.defect) == ("failed", None), cause
    assert attempt.cause in cause
    assert "Traceback" not in cause
    assert not (case / "result.json").exists()
    return attempt.cause


@pytest.mark.parametrize("loader", [None, "pytorch"])
@pytest.mark.parametrize("model", ["unet3d", "cosmoflow", "retinanet"])
def test_a_data_file_that_is_truncated_between_two_reads_is_named(training_case, model, loader):
    params = {"reader.data_loader": loader, "reader.transfer_size": 4096}
    site, case, path = training_case(model, params)
    strike(site, path, CUT, after=READ)
    assert f"{path} is truncated" in cause_of(site, case)


@pytest.mark.parametrize("loader", [None, "pytorch"])
def test_a_data_file_that_is_deleted_as_an_epoch_begins_is_named(training_case, loader):
    site, case, path = training_case("unet3d", {"reader.data_loader": loader})
    strike(site, path, DELETE, after=EVICTION)
    assert f"{path} is missing" in cause_of(site, case)


@pytest.mark.parametrize("fault", [CUT, "os.truncate(path, 0)"], ids=["cut", "emptied"])
def test_a_data_file_that_is_truncated_after_its_last_read_is_named(training_case, fault):
    site, case, path = training_case("cosmoflow")
    strike(site, path, fault, after=READ)
    assert f"{path} is truncated" in cause_of(site, case)


@pytest.mark.parametrize("moment", [SYNC, EVICTION, RESTORING], ids=["sync", "eviction", "read"])
@pytest.mark.parametrize(
    ("fault", "cause"), [(CUT, "has 5,000 bytes"), (DELETE, "is missing")], ids=["cut", "deleted"]
)
def test_a_checkpoint_that_is_damaged_after_its_write_is_named(site, moment, fault, cause):
    case, path = checkpoint_case(site)
    strike(site, path, fault, after=moment)
    said = cause_of(site, case)
    assert f"{path} {cause}" in said
    assert "Run the write phase" not in said


def test_a_dataset_folder_that_turns_read_only_is_named(site):
    case = site.size(training(), datagen_ranks_per_node=1)["datagen"]
    train = site.data / "cosmoflow/train"
    second = partial_path(str(train / "img_01_of_16.tfrecord"))
    strike(site, second, f"os.chmod({str(train)!r}, 0o555)", after=DATA_SYNC)
    site.prefix = mounts.without_privilege()
    assert f"{train}/img_01_of_16.tfrecord: Permission denied" in cause_of(site, case)
    assert not (case / "manifest.json").exists()


def test_a_checkpoint_folder_that_turns_read_only_is_named(site):
    case, path = checkpoint_case(site)
    second = path.parent.with_name("global_epoch1_step2")
    strike(site, path, f"os.chmod({str(second)!r}, 0o555)", after=SYNC)
    site.prefix = mounts.without_privilege()
    assert re.search(rf"{re.escape(str(second))}/\w+.pt: Permission denied", cause_of(site, case))


def test_a_stopped_rank_ends_at_the_time_limit_and_leaves_nothing_running(site):
    case, path = checkpoint_case(site)
    (case / "launch.json").write_text(Launch(time_limit_s=6).text())
    strike(site, path, "import signal; os.kill(os.getpid(), signal.SIGSTOP)", after=SYNC)
    run = site.start(*SEATRIAL, "measure", case, "--out", case)
    until(lambda: any(rank.status() == psutil.STATUS_STOPPED for rank in ranks_of(run)))
    stopped, family = time.monotonic(), psutil.Process(run.pid).children(recursive=True)
    assert "It was stopped at its time limit, 6 s" in site.finish(run, fails=True)
    until(lambda: have_ended(family), limit_s=5)
    assert time.monotonic() - stopped < 6 + 15  # A launcher gets ten seconds to end its ranks.
    assert [attempt.status for attempt in read_attempts(case)] == ["failed"]
    assert not (case / "result.json").exists()

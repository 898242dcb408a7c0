"""Whose data `seatrial clean` removes, after copies and moves and among namesakes."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from seatrial.campaign.suites import suites
from seatrial.core import in_use
from seatrial.suites.storage.dataset import removal
from seatrial.suites.storage.formats.torchsave import START
from tests.rigs import campaigns
from tests.rigs.forked import ForkingSite
from tests.rigs.site import Site, checkpointing, storage, training

INSIDE, OUTSIDE = {"cosmoflow", "fields"}, {"dataset", "checkpoints"}
HOLD = """
import fcntl, sys
from contextlib import ExitStack
from pathlib import Path
from seatrial.core import in_use
results, *roots = map(Path, sys.argv[1:])
fcntl.lockf(lock := open(results / ".driver.lock", "w"), fcntl.LOCK_EX)
with ExitStack() as job:
    for root in roots:
        job.enter_context(in_use.using(root, results, is_writer=False))
    input("reading\\n")
input("between jobs\\n")
"""


def campaign(shared):
    elsewhere = training(params={"dataset.data_folder": str(shared / "dataset")})
    checkpoints = checkpointing(ranks=1, writes=1, reads=0)["storage"]
    checkpoints["checkpoint_dir"] = str(shared / "checkpoints")
    more = {"datagen_ranks_per_node": 1, "host_memory": "1 GiB", **checkpoints}
    return storage(training(), elsewhere, **more) | {"time_to_train": [{"runs": 1}]}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A working folder `first` with data in it, and more of its data in `shared`."""
    top = tmp_path_factory.mktemp("top")
    for name in ("first", *(f"shared/{x}" for x in OUTSIDE)):
        (top / name).mkdir(parents=True)
    writers = "datasize", "datagen", "checkpointing", "fields"
    assert not campaigns.measure_pending(Site(top / "first"), campaign(top / "shared"), *writers)
    return top, campaigns.snapshot(top, tmp_path_factory.mktemp("snapshot"))


@pytest.fixture
def top(written):
    top, restore = written
    restore()
    return top


@pytest.fixture(params=["today", "first release"])
def of_any_release(request, top):
    """The first release recorded a campaign's name, where its folder is recorded today."""
    for path in top.rglob("*") if request.param == "first release" else ():
        if path.name == "seatrial-dataset.json":
            content = json.dumps(json.loads(path.read_text()) | {"writer": ""}).encode()
        elif path.name == ".written-by-seatrial":
            content = b"default"
        elif path.suffix == ".pt":
            name = hashlib.sha256(b"default").digest()[:6]
            content = START + name + path.read_bytes()[len(START) + len(name) :]
        else:
            continue
        before = path.stat()
        path.write_bytes(content)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    return top


def clean(working):
    cleaners = (suite.clean for suite in suites() if suite.clean)
    return "\n".join(
        x for each in cleaners for x in each(working / "results/default", "default", False)
    )


def with_data(folder):
    return {x.name for x in folder.glob("*") if any(y.is_file() for y in x.rglob("*"))}


def test_a_campaign_removes_all_that_it_wrote(of_any_release):
    top = of_any_release
    assert (with_data(top / "first/data"), with_data(top / "shared")) == (INSIDE, OUTSIDE)
    clean(top / "first")
    assert not with_data(top / "first/data") | with_data(top / "shared")


@pytest.mark.parametrize("name", ["copy", "first/backup"])
def test_a_copy_removes_only_the_data_that_was_copied_with_it(of_any_release, name):
    top = of_any_release
    shutil.copytree(top / "first", top / "new", copy_function=shutil.copy)
    assert "another campaign wrote" in clean((top / "new").rename(top / name))
    assert (with_data(top / "first/data"), with_data(top / "shared")) == (INSIDE, OUTSIDE)
    assert not with_data(top / name / "data")


@pytest.mark.parametrize("name", ["data", "data/cosmoflow", "data/cosmoflow/train"])
def test_a_copied_link_does_not_make_the_data_the_copys(of_any_release, name):
    top = of_any_release
    (top / "first" / name).symlink_to((top / "first" / name).rename(top / "scratch"))
    files = set((top / "scratch").rglob("*"))
    clean(shutil.copytree(top / "first", top / "copy", symlinks=True))
    assert set((top / "scratch").rglob("*")) == files


def test_a_moved_campaign_removes_its_data_at_both_places(of_any_release):
    top = of_any_release
    assert "does not exist" not in clean((top / "first").rename(top / "moved"))
    assert not with_data(top / "moved/data") | with_data(top / "shared")


def test_a_namesake_leaves_a_dataset_that_it_only_found(of_any_release):
    top, entry = of_any_release, campaign(of_any_release / "shared")["storage"]["training"][1]
    (top / "second").mkdir()
    ForkingSite(top / "second").generate(entry)
    shutil.rmtree(top / "first")
    assert "another campaign wrote" in clean(top / "second")
    assert with_data(top / "shared") == OUTSIDE


@pytest.mark.parametrize("of_any_release", ["first release"], indirect=True)
def test_what_a_namesake_of_the_first_release_wrote_later_is_left(of_any_release):
    for path in (of_any_release / "shared").rglob("*"):
        os.utime(path, (time.time() + 3600,) * 2)
    clean(of_any_release / "first")
    assert with_data(of_any_release / "shared") == OUTSIDE


def test_a_new_campaign_at_the_writers_path_leaves_a_dataset_that_it_only_found(top):
    (top / "first").rename(top / "archived")
    (top / "first").mkdir()
    next(top.glob("shared/dataset/train/*")).unlink()  # A repair gives no claim either.
    entry = campaign(top / "shared")["storage"]["training"][1]
    ForkingSite(top / "first").generate(entry)
    assert "whose results here were deleted" in clean(top / "first")
    assert with_data(top / "shared") == OUTSIDE

    entry["params"]["dataset.num_files_train"] = 32
    ForkingSite(top / "first").generate(entry)
    (top / "first").rename(top / "second")
    assert "wrote or enlarged it" in clean(top / "archived")
    assert "dataset" in with_data(top / "shared")


@pytest.mark.parametrize("of_any_release", ["first release"], indirect=True)
def test_a_killed_attempt_claims_nothing_that_was_written_after_it(of_any_release):
    top = of_any_release
    (log,) = top.glob("first/results/default/storage/llama*/attempts.jsonl")
    killed = {"status": "failed", "started": "2020-01-01T00:00:00Z", "finished": None}
    log.write_text(f"{json.dumps(json.loads(log.read_text()) | killed)}\n{log.read_text()}")
    for path in (top / "shared/checkpoints").rglob("*"):
        os.utime(path, (time.time() + 3600,) * 2)
    clean(top / "first")
    assert with_data(top / "shared") == {"checkpoints"}


@pytest.mark.parametrize("of_any_release", ["first release"], indirect=True)
def test_a_repair_does_not_make_a_dataset_a_namesakes(of_any_release):
    top = of_any_release
    os.utime(top / "shared/dataset/seatrial-dataset.json", (time.time() - 3600,) * 2)
    next(top.glob("shared/dataset/train/*")).unlink()
    (top / "second").mkdir()
    ForkingSite(top / "second").generate(campaign(top / "shared")["storage"]["training"][1])
    assert "another campaign wrote" in clean(top / "second")


def test_no_campaign_writes_to_a_dataset_that_is_being_removed(top, monkeypatch):
    (top / "second").mkdir()
    second, remove = ForkingSite(top / "second"), removal.remove
    case = second.size(campaign(top / "shared")["storage"]["training"][1])["datagen"]
    refusals = []

    def remove_slowly(root, marker):
        if root.name == "dataset":
            next(root.glob("train/*")).unlink()
            refusals.append(second.refusal(case))
        return remove(root, marker)

    monkeypatch.setattr(removal, "remove", remove_slowly)
    clean(top / "first")
    assert f"A job of {top}/first/results/default is using it" in refusals[0]
    assert not with_data(top / "shared")


def test_a_campaign_removes_a_dataset_whose_enlargement_it_gave_up(top):
    marker = top / "shared/dataset/seatrial-dataset.json"
    stored = json.loads(marker.read_text())
    grown = {"layout": stored["layout"] | {"total": 36}, "earlier": [stored["layout"]]}
    marker.write_text(json.dumps(stored | grown))
    clean(top / "first")
    assert not with_data(top / "shared")


@contextmanager
def another_campaign(top):
    """Its job uses all the data. A line of input ends the job, and leaves its driver running."""
    (results := top / "second/results/default").mkdir(parents=True)
    (results / "plan.json").touch()
    roots = [*top.glob("first/data/*"), top / "shared/dataset", *top.glob("shared/checkpoints/*")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", HOLD, results, *roots], **pipes) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


def test_data_in_use_is_left_until_the_other_campaign_has_ended(top):
    with another_campaign(top) as process:
        assert clean(top / "first").count(f"A job of {top}/second/results/default is") == 4
        (top / "third").mkdir()
        third, shared = ForkingSite(top / "third"), campaign(top / "shared")
        case = third.plan(shared)["checkpointing"]
        assert "has to replace the checkpoints in" in third.refusal(case)
        larger = shared["storage"]["training"][1]
        larger["params"]["dataset.num_files_train"] = 20
        assert "has to write or rename files in" in third.refusal(third.size(larger)["datagen"])

        process.stdin.write(b"\n")
        assert process.stdout.readline()
        assert clean(top / "first").count("uses it, and is running") == 4
        assert (with_data(top / "first/data"), with_data(top / "shared")) == (INSIDE, OUTSIDE)
    clean(top / "first")
    assert not with_data(top / "first/data") | with_data(top / "shared")


def test_a_killed_reader_counts_no_longer_here_and_for_ten_minutes_elsewhere(top):
    with another_campaign(top):
        pass
    (mark,) = (top / "shared/dataset").glob(f"{in_use.PREFIX}*")
    mark.write_text(json.dumps(json.loads(mark.read_text()) | {"host": "far"}))
    assert "If that job was killed, try again in 10 min" in clean(top / "first")
    assert with_data(top / "first/data") | with_data(top / "shared") == {"dataset"}
    os.utime(mark, (time.time() - 601,) * 2)
    clean(top / "first")
    assert not with_data(top / "shared")


def test_a_training_run_marks_the_dataset_of_another_campaign(top):
    (top / "second").mkdir()
    second = ForkingSite(top / "second")
    case = second.generate(campaign(top / "shared")["storage"]["training"][1])["training"]
    (second.results / "plan.json").touch()
    second.measure(case)
    (mark,) = (top / "shared/dataset").glob(f"{in_use.PREFIX}*")
    assert json.loads(mark.read_text())["campaign"] == str(second.results)

import json
import os
import shutil

import numpy as np
import pytest

from seatrial.suites.storage.training import sizing
from tests.rigs import mounts
from tests.rigs.site import SEATRIAL, training, value
from tests.rigs.tfrecords import examples
from tests.rigs.waiting import until


def stamps(paths):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


@pytest.mark.full
def test_no_two_records_share_bytes_whichever_rank_wrote_them(site):
    site.generate(training(params={"dataset.num_samples_per_file": 3}), datagen_ranks_per_node=2)
    images = [image for path in site.files() for image, _ in examples(path.read_bytes())]
    assert [len(image) for image in images] == [10_000] * 48
    assert len({image[i : i + 16] for image in images for i in range(0, 10_000, 16)}) == 48 * 625


def test_a_dataset_has_dlios_layout(site):
    params = {"dataset.num_subfolders_train": 3, "dataset.record_length_bytes_stdev": 2000}
    manifest = site.measure(site.size(training("unet3d", params))["datagen"])
    assert [(m.metric, m.role) for m in manifest.measurements] == [("write_rate", "result")]
    root = site.data / "unet3d"
    assert {x.name for x in root.iterdir()} == {"train", "valid", "test", "seatrial-dataset.json"}
    expected = [root / f"train/{i % 3}/img_{i:02}_of_16.npz" for i in range(16)]
    assert site.files("unet3d") == sorted(expected)
    sides = np.random.RandomState(10).normal(100, 2000 / (2 * 100), (16, 2)).astype(int).tolist()
    assert [list(np.load(path)["x"].shape[:2]) for path in expected] == sides


def test_only_missing_and_truncated_files_are_written_again(site):
    cases = site.generate(training())
    gone, cut, *kept = site.files()
    contents, before = [gone.read_bytes(), cut.read_bytes()], stamps(kept)
    gone.unlink()
    cut.write_bytes(contents[1][:-1])
    manifest = site.measure(cases["datagen"])
    assert (manifest.details["files_written"], manifest.measurements) == (2, ())
    assert [gone.read_bytes(), cut.read_bytes()] == contents
    assert stamps(kept) == before


@pytest.mark.full
def test_an_interrupted_generation_shows_progress_and_resumes(site):
    (backing := site.folder / "backing").mkdir()
    entry = training(params={"dataset.num_files_train": 200})
    case = site.size(entry, datagen_ranks_per_node=2)["datagen"]
    site.prefix = mounts.through_fuse(backing, site.data, "--rate", 100_000)
    job = site.start(*SEATRIAL, "measure", case, "--out", case)
    until(lambda: (case / "log.txt").exists() and " left" in (case / "log.txt").read_text())
    job.terminate()
    assert "of 200 files" in site.finish(job, fails=True)
    assert not (case / "manifest.json").exists()
    site.prefix = []
    backing.replace(site.data)
    before = stamps(x for x in site.files() if x.suffix != ".partial")
    assert 0 < len(before) < 200
    assert site.measure(case).details["files_written"] == 200 - len(before)
    assert stamps(before) == before
    assert all(len(examples(path.read_bytes())) == 1 for path in site.files())
    assert not list(site.data.rglob("*partial*"))


def test_a_dataset_grows_without_writing_its_files_again(site):
    site.generate(training())
    before = list(stamps(site.files()).values())
    entry = training(params={"dataset.num_files_train": 120})
    cases = site.size(entry)
    manifest = site.measure(cases["datagen"])
    assert manifest.details["files_written"] == 104
    assert manifest.one("write_rate").conditions["files"] == 104
    assert [x.name for x in site.files()] == [f"img_{i:03}_of_120.tfrecord" for i in range(120)]
    assert list(stamps(site.files()[:16]).values()) == before


def test_no_file_is_renamed_across_folders_as_a_dataset_is_written_and_grows(site, monkeypatch):
    def within_a_folder(source, target, rename=os.rename):
        assert os.path.dirname(source) == os.path.dirname(target)
        rename(source, target)

    monkeypatch.setattr(os, "rename", within_a_folder)
    monkeypatch.setattr(sizing, "_FILES_PER_SUBFOLDER", 8)
    site.generate(training())
    before = set(stamps(site.files()).values())
    site.generate(training(params={"dataset.num_files_train": 24}))
    assert [path.parent.name for path in site.files()] == sorted("012" * 8)
    assert before < set(stamps(site.files()).values())


@pytest.mark.parametrize("total", [20, 24])
def test_what_a_kill_left_of_an_enlargement_is_finished_and_tidied(site, total):
    site.generate(training())
    root, files = site.data / "cosmoflow", site.files()
    marker = json.loads((root / "seatrial-dataset.json").read_text())
    grown = {"layout": marker["layout"] | {"total": 20}, "earlier": [marker["layout"]]}
    del marker["writer"]  # as the first release had it, with its partial files in a folder apart
    (root / "seatrial-dataset.json").write_text(json.dumps(marker | grown))
    (root / ".seatrial-partial").mkdir()
    (root / ".seatrial-partial/0.partial").write_bytes(b"half")
    files[0].rename(root / "train/img_00_of_20.tfrecord")
    os.link(files[1], root / "train/img_01_of_20.tfrecord")
    files[2].rename(root / f"train/.{files[2].name}.partial")
    shutil.copy(files[3], root / "train/.img_16_of_20.tfrecord.partial")  # whole, but not synced
    case = site.size(training(params={"dataset.num_files_train": total}))["datagen"]
    assert site.measure(case).details["files_written"] == total - 15
    names = [f"img_{i:02}_of_{total}.tfrecord" for i in range(total)]
    assert [x.name for x in site.files()] == names
    assert len({path.read_bytes() for path in site.files()}) == total
    assert not list(root.rglob("*partial*"))


def test_a_larger_dataset_serves_a_smaller_run(site):
    site.generate(training(params={"dataset.num_files_train": 40}))
    before = stamps(site.files())
    result = site.train(training())
    assert result.details["steps_per_epoch"] == 16
    assert value(result, "au") > 0
    assert stamps(site.files()) == before


def test_a_dataset_of_another_shape_goes_beside_the_first(site):
    site.generate(training())
    before = stamps(site.files())
    result = site.train(training(params={"dataset.record_length_bytes": 40_000}))
    assert result.details["dataset"].startswith(f"{site.data}/cosmoflow-")
    assert stamps(site.files()) == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [("size=64k", "161 kB are needed and 65.5 kB are free"), ("nr_inodes=8", "16 inodes")],
)
@pytest.mark.full
def test_free_space_is_checked_before_anything_is_written(site, options, cause):
    case = site.size(training())["datagen"]
    site.prefix = mounts.small_disk(site.data, options)
    assert cause in site.refusal(case)


def test_ten_billion_files_are_refused_without_a_look_at_each(site):
    entry = training("unet3d", {"dataset.num_files_train": 10**10})
    assert "Not enough free space for 10,000,000,000" in site.refusal(site.size(entry)["datagen"])
    assert list(site.data.iterdir()) == []


@pytest.mark.full
def test_a_disk_that_fills_up_meanwhile_leaves_only_whole_files(site):
    (backing := site.folder / "backing").mkdir()
    case = site.size(training(), datagen_ranks_per_node=2)["datagen"]
    site.prefix = mounts.through_fuse(backing, site.data, "--capacity", 55_000)
    assert "The disk is full" in site.refusal(case)
    assert not (case / "manifest.json").exists()
    records = [len(examples(path.read_bytes())) for path in backing.glob("cosmoflow/train/img*")]
    assert set(records) == {1}
    assert len(records) < 16


@pytest.mark.full
def test_an_unwritable_folder_is_named(site):
    case = site.size(training())["datagen"]
    site.data.chmod(0o555)
    site.prefix = mounts.without_privilege()
    assert f"{site.data}/cosmoflow: Permission denied" in site.refusal(case)


def test_a_missing_folder_is_not_created(site):
    case = site.size(training(), data_dir=str(site.folder / "unmounted"))["datagen"]
    assert "unmounted does not exist" in site.refusal(case)
    assert not (site.folder / "unmounted").exists()


def test_subfolders_that_are_left_out_are_those_that_are_there(site):
    site.generate(training(params={"dataset.num_subfolders_train": 4}))
    site.generate(training(params={"dataset.num_files_train": 20}))
    assert [path.name for path in site.data.iterdir()] == ["cosmoflow"]
    assert [path.parent.name for path in site.files()] == sorted("0123" * 5)

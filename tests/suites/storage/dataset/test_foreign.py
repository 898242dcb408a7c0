"""Datasets in DLIO's layout, written here by numpy and the `tfrecord` package."""

import os

import numpy as np
import pytest
from tfrecord.writer import TFRecordWriter

from seatrial.core.errors import SeatrialError
from seatrial.suites.storage.dataset.layout import DatasetLocation, Shape, find
from seatrial.suites.storage.training.workloads import workload
from tests.rigs import mounts, needs
from tests.rigs.site import training


def write_dataset(site, model, files=20, side=100, subfolders=0):
    for index in range(files):
        folder = site.data / model / "train" / (str(index % subfolders) if subfolders else "")
        folder.mkdir(parents=True, exist_ok=True)
        stem, pixels = folder / f"img_{index:02}_of_{files}", os.urandom(side * side)
        if model == "unet3d":
            np.savez(stem, x=np.frombuffer(pixels, np.uint8).reshape(side, side, 1), y=[0])
        else:
            writer = TFRecordWriter(f"{stem}.tfrecord")
            writer.write({"size": (side, "int"), "image": (pixels, "byte")})
            writer.close()


def snapshot(site):
    return {path: path.stat().st_mtime_ns for path in site.data.rglob("*")}


@pytest.mark.parametrize(("model", "subfolders"), [("unet3d", 0), ("cosmoflow", 4)])
def test_it_is_read_as_it_is(site, model, subfolders):
    write_dataset(site, model, subfolders=subfolders)
    before = snapshot(site)
    result = site.train(training(model, {"reader.batch_size": 4}))
    assert result.details["ranks"][0][0]["size_bytes"] == 16 * site.files(model)[0].stat().st_size
    assert snapshot(site) == before


@pytest.mark.full
def test_it_may_be_mounted_read_only(site):
    write_dataset(site, "unet3d")
    site.prefix = mounts.bound(site.data, site.data, "ro")
    assert site.train(training("unet3d"), datagen_ranks_per_node=2).status == "measured"


@pytest.mark.full
def test_files_of_another_user_are_not_claimed_to_be_evicted(site):
    if os.geteuid():
        pytest.skip("only root can make files for another user")
    needs.disk(site.folder)
    write_dataset(site, "unet3d")
    for path in site.files("unet3d"):
        os.chown(path, 65534, 65534)
    case = site.generate(training("unet3d"))["training"]
    site.prefix = mounts.without_privilege()
    assert site.measure(case).one("au").conditions["cache"] == "unverified"


@pytest.mark.parametrize(
    ("written", "cause"),
    [({"files": 12}, "holds 12 and the run needs 16"), ({"side": 10}, "598 B on average")],
)
def test_one_that_does_not_fit_is_refused_and_left_alone(site, written, cause):
    write_dataset(site, "unet3d", **written)
    before = snapshot(site)
    assert cause in site.refusal(site.size(training("unet3d"))["datagen"])
    assert snapshot(site) == before


def test_its_missing_file_is_not_written(site):
    write_dataset(site, "unet3d")
    (gone := site.files("unet3d")[3]).unlink()
    assert f"{gone} is missing" in site.refusal(site.size(training("unet3d"))["datagen"])
    assert not gone.exists()


def test_a_folder_of_other_things_is_left_alone(site):
    (site.data / "unet3d/train").mkdir(parents=True)
    (site.data / "unet3d/train/scan.nii").write_text("irreplaceable")
    before = snapshot(site)
    assert "Seatrial did not write" in site.refusal(site.size(training("unet3d"))["datagen"])
    assert snapshot(site) == before


def test_a_marker_that_was_left_behind_costs_it_no_file(site):
    case = site.generate(training("unet3d"))["datagen"]
    write_dataset(site, "unet3d", files=16, side=99)
    before = snapshot(site)
    assert "is not the file that Seatrial wrote" in site.refusal(case)
    assert snapshot(site) == before


def test_a_file_prefix_chooses_among_the_datasets_in_a_folder(tmp_path):
    def total(params):
        shape = Shape.of("unet3d", workload("unet3d", "h100", "full", params))
        return find(DatasetLocation(shape=shape, folder=str(tmp_path), is_root=True)).layout.total

    (tmp_path / "train").mkdir()
    for name in ("img_8_of_9.npz", "scan_2_of_3.npz"):
        (tmp_path / "train" / name).touch()
    assert (total({}), total({"dataset.file_prefix": "scan"})) == (9, 3)
    with pytest.raises(SeatrialError, match="npz format with the prefix ct"):
        total({"dataset.file_prefix": "ct"})

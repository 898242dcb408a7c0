"""MLPerf's CLOSED and OPEN parameters, each seen from outside. test_loader has the rest."""

import re

import pytest
import torch
from PIL import Image
from pydantic import ValidationError

from seatrial.campaign.settings import parse_campaign
from seatrial.core.errors import SeatrialError
from seatrial.suites.storage.specs import CheckpointRun, TrainingRun
from tests.rigs import needs
from tests.rigs.site import cases_of, checkpointing, storage, training, value

SMALL = {"reader.batch_size": 2, "reader.read_threads": 2}


def bytes_read(result):
    return [epoch["size_bytes"] for rank in result.details["ranks"] for epoch in rank]


@pytest.mark.parametrize(
    ("model", "form", "per_file", "loader"),
    [
        ("unet3d", "tfrecord", 3, None),
        ("resnet50", "npz", 3, None),
        ("cosmoflow", "jpeg", 1, None),
        ("unet3d", "npz", 1, "pytorch"),
        ("resnet50", "tfrecord", 3, "pytorch"),
        ("cosmoflow", "jpeg", 1, "pytorch"),
    ],
)
@pytest.mark.full
def test_any_model_takes_any_format_threads_and_transfer_size(site, model, form, per_file, loader):
    needs.disk(site.folder)
    params = SMALL | {
        "dataset.format": form,
        "dataset.num_samples_per_file": per_file,
        "dataset.num_subfolders_train": 4,
        "reader.transfer_size": 8192,
        "reader.odirect": True,
        "reader.data_loader": loader,
        "train.epochs": 1,
    }
    result, trace = site.traced(
        site.generate(training(model, params))["training"], "preadv2,preadv"
    )
    paths = site.files(model)
    assert {(x.parent.name, x.suffix) for x in paths} == {(str(n), f".{form}") for n in range(4)}
    assert bytes_read(result) == [sum(path.stat().st_size for path in paths)]
    counts = re.findall(r"preadv2?\b.*\) += (\d+)$", trace, re.MULTILINE)
    assert max(map(int, counts)) == 8192
    assert len(set(re.findall(r"^(\d+) +preadv2?\(\d+<.*img_", trace, re.MULTILINE))) == 2
    assert result.details["rules"]["reasons"][0]["division"] == "INVALID"
    assert (value(result, "client_peak_memory") > 150e6) == bool(loader)  # torch's


@pytest.mark.full
def test_the_pytorch_loader_is_a_real_one_that_decodes(site):
    site.plant(
        "import torch.utils.data as data\n"
        "def spy(self, real=data.DataLoader.__iter__):\n"
        "    open('seen', 'a').write(f'{self.num_workers} {self.prefetch_factor},')\n"
        "    return real(self)\n"
        "data.DataLoader.__iter__ = spy"
    )
    params = SMALL | {"reader.data_loader": "pytorch", "reader.prefetch_size": 6}
    case = site.generate(training("unet3d", params, accelerators=2))["training"]
    result = site.measure(case)
    assert (site.folder / "seen").read_text() == "2 3," * 4
    assert [x["samples"] for rank in result.details["ranks"] for x in rank] == [8] * 4
    (case / "result.json").unlink()
    for path in site.files("unet3d"):
        path.write_bytes(path.read_bytes()[:5000] + b"damage" + path.read_bytes()[5006:])
    assert "is corrupt: Bad CRC-32" in site.refusal(case)


def test_retinanet_reads_real_images_under_the_later_rules(site):
    entry = training("retinanet", {"dataset.num_files_train": 64}, accelerator="mi355")
    result = site.train(entry)
    assert Image.open(site.files("retinanet")[0]).size == (100, 100)
    assert result.details["steps_per_epoch"] == 64 // 32
    assert (result.one("au").floor, result.one("au").conditions["rules"]) == (85, "v3.0")
    assert any("results must not be" in x["text"] for x in result.details["rules"]["reasons"])


@pytest.mark.full
def test_unet3d_writes_its_checkpoint_where_the_parameters_say(site):
    for name in ("root/sets", "root/saved"):
        (site.folder / name).mkdir(parents=True)
    params = {
        "storage": {"storage_root": str(site.folder / "root"), "storage_type": "parallel_fs"},
        "dataset.data_folder": "sets",
        "checkpoint.checkpoint_folder": "saved",
        "train.epochs": 5,
    }
    result = site.train(training("unet3d", params))
    assert len(list(site.folder.glob("root/sets/train/*.npz"))) == 16
    path = site.folder / "root/saved/global_epoch5_step3/model_states-0.pt"
    assert torch.load(path, weights_only=True, mmap=True)["a"].nbytes == 499_153_191
    # Writing it takes far longer than the epochs, and is not counted in them.
    epochs_s = sum(epoch["timing"]["elapsed_s"] for epoch in result.details["ranks"][0])
    assert value(result, "samples_per_second") == pytest.approx(5 * 14 / epochs_s)
    stall = result.one("checkpoint_time")
    assert (stall.value > 0, stall.role, stall.better) == (True, "result", "lower")


def test_a_run_on_an_own_accelerator_is_marked_and_follows_dlios_keys(site):
    site.plant(
        "def spy(path, *rest, real=os.open, **named):\n"
        "    if 'scan_' in str(path) and __import__('threading').current_thread().daemon:\n"
        "        open('opened', 'a').write(os.path.basename(path) + ' ')\n"
        "    return real(path, *rest, **named)\n"
        "os.open = spy"
    )
    params = {
        "dataset.file_prefix": "scan",
        "reader": {"read_threads": 1, "shuffle_size": 8, "transfer_size": 0},
        "train": {"seed_change_epoch": False, "seed": 1},
    }
    result = site.train(training(params=params, accelerator="our-asic"))
    names = [f"scan_{index:02}_of_16.tfrecord" for index in range(16)]
    opened = (site.folder / "opened").read_text().split()
    assert sorted(opened[:16]) == names != opened[:16] == opened[16:]
    reads = sum(count for _, count in result.details["read_latency_ns"])
    assert reads == 2 * 16 * 2  # In each epoch, the header and the rest of each record.
    shown = {m.conditions["accelerator"] for m in result.measurements}
    assert shown == {"emulated our-asic (outside MLPerf's rules)"}
    assert "The step time of 0.001 s is the site's own." in result.warnings[0]
    assert any("shuffle buffer held 0 samples, not 8" in x for x in result.warnings)


@pytest.mark.parametrize(
    ("section", "params", "data", "saved"),
    [
        ({}, {}, "/b/unet3d", "/b/checkpoints/{}"),
        ({"data_dir": "/a", "checkpoint_dir": "/c"}, {}, "/b/unet3d", "/b/checkpoints/{}"),
        ({"data_dir": "/b/in", "checkpoint_dir": "/b/out"}, {}, "/b/in/unet3d", "/b/out/{}"),
        ({"data_dir": "/a"}, {"checkpoint.checkpoint_folder": "out"}, "/b/unet3d", "/b/out"),
    ],
)
def test_the_storage_root_stands_in_for_the_sections_folders(section, params, data, saved):
    params = params | {"storage.storage_root": "/b"}
    campaign = checkpointing(params=params)
    campaign["storage"] |= section | {"training": training("unet3d", params | {"train.epochs": 5})}
    specs = {x.spec.benchmark: x.spec for x in cases_of(parse_campaign(campaign))}
    trained = specs["training"].settings_as(TrainingRun)
    written = specs["checkpointing"].settings_as(CheckpointRun)
    assert str(trained.place.default_root) == data
    assert str(trained.checkpoints.root) == saved.format("unet3d")
    assert str(written.place.root) == saved.format("llama3-8b")


def test_a_relative_folder_starts_at_each_root_of_a_sweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    params = {"storage.storage_root": ["a", "b"], "dataset.data_folder": ["x", "y"]}
    cases = cases_of(parse_campaign(storage(training(params=params))))
    folders = {x.data_folder for x in cases if x.data_folder}
    assert folders == {f"{tmp_path}/{root}/{folder}" for root in "ab" for folder in "xy"}


@pytest.mark.parametrize(
    ("entry", "text"),
    [
        (training(params={"storage.storage_type": "S3"}), "not objects"),
        (training(params={"storage.storage_root": "s3://bucket"}), "not objects"),
        (training(params={"reader.data_loader": "native_dali"}), "no DALI reader"),
        (training(params={"dataset.format": "hdf5"}), "cannot be honoured"),
        (training("resnet50", {"dataset.format": "jpeg"}), "holds one sample"),
        (
            training(params={"storage.storage_root": "/a", "dataset.data_folder": "/b"}),
            "not inside",
        ),
        (
            training(params={"storage.storage_root": "/a", "dataset.data_folder": "../b"}),
            "not inside",
        ),
        ({"model": "retinanet", "accelerator": "h100"}, "it has one for b200, mi355"),
        (training(max_accelerators=4), "bounds a search"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_the_reason(entry, text):
    with pytest.raises((ValidationError, SeatrialError), match=text):
        cases_of(parse_campaign(storage(entry)))

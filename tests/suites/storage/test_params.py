"""MLPerf's CLOSED and OPEN parameters, each seen from outside. test_loader has the rest."""

import re

import pytest
import torch
from PIL import Image
from pydantic import ValidationError

from seatrial.campaign.settings import parse_campaign
from seatrial.core.errors import SeatrialError
from tests.rigs import needs
from tests.rigs.site import cases_of, storage, training, value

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
        (training("retinanet"), "it has one for b200, mi355"),
        (training(max_accelerators=4), "bounds a search"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_the_reason(entry, text):
    with pytest.raises((ValidationError, SeatrialError), match=text):
        cases_of(parse_campaign(storage(entry)))

"""`seatrial plan` refuses what a run would."""

import json
import os

import numpy as np
import pytest

from seatrial.suites.time_to_train import records
from tests.rigs.campaigns import output_of

ELSEWHERE = {"nodes": "gpu[1-2]", "expect": {"gpus": 8}, "slurm": {}}


@pytest.fixture(scope="module")
def record():
    return records.encode(np.zeros((128, 128, 128, 4), np.int16), [0, 0, 0, 0])


@pytest.fixture
def refusals(site):
    site.environment["PATH"] = str(site.folder)  # without SLURM

    def plan(entry, *, code=1, **more):
        site.write({"scale": "full", "time_to_train": entry} | more)
        return output_of(site, "plan", code=code)

    return plan


def dataset(folder, content):
    for split in ("train", "validation"):
        (folder / split).mkdir(parents=True, exist_ok=True)
        (folder / split / "0.tfrecord").write_bytes(content)


def test_a_folder_without_the_dataset_is_refused_once(site, refusals, record):
    (folder := site.folder / "cosmo").mkdir()
    entry = {"data_dir": str(folder), "batch_size": 1}
    assert refusals(entry).count("train holds no .tfrecord file") == 1
    found, _ = json.JSONDecoder().raw_decode(output_of(site, "plan", "--json", code=1))
    assert "holds no .tfrecord file" in found["cannot_run"][0]
    dataset(folder, b"<html>")
    assert "is not a CosmoFlow record" in refusals(entry)
    dataset(folder, record)
    assert "fewer than a global batch of 16" in refusals(entry, cluster=ELSEWHERE)


def test_a_bare_mount_point_on_a_login_node_is_no_refusal(site, refusals):
    (folder := site.folder / "cosmo").mkdir()
    is_on_the_system_disk = folder.stat().st_dev == os.stat("/").st_dev
    refusals({"data_dir": str(folder)}, cluster=ELSEWHERE, code=int(not is_on_the_system_disk))


@pytest.mark.parametrize(
    ("entry", "scale", "cause", "needs_this_machine"),
    [
        ({"data_dir": "/no/such"}, "full", "/no/such does not exist", True),
        ({"stage_dir": "/no/such"}, "smoke", "staging folder /no/such does not exist", True),
        ({"command": ["./absent.sh"]}, "full", "./absent.sh is not found", True),
        ({"batch_size": 513}, "smoke", "fewer than a global batch", False),
        ({"throughput": {"models": 3, "devices": 11}}, "smoke", "do not fill these", False),
    ],
)
def test_only_what_this_machine_can_tell_is_refused(
    refusals, entry, scale, cause, needs_this_machine
):
    if needs_this_machine:
        assert cause in refusals(entry, scale=scale)
    said = refusals(entry, scale=scale, cluster=ELSEWHERE, code=int(not needs_this_machine))
    assert (cause in said) != needs_this_machine

import gzip
import random
import re
import shutil
import sys

import numpy as np
import pytest
import torch
from mlperf_logging.result_summarizer import result_summarizer as oracle
from tfrecord import example_pb2
from tfrecord.writer import TFRecordWriter

from seatrial.core.errors import SeatrialError
from seatrial.core.system.devices import Device
from seatrial.suites.time_to_train import records
from seatrial.suites.time_to_train.loader import Loader
from seatrial.suites.time_to_train.mllog import Writer
from seatrial.suites.time_to_train.settings import Method
from seatrial.suites.time_to_train.training import Group, Training, why_no_tf32
from seatrial.suites.time_to_train.workloads import RECIPES
from tests.rigs import mounts, needs
from tests.rigs.site import CHECKOUT, SEATRIAL, Site, value

SMALL, FULL = RECIPES["smoke"], RECIPES["full"]


@pytest.fixture(scope="module")
def fields(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("fields"))
    site.measure(site.plan({"time_to_train": {"data_dir": str(site.folder)}})["fields"])
    return site.folder


def planned(site, data, scale="smoke", **entry):
    entry = {"data_dir": str(data), "runs": 1} | entry
    return site.plan({"scale": scale, "time_to_train": entry})


def staged(site):
    (site.folder / "stage").mkdir(exist_ok=True)
    return {"stage_dir": str(site.folder / "stage")}


def public_record(path, counts, parameters):
    """As prepare.py of mlcommons/hpc writes one, by a library that shares no code with ours."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = TFRecordWriter(str(path))
    writer.write({"x": (counts.tobytes(), "byte"), "y": (parameters, "float")})
    writer.close()
    path.write_bytes(gzip.compress(path.read_bytes(), 1))


@pytest.mark.alone
@pytest.mark.full
def test_a_run_converges_and_slow_staging_moves_only_the_time_with_staging(site, fields):
    needs.disk(site.folder)
    case, delay_s = planned(site, fields, **staged(site))["train"], 10
    usual = site.measure(case)
    assert usual.measurements[0].conditions["ranks"] >= 2
    assert usual.details["traces"]["1"]["quality"][-1][1] <= 0.124
    assert "training began with a cold cache" in [check.name for check in usual.checks]
    assert list((site.folder / "stage").iterdir()) == []
    site.plant(
        "import time\n"
        "def sync(descriptor, real=os.fdatasync, pause=[1]):\n"
        "    if '/stage/' in os.readlink(f'/proc/self/fd/{descriptor}') and pause:\n"
        "        pause.clear()\n"
        f"        time.sleep({delay_s})\n"
        "    real(descriptor)\n"
        "os.fdatasync = sync"
    )
    slowed = site.measure(case)
    score, whole = (
        value(slowed, x) - value(usual, x) for x in ("time_to_train", "time_to_train_with_staging")
    )
    assert whole - score == pytest.approx(delay_s, abs=2)
    assert abs(score) < delay_s / 2
    size_bytes = sum(path.stat().st_size for path in fields.glob("fields/*/*.tfrecord"))
    staging_s = slowed.details["traces"]["1"]["phases_s"]["staging"]
    assert value(slowed, "staging_bandwidth") == pytest.approx(size_bytes / staging_s)
    assert len(list(case.glob("superseded/*-logs/result_1.txt"))) == 1

    # Ten copies, since the package wants as many for a result.
    for number in range(2, 11):
        shutil.copy(case / "logs/result_1.txt", case / f"logs/result_{number}.txt")
    arguments = ("cosmoflow", "", False, case / "logs", "hpc", "3.0.0")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(site.folder)
        minutes = oracle._compute_strong_score_standalone(*arguments)[0]
    assert 60 * minutes == pytest.approx(value(slowed, "time_to_train"))


@pytest.mark.full
def test_with_shuffled_labels_it_does_not_converge_and_gives_no_time(site, fields):
    paths = sorted(shutil.copytree(fields / "fields", site.folder / "fields").glob("train/*"))
    samples = [records.read(path, SMALL) for path in paths]
    labels = random.Random(0).sample([y for _, y in samples], len(samples))
    for path, (counts, _), label in zip(paths, samples, labels, strict=True):
        public_record(path, counts, label.tolist())
    result = site.measure(case := planned(site, site.folder, max_epochs=6)["train"])
    assert min(error for _, error in result.details["traces"]["1"]["quality"]) > 0.4
    assert "time_to_train" not in [m.metric for m in result.measurements]
    assert "It did not converge" in " ".join(result.warnings)
    assert '"status": "aborted"' in (case / "logs/result_1.txt").read_text()


@pytest.mark.full
def test_the_full_network_takes_a_step_on_records_like_the_public_ones(site):
    needs.memory(5e9)
    needs.disk(site.folder)
    generator = np.random.default_rng(0)
    for name in ("train/a", "train/b", "validation/a"):
        counts = generator.integers(0, 9, (128, 128, 128, 4), np.int16)
        public_record(site.data / f"{name}.tfrecord", counts, [0.5, -0.25, 0, 1])
    x, y = records.read(site.data / "validation/a.tfrecord", FULL)
    assert (np.array_equal(x, counts), y.tolist()) == (True, [0.5, -0.25, 0, 1])
    site.environment["CUDA_VISIBLE_DEVICES"] = "0"
    entry = {"batch_size": 1, "max_epochs": 1, "unpack": True, **staged(site)}
    result = site.measure(planned(site, site.data, "full", **entry)["train"])
    # The sum over five convolutions and three dense layers.
    assert result.details["parameters"] == 8_907_556
    assert 0 < result.details["traces"]["1"]["quality"][0][1] < 2.2
    assert "where the whole one has 524,288" in " ".join(result.warnings)


def test_our_records_are_those_of_the_public_schema(fields):
    path = fields / "fields/train/0000.tfrecord"
    features = example_pb2.Example.FromString(gzip.decompress(path.read_bytes())[12:-4]).features
    x, y = records.read(path, SMALL)
    assert features.feature["x"].bytes_list.value == [x.tobytes()]
    assert features.feature["y"].float_list.value == y.tolist()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-20], "cut short"),
        (lambda content: content[:99] + b"x" * 9 + content[108:], "damaged|cut short"),
        (lambda content: gzip.compress(bytes(10**8)), "more than one sample"),
        (lambda content: b"", "inside a record's header"),
    ],
)
def test_a_damaged_record_is_named(tmp_path, fields, damage, cause):
    (path := tmp_path / "a.tfrecord").write_bytes(
        damage(next(fields.glob("*/train/*")).read_bytes())
    )
    with pytest.raises(SeatrialError, match=rf"a.tfrecord is not a CosmoFlow record.*({cause})"):
        records.read(path, SMALL)


def test_the_rate_follows_the_reference_schedule():
    rates = [FULL.rate_at(epoch, 0.009) for epoch in (0, 2, 4, 32, 33, 64, 65)]
    assert rates == pytest.approx([0.001, 0.005, 0.009, 0.009, 0.00225, 0.00225, 0.001125])


@pytest.mark.full
def test_a_staging_folder_without_room_is_named(site, fields):
    case = planned(site, fields, **staged(site))["train"]
    site.prefix = mounts.small_disk(site.folder / "stage", "size=1m")
    assert re.search("Staging on .*: Not enough free space for 640 file", site.refusal(case))


@pytest.mark.full
def test_a_staging_disk_that_corrupts_data_is_a_defect(site, fields):
    site.plant(
        "def sync(descriptor, real=os.fdatasync):\n"
        "    name = os.readlink(f'/proc/self/fd/{descriptor}')\n"
        "    if '/stage/' in name and name.endswith('train/0007.tfrecord'):\n"
        "        os.truncate(name, 99)\n"
        "    real(descriptor)\n"
        "os.fdatasync = sync"
    )
    cause = site.refusal(planned(site, fields, **staged(site))["train"])
    assert re.search("0007.tfrecord on .* differs from what was written", cause)
    assert site.attempts()["time_to_train/cosmoflow-staged-run1"][-1].defect.part == "staging disk"


def command(site, code, **entry):
    start = (
        f"import os, sys, time; sys.path[:0] = [{str(CHECKOUT)!r}]; from tests.rigs.mllog import *"
    )
    words = [sys.executable, "-c", f"{start}; run = int(os.environ['SEATRIAL_RUN']); {code}"]
    return {"scale": "full", "time_to_train": {"model": "deepcam", "command": words, **entry}}


def test_a_users_command_is_scored_and_judged_by_its_score(site):
    log = "log_of(3 * run, seed=run, start_s=time.time(), nodes=1, status=run == 1 and 'aborted')"
    campaign = command(site, f"print({log}, file=open(os.environ['SEATRIAL_LOG'], 'w'))")
    campaign["accept"] = [{"metric": "time_to_train", "at_most": "12 s"}]
    site.snakemake(campaign)
    result = site.result("time_to_train/*-set")
    # Of 6, 9, 12, 15 and one that met the target soonest, and was aborted.
    assert [value(result, f"time_to_train{x}") for x in ("", "_with_staging")] == [12, 19]
    assert "Without staging: 12.000 s" in site.run(*SEATRIAL, "score", site.results)
    assert "ACCEPT" in site.run(*SEATRIAL, "verdict", site.results).upper()


@pytest.mark.full
def test_a_lone_run_that_does_not_converge_is_not_accepted(site):
    good, bad = (
        command(site, f"print(log_of(5, start_s=time.time(), nodes=1, quality={x}))", runs=1)
        for x in (0.9, 0.1)
    )
    good["time_to_train"] = [good["time_to_train"], bad["time_to_train"] | {"name": "bad"}]
    site.snakemake(good | {"accept": [{"metric": "time_to_train", "at_most": "12 s"}]})
    assert "bad-run1 has no score" in site.run(*SEATRIAL, "verdict", site.results, fails=True)
    assert "Too few runs: 1" in site.run(*SEATRIAL, "score", site.results, fails=True)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("print(log_of(5))", "its times lie outside the time that the command ran"),
        ("print(log_of(5)[:log_of(5).rindex(':::')])", "has no run_stop event"),
        ("print(log_of(5, start_s=time.time()))", "number_of_nodes is 2, and the case has 1"),
        ("sys.exit('no data here')", "exit status 1. no data here"),
    ],
)
def test_a_command_without_a_good_log_fails(site, code, cause):
    assert cause in site.refusal(site.plan(command(site, code, runs=1))["train-command"])


@needs.without_gpu
def test_tf32_is_allowed_only_by_name_and_is_logged(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    device, backends = Device("cpu", "cpu", "CPU", torch.device("cpu")), torch.backends
    try:
        for precision, mode in (("tf32", "tf32"), ("bf16", "ieee"), ("fp32", "ieee")):
            group, log = Group(torch.distributed.group.WORLD, device), Writer(lambda: 1)
            method = Method(precision=precision)
            Training(group, SMALL, method, Loader(SMALL, device, 4, 1), 1).describe(log)
            assert backends.cudnn.conv.fp32_precision == backends.cuda.matmul.fp32_precision == mode
            assert f'"key": "precision", "value": "{precision}"' in "".join(log.lines)
    finally:
        torch.distributed.destroy_process_group()
    assert why_no_tf32(device) == "CPU lacks it"

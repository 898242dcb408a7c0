import csv
import json
import os
import re
import shutil
from statistics import fmean, pstdev

import pytest
import yaml

from tests.rigs import campaigns, clusters
from tests.rigs.site import SEATRIAL, Site

TINY = ["dataset.record_length_bytes=10000", "dataset.record_length_bytes_stdev=0"]
DATA = ["--model", "cosmoflow", "--data-dir", "data", "-r", "res", "--param", *TINY]
DATA += ["--param", "dataset.num_files_train=8"]
GENERATE = [*SEATRIAL, "storage", "training", "datagen", "-np", 2, *DATA]
TRAIN = [*SEATRIAL, "storage", "training", "run", "-na", 2, "-g", "h100", "-cm", 1, *DATA]
SAVE = [*SEATRIAL, "storage", "checkpointing", "run", "-m", "llama3-8b", "-np", 2, "-cm", 1]
SAVE += ["-cf", "saved", "-rd", "res", "-p", "checkpoint.time_between_checkpoints=0"]
SAVE += ["checkpoint.shrink_to=1MB"]


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    site.run(*GENERATE, "--hosts", "127.0.0.1")
    site.run(*TRAIN, "--loops", 6)
    site.run(*SAVE, "-ncr", 0)
    site.run(*SAVE, "-ncw", 0)
    return site


@pytest.mark.full
def test_a_run_has_mlpstorages_files_and_keys(done):
    folder = sorted(done.folder.glob("res/training/cosmoflow/run/*"))[-1]
    assert re.fullmatch(r"\d{8}_\d{6}", folder.name)
    names = [f"training_{folder.name}_metadata.json", "dlio.log", "1_output.json"]
    names += ["training_run.stdout.log", "training_run.stderr.log", "1_per_epoch_stats.json"]
    names += [f"dlio_config/{name}.yaml" for name in ("config", "hydra", "overrides")]
    assert [name for name in names if not (folder / name).exists()] == []
    assert f"++workload.{TINY[0]}" in yaml.safe_load((folder / names[-1]).read_text())
    summary = json.loads((folder / "summary.json").read_text())
    counts = ("epochs", "num_accelerators", "num_hosts", "num_files_train", "potential_caching")
    assert [summary[key] for key in counts] == [5, 2, 1, 8, [1]]
    assert "MemTotal" in summary["host_meminfo"]
    metric = summary["metric"]
    rates = metric["train_throughput_samples_per_second"]
    assert len(rates) == len(metric["train_au_percentage"]) == 5
    assert max(rates) <= 2 / 0.0035
    assert metric["train_throughput_stdev_samples_per_second"] == pytest.approx(pstdev(rates))
    sample_mib = summary["bytes_read"] / 40 / 2**20  # 8 files in each of 5 epochs
    assert metric["train_io_mean_MB_per_second"] == pytest.approx(fmean(rates) * sample_mib)


@pytest.mark.full
def test_each_checkpoint_phase_has_its_own_keys(done):
    paths = sorted(done.folder.glob("res/checkpointing/llama3-8b/*/summary.json"))
    for phase, path in zip(("save", "load"), paths, strict=True):
        metric = json.loads(path.read_text())["metric"]
        assert {key[:4] for key in metric} == {phase, "chec"}
        assert metric["checkpoint_size_GB"] == pytest.approx(1e6 / 2**30, rel=0.01)
        assert metric[f"{phase}_checkpoint_duration_mean_seconds"] > 0
    assert len(list(done.folder.glob("saved/llama3-8b/global_epoch1_step10/*.pt"))) == 4


@pytest.mark.full
def test_reportgen_judges_runs_and_sets_and_loses_no_file(done, ask, tmp_path):
    assert "does not exist" in ask("reports reportgen", 3).errors
    results = shutil.copytree(done.folder / "res", tmp_path / "res")
    (results / "results.csv").write_text("mine")
    ask("reports reportgen")
    assert [path.read_text() for path in results.glob("superseded/*")] == ["mine"]
    runs = json.loads((results / "results.json").read_text())
    assert [run["benchmark_type"] for run in runs] == ["checkpointing"] * 2 + ["training"] * 6
    rows = list(csv.DictReader((results / "results.csv").open()))
    assert rows[-1]["parameters.dataset.num_files_train"] == "8"
    assert "record_length_bytes is 10000" in rows[-1]["rules.reasons"]
    trained, saved = json.loads((results / "sets.json").read_text())
    assert (trained["warm_up"], *trained["runs"]) == tuple(run["run_id"] for run in runs[2:])
    held = [x["text"] for x in trained["rules"]["reasons"] if x["division"] == "CLOSED"]
    assert "The runs are consecutive." in held
    assert set(saved["means"]) == {"write_time", "write_rate", "read_time", "read_rate"}

    (tmp_path / runs[0]["run_id"] / "result.json").unlink()  # as if mlpstorage had made it
    (tmp_path / runs[1]["run_id"] / "summary.json").write_text("{")
    output = ask("reports reportgen --output-dir out", 6)
    assert "no evidence to judge" in output.out
    assert f"{runs[1]['run_id']} is left out" in output.errors
    assert len(json.loads((tmp_path / "out/results.json").read_text())) == 7


@pytest.fixture(scope="module")
def saved_once(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    site.run(*SAVE, "-ncw", 1, "-ncr", 1)
    return site, campaigns.snapshot(site.folder, tmp_path_factory.mktemp("copy"))


@pytest.fixture
def saved(saved_once):
    site, restore = saved_once
    restore()
    return site


def test_a_write_leaves_copies_and_other_programs_empty_files(saved):
    site = saved
    step = site.folder / "saved/llama3-8b/global_epoch1_step1"
    copy = shutil.copytree(step, step.with_suffix(".keep"))
    (
        theirs := step.with_name("global_epoch9_step500") / "mp_rank_00_model_states.pt"
    ).parent.mkdir()
    theirs.touch()
    os.truncate(next(step.iterdir()), 0)  # as by a rank that died
    assert "removing 4 files" in site.run(*SAVE, "-ncw", 1, "-ncr", 0)
    assert (theirs.exists(), len(list(copy.iterdir()))) == (True, 4)


@pytest.mark.full
def test_closed_refuses_before_a_rank_starts_and_a_failure_exits_6(site):
    (site.folder / "data").mkdir()
    for more, code, text in ((["--closed"], 1, "INVALID, not CLOSED"), ([], 6, "Too few files")):
        run = site.start(*TRAIN, *more)
        assert text in site.finish(run, fails=True)
        assert run.returncode == code
        folder = sorted(site.folder.glob("res/*/*/run/*"))[-1]
        assert text in (folder / "training_run.stderr.log").read_text()
        assert (folder / "log.txt").exists() == (code == 6)
        assert not (folder / "summary.json").exists()


@pytest.mark.full
def test_two_hosts_need_not_see_the_results_folder(site):
    with clusters.ssh(site):
        # ssh's own settings, as a user of mlpstorage has them. Each host has its own /dev/shm.
        wrapper = f'#!/bin/sh\nexec {shutil.which("ssh")} -F /run/sandbox/ssh_config "$@"\n'
        (site.folder / "ssh").write_text(wrapper)
        (site.folder / "ssh").chmod(0o755)
        site.run("mount", "-t", "tmpfs", "tmpfs", "/dev/shm")
        more = ["--hosts", "10.78.0.1,10.78.0.2", "-u", "tester", "-rd", "/dev/shm/results"]
        site.environment["PATH"] = f"{site.folder}:{site.environment['PATH']}"
        site.run(*GENERATE, *more)
        site.run(*TRAIN, *more, "-nc", 2)
        summary = site.run("sh", "-c", "cat /dev/shm/results/*/*/run/*/summary.json")
    assert json.loads(summary)["num_hosts"] == 2
    assert [path.name for path in site.data.iterdir()] == ["cosmoflow"]


@pytest.mark.full
def test_v3s_commands_fill_its_tree_and_refused_ones_leave_nothing(as_typed, tmp_path, monkeypatch):
    as_typed("init Acme res")
    monkeypatch.setenv("MLPSTORAGE_SYSTEMNAME", "lab")
    monkeypatch.setenv("MLPSTORAGE_DATA_DIR", "data")
    tiny = f"-p {TINY[0]} dataset.num_files_train=48 train.epochs=1 --skip-fs-separation-gate"
    generate, train = "training retinanet datagen file -np 1", "training retinanet run file"
    train += f" -na 1 -at b200 -cm 1 --o-direct {tiny}"
    assert "on the file system under test" in as_typed(f"whatif {generate}", 1).errors
    assert "48 files" in as_typed(f"whatif {generate} {tiny} --mpi-btl tcp").out
    assert "INVALID, not CLOSED" in as_typed(f"closed {train}", 1).errors
    assert not (tmp_path / "res/closed").exists()
    assert "INVALID under the v3.0 rules" in as_typed(f"whatif {train}").out
    save = "whatif checkpointing llama3-8b run file -np 1 -at b200 -cm 1 -cf saved -ncw 1 -ncr 1"
    as_typed(f"{save} -p {' '.join(SAVE[-2:])} --skip-fs-separation-gate")

    assert (tmp_path / "res/whatif/Acme/systems/lab.yaml").exists()
    (run,) = tmp_path.glob("res/whatif/Acme/results/lab/training/retinanet/run/*")
    assert json.loads((run / "fs_separation.json").read_text())["same_filesystem"] is True
    assert "odirect: true" in (run / "dlio_config/config.yaml").read_text()
    listed = json.loads(as_typed("runs list --json").out)
    assert sorted((x["benchmark"], x["command"], x["status"]) for x in listed) == [
        ("checkpointing", "run", "complete"),
        ("training", "datagen", "complete"),
        ("training", "run", "complete"),
    ]
    as_typed("runs rm 1 2 3 --yes")
    as_typed("runs purge --yes")  # It knows every file of a run.
    assert list(tmp_path.glob("res/.mlps/trash/**/*")) == []

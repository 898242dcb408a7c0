import json
import re
import shutil
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from seatrial.analysis.campaign import load_results
from seatrial.cli import export
from seatrial.cli.compat.storage.export import entries_of
from seatrial.cli.main import main
from seatrial.core.attempts import append_attempt, read_attempts
from tests.rigs.full_scale import write_campaign

STORED = Path(__file__).parents[1] / "releases/format-1/results/stored"
RUNS = ("storage/cosmoflow-h100-x1-e6d379", "storage/llama3-8b-x2-7879cb")
UNET3D = {"model": "unet3d", "accelerator": "b200", "accelerators": 4}
LLAMA = {"model": "llama3-8b", "nodes": 2}
# What a submitter adds to the draft of a cloud system. The campaign has no inventory.
BLANKS = {
    **dict.fromkeys(("friendly_description", "model_name", "cpu_model", "name", "version"), "x"),
    **dict.fromkeys(("multi_host", "simultaneous_write", "simultaneous_read"), "true"),
    **dict.fromkeys(("cpu_qty", "cpu_cores", "memory_capacity", "usable_capacity_tib"), "2"),
    **dict.fromkeys(("client_footprint", "client_installation"), "n/a"),
    "storage_location": "local",
    "product_API": "file",
    "remap_time_in_seconds": "0",
    "availability": "preview",
    "deployment": "cloud",
}


@pytest.fixture
def campaign(tmp_path, monkeypatch):
    """A smoke campaign of the first release, under v2.0's rules."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    return shutil.copytree(STORED, tmp_path / "stored")


@pytest.fixture
def newer(campaign):
    for run in RUNS:
        result = json.loads((path := campaign / run / "result.json").read_text())
        result["details"]["rules"]["version"] = "v3.0"
        path.write_text(json.dumps(result))
    return campaign


def files_of(folder):
    return {x: (x.read_bytes(), x.stat().st_mtime_ns) for x in folder.rglob("*") if x.is_file()}


def test_a_v2_campaign_gets_the_flat_layout_which_reportgen_reads(campaign, capsys):
    assert main(["export", "stored", "tree"]) == 0
    assert "SMOKE RUN" in capsys.readouterr().out
    (run,) = Path("tree/training/cosmoflow/run").iterdir()
    assert (run / "result.json").read_bytes() == (campaign / RUNS[0] / "result.json").read_bytes()
    assert json.loads((run / "summary.json").read_text())["scale"] == "smoke"
    assert (run / "dlio.log").read_text().startswith("SMOKE RUN")
    (config,) = Path("tree/training/cosmoflow").glob("datagen/*/dlio_config/config.yaml")
    assert yaml.safe_load(config.read_text())["workload"]["dataset"]["num_files_train"] == 16
    assert main(["storage", "reports", "reportgen", "-rd", "tree"]) == 0
    assert len(json.loads(Path("tree/results.json").read_text())) == 2
    assert main(["export", "stored", "other", "--organization", "Acme"]) == 1
    assert "storage.rules: v3.0" in capsys.readouterr().err


def test_a_smoke_run_goes_to_whatif_and_passes_as_no_submission(newer, capsys):
    assert main(["export", "stored", "tree"]) == 1
    assert "give --organization" in capsys.readouterr().err
    assert main(["export", "stored", "tree", "--organization", "Acme"]) == 0
    assert sorted(x.name for x in Path("tree").iterdir()) == ["mlperf-results.yaml", "whatif"]
    assert main(["export", "stored", "tree", "--division", "closed", "--systemname", "s"]) == 0
    assert main(["storage", "reports", "reportgen", "-rd", "tree"]) == 0
    capsys.readouterr()
    assert main(["storage", "validate", "tree"]) == 1
    lines = [x for x in capsys.readouterr().out.splitlines() if "s/checkpointing/llama3-8b" in x]
    assert any("This is a smoke run" in x for x in lines)
    assert not [x for x in lines if "[2.1." in x]  # Its folder has every file.


def test_a_second_export_changes_nothing_and_finishes_an_interrupted_one(newer, tmp_path):
    words = ["export", "stored", "tree", "--organization", "Acme"]
    assert main(words) == 0
    (tree := tmp_path / "tree").joinpath("whatif/Acme/systems/stored.yaml").write_text("mine: 1")
    before = files_of(tree)
    assert (main(words), files_of(tree)) == (0, before)
    (run,) = tree.glob("*/*/*/*/checkpointing/*/*")
    for path in (*run.glob("*_metadata.json"), run / "summary.json"):
        path.unlink()
    assert main(words) == 0
    assert {x: y[0] for x, y in files_of(tree).items()} == {x: y[0] for x, y in before.items()}


def test_another_run_of_the_same_second_is_left_alone(newer, tmp_path, capsys):
    assert main(words := ["export", "stored", "tree", "--organization", "Acme"]) == 0
    (run,) = tmp_path.glob("tree/*/*/*/*/checkpointing/*/*")
    (run / "result.json").write_text("another's")
    before = files_of(run)
    assert (main(words), files_of(run)) == (0, before)
    assert len(list(run.parent.iterdir())) == 2
    assert "also holds 1 other run" in capsys.readouterr().out


def test_several_results_of_one_model_get_a_system_each(newer, monkeypatch):
    training, checkpoints = entries_of(load_results(newer))
    swept = [replace(training, label=f"x1 read_threads={n}") for n in (4, 8)]
    monkeypatch.setattr(export, "entries_of", lambda _: [*swept, checkpoints])
    assert main(["export", "stored", "tree", "--organization", "Acme", "--systemname", "s"]) == 0
    names = ["s", "s-x1-read_threads-4", "s-x1-read_threads-8"]
    for folder in ("results", "systems"):
        assert sorted(x.stem for x in Path("tree/whatif/Acme", folder).iterdir()) == names


def test_an_unfinished_campaign_is_not_exported(campaign, capsys):
    (campaign / RUNS[1] / "result.json").unlink()
    assert main(["export", "stored", "tree"]) == 1
    assert f"not finished. {RUNS[1]}" in capsys.readouterr().err
    assert not Path("tree").exists()


def submitted(tmp_path, monkeypatch, section, *options, before_each=lambda *_: None):
    """Export a full-scale campaign, finish the tree, and give the rulings of reportgen."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    write_campaign(tmp_path / "full", section, before_each)
    assert main(["export", "full", "tree", "--organization", "Acme", *options]) == 0
    for path in tmp_path.glob("tree/*/Acme/systems/*.yaml"):
        path.write_text(
            re.sub(r"(\w+): null", lambda x: f"{x[1]}: {BLANKS[x[1]]}", path.read_text())
        )
        path.with_suffix(".pdf").touch()
    assert main(["storage", "reports", "reportgen", "-rd", "tree"]) == 0
    tables = sorted(tmp_path.glob("tree/*/Acme/results/results.json"))
    rows = (row for x in tables for row in json.loads(x.read_text()))
    return [(x["Model"], x["Division"], x["Seatrial - Ruling"]) for x in rows]


def test_a_full_scale_campaign_passes_validate(tmp_path, monkeypatch, capsys):
    training = [UNET3D | {"params": {"reader.read_threads": 16, "reader.odirect": True}}]
    calls = [LLAMA | {"reads": 0}, LLAMA | {"writes": 0}, {"model": "llama3-70b"}]
    rulings = submitted(tmp_path, monkeypatch, {"training": training, "checkpointing": calls})
    assert rulings == [(model, "CLOSED", "CLOSED") for model in ("70B", "8B", "Unet3D")]
    capsys.readouterr()
    assert main(["storage", "validate", "tree"]) == 0, capsys.readouterr()
    assert (
        "3 results checked against the v3.0 rules: 0 violations, 0 warn" in capsys.readouterr().out
    )


def a_search_fails_before_run3(campaign, spec):
    if spec.case.endswith("run3"):
        other = spec.model_copy(update={"case": "no-longer-planned", "benchmark": "search"})
        (campaign.folder / other.folder).mkdir()
        (campaign.folder / other.folder / "spec.json").write_text(other.text())
        campaign.fail(other, "It was stopped.")
        campaign.clock += timedelta(seconds=1)


def test_a_job_between_two_runs_counts_though_it_is_not_exported(tmp_path, monkeypatch, capsys):
    rulings = submitted(
        *(tmp_path, monkeypatch, {"training": [UNET3D]}, "--division", "closed"),
        before_each=a_search_fails_before_run3,
    )
    assert rulings == [("Unet3D", "CLOSED", "INVALID")]
    capsys.readouterr()
    assert main(["storage", "validate", "tree"]) == 1
    assert re.search(r"\[2.1.18\] .* 1 other or failed storage job", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("section", "why"),
    [
        ({"training": [UNET3D | {"runs": 1}]}, "this has no warm-up and 1"),
        ({"training": [UNET3D | {"runs": 6}]}, "this has a warm-up and 6"),
        ({"checkpointing": [LLAMA | {"reads": 0, "runs": 1}]}, "this only writes"),
    ],
)
def test_runs_that_make_no_result_go_to_whatif(tmp_path, monkeypatch, capsys, section, why):
    assert [x[1:] for x in submitted(tmp_path, monkeypatch, section)] == [("WHATIF", "INVALID")]
    assert why in capsys.readouterr().out.partition("Next:")[0]


def test_a_run_that_failed_between_two_others_of_the_system_counts(tmp_path, monkeypatch, capsys):
    submitted(tmp_path, monkeypatch, {"training": [UNET3D]})
    second = sorted(tmp_path.glob("tree/closed/*/*/*/training/*/run/2*"))[1]
    (attempt,) = read_attempts(second)
    failed = (
        tmp_path / "tree/open/Acme/results/made-up-example/checkpointing/llama3-8b/20260101_000000"
    )
    failed.mkdir(parents=True)
    append_attempt(failed, attempt.model_copy(update={"started": attempt.finished}))
    capsys.readouterr()
    assert main(["storage", "validate", "tree"]) == 1
    assert "Violation [2.1.18] closed/" in capsys.readouterr().out

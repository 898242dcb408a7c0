import json
import shutil

import pytest

from seatrial.cli.compat.storage.trash import in_use

OURS = {"written_by": "seatrial 1.0"}
RUNS = {
    "training/unet3d/run/20260101_000000": OURS | {"exit_status": 0, "verification": "invalid"},
    "training/unet3d/run/20260102_000000": OURS | {"exit_status": 6},
    "checkpointing/llama3-8b/20260103_000000": OURS | {"exit_status": None},
    "training/unet3d/run/20260104_000000": {"exit_status": 1},  # mlpstorage's
}


@pytest.fixture
def folders(as_typed, tmp_path):
    as_typed("init Acme res")
    found = [tmp_path / "res/closed/Acme/results/lab" / leaf for leaf in RUNS]
    for folder, metadata in zip(found, RUNS.values(), strict=True):
        folder.mkdir(parents=True)
        (folder / f"training_{folder.name}_metadata.json").write_text(json.dumps(metadata))
        (folder / "summary.json").write_text("{}")
    return found


def listed(as_typed, more=""):
    return {x["id"]: x["status"] for x in json.loads(as_typed(f"runs list --json {more}").out)}


def test_runs_keep_their_numbers_when_others_go(as_typed, folders):
    assert listed(as_typed) == {1: "complete", 2: "failed", 3: "incomplete", 4: "failed"}
    shutil.rmtree(folders[3])
    folders[0].with_name("20250101_000000").mkdir()
    assert listed(as_typed, "--benchmark training") == {1: "complete", 2: "failed", 5: "incomplete"}
    assert listed(as_typed, "--model llama3-8b") == {3: "incomplete"}
    assert "complete    closed  INVALID" in as_typed("runs list").out
    assert "summary.json" in as_typed("runs show 2").out
    assert "no run 4" in as_typed("runs show 4", 2).errors


@pytest.mark.parametrize(
    ("selection", "left"),
    [
        ("--status failed", [1, 3, 4]),
        ("--older-than 2026-01-03", [3, 4]),
        ("--older-than 1d --keep-last 2", [3, 4]),
        ("3 1", [2, 4]),
    ],
)
def test_rm_moves_the_selected_runs_but_never_mlpstorages(as_typed, folders, selection, left):
    as_typed(f"runs rm {selection} --yes")
    assert list(listed(as_typed)) == left
    assert folders[2].parent.exists() == (3 in left)


def test_rm_needs_a_selection_consent_and_a_run_that_has_ended(as_typed, folders):
    assert "needs numbers" in as_typed("runs rm --yes", 2).errors
    assert "Add --yes" in as_typed("runs rm 1", 2).errors
    assert "did not write run 4" in as_typed("runs rm 1 4 --yes", 2).errors
    assert "such as 12h" in as_typed("runs rm --older-than soon --yes", 2).errors
    assert "such as 12h" in as_typed("runs rm --status complete --older-than '' --yes", 2).errors
    with in_use(folders[2]):
        assert "still going" in as_typed("runs rm 3 --yes").errors
    assert all(folder.exists() for folder in folders)


def test_purge_deletes_only_the_files_that_seatrial_wrote(as_typed, folders, tmp_path):
    trash = tmp_path / "res/.mlps/trash"
    (folders[0] / "notes.txt").write_text("mine")
    (folders[0] / "empty.d").mkdir()
    as_typed("runs rm 1 2 --yes")
    shutil.copytree(
        folders[3], trash / "19990101_000000" / folders[3].relative_to(tmp_path / "res")
    )
    (trash / "19990102_000000").symlink_to(tmp_path / "res")
    assert "3 files that Seatrial did not write" in as_typed("runs purge --yes").errors
    assert sorted(path.name for path in trash.glob("2*/**/*.*")) == ["empty.d", "notes.txt"]
    assert list(listed(as_typed)) == [3, 4]
    assert (folders[2] / "summary.json").exists()


def test_purge_spares_a_results_tree_in_the_folder_that_the_trash_leads_to(
    as_typed, folders, tmp_path
):
    (tmp_path / "res/.mlps").mkdir()
    (tmp_path / "res/.mlps/trash").symlink_to(tmp_path)
    assert "Deleted 0 runs" in as_typed("runs purge --yes").out
    assert all((folder / "summary.json").exists() for folder in folders)

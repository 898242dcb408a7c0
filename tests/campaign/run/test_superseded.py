"""A result is kept by its spec and fingerprint, and comes back when both match again."""

import shutil
from pathlib import Path

import pytest

from seatrial.core import faults, moves
from seatrial.core.moves import moved
from seatrial.core.result import now
from seatrial.core.system.mounts import FileSystem
from tests.rigs.site import storage, training

SWEEP = "mpi/imb-allreduce-4x1"
FULL = {
    "scale": "full",
    "mpi": {"benchmarks": "imb-allreduce", "ranks_per_node": 1},
    "node": {"benchmarks": "cpu-stream"},
    **storage(training(runs=2), host_memory="1 GiB"),
}
SMOKE = FULL | {"scale": "smoke"}


def results(cluster):
    return {x.parent: x.read_bytes() for x in cluster.folder.glob("*/*/result.json")}


def history(cluster, name=SWEEP):
    return [x.read_bytes() for x in (cluster.folder / name).glob("superseded/*result.json")]


@pytest.fixture
def first(cluster):
    cluster.run(FULL)
    return results(cluster)


def test_results_come_back_after_a_smoke_run_and_so_do_the_smoke_runs(cluster, first):
    assert SWEEP in cluster.run(SMOKE)
    assert not cluster.run(FULL)
    assert results(cluster).items() >= first.items()
    assert not cluster.run(SMOKE)


def test_results_come_back_with_the_old_kernel(cluster, first):
    cluster.facts["n2"] = {"kernel": "new"}
    assert {SWEEP, "inventory/n2"} <= cluster.run(FULL)
    cluster.facts.clear()
    assert not cluster.run(FULL)
    assert results(cluster) == first


def test_results_come_back_after_a_run_that_measured_nothing(cluster, first):
    cluster.file_systems = dict.fromkeys(cluster.nodes, FileSystem.mounted("ext4", "/x", "rw"))
    assert cluster.start(FULL).staleness.outdated
    cluster.driver.begin(set())
    cluster.file_systems.clear()
    assert not cluster.run(FULL)
    assert results(cluster) == first


def test_a_dry_run_counts_a_result_that_would_come_back_and_moves_nothing(cluster, first):
    cluster.run(SMOKE)
    before, run_plan = results(cluster), cluster.start(FULL)
    assert not run_plan.staleness.pending
    assert run_plan.output(SWEEP) not in run_plan.outputs()
    assert results(cluster) == before


@pytest.mark.parametrize("has_copy", [True, False], ids=["today", "first release"])
def test_a_deleted_result_is_measured_again_though_an_older_one_matches(cluster, first, has_copy):
    cluster.measure(SWEEP)  # as --forcerun does
    deleted = (path := cluster.folder / SWEEP / "result.json").read_bytes()
    path.unlink()
    if not has_copy:
        path.with_name(".result.json.copy").unlink()
    for _ in range(2):  # The first of these runs is cut short.
        assert cluster.start(FULL).staleness.pending == {SWEEP}
        cluster.driver.begin(set())
    assert (deleted in history(cluster)) == has_copy
    assert first[path.parent] in history(cluster)


def test_no_result_from_before_a_repair_comes_back(cluster, first):
    cluster.run(SMOKE)
    repair = faults.Decision(entry="retest", time=now(), user="", reason="new", nodes=("n3",))
    faults.append(cluster.folder, repair)
    assert cluster.run(FULL) == {SWEEP, "node/cpu-stream-n3"}


def test_a_set_comes_back_only_with_the_runs_that_it_sums_up(cluster, first):
    (own,) = (x for x in first if x.name.endswith("-set"))
    (run,) = (x for x in first if x.name.endswith("run2"))
    cluster.facts["n1"] = {"kernel": "new"}
    (run / "result.json").unlink()
    cluster.run(FULL)
    cluster.facts.clear()
    ran = {name.rpartition("/")[2] for name in cluster.run(FULL)}
    assert {own.name, run.name} <= ran
    assert SWEEP.rpartition("/")[2] not in ran


@pytest.mark.parametrize("is_recorded", [True, False], ids=["today", "first release"])
def test_a_moved_working_folder_keeps_its_results(
    cluster, first, tmp_path, monkeypatch, is_recorded
):
    if not is_recorded:
        (cluster.folder / "working-folders.json").unlink()
        for path in cluster.folder.glob("inventory/*/result.json"):
            command = f'"command": ["ssh", "python a \'{tmp_path / cluster.folder}\'"]'
            path.write_text(path.read_text().replace('"command": []', command))
    shutil.copytree(tmp_path / "results", tmp_path / "new place/results")
    monkeypatch.chdir(tmp_path / "new place")
    assert not cluster.run(FULL)
    elsewhere = FULL | {"storage": FULL["storage"] | {"data_dir": "other"}}
    assert any(x.startswith("storage/") for x in cluster.start(elsewhere).staleness.pending)
    cluster.file_systems = dict.fromkeys(cluster.nodes, FileSystem.mounted("ext4", "/x", "rw"))
    suites = {x.partition("/")[0] for x in cluster.start(FULL).staleness.pending}
    assert suites == {"storage", "inventory"}


def test_cases_that_are_named_after_a_folder_keep_their_names(cluster, tmp_path, monkeypatch):
    own = {"data_dir": "own"}
    campaign = {
        **storage(training(params={"dataset.data_folder": "own"})),
        "time_to_train": [own | {"runs": 1}],
        "vectordb": [own],
    }
    assert cluster.run(campaign)
    shutil.copytree(tmp_path / "results", tmp_path / "new/results")
    monkeypatch.chdir(tmp_path / "new")
    assert not cluster.run(campaign)


@pytest.mark.parametrize(("mount", "reruns"), [(None, False), ("another", True)])
def test_a_command_on_a_moved_path_counts_only_on_the_same_file_system(
    cluster, tmp_path, monkeypatch, mount, reruns
):
    def campaign():
        run = ["ior", "-o", str(Path.cwd() / "data")]
        return {"commands": [{"name": "io", "run": run, "nodes": "one", "shared_storage": True}]}

    cluster.run(campaign())
    shutil.copytree(tmp_path / "results", tmp_path / "new/results")
    monkeypatch.chdir(tmp_path / "new")
    if mount:
        monkeypatch.setattr(moves, "file_system_of", lambda _: mount)
    assert bool(cluster.run(campaign())) == reruns


def test_a_dataset_whose_making_was_cut_short_is_not_trusted_again(cluster, first):
    (run,) = (x for x in first if x.name.endswith("run2"))
    (step,) = cluster.folder.glob("storage/datagen-*")
    (run / "result.json").unlink()
    shutil.rmtree("dataset")
    run_plan, name = cluster.start(FULL), f"storage/{step.name}"
    cluster.driver.begin(set(map(run_plan.output, run_plan.staleness.pending)))
    cluster.driver.job_failed(run_plan.output(name))
    assert not (step / "manifest.json").exists()
    Path("dataset/train").mkdir(parents=True)
    assert name in cluster.start(FULL).staleness.pending


def test_only_whole_names_of_folders_move():
    paths = ["/a/b", "/a/b/c", "file:///a/b/c", "--in=/a/b/c", "/a/bc", "/x/a/b", 7]
    assert moved(paths, "/a/b", r"/n\1") == [
        *(r"/n\1", r"/n\1/c", r"file:///n\1/c", r"--in=/n\1/c", "/a/bc", "/x/a/b", 7)
    ]

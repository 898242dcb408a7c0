import copy
import itertools
import json
import os
import shutil

import pytest

from seatrial.core.result import Result
from tests.rigs import needs
from tests.rigs.site import NODE, Site, storage, training

CAMPAIGN = {
    **storage(training("cosmoflow"), training("unet3d")),
    "mpi": {"benchmarks": ["imb-allreduce"], "max_size": 16},
}
SWEEP = "mpi/imb-allreduce-1x2"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    site.snakemake(CAMPAIGN, "--cores", "4", "all")
    return site, shutil.copytree(site.folder, tmp_path_factory.mktemp("kept") / "site")


@pytest.fixture
def site(first_run):
    """The folder as the first run left it. Specs hold paths, so it is put back in place."""
    site, kept = first_run
    shutil.rmtree(site.folder)
    shutil.copytree(kept, site.folder)
    return Site(site.folder)


def case_of(site, model):
    (folder,) = site.results.glob(f"storage/{model}-h100-*")
    return f"storage/{folder.name}"


def rerun(site, campaign=CAMPAIGN, *arguments):
    """The cases that ran, and whether the report was written."""
    before, report = site.attempts(), site.results / "report.html"
    written_ns = report.stat().st_mtime_ns
    site.snakemake(campaign, *arguments)
    ran = {name for name, tries in site.attempts().items() if tries != before.get(name, [])}
    return ran, report.stat().st_mtime_ns != written_ns


def test_jobs_never_overlap(site):
    spans = sorted((a.started, a.finished) for tries in site.attempts().values() for a in tries)
    assert len(spans) == 1 + 2 * 3 + 1
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(spans))


def test_a_second_run_does_nothing(site):
    assert rerun(site) == (set(), False)


def test_a_deleted_result_reruns_that_case_and_the_report(site):
    name = case_of(site, "unet3d")
    (site.results / name / "result.json").unlink()
    assert rerun(site) == ({name}, True)
    assert rerun(site) == (set(), False)


def test_a_deleted_inventory_reruns_no_timed_case(site):
    (site.results / "inventory" / NODE / "result.json").unlink()
    assert rerun(site) == ({f"inventory/{NODE}"}, True)
    assert rerun(site)[0] == set()


def test_a_changed_setting_reruns_its_case_and_keeps_the_earlier_result(site):
    earlier = Result.load(site.results / SWEEP / "result.json")
    assert rerun(site, CAMPAIGN | {"mpi": CAMPAIGN["mpi"] | {"max_size": 8}}) == ({SWEEP}, True)
    assert [Result.load(x) for x in (site.results / SWEEP).glob("superseded/*")] == [earlier]


def test_a_changed_parameter_reruns_one_training_case(site):
    changed = copy.deepcopy(CAMPAIGN)
    changed["storage"]["training"][0]["params"]["reader.read_threads"] = 2
    earlier = case_of(site, "cosmoflow")
    (name,), _ = rerun(site, changed)
    assert name.startswith("storage/cosmoflow-h100-x1")
    assert earlier not in (site.results / "report.html").read_text()


def test_a_setting_of_all_training_cases_reruns_them_all(site):
    changed = CAMPAIGN | {"storage": CAMPAIGN["storage"] | {"cache": "warm"}}
    assert rerun(site, changed)[0] == {case_of(site, "cosmoflow"), case_of(site, "unet3d")}


def test_a_larger_run_grows_the_dataset_and_spares_the_smaller_one(site):
    changed = copy.deepcopy(CAMPAIGN)
    changed["storage"]["training"].append(training(params={"dataset.num_files_train": 30}))
    smaller = case_of(site, "cosmoflow")
    ran, _ = rerun(site, changed)
    assert sorted(name.split("-")[0] for name in ran) == [
        f"storage/{kind}" for kind in ("cosmoflow", "datagen", "datasize")
    ]
    assert smaller not in ran
    assert rerun(site, changed)[0] == set()


def test_a_setting_that_bears_on_no_figure_reruns_nothing(site):
    changed = copy.deepcopy(CAMPAIGN)
    changed["storage"]["datagen_ranks_per_node"] = 3
    changed["storage"]["training"].reverse()
    assert rerun(site, changed)[0] == set()


def test_a_case_that_is_taken_out_leaves_the_report(site):
    assert rerun(site, {"storage": CAMPAIGN["storage"]}) == (set(), True)
    for name in ("report.html", "measurements.csv"):
        assert "imb-allreduce" not in (site.results / name).read_text()
    assert rerun(site) == (set(), True)


def test_file_times_rerun_no_case(site):
    for number, path in enumerate(sorted(site.results.rglob("*"), reverse=True)):
        os.utime(path, (number, number))
    shutil.rmtree(site.folder / ".snakemake")
    assert rerun(site)[0] == set()


def test_a_deleted_dataset_is_written_again_only_for_a_case_that_needs_it(site):
    shutil.rmtree(site.data)
    assert rerun(site)[0] == set()
    (site.results / case_of(site, "unet3d") / "result.json").unlink()
    assert len(rerun(site)[0]) == 2
    assert [path.name for path in site.data.iterdir()] == ["unet3d"]


def test_a_damaged_result_is_measured_again(site):
    (site.results / SWEEP / "result.json").write_text('{"status": "meas')
    assert rerun(site) == ({SWEEP}, True)


def test_a_result_of_an_earlier_method_is_measured_again(site):
    stored = json.loads((path := site.results / SWEEP / "result.json").read_text())
    stored["spec"]["method"] -= 1
    path.write_text(json.dumps(stored))
    assert rerun(site) == ({SWEEP}, True)


def test_a_changed_node_reruns_every_case(site):
    site.prefix = [*needs.unshare("--uts"), needs.program("setarch"), "--uname-2.6"]
    assert rerun(site)[0] == set(site.attempts())


def test_one_result_is_a_target_and_the_report_still_follows(site):
    for name in (SWEEP, case_of(site, "unet3d")):
        (site.results / name / "result.json").unlink()
    assert rerun(site, CAMPAIGN, f"results/default/{SWEEP}/result.json") == ({SWEEP}, True)
    assert "3 of 4 cases were measured" in (site.results / "report.html").read_text()


def test_a_dry_run_names_the_case_and_writes_nothing(site):
    before = {x: x.read_bytes() for x in site.results.rglob("*") if x.is_file()}
    output = site.snakemake(CAMPAIGN | {"mpi": CAMPAIGN["mpi"] | {"max_size": 8}}, "-n", "all")
    assert "rule mpi_sweep" in output
    assert "rule training" not in output
    assert {x: x.read_bytes() for x in site.results.rglob("*") if x.is_file()} == before


def test_a_forced_rerun_keeps_the_earlier_result(site):
    earlier = site.result(SWEEP)
    assert rerun(site, CAMPAIGN, "all", "--forcerun", "mpi_sweep") == ({SWEEP}, True)
    assert [Result.load(x) for x in (site.results / SWEEP).glob("superseded/*")] == [earlier]


def test_a_dataset_that_failed_is_not_written_once_nothing_needs_it(site):
    shutil.rmtree(site.data)
    too_large = copy.deepcopy(CAMPAIGN)
    too_large["storage"]["training"].append(training(params={"dataset.num_files_train": 10**10}))
    site.snakemake(too_large, fails=True)
    assert rerun(site) == (set(), True)
    assert "All 4 cases were measured" in (site.results / "report.html").read_text()


def test_a_new_tool_reruns_what_was_not_run_and_nothing_that_was_measured(site):
    figures = [{"metric": "rate", "pattern": r"(\d+)", "unit": "x", "better": "higher"}]
    command = {"name": "own", "container": {"runtime": "podman"}, "figures": figures}
    campaign = CAMPAIGN | {"node": {"commands": [command]}}
    if shutil.which("podman"):
        pytest.skip("podman is installed already")
    assert rerun(site, campaign)[0] == {f"node/command-own-{NODE}"}
    assert site.result("node/*").status == "not run"
    (podman := site.folder / "bin" / "podman").parent.mkdir()
    podman.write_text("#!/bin/sh\necho 7\n")
    podman.chmod(0o755)
    site.environment["PATH"] += f":{podman.parent}"
    assert rerun(site, campaign)[0] == {f"node/command-own-{NODE}"}
    assert site.result("node/*").one("rate").value == 7

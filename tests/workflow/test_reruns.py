"""One real campaign on this machine, and what a later run makes of its results.

The tables ask the run plan directly. A few real runs show that Snakemake does as it says.
"""

import copy
import itertools
import json
import os
import platform
import re
import shutil
import signal
from datetime import timedelta

import pytest
from tfrecord.writer import TFRecordWriter

from seatrial.core.attempts import append_attempt
from seatrial.core.plan import Plan
from seatrial.core.result import Result
from tests.rigs import campaigns, needs
from tests.rigs.campaigns import measure_pending, output_of, pending, planned
from tests.rigs.site import NODE, SEATRIAL, Site, storage, training
from tests.rigs.waiting import until

CAMPAIGN = {
    **storage(
        training("cosmoflow", {"dataset.num_subfolders_train": 2}),
        training("unet3d"),
        datagen_ranks_per_node=1,
    ),
    "mpi": {"benchmarks": ["imb-allreduce"], "max_size": 16},
}
SMALLER_SWEEP = CAMPAIGN | {"mpi": CAMPAIGN["mpi"] | {"max_size": 8}}
SWEEP, INVENTORY = "mpi/imb-allreduce-1x2", f"inventory/{NODE}"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    site.write(CAMPAIGN)
    site.results.mkdir(parents=True)
    (site.results / "verdict.json").write_text("mine")
    (site.folder / "said.txt").write_text(site.run(*SEATRIAL, "run", "--", "--cores", "4"))
    return site.folder, campaigns.snapshot(site.folder, tmp_path_factory.mktemp("copy"))


@pytest.fixture
def site(first_run):
    """The folder as the first run left it."""
    folder, restore = first_run
    restore()
    return Site(folder)


def case_of(site, name):
    (folder,) = site.results.glob(f"storage/{name}-*")
    return f"storage/{folder.name}"


def short(names):
    """Without the suite, and without the digest that ends a storage case's name."""
    return sorted(
        x.split("/")[1].rsplit("-", 1)[0] if x.startswith("storage") else x for x in names
    )


def delete_result(site, name):
    (site.results / name / "result.json").unlink()


def rerun(site, campaign=CAMPAIGN, *arguments):
    """The cases that Snakemake ran, and whether the report was written."""
    before, report = site.attempts(), site.results / "report.html"
    written_ns = report.stat().st_mtime_ns
    site.snakemake(campaign, *arguments)
    ran = {name for name, attempts in site.attempts().items() if attempts != before.get(name, [])}
    return ran, report.stat().st_mtime_ns != written_ns


def test_jobs_never_overlap(site):
    spans = sorted((a.started, a.finished) for each in site.attempts().values() for a in each)
    assert len(spans) == 1 + 2 * 3 + 1
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(spans))


def test_a_run_prints_a_line_for_each_case_and_leaves_snakemakes_to_its_log(site):
    said = (site.folder / "said.txt").read_text()
    notice, *progress = said.partition("\nMain figures:")[0].splitlines()
    assert notice.endswith("was not written by Seatrial. It is now verdict.json.yours.")
    assert "8 of 8 cases to run" in progress[0]
    assert "4 that the report counts and 4 preparing steps" in progress[1]
    log = site.folder / progress[2].removeprefix("Snakemake's log is ")
    assert "rule mpi_sweep:" in log.read_text()
    ended = [re.fullmatch(r"\[(\d) of 8 done, .*\] Done: (.+), in .*", x) for x in progress[3:-1]]
    assert [int(x[1]) for x in ended] == sorted({int(x[1]) for x in ended})
    # A preparing step gets a line only if it is slow.
    shown = Plan.load(site.results / "plan.json").shown
    assert {*map(shown, site.stored())} <= {x[2] for x in ended} <= {*map(shown, site.attempts())}
    assert progress[-1] == "The run has ended: 8 done, 0 running, 0 failed, 0 waiting."
    assert "Verdict: incomplete" in said


def test_a_run_keeps_a_verdict_json_of_the_users(site):
    assert (site.results / "verdict.json.yours").read_text() == "mine"


def test_status_and_plan_find_nothing_left(site):
    assert "8 done, 0 running, 0 failed, 0 waiting" in output_of(site, "status")
    assert "To run: 0 of 8 cases" in output_of(site, "plan")
    with planned(site, CAMPAIGN) as run_plan:
        assert run_plan.report_is_current()


def test_a_resumed_run_measures_only_what_is_missing(site):
    delete_result(site, name := case_of(site, "unet3d"))
    assert rerun(site) == ({name}, True)
    assert pending(site, CAMPAIGN) == set()


def with_storage(**settings):
    return CAMPAIGN | {"storage": CAMPAIGN["storage"] | settings}


def with_cosmoflow(params):
    changed = copy.deepcopy(CAMPAIGN)
    changed["storage"]["training"][0]["params"] |= params
    return changed


def with_files(count):
    """One more run of CosmoFlow, on so many files."""
    more = with_cosmoflow({"dataset.num_files_train": count})["storage"]["training"][0]
    return with_storage(training=[*CAMPAIGN["storage"]["training"], more])


COSMOFLOW, UNET = "cosmoflow-h100-x1", "unet3d-h100-x1"
CHANGES = {
    "nothing": (CAMPAIGN, []),
    "a sweep's setting": (SMALLER_SWEEP, [SWEEP]),
    "one case's parameter": (with_cosmoflow({"reader.read_threads": 2}), [COSMOFLOW]),
    "a setting of all training cases": (with_storage(cache="warm"), [COSMOFLOW, UNET]),
    "a larger run": (with_files(30), [COSMOFLOW, "datagen-cosmoflow", "datasize-cosmoflow"]),
    "the ranks of datagen": (with_storage(datagen_ranks_per_node=3), []),
    "the order": (with_storage(training=CAMPAIGN["storage"]["training"][::-1]), []),
    "a case less": ({"storage": CAMPAIGN["storage"]}, []),
    "a criterion": (CAMPAIGN | {"accept": [{"metric": "au", "at_least": "1 %"}]}, []),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_campaign_reruns_only_the_cases_that_it_bears_on(site, change):
    campaign, expected = CHANGES[change]
    assert short(pending(site, campaign)) == expected


@pytest.mark.parametrize("change", ["a case less", "a criterion", "one case's parameter"])
def test_a_change_to_the_campaign_outdates_the_report(site, change):
    with planned(site, CHANGES[change][0]) as run_plan:
        assert not run_plan.report_is_current()


def damage_the_sweep(site):
    (site.results / SWEEP / "result.json").write_text('{"status": "meas')


def age_the_sweeps_method(site):
    stored = json.loads((path := site.results / SWEEP / "result.json").read_text())
    stored["spec"]["method"] -= 1
    path.write_text(json.dumps(stored))


def delete_the_inventory(site):
    delete_result(site, INVENTORY)


def delete_unets_result(site):
    delete_result(site, case_of(site, "unet3d"))


def delete_the_datasets(site):
    shutil.rmtree(site.data)


def delete_unets_manifest(site):
    (site.results / case_of(site, "datagen-unet3d") / "manifest.json").unlink()


def reverse_file_times(site):
    for number, path in enumerate(sorted(site.results.rglob("*"), reverse=True)):
        os.utime(path, (number, number))
    shutil.rmtree(site.folder / ".snakemake")


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([damage_the_sweep], [SWEEP]),
        ([age_the_sweeps_method], [SWEEP]),
        ([delete_the_inventory], [INVENTORY]),
        ([reverse_file_times], []),
        ([delete_the_datasets], []),
        ([delete_unets_manifest], []),
        ([delete_unets_result], [UNET]),
        ([delete_unets_result, delete_the_datasets], ["datagen-unet3d", UNET]),
        ([delete_unets_result, delete_unets_manifest], ["datagen-unet3d", UNET]),
    ],
    ids=lambda values: "+".join(getattr(x, "__name__", x) for x in values) or "nothing",
)
def test_a_change_to_the_files_reruns_only_what_is_needed(site, events, expected):
    for event in events:
        event(site)
    assert short(pending(site, CAMPAIGN)) == expected


@pytest.mark.parametrize(
    ("cut_short", "later_s", "expected"),
    [(False, 1, ["datagen-unet3d", UNET]), (True, 1, [UNET]), (False, -3600, [UNET])],
    ids=["failed on this dataset", "was killed", "failed on an earlier dataset"],
)
def test_a_dataset_is_made_again_only_if_a_case_failed_on_it(site, cut_short, later_s, expected):
    delete_result(site, name := case_of(site, "unet3d"))
    (attempt,) = site.attempts()[name]
    started = attempt.started + timedelta(seconds=later_s)
    failure = {"status": "failed", "cut_short": cut_short, "started": started}
    append_attempt(site.results / name, attempt.model_copy(update=failure))
    assert short(pending(site, CAMPAIGN)) == expected


def test_a_changed_node_reruns_every_case(site, monkeypatch):
    monkeypatch.setattr(platform, "release", lambda: "2.6.32")
    with planned(site, CAMPAIGN) as run_plan:
        assert run_plan.staleness.pending == set(site.attempts())
        assert run_plan.staleness.outdated[SWEEP] == f"the fingerprint of {NODE} has changed"


@pytest.mark.full
def test_another_mpi_reruns_what_measures_mpi_and_spares_storage(site):
    needs.program("mpiexec.openmpi")
    assert pending(site, CAMPAIGN | {"cluster": {"mpi": "openmpi"}}) == {INVENTORY, SWEEP}


def test_clean_removes_only_the_campaigns_own_files_and_reruns_nothing(site):
    before, root = site.stored(), site.data / "cosmoflow"
    mine = {root / "notes.txt", root / "train/0/img_99_of_16.tfrecord", site.data / "other"}
    for path in mine:
        path.touch()
    writer = TFRecordWriter(str(replaced := root / "train/0/img_00_of_16.tfrecord"))
    writer.write({"mine": (1, "int")})
    writer.close()
    assert "Would remove up to 16 files" in output_of(site, "clean", "--dry-run")
    assert "Removed 15 files" in site.run(*SEATRIAL, "clean", site.results)
    assert {path for path in site.data.rglob("*") if path.is_file()} == mine | {replaced}
    assert pending(site, CAMPAIGN) == set()
    assert site.stored() == before


@pytest.mark.full
def test_a_larger_run_spares_the_smaller_one_and_is_then_done(site):
    before = site.stored()
    assert measure_pending(site, with_files(30)) == {}
    assert site.stored().items() > before.items()
    assert len(site.files()) == 30
    assert pending(site, with_files(30)) == set()


@pytest.mark.full
def test_a_new_tool_reruns_what_was_not_run_and_nothing_that_was_measured(site):
    if shutil.which("podman"):
        pytest.skip("podman is installed already")
    node, name = campaigns.commands(own="echo"), f"node/command-own-{NODE}"
    node["commands"][0]["container"] = {"runtime": "podman"}
    campaign = CAMPAIGN | {"node": node}
    measure_pending(site, campaign)
    assert site.result(name).status == "not run"
    assert pending(site, campaign) == set()
    (podman := site.folder / "bin" / "podman").parent.mkdir()
    podman.write_text("#!/bin/sh\necho 7\n")
    podman.chmod(0o755)
    site.environment["PATH"] += f":{podman.parent}"
    assert pending(site, campaign) == {name}
    measure_pending(site, campaign)
    assert site.result(name).one("rate").value == 7


@pytest.mark.full
def test_snakemake_does_nothing_for_a_finished_campaign_even_without_its_data(site):
    delete_the_datasets(site)
    assert rerun(site) == (set(), False)


@pytest.mark.full
def test_a_dry_run_names_the_case_and_writes_nothing(site):
    before = {x: x.read_bytes() for x in site.results.rglob("*") if x.is_file()}
    output = site.snakemake(SMALLER_SWEEP, "-n", "all")
    assert "rule mpi_sweep" in output
    assert "rule training" not in output
    assert {x: x.read_bytes() for x in site.results.rglob("*") if x.is_file()} == before


@pytest.mark.full
def test_snakemake_runs_just_the_pending_cases_whatever_the_file_times(site):
    earlier = site.result(SWEEP)
    for event in (delete_the_inventory, delete_unets_result, delete_the_datasets):
        event(site)
    reverse_file_times(site)
    ran, is_reported = rerun(site, SMALLER_SWEEP)
    assert (short(ran), is_reported) == (["datagen-unet3d", INVENTORY, SWEEP, UNET], True)
    assert [path.name for path in site.data.iterdir()] == ["unet3d"]
    assert [Result.load(x) for x in (site.results / SWEEP).glob("superseded/*")] == [earlier]
    with planned(site, SMALLER_SWEEP) as run_plan:
        assert (run_plan.staleness.pending, run_plan.report_is_current()) == (set(), True)


@pytest.mark.full
def test_one_result_can_be_forced_and_the_report_still_follows(site):
    earlier, target = site.result(SWEEP), f"results/default/{SWEEP}/result.json"
    delete_unets_result(site)
    assert rerun(site, CAMPAIGN, target, "--forcerun", "mpi_sweep") == ({SWEEP}, True)
    assert [Result.load(x) for x in (site.results / SWEEP).glob("superseded/*")] == [earlier]
    assert "3 of 4 cases were measured" in (site.results / "report.html").read_text()


def contents(site):
    return {name: content for name, (content, _) in site.stored().items()}


@pytest.mark.full
def test_no_slip_on_snakemakes_command_line_costs_a_result(site):
    before = contents(site)
    site.snakemake(CAMPAIGN, "--touch", "--forceall")
    assert contents(site) == before

    gate = site.hold("/results/")
    run = site.start_snakemake(CAMPAIGN, "--forceall")
    until(gate.with_name("gate-reached").exists, limit_s=200)
    run.send_signal(signal.SIGINT)
    assert "Kept the earlier result of" in site.finish(run, fails=True)
    gate.unlink()
    assert contents(site) == before
    assert "rerun was cut short" in (site.results / "report.html").read_text()

    site.snakemake(SMALLER_SWEEP)
    assert "rule mpi_sweep" not in site.snakemake(CAMPAIGN, "--dry-run")
    assert rerun(site) == (set(), True)
    assert contents(site) == before

    (site.results / SWEEP / ".result.json.copy").unlink(missing_ok=True)  # as the first release
    site.snakemake(CAMPAIGN, "--delete-all-output")
    assert pending(site, CAMPAIGN) >= before.keys()
    assert before[SWEEP] in [x.read_bytes() for x in (site.results / SWEEP).rglob("*result.json*")]


@pytest.mark.full
def test_a_moved_working_folder_keeps_its_results_and_its_data(site, tmp_path):
    before = contents(site)
    moved = Site(shutil.copytree(site.folder, tmp_path / "moved"))
    delete_result(moved, unet := case_of(site, "unet3d"))
    ran, _ = rerun(moved)
    assert short(ran) == ["datagen-unet3d", "datasize-unet3d", UNET]
    assert moved.result(unet).details["dataset"] == str(moved.data / "unet3d")
    assert contents(moved) | {unet: before[unet]} == before
    assert "All 4 cases were measured" in (moved.results / "report.html").read_text()


@pytest.mark.full
def test_cases_that_are_taken_out_leave_the_report_and_so_does_their_failed_dataset(site):
    delete_the_datasets(site)
    assert short(measure_pending(site, with_files(10**10))) == ["datagen-cosmoflow"]
    unet = case_of(site, "unet3d")
    campaign = {"storage": CAMPAIGN["storage"] | {"training": CAMPAIGN["storage"]["training"][:1]}}
    assert rerun(site, campaign) == (set(), True)
    assert "All 2 cases were measured" in (site.results / "report.html").read_text()
    for name in ("report.html", "measurements.csv"):
        assert "imb-allreduce" not in (text := (site.results / name).read_text())
        assert unet.removeprefix("storage/") not in text
    with planned(site, CAMPAIGN) as run_plan:  # They come back with their results.
        assert (run_plan.staleness.pending, run_plan.report_is_current()) == (set(), False)

"""Sweeps and file systems, in the page and in the other outputs."""

import csv
import math
import re

import numpy as np
import pytest
from matplotlib.figure import Figure

from seatrial.analysis import file_systems
from seatrial.analysis.campaign import load_results
from seatrial.analysis.storage_readings import Reading, noise, ratio
from seatrial.analysis.storage_sweeps import sweeps
from seatrial.cli.main import main
from seatrial.report.main_results import main_results
from seatrial.suites.storage import sweep_plots
from tests.rigs.showcase.campaign import ALIVE
from tests.rigs.showcase.sweeps import LUSTRE, NFS, write_storage

THREADS = "reader.read_threads"
UNET = {"model": "unet3d", "accelerator": "h100", "accelerators": 2, "runs": 1}
ODD = "/mnt/<img src=x> $a$ _b & 'c'"


def results_of(folder, *entries, speed=lambda *_: 1, data_dir=LUSTRE):
    section = {"data_dir": data_dir, "training": [UNET | x for x in entries]}
    return load_results(write_storage(folder, section, speed))


def drawn(sweep):
    ((_, lines),) = sweep_plots.parts(sweep)
    figure = sweep_plots._plot.__wrapped__([], sweep, lines)
    return figure.axes, [x.get_text() for x in figure.legends[0].get_texts()]


def test_a_line_has_each_value_in_its_order_and_breaks_at_a_failure(tmp_path):
    def speed(folder, workload):
        """1 GB/s for each reader, or half of that."""
        threads = workload[THREADS]
        return None if (folder, threads) == (NFS, 2) else threads / 76 / (1 + (folder == NFS))

    entry = {"runs": 2, "params": {THREADS: [4, 1, 2]}}
    (sweep,) = sweeps(results_of(tmp_path, entry, speed=speed, data_dir=[LUSTRE, NFS]))
    (au, rate), legend = drawn(sweep)
    lines = [x for x in rate.lines if list(x.get_xdata()) == [1, 2, 4]]
    expected = [[1, 2, 4], [0.5, math.nan, 2]]
    np.testing.assert_allclose([x.get_ydata() for x in lines], expected, rtol=0.02)
    assert (rate.get_xscale(), rate.get_ylabel()) == ("log", "GB/s")
    assert [90, 90] in [list(x.get_ydata()) for x in au.lines]
    folders = [f"data_dir={LUSTRE}", f"data_dir={NFS}"]
    assert legend == [*folders, "AU floor", "range of the runs", "failed"]


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([1, 2, 3, 4], "linear"),
        ([0, 1, 2, 4, 8], "symlog"),
        ([1, 4, 16], "log"),
        ([0, 8], "linear"),
    ],
)
def test_the_axis_is_the_one_that_spaces_the_values_evenly(values, scale):
    sweep_plots._over(axes := Figure().subplots(), THREADS, values)
    assert (axes.get_xscale(), list(axes.get_xticks())) == (scale, values)


def test_separate_entries_that_differ_in_one_setting_are_a_sweep(tmp_path):
    entries = [{"accelerator": "h100"}, {"accelerator": "h200"}, {"model": "resnet50"}]
    results = results_of(tmp_path, *entries)
    (sweep,) = sweeps(results)
    (au, _), _ = drawn(sweep)
    assert [x.get_text() for x in au.get_yticklabels()] == ["h100", "h200\n(outside the rules)"]
    assert "Outside MLPerf's rules" in main_results(results)[-1].detail


def test_sweeps_of_one_title_say_how_they_differ(tmp_path):
    entries = ({"params": {THREADS: [1, 2], "reader.odirect": x}} for x in (False, True))
    found = sweeps(results_of(tmp_path, *entries))
    assert [x.differences for x in found] == ["odirect=false", "odirect=true"]


def test_only_the_same_work_stands_side_by_side(tmp_path):
    entries = [{}, {"data_dir": NFS}, {"data_dir": NFS, "params": {THREADS: 8}}]
    results = results_of(tmp_path, *entries, speed=lambda x, _: 0.02 if x == NFS else 0.04)
    (work,) = file_systems.side_by_side(results)
    ((_, cells),) = work.rows
    assert [(x.ratio, x.noise) for x in cells.values()] == [("", ""), ("0.50×", "noise unknown")]
    assert cells[NFS].point.settings[THREADS] == 4


def of_runs(*values):
    return Reading(float(np.mean(values)), "B/s", samples=values, sample="run")


def test_noise_is_judged_by_students_t_over_runs_and_never_ruled_out_by_epochs():
    # Each has a variance of 1, so t is the gap over 0.816. With 4 degrees, the limit is 2.776.
    base = of_runs(9, 10, 11)
    assert noise(base, of_runs(11.2, 12.2, 13.2)) == "within noise"
    assert noise(base, far := of_runs(11.3, 12.3, 13.3)) == "beyond noise"
    assert noise(base, far._replace(sample="epoch")) == "noise unknown"
    assert noise(base, of_runs(10.5, 20)._replace(sample="epoch")) == "within noise"


@pytest.mark.parametrize("runs", [2, 3, 5])
def test_equal_file_systems_are_seldom_said_to_differ(runs):
    pairs = np.random.default_rng(0).normal(100, 5, (500, 2, runs)).tolist()
    assert sum(noise(of_runs(*a), of_runs(*b)) == "beyond noise" for a, b in pairs) < 0.07 * 500


def test_a_search_without_a_limit_gives_only_a_bound():
    held, least = Reading(8, ""), Reading(16, "", is_a_least=True)
    found = [
        ratio(held, least),
        ratio(least, held),
        ratio(least, least),
        ratio(Reading(0, ""), held),
    ]
    assert found == ["≥ 2.00×", "≤ 0.50×", "", ""]


def test_every_output_keeps_swept_cases_apart_and_users_text_as_text(tmp_path):
    section = {"data_dir": [LUSTRE, ODD], "checkpointing": {"model": "llama3-8b", "runs": 1}}
    section["training"] = UNET | {"accelerators": "search", "runs": None}
    mounts = {ODD: [("fuse.<b>", "<i>", "rw,x=<u>", ALIVE)]}
    assert main(["report", str(write_storage(tmp_path, section, mounts=mounts))]) == 0
    page = (tmp_path / "report.html").read_text()
    assert [x for x in ("<img src=x>", "fuse.<b>", "x=<u>") if x in page] == []
    assert all(x in page for x in ("fuse.&lt;b&gt;", "x=&lt;u&gt;"))
    assert len(re.findall('<h3 id="sweep-', page)) == 2
    rates = [
        x.rpartition(" ")[0]
        for x in (tmp_path / "metrics.prom").read_text().splitlines()
        if 'metric="write_rate"' in x and "median" in x
    ]
    rows = csv.DictReader((tmp_path / "measurements.csv").read_text().splitlines())
    assert len(set(rates)) == len({x["case"] for x in rows if x["metric"] == "write_rate"}) == 2
    assert "File systems, capacity of unet3d" in (tmp_path / "report.md").read_text()


def test_no_point_is_called_the_best_of_equal_ones(tmp_path):
    entry = {"accelerators": "search", "runs": None, "params": {THREADS: [2, 4]}}
    found = main_results(results_of(tmp_path, entry))[-1]
    # 76 GB/s feed 26 accelerators that need 90% of 3.18 GB/s each.
    assert (found.value, "is the same in all 2 cases" in found.detail) == ("26 accelerators", True)


def test_people_see_a_folder_with_a_digest_only_as_a_path(tmp_path, capsys):
    section = {"data_dir": [LUSTRE, NFS], "training": UNET | {"params": {THREADS: [1, 8]}}}
    criteria = [{"metric": "au", "at_least": "99.99%"}]
    write_storage(tmp_path, section, lambda x, _: 0.02 if x == NFS else 1, criteria=criteria)
    main(["report", str(tmp_path)])
    main(["verdict", str(tmp_path)])
    page = re.sub(
        r"(?s)<(script|style|pre)\b.*?</\1>|<[^>]+>", " ", (tmp_path / "report.html").read_text()
    )
    for text in (page, (tmp_path / "report.md").read_text(), capsys.readouterr().out):
        assert f"read_threads=8 on {NFS}" in text
        assert "the limit of 99.99%" in text
        assert re.findall(r"unet3d\S*-[0-9a-f]{6}\b(?!/)", text) == []

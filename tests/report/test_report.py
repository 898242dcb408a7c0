import csv
import json
import shutil

import pytest

from seatrial.cli.main import main
from seatrial.core.result import Result
from tests.rigs.site import Site, checkpointing, storage, training, value

pytestmark = pytest.mark.full

AWKWARD = "=<img src=x onerror=alert(1)> 'a b' $(touch made) {c}"


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    (site.folder / AWKWARD).mkdir()
    entries = [
        training("unet3d", {"metric.au": 0}, cache="warm"),
        training(params={"metric.au": 1}, accelerators=2),
        training("resnet50", {"dataset.data_folder": "<b>absent</b>"}),
        training(params={"metric.au": 0}, accelerators="search", max_accelerators=1),
    ]
    others = {
        "mpi": {"benchmarks": "imb-allreduce", "max_size": 64},
        "node": {"benchmarks": "gemm-flops", "precisions": "fp32"},
    }
    settings = {"data_dir": AWKWARD} | checkpointing()["storage"]
    site.snakemake(storage(*entries, **settings) | others, fails=True)
    return site


def result_of(site, model):
    return Result.load(*site.results.glob(f"storage/{model}-*x[0-9]*/result.json"))


def test_every_plot_is_drawn(page):
    widths = page.eval_on_selector_all("img", "images => images.map(x => x.naturalWidth)")
    assert len(widths) == 4
    assert min(widths) > 500


def test_the_verdict_counts_the_failure_and_its_cause_follows(page):
    assert "7 of 8 cases were measured" in page.inner_text("#state")
    gaps = page.locator("#gaps")
    assert "<b>absent</b> does not exist" in gaps.inner_text()
    assert "2 cases failed" in page.inner_text("#reasons")


def test_a_row_shows_the_stored_au_its_floor_and_its_cache(campaign, page):
    rows = page.locator("#storage ~ .scroll").first.locator("tr")
    for model, words in (("unet3d", ["meets 0%", "cache warm"]), ("cosmoflow", ["below 100%"])):
        row = rows.filter(has_text=model)
        shown = float(row.locator("b").inner_text().rstrip("%"))
        assert shown == pytest.approx(value(result_of(campaign, model), "au"), abs=0.1)
        assert all(word in row.inner_text() for word in [*words, "emulated h100"])


def test_a_search_that_found_no_limit_claims_none(page):
    assert "≥ 1 accelerator\n" in page.inner_text(".card[href='#capacity']")
    assert "No limit was reached" in page.inner_text(".card[href='#capacity']")


def test_the_stall_is_the_stored_time_and_its_ruling_gives_reasons(campaign, page):
    result = result_of(campaign, "llama3")
    shown = page.inner_text(".card[href='#checkpoints'] strong").split()
    shown_s = float(shown[0]) * {"s": 1, "ms": 1e-3, "µs": 1e-6}[shown[1]]
    assert shown_s == pytest.approx(value(result, "write_time"), rel=0.01)
    assert shown[2:] == ["stall"]
    ruling = page.locator(f"#rules-{result.spec.case}").text_content()
    assert all(reason["text"] in ruling for reason in result.details["rules"]["reasons"])


def test_smoke_is_said_over_every_section_of_measurements(page):
    for heading in ("h1", "#capacity", "#storage", "#checkpoints", "#mpi", "#node"):
        assert "smoke" in page.inner_text(heading)


def test_a_users_text_stays_text(campaign, page):
    assert AWKWARD in page.inner_text("#data-folder")
    assert not list(campaign.folder.rglob("made"))


def table_of(folder):
    with (folder / "measurements.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_table_has_every_number_exactly(campaign):
    paths = [
        x for name in ("result", "manifest") for x in campaign.results.glob(f"*/*/{name}.json")
    ]
    stored = [
        (result.spec.case, m.node, m.part, m.metric, m.value, m.unit, m.better)
        for result in map(Result.load, paths)
        for m in result.measurements
    ]
    rows = table_of(campaign.results)
    listed = [
        (r["case"], r["node"], r["part"], r["metric"], float(r["value"]), r["unit"], r["better"])
        for r in rows
    ]
    assert sorted(listed) == sorted(stored)
    assert {row["suite"] for row in rows} == {"storage", "mpi", "node"}
    assert {row["scale"] for row in rows} == {"smoke"}


def test_a_copied_folder_gives_a_report_and_no_cell_is_a_formula(campaign, site):
    shutil.copytree(campaign.results, site.results)
    (path,) = site.results.glob("node/*/result.json")
    stored = json.loads(path.read_text())
    stored["measurements"][0]["part"] = "=1+1"
    path.write_text(json.dumps(stored))
    assert main(["report", str(site.results)]) == 0
    assert "'=1+1" in {row["part"] for row in table_of(site.results)}

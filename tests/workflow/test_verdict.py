import json

import pytest

from seatrial.core.attempts import append_attempt
from seatrial.core.result import now
from tests.rigs import campaigns
from tests.rigs.campaigns import measure_pending, output_of
from tests.rigs.site import NODE, storage, training

OWN = {"scale": "full", "node": campaigns.commands(own="echo 70")}


def verdict(site, target="results/default"):
    return campaigns.seatrial(site, "verdict", target)


def at_least(limit, metric="rate"):
    return OWN | {"accept": [{"metric": metric, "at_least": limit}]}


def test_a_campaign_file_brings_its_own_criteria_to_the_verdict(site):
    measure_pending(site, at_least("0.5 Gb/s"))
    assert (verdict(site)[0], verdict(site, "campaign.yaml")[0]) == (0, 0)
    site.write(at_least("1 GB/s"))
    assert (verdict(site)[0], verdict(site, "campaign.yaml")[0]) == (0, 1)


@pytest.mark.full
def test_a_new_criterion_measures_nothing_again_but_what_misses_it(site):
    measure_pending(site, at_least("0.5 Gb/s"))
    output_of(site, "report", site.results)
    before = site.attempts()
    assert "Verdict: reject" in site.snakemake(at_least("1 GB/s"))
    assert (site.results / "drain.txt").read_text() == f"{NODE}\n"
    assert "gives no metric 'rat'" in site.snakemake(at_least("1 GB/s", "rat"), fails=True)
    assert {x: y for x, y in site.attempts().items() if not x.startswith("confirm/")} == before


def test_a_criterion_for_a_benchmark_that_does_not_run_is_refused_at_once(site):
    site.write(OWN | {"accept": [{"benchmark": "comand", "metric": "x", "at_most": "1 s"}]})
    assert "the nearest is 'command'" in output_of(site, "plan", code=1)


@pytest.mark.full
def test_a_suites_report_runs_only_that_suite(site):
    site.snakemake(OWN | {"mpi": {"benchmarks": "imb-barrier"}}, "report_node")
    assert set(site.stored()) == {f"inventory/{NODE}", f"node/command-own-{NODE}"}
    assert "1 case has no result yet" in (site.results / "report.md").read_text()


@pytest.mark.full
def test_hardware_that_was_expected_by_mistake_is_not_missing(site):
    met = at_least("1 MB/s")
    site.snakemake(met | {"cluster": {"expect": {"memory": "900 TiB"}}}, fails=True)
    code, said = verdict(site)
    assert (code, f"Rejects: {NODE}. Hardware is missing" in said) == (1, True)
    measure_pending(site, met)
    assert verdict(site)[0] == 0


@pytest.mark.full
def test_a_wrong_result_rejects_after_a_later_pass_until_it_is_cleared(site):
    campaign = {"node": {"benchmarks": "gemm-flops", "precisions": "fp32"}}
    site.plant(
        "import torch\nmm = torch.mm\nif os.path.exists('flaky'):\n"
        "    torch.mm = lambda *a, **k: mm(*a, **k)[-1, -1].add_(9)"
    )
    (flaky := site.folder / "flaky").touch()
    (case,) = measure_pending(site, campaign)
    flaky.unlink()
    assert not measure_pending(site, campaign)
    assert "Verdict: reject" in output_of(site, "verdict", code=1)
    wrong = site.attempts()[case][0]
    output_of(site, "clear", site.results, NODE, "--reason", "<b>replaced")
    assert verdict(site)[0] == 2
    assert "&lt;b&gt;replaced" in (site.results / "report.html").read_text()

    # The same fault, found again after the repair.
    (site.results / case / "result.json").unlink()
    append_attempt(site.results / case, wrong.model_copy(update={"started": now()}))
    assert verdict(site)[0] == 1


@pytest.mark.full
@pytest.mark.parametrize(("scale", "code"), [("smoke", 2), ("full", 1)])
def test_an_au_floor_is_enforced_at_full_scale_alone(site, scale, code):
    entry = training(params={"metric.au": 1, "train.epochs": 1}, runs=1)
    site.plant("import time\nos.preadv = lambda *x, read=os.preadv: time.sleep(0.1) or read(*x)")
    assert not measure_pending(site, {"scale": scale} | storage(entry, datagen_ranks_per_node=1))
    output_of(site, "report", site.results)
    found, said = verdict(site)
    assert (found, "below its floor of 100%" in said) == (code, True)
    findings = json.loads((site.results / "verdict.json").read_text())["findings"]
    assert any("below its floor" in str(x) for x in findings) == (scale == "full")
    assert (site.results / "drain.txt").read_text() == ""


@pytest.mark.full
def test_a_set_of_storage_runs_is_held_to_its_rules_and_corrupt_data_outlives_its_case(site):
    def campaign(threads):
        params = {"metric.au": 0.01, "train.epochs": 1, "reader.read_threads": threads}
        entry = storage(training(params=params, runs=2), datagen_ranks_per_node=1)
        return {"scale": "full", "accept": [{"metric": "au", "at_least": "1%"}], **entry}

    assert not measure_pending(site, campaign(1))
    code, said = verdict(site)
    assert (code, "call a run INVALID" in said, "is wrong" in said) == (2, True, False)

    kept = {path: path.read_bytes() for path in site.files()}
    for path, content in kept.items():
        path.write_bytes(content[:999] + bytes(9) + content[1008:])
    assert measure_pending(site, campaign(2))
    for path, content in kept.items():
        path.write_bytes(content)
    assert not measure_pending(site, campaign(3))
    code, said = verdict(site)
    assert (code, "corrupt data was recorded" in said) == (1, True)

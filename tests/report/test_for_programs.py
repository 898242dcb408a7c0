"""verdict.json, metrics.prom, measurements.csv and `compare --json`."""

import csv
import json
import math
import re
import subprocess
from collections import Counter
from dataclasses import replace

import pytest

from seatrial.cli.main import main
from seatrial.report import prometheus as module
from seatrial.report.for_programs import strict_json
from seatrial.report.prometheus import prometheus
from seatrial.report.summary import summarize
from seatrial.report.table import write_measurements
from seatrial.report.verdict_json import verdict_json
from seatrial.results import load_measurements
from tests.rigs import needs, outputs
from tests.rigs.fleets import FLOOR, add_case, edited, fleet, names, replan, verdict_of
from tests.rigs.site import CHECKOUT

ODD = ['a"b', "a\\b", "a\\nb", "a\nb", "a_b", "a-b", "größe 速度", "}, x=", "\\", "# HELP x"]
# A value in each unit, and what Prometheus should get.
UNITS = {
    "us": ("seconds", 2e-6),
    "GB/s": ("bytes_per_second", 2e9),
    "MiB/s": ("bytes_per_second", 2 * 2**20),
    "Gb/s": ("bytes_per_second", 2e9 / 8),
    "GiB": ("bytes", 2**31),
    "TFLOP/s": ("flops", 2e12),
    "GOP/s": ("operations_per_second", 2e9),
    "kIOPS": ("iops", 2000),
    "%": ("ratio", 0.02),
    "tokens/s": ("value", 2),
    "": ("value", 2),
}


@pytest.fixture(scope="module")
def verdict(tmp_path_factory):
    """One GPU is at half its speed, one case is missing, and a command has odd names."""
    folder, twice = tmp_path_factory.mktemp("programs"), [FLOOR | {"name": "\n".join(ODD)}] * 2
    fleet(folder, *twice, nodes=4, slow={("gpu0002", "gpu1"): 0.5}, confirm_s=0)
    odd = [{"metric": x, "value": 1, "unit": x, "conditions": {x: x}} for x in ODD]
    odd += [{"metric": "same", "value": x, "conditions": {"n": n}} for x, n in ((1, 1), (3, "1"))]
    odd += [{"metric": f"in {unit}", "value": 2, "unit": unit} for unit in UNITS]
    odd += [{"metric": "huge", "value": 1e308}]
    add_case(folder, "commands/odd-gpu0001", ["gpu0001"], odd, subject="node")
    with edited(folder, "commands/odd-gpu0001") as result:
        late = {"started": "2026-01-02T05:00:00+02:00", "finished": "2026-01-02T06:00:00+02:00"}
        result["provenance"] |= late
    (folder / "node/gpu-copy-bw-gpu0004/result.json").unlink()
    replan(folder, campaign="week-1")
    return verdict_of(folder)


def metrics(verdict):
    return prometheus(verdict, summarize(verdict))


def test_verdict_json_gives_the_slow_gpu_with_its_evidence(verdict):
    found = outputs.strict_json(verdict_json(verdict, summarize(verdict)))
    assert (found["version"], found["verdict"], found["scale"]) == (1, "reject", "full")
    assert found["drain"] == found["suspects"] == ["gpu0002"]
    assert (found["started"], found["finished"]) == ("2026-01-01T00:00:00Z", "2026-01-02T04:00:00Z")
    assert found["nodes"] == dict(zip(names(4), ("good", "bad", "good", "untested"), strict=True))
    assert [(x["status"], x["nodes"]) for x in found["gaps"]] == [("waiting", ["gpu0004"])]
    criterion, findings = found["criteria"][0], {x["id"]: x for x in found["findings"]}
    assert (criterion["status"], criterion["checked"], criterion["missed"]) == ("not met", 32, 1)
    (x,) = map(findings.get, criterion["findings"])
    assert (x["node"], x["part"], x["remedy"], x["effect"]) == (
        "gpu0002",
        "gpu1",
        "reset",
        "rejects",
    )
    measured = x["evidence"]["measured"]
    assert (measured["value"], measured["expected"]) == (pytest.approx(350e3, rel=0.05), 650e3)
    assert {x for cause in found["causes"] for x in cause["findings"]} == findings.keys()


def test_a_great_many_findings_are_all_listed_and_the_last_are_shortened(verdict, monkeypatch):
    monkeypatch.setattr("seatrial.report.verdict_json._MOST_IN_FULL", 2)
    findings = outputs.strict_json(verdict_json(verdict, summarize(verdict)))["findings"]
    assert len(findings) == 2 + 5  # of the two criteria, and an outlier in each benchmark
    assert [bool(x["evidence"]["commands"]) for x in findings] == [True] * 2 + [False] * 5
    assert all(x["evidence"]["measured"] for x in findings)


def test_the_manual_names_every_key_and_metric(verdict):
    page = (CHECKOUT / "docs/outputs.md").read_text()
    found = outputs.strict_json(verdict_json(verdict, summarize(verdict)))
    finding = found["findings"][0]
    inner = [found[key][0] for key in ("criteria", "causes", "gaps", "commands")]
    objects = [found, *inner, finding, finding["evidence"], finding["evidence"]["measured"]]
    words = {key for x in objects for key in x}
    for name, labels, _ in outputs.samples(metrics(verdict)):
        words |= {
            *labels,
            *re.fullmatch(r"(seatrial_(?:fleet|node(?=_)(?!_state))|.*)(.*)", name).groups(),
        }
    assert not {word for word in words if word and not re.search(f"`{word}[`_]", page)}


def test_json_is_strict_whatever_the_numbers_and_texts():
    document = {"a": [{"b": (math.nan, -math.inf, 1.5)}, {"c": "\ud800\n"}], "d": math.inf}
    assert outputs.strict_json(strict_json(document).encode()) == {
        "a": [{"b": [None, None, 1.5]}, {"c": "\ud800\n"}],
        "d": None,
    }


def test_metrics_are_in_base_units_and_odd_names_stay_apart(verdict):
    samples = outputs.samples(metrics(verdict))
    assert max(Counter((name, *sorted(x.items())) for name, x, _ in samples).values()) == 1
    assert {(x["campaign"], x["scale"]) for _, x, _ in samples} == {("week-1", "full")}
    medians = {x["metric"]: (name, y) for name, x, y in samples if x.get("statistic") == "median"}
    for unit, (suffix, value) in UNITS.items():
        assert medians[f"in {unit}"] == (f"seatrial_fleet_{suffix}", pytest.approx(value))
    assert medians.keys() > set(ODD)
    assert medians["same"][1] == 2e9  # of two series whose conditions read the same
    worst = {x["node"]: y for name, x, y in samples if "node" in x and x.get("metric") == "rate0"}
    assert worst == pytest.approx(dict.fromkeys(names(4), 7e14) | {"gpu0002": 3.5e14}, rel=0.05)
    by_name = {name: value for name, _, value in samples}
    assert by_name["seatrial_finished_timestamp_seconds"] == 1767326400  # 2026-01-02T04:00:00Z
    met = [(x["number"], x["status"]) for name, x, y in samples if "criterion" in name and y]
    assert met == [("1", "not met"), ("2", "not met")]


def test_metrics_that_do_not_fit_are_left_out_whole_and_counted(verdict, monkeypatch):
    monkeypatch.setattr(module, "_MOST_NODE_SAMPLES", 10)
    monkeypatch.setattr(module, "_MOST_FLEET_METRICS", 5)
    samples = outputs.samples(metrics(verdict))
    of_nodes = Counter(x["metric"] for _, x, _ in samples if {"node", "metric"} <= x.keys())
    assert of_nodes == {"rate0": 4, "rate1": 4}
    odd = len(ODD) + len(UNITS) + 2
    assert [y for name, _, y in samples if "left_out" in name] == [odd, odd + 3]


@pytest.mark.full
def test_promtool_accepts_odd_names_and_every_section(verdict, showcase):
    def check(text):
        command = [needs.program("promtool"), "check", "metrics"]
        done = subprocess.run(command, input=text.encode(), capture_output=True)
        return done.returncode, done.stdout + done.stderr

    plan = verdict.results.plan.model_copy(update={"campaign": "".join(ODD) + "\udcff"})
    text = metrics(replace(verdict, results=replace(verdict.results, plan=plan)))
    assert check(text) == check((showcase / "metrics.prom").read_text()) == (0, b"")
    assert check(text.replace('\\"', '"'))[0]


def test_each_row_ends_with_the_campaign_and_its_cases_start(verdict, tmp_path):
    write_measurements(verdict.results, tmp_path / "m.csv")
    with (tmp_path / "m.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header[10:] == ["scale", "conditions", "campaign", "time"]
    assert {(row[0], *row[12:]) for row in rows} == {
        ("node", "week-1", "2026-01-01T00:00:00Z"),
        ("commands", "week-1", "2026-01-02T03:00:00Z"),
    }
    frame = load_measurements(verdict.results.folder)
    assert list(frame.columns) == header
    assert list(frame.time.dt.strftime("%Y-%m-%dT%H:%M:%SZ")) == [row[-1] for row in rows]


def test_compare_prints_json_alone_and_keeps_its_exit_codes(tmp_path, capsys):
    old = fleet(tmp_path / "old", nodes=4)
    new = fleet(tmp_path / "new", nodes=4, slow={("gpu0003", "gpu6"): 0.5}, seed=1)
    (new / "node/mem-bw-gpu0001/result.json").unlink()
    assert main(["compare", str(old), str(new), "--json"]) == 1
    found = outputs.strict_json(capsys.readouterr().out)
    assert (found["regression"], found["compared"], found["worse"]) == (True, 19 * 8, 5)
    assert found["lost"] == [{"family": "node/mem-bw-*", "nodes": ["gpu0001"]}]
    assert len(found["changes"]) == 5
    for x in found["changes"]:
        assert (x["direction"], x["nodes"], x["parts"]) == ("worse", ["gpu0003"], ["gpu6"])
        assert [x["old"], x["new"], x["change"]] == pytest.approx([7e5, 3.5e5, -0.5], rel=0.05)
    assert main(["compare", str(old), str(old), "--json"]) == 0
    assert outputs.strict_json(capsys.readouterr().out)["changes"] == []
    for command in (["compare", str(old)], ["verdict"]):
        assert main([*command, str(tmp_path / "nothing"), "--json"]) == 3
        assert capsys.readouterr().out == ""


def test_a_users_own_verdict_json_and_metrics_prom_are_kept(tmp_path, capsys):
    """Earlier releases wrote neither, so a site's script may have."""
    folder, names = fleet(tmp_path, nodes=2), ("verdict.json", "metrics.prom")
    (folder / "verdict.json.yours").write_text("older")
    for name in names:
        (folder / name).write_text(f"my {name}")
    for _ in range(2):
        assert main(["report", str(folder)]) == 0
    assert {x.name: x.read_text() for x in folder.glob("*.yours*")} == {
        "verdict.json.yours": "older",
        "verdict.json.yours-2": "my verdict.json",
        "metrics.prom.yours": "my metrics.prom",
    }
    assert capsys.readouterr().err.count("was not written by Seatrial") == 2
    assert all("seatrial" in (folder / name).read_text() for name in names)


def test_a_report_that_fails_half_way_leaves_programs_no_earlier_accept(tmp_path):
    folder = fleet(tmp_path, FLOOR, confirm_s=0)
    assert main(["report", str(folder)]) == 0
    assert outputs.strict_json((folder / "verdict.json").read_text())["verdict"] == "accept"
    (folder / "node/gemm-flops-gpu0001/result.json").unlink()
    (folder / "measurements.csv").unlink()
    (folder / "measurements.csv").mkdir()
    assert main(["report", str(folder)]) == 1
    assert outputs.strict_json((folder / "verdict.json").read_text())["verdict"] == "incomplete"
    assert 'verdict="accept"} 0' in (folder / "metrics.prom").read_text()


def test_json_of_a_changed_campaign_file_is_no_accept(site, capsys, monkeypatch):
    fleet(site.results, FLOOR, confirm_s=0)
    campaign = {"node": {"benchmarks": ["cpu-stream"]}, "accept": [FLOOR]}
    (site.folder / "campaign.yaml").write_text(json.dumps(campaign))
    monkeypatch.chdir(site.folder)
    assert main(["verdict", "campaign.yaml", "--json"]) == 2
    found = outputs.strict_json(capsys.readouterr().out)
    assert (found["verdict"], "changed" in " ".join(found["reasons"])) == ("incomplete", True)

"""What released versions wrote must open for ever. Add a folder for a new format; edit none."""

import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from seatrial.campaign.file import load_campaign
from seatrial.cli.main import main
from seatrial.core import format_1
from seatrial.core.attempts import read_attempts
from seatrial.core.execution.launch import Launch
from seatrial.core.plan import Plan, spec_digest
from seatrial.core.result import Result
from seatrial.core.spec import Spec
from seatrial.core.system import mpi_install
from seatrial.results import load_measurements
from seatrial.suites.inference.files.cache import Entry
from seatrial.suites.storage.dataset.layout import Marker
from tests.rigs.releases import comparable
from tests.rigs.site import cases_of

STORED = Path(__file__).parent / "format-1"
RESULTS = STORED / "results/stored"
MODELS = {
    "plan.json": Plan,
    "spec.json": Spec,
    "launch.json": Launch,
    "result.json": Result,
    "manifest.json": Result,
    "datasize.json": Result,
    "seatrial-dataset.json": Marker,
    ".8abeaf947c27ec8b.json": Entry,
}


def lost(stored, loaded, path=""):
    """The paths at which a stored value is gone or changed. A later release may add keys."""
    if isinstance(stored, dict) and isinstance(loaded, dict):
        return [x for k, v in stored.items() for x in lost(v, loaded.get(k, ...), f"{path}/{k}")]
    if isinstance(stored, list) and isinstance(loaded, list) and len(stored) == len(loaded):
        return lost(dict(enumerate(stored)), dict(enumerate(loaded)), path)
    return [] if stored == loaded else [path]


def content(path):
    return json.loads(path.read_bytes())


def stored_numbers():
    """But for the steps that fill a collection, whose numbers its search repeats."""
    steps = [x for x in RESULTS.glob("*/*/manifest.json") if x.parts[-3] != "vectordb"]
    for path in [*RESULTS.glob("*/*/result.json"), *RESULTS.glob("*/*/datasize.json"), *steps]:
        for x in content(path)["measurements"]:
            yield *path.parts[-3:-1], x["node"], x["part"], x["metric"], x["value"], x["unit"]


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(RESULTS, tmp_path / "copy")


@pytest.fixture
def seatrial(capsys):
    return lambda *arguments: (main([*map(str, arguments)]), capsys.readouterr().out)


@pytest.mark.parametrize("name", MODELS)
def test_every_document_opens_whole(name):
    paths = sorted(STORED.rglob(name))
    assert paths
    for path in paths:
        assert lost(content(path), MODELS[name].load(path).model_dump(mode="json")) == [], path


def test_every_attempt_opens_whole_and_still_belongs_to_its_spec():
    folders = list(RESULTS.glob("*/*"))
    assert len(folders) == 16
    for folder in folders:
        (attempt,) = read_attempts(folder)
        assert lost(content(folder / "attempts.jsonl"), attempt.model_dump(mode="json")) == []
        assert attempt.spec == spec_digest(Spec.load(folder / "spec.json"))


def test_the_campaign_file_gives_the_stored_specs_but_for_new_methods(tmp_path, monkeypatch):
    """It ran in /srv/site on node1, with the MPICH wheel of its day."""
    monkeypatch.chdir(tmp_path)
    campaign = load_campaign([STORED / "campaign.yaml"], {"cluster": {"nodes": "node1"}})
    planned = json.dumps([case.spec.model_dump(mode="json") for case in cases_of(campaign)])
    planned = planned.replace(str(tmp_path), "/srv/site")
    planned = planned.replace(mpi_install.bundled().name, "MPICH 5.0.2")
    stored = [case["spec"] for case in content(RESULTS / "plan.json")["cases"]]
    assert comparable(json.loads(planned)) == comparable(stored)


def test_the_campaign_file_does_not_count_as_changed():
    campaign = load_campaign([STORED / "campaign.yaml"], {})
    assert campaign.folder.name == "stored"
    assert campaign.asked == content(RESULTS / "plan.json")["asked"]


def test_subjects_are_filled_in():
    cases = Plan.load(RESULTS / "plan.json").cases
    assert {(case.spec.suite, case.subject, case.shared_storage) for case in cases} == {
        ("inventory", "cluster", False),
        ("storage", "storage", True),
        ("mpi", "cluster", False),
        ("node", "node", False),
        ("inference", "node", False),
        ("time_to_train", "cluster", True),
        ("vectordb", "storage", True),
    }


@pytest.mark.parametrize(
    ("case", "roles"),
    [
        ("storage/cosmoflow-*", {"au": "result", "rank_au": "detail", "client_cpu": "context"}),
        ("storage/llama3-*", {"write_time": "result", "write_harness": "context"}),
        ("mpi/*", {"avg_time": "result", "max_time": "detail"}),
        ("inference/tiny-*", {"token_rate": "result", "load_time": "context"}),
    ],
)
def test_roles_are_filled_in(case, roles):
    (path,) = RESULTS.glob(f"{case}/result.json")
    assert {(m.metric, m.role) for m in Result.load(path).measurements} >= roles.items()


def test_the_measurements_are_those_that_the_files_hold():
    frame = load_measurements(RESULTS)
    columns = ["suite", "case", "node", "part", "metric", "value", "unit"]
    assert Counter(frame[columns].itertuples(index=False, name=None)) == Counter(stored_numbers())
    assert {*frame.suite} == {"storage", "mpi", "node", "inference", "time_to_train", "vectordb"}


def test_every_result_still_counts(seatrial, copy):
    code, said = seatrial("status", copy)
    assert (code, said.splitlines()[-1]) == (0, "16 done, 0 running, 0 failed, 0 waiting")


def test_the_verdict_applies_the_stored_criteria(seatrial, copy):
    code, said = seatrial("verdict", copy)
    assert (code, "Verdict: incomplete" in said) == (2, True)
    plan = copy / "plan.json"
    plan.write_text(plan.read_text().replace('"1 tokens/s"', '"1000 tokens/s"'))
    code, said = seatrial("verdict", copy)
    assert (code, "token_rate" in said) == (1, True)


def test_the_report_is_rebuilt_with_every_number(seatrial, copy):
    assert seatrial("report", copy)[0] == 0
    rows = csv.DictReader((copy / "measurements.csv").read_text("utf-8-sig").splitlines())
    assert sorted(float(x["value"]) for x in rows) == sorted(x[-2] for x in stored_numbers())
    assert "node1 has no GPU" in (copy / "report.html").read_text("utf-8")


def test_a_comparison_finds_only_what_moved(seatrial, copy):
    code, said = seatrial("compare", RESULTS, copy)
    assert (code, "0 are worse and 0 better" in said) == (0, True)
    result = content(path := copy / "node/gemm-flops-node1/result.json")
    for x in result["measurements"]:
        x |= {"value": x["value"] / 100, "samples": [y / 100 for y in x["samples"]]}
    path.write_text(json.dumps(result))
    code, said = seatrial("compare", RESULTS, copy)
    assert (code, "fp32_flops" in said) == (1, True)


def test_only_storages_names_for_its_harness_are_kept_from_the_outlier_test():
    assert format_1.role("storage", "training", "cache_resident") == "context"
    assert format_1.role("node", "disk-benchmark", "cache_seq_read_read_bw") == "detail"

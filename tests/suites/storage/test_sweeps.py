"""Lists in a storage entry: their cases, names and labels, and how criteria pick among them."""

import csv
import math
import os
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial.analysis.campaign import load_results
from seatrial.analysis.inventory import facts
from seatrial.campaign import budget
from seatrial.campaign.file import load_campaign
from seatrial.campaign.run.preflight import Preflight
from seatrial.campaign.run.run_plan import RunPlan
from seatrial.campaign.settings import parse_campaign
from seatrial.core.errors import SeatrialError
from seatrial.core.files import write_whole
from seatrial.core.plan import Plan
from seatrial.core.result import Result
from seatrial.core.system.fingerprint import fingerprint
from seatrial.core.system.probe import Answer, Sighting
from seatrial.report.table import write_measurements
from tests.rigs import campaigns, storage_runs
from tests.rigs.fleets import verdict_of
from tests.rigs.site import NODE, cases_of, storage, training

RELEASE = Path(__file__).parents[2] / "releases/format-1"
RESNET, THREADS = {"model": "resnet50", "accelerator": "h100"}, "reader.read_threads"
LLAMA = {"model": "llama3-8b"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planned(*entries, scale="smoke", accept=(), **section):
    section |= {"training": list(entries) or None}
    campaign = {"scale": scale, "storage": section, "accept": list(accept)}
    return [x for x in cases_of(parse_campaign(campaign)) if x.spec.suite == "storage"]


def runs(*entries, **section):
    return {x.label: x.spec for x in planned(*entries, **section) if not x.prepares}


def test_lists_give_every_combination_each_labelled_by_what_differs():
    params = {"reader": {"read_threads": [4, 8]}, "reader.transfer_size": ["default", "1 MiB"]}
    found = runs(RESNET | {"params": params | {"train.epochs": 3}}, data_dir=["/lustre", "/nfs"])
    assert {
        label: (x.settings["data_dir"], work[THREADS], work["reader.transfer_size"])
        for label, x in found.items()
        for work in [x.settings["workload"]]
    } == {
        f"resnet50-h100-x1 read_threads={threads} transfer_size={word} on {at}": (at, threads, size)
        for at in ("/lustre", "/nfs")
        for threads in (4, 8)
        for word, size in (("default", None), ("1MiB", 2**20))
    }


@pytest.mark.parametrize(
    ("section", "labels"),
    [
        (
            {"training": RESNET | {"accelerator": ["a100", "h100"], "accelerators": [1, "search"]}},
            "resnet50-a100-x1, resnet50-a100-search, resnet50-h100-x1, resnet50-h100-search",
        ),
        (
            {"training": RESNET | {"cache": ["evict", "warm"], "nodes": ["all"]}},
            "resnet50-h100-x1-evict, resnet50-h100-x1-warm",
        ),
        (
            {"training": [RESNET | {"name": "before"}, RESNET | {"name": "after"}]},
            "before-resnet50-h100-x1, after-resnet50-h100-x1",
        ),
        (
            {"training": [RESNET, RESNET | {"params": {"reader.odirect": "yes"}}]},
            "resnet50-h100-x1, resnet50-h100-x1 odirect=true",
        ),
        (
            {"training": RESNET | {"runs": 2, "params": {THREADS: 2}}},
            ", ".join(
                f"resnet50-h100-x1-{x} read_threads=2" for x in ("warmup", "run1", "run2", "set")
            ),
        ),
        (
            {"training": [RESNET, RESNET | {"data_dir": "/b"}], "data_dir": "/a"},
            "resnet50-h100-x1 on /a, resnet50-h100-x1 on /b",
        ),
        (
            {
                "training": RESNET,
                "checkpointing": LLAMA,
                "checkpoint_dir": ["/a", "/b"],
                "data_dir": "/d",
            },
            "resnet50-h100-x1 on /d, llama3-8b-x2 on /a, llama3-8b-x2 on /b",
        ),
        (
            {
                "checkpointing": [LLAMA, LLAMA | {"data_dir": "/d"}],
                "data_dir": "/d",
                "checkpoint_dir": "/c",
            },
            "llama3-8b-x2 on /c, llama3-8b-x2 on /d",
        ),
        (
            {
                "checkpointing": LLAMA
                | {"ranks": [1, 4], "params": {"checkpoint.fsync": [True, False]}}
            },
            "llama3-8b-x1 fsync=true, llama3-8b-x1 fsync=false, llama3-8b-x4 fsync=true, "
            "llama3-8b-x4 fsync=false",
        ),
        (
            {
                "training": RESNET | {"params": {"workflow.checkpoint": True, "train.epochs": 5}},
                "checkpoint_dir": ["/a", "/b"],
            },
            "resnet50-h100-x1 epochs=5 checkpoint=true with checkpoints on /a, "
            "resnet50-h100-x1 epochs=5 checkpoint=true with checkpoints on /b",
        ),
    ],
)
def test_each_kind_of_list_and_name_gives_its_cases(section, labels):
    cases = cases_of(parse_campaign({"storage": section}))
    assert ", ".join(x.label for x in cases if x.variant and not x.prepares) == labels


def test_a_dataset_is_shared_by_shape_and_file_system():
    params = {THREADS: [1, 2, 4], "dataset.record_length_bytes": ["100 kB", "200 kB"]}
    cases = planned(RESNET | {"params": params}, data_dir=["/a", "/b"])
    datasets = {x.spec.folder: x for x in cases if x.spec.benchmark == "datagen"}
    assert sorted(x.label for x in datasets.values()) == [
        f"datagen-resnet50 record_length_bytes={size}kB on {at}"
        for size in (100, 200)
        for at in ("/a", "/b")
    ]
    for run in (x for x in cases if not x.prepares):
        place = datasets[run.needs[0]].spec.settings["place"]
        assert place["folder"] == run.data_folder == run.spec.settings["data_dir"]
        assert place["shape"]["sample_bytes"] == run.variant.settings["dataset.record_length_bytes"]


def test_a_case_that_two_entries_ask_for_is_in_both_sweeps():
    first, second = ({"params": x} for x in ({THREADS: [4, 8]}, {"reader.batch_size": [400, 200]}))
    cases = [x for x in planned(RESNET | first, RESNET | second) if not x.prepares]
    assert [list(x.variant.sweeps.values()) for x in cases] == [
        [(THREADS,)],
        [(THREADS,), ("reader.batch_size",)],
        [("reader.batch_size",)],
    ]


def test_each_swept_reader_follows_the_writer_of_its_own_checkpoints():
    sweep = LLAMA | {"params": {"checkpoint.shrink_to": ["2 MB", "4 MB"]}, "data_dir": ["/a", "/b"]}
    cases = planned(checkpointing=[sweep | {"reads": 0}, sweep | {"writes": 0}])
    assert [(x.needs, x.follows) for x in cases[4:]] == [
        ((x.spec.folder,), True) for x in cases[:4]
    ]


def test_the_runs_of_each_set_follow_each_other():
    cases = planned(RESNET | {"runs": 2, "params": {THREADS: [1, 2]}}, data_dir=["/a", "/b"])
    by_folder = {x.spec.folder: x for x in cases}
    sets = [[by_folder[x] for x in case.needs] for case in cases if case.spec.is_set]
    assert len({own[0].variant.label for own in sets}) == 4
    for warm_up, first, second in sets:
        assert (first.needs[-1], second.needs[-1]) == (warm_up.spec.folder, first.spec.folder)
        assert (first.follows, second.follows) == (True, True)
        assert warm_up.variant == first.variant == second.variant


def some(*values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=3, unique=True)


@settings(max_examples=15, derandomize=True)
@given(
    some(0, 4, 8, 16),
    some("/a", "/a/b", "/a-b", "/é $x/" + "y" * 200),
    some(1, 2, "search"),
    st.sampled_from([None, "n" * 32]),
)
def test_a_longer_list_keeps_the_names_and_specs_of_the_other_cases(threads, at, counts, name):
    def specs(start):
        entry = RESNET | {
            "name": name,
            "accelerators": counts,
            "params": {THREADS: threads[start:]},
        }
        entry |= {} if threads[start:] else {"params": {THREADS: threads[0]}}
        return runs(entry, data_dir=at[start:] or at)

    shorter, longer = specs(1), specs(0)
    assert len(longer) == math.prod(map(len, (threads, at, counts)))
    assert all(spec in longer.values() for spec in shorter.values())
    assert len({x.case for x in longer.values()}) == len(longer)
    assert all(type(x).model_validate_json(x.text()) == x for x in longer.values())


def test_a_campaign_of_the_first_release_keeps_its_cases_when_its_values_become_lists(tmp_path):
    shutil.copytree(RELEASE / "results/stored/storage", tmp_path / "results/stored/storage")
    old = [x.spec for x in Plan.load(RELEASE / "results/stored/plan.json").cases]
    section = yaml.safe_load((RELEASE / "campaign.yaml").read_text())["storage"]
    section["data_dir"] = ["/new", section["data_dir"]]
    section["training"][0]["params"][THREADS] = [2, 4]
    campaign = {"campaign": "stored", "cluster": {"nodes": "node1"}, "storage": section}
    cases = {x.spec.case: x for x in cases_of(parse_campaign(campaign))}
    for spec in (x for x in old if x.suite == "storage"):
        assert cases[spec.case].spec.settings == spec.settings
    label = cases["cosmoflow-h100-x1-e6d379"].label
    assert label == "cosmoflow-h100-x1 read_threads=4 on /srv/data"
    assert sum(x.data_folder == "/new" and not x.prepares for x in cases.values()) == 3


def test_names_hold_when_the_working_folder_moves(tmp_path, monkeypatch):
    before = [x.case for x in runs(RESNET, data_dir=["a", "b"]).values()]
    write_whole(tmp_path / "new/results/default/working-folders.json", f'[["{tmp_path}", ""]]')
    monkeypatch.chdir(tmp_path / "new")
    assert [x.case for x in runs(RESNET, data_dir=["a", "b"]).values()] == before


MANY = list(range(1, 201))


@pytest.mark.parametrize(
    ("entry", "section", "message"),
    [
        ({"params": {THREADS: [4, 8, 4]}}, {}, "reader.read_threads lists '4' twice"),
        ({"params": {"reader.transfer_size": ["1 MiB", 1048576]}}, {}, "'1 MiB' and '1048576'"),
        ({"params": {THREADS: ["default", 8]}}, {}, "'default' and '8', which agree"),
        ({"params": {THREADS: [4, 999]}}, {}, "with reader.read_threads=999: params.reader.read_t"),
        ({"params": {THREADS: []}}, {}, "reader.read_threads: the list is empty"),
        ({"params": {THREADS: [[1, 2]]}}, {}, "a list of plain values"),
        ({"params": {"reader.threads": [1, 2]}}, {}, "the nearest valid one is 'reader.read_thr"),
        ({"params": {"dataset.num_files_train": [9, 1], "reader.batch_size": 1000}}, {},
         "with dataset.num_files_train=1: Too few files"),
        ({"params": {"dataset.data_folder": "/d", "dataset.num_samples_per_file": [1, 2]}}, {},
         "2 different datasets"),
        ({"accelerator": ["h100", "b200"]}, {}, "with accelerator=b200: MLPerf has no step time"),
        ({"model": "rsnet", "nodes": [1, 2]}, {}, "training[0]: model: unknown model 'rsnet'"),
        ({"runs": [2, 3]}, {}, "runs takes one value"),
        ({"data_dir": ["/a", "/a/"]}, {}, "data_dir lists '/a' and '/a/'"),
        ({"data_dir": "/a", "params": {"dataset.data_folder": "/b"}}, {}, "in its data_dir, /a"),
        ({"checkpoint_dir": ["/a", "/b"]}, {}, "it writes no checkpoints"),
        ({}, {"data_dir": ["/a", "/b/../a"]}, "storage.data_dir: it lists '/a' and '/b/../a'"),
        ({}, {"data_dir": ["/a", "s3://b"]}, "storage.data_dir[1]: 's3://b' cannot be honoured"),
        ({}, {"data_dir": []}, "storage.data_dir: the list is empty"),
        ({"name": "../up"}, {}, "'../up' cannot be part of a folder's name"),
        ({"name": "A"}, {"checkpointing": LLAMA | {"name": "a"}}, "two entries have the name 'a'"),
        ({"params": dict.fromkeys([THREADS, "train.epochs", "train.seed", "metric.au"], MANY)},
         {}, "1,600,000,000 combinations, and the limit is 500"),
        ({"accelerators": MANY}, {"data_dir": ["/a", "/b", "/c"]}, "600 combinations"),
    ],
)  # fmt: skip
def test_a_mistake_in_a_list_is_named(entry, section, message):
    with pytest.raises(SeatrialError) as caught:
        cases_of(load_campaign([], {"storage": {"training": [RESNET | entry], **section}}))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("criterion", "message"),
    [
        ({"where": {THREADS: 6}}, "has reader.read_threads '6'; they have 4, 8."),
        ({"where": {"read_threads": 6}, "benchmark": "training"}, "they have 4, 8."),
        ({"where": {"reader.threads": 4}}, "the nearest setting is 'reader.read_threads'"),
        ({"where": {"data_dir": "/c"}}, "they have /a, /b."),
        ({"case": "tunned"}, "the nearest is 'tuned'"),
    ],
)
def test_a_criterion_that_picks_no_case_of_the_sweep_is_refused(criterion, message):
    entry = RESNET | {"name": "tuned", "params": {THREADS: [4, 8]}}
    accept = [{"metric": "au", "at_least": "90%"} | criterion]
    with pytest.raises(SeatrialError) as caught:
        planned(entry, data_dir=["/a", "/b"], accept=accept)
    assert message in str(caught.value)


def with_results(site, campaign, wait_s):
    """Each run waits as long as `wait_s` says for its variant, beside 100 s of steps."""
    with campaigns.planned(site, campaign) as run_plan:
        for path, text in run_plan.changed_files():
            write_whole(path, text, durable=False)
    inventory = Result.load(RELEASE / "results/stored/inventory/node1/result.json")
    for name, case in ((name, x) for name, x in run_plan.cases.items() if not x.prepares):
        result = storage_runs.training(wait_s(case.variant)) if case.variant else inventory
        details = result.details | ({} if case.variant else {"file_system": None})
        known = result.provenance.model_copy(update={"fingerprints": run_plan.plan.fingerprints})
        own = {"spec": case.spec, "provenance": known, "details": details}
        own["measurements"] = tuple(x for x in result.measurements if not x.node)
        write_whole(site.results / name / "result.json", result.model_copy(update=own).text())


def test_criteria_pick_an_entry_or_a_swept_value_and_outputs_name_it(site):
    for name in "ab":
        (site.folder / name).mkdir()
    picks = [
        {"where": {THREADS: 2, "data_dir": "b/"}},
        {"where": {"read_threads": 1}},
        {"where": {"entry": "tuned"}},
        {"case": "Tuned"},
        {"case": "* read_threads=2 on */a"},
        {"case": "cosmoflow-h100-x1-*"},
    ]
    entries = training(params={THREADS: [1, 2]}), training(name="tuned", data_dir="a")
    accept = [{"metric": "au", "at_least": "90%"} | x for x in picks]
    campaign = storage(*entries, data_dir=["a", "b"]) | {"accept": accept}
    with_results(site, campaign, lambda x: 25 if x.settings[THREADS] == 1 else 0)
    verdict = verdict_of(site.results)
    assert [(x.checked, x.missed) for x in verdict.judgements] == [
        *((1, 0), (2, 2), (1, 0), (1, 0), (1, 0), (4, 2))
    ]
    slow = [f"cosmoflow-h100-x1 read_threads=1 on {site.folder / x}" for x in "ab"]
    texts = sorted(x.text for x in verdict.judgements[1].findings)
    assert [x.partition(", ")[0] for x in texts] == [f"{x}: au is 80.0%" for x in slow]
    status = campaigns.output_of(site, "status")
    assert all(f"storage/{x}" in status for x in slow)
    write_measurements(results := load_results(site.results), table := site.folder / "table.csv")
    rows = [x for x in csv.DictReader(table.read_text().splitlines()) if x["metric"] == "au"]
    assert f"{THREADS}=1; data_dir={site.folder}/a" in rows[0]["conditions"]
    described = {name.rpartition(" at ")[2] for _, name in facts(results) if " at " in name}
    assert described == {str(site.folder / x) for x in "ab"}


def test_a_missing_folder_holds_back_only_its_own_cases(site):
    writing = training(params={"workflow.checkpoint": True, "train.epochs": 5}, data_dir="/b")
    campaign = storage(training(), writing | {"checkpoint_dir": "/a"}, data_dir=["/a", "/b"])
    seen = {"/a": Sighting(exists=False), "/b": Sighting(exists=True, marks=(NODE,))}
    answer = Answer.model_construct(folders=seen, fingerprint=fingerprint(), torch_mismatch="")
    with campaigns.planned(site, campaign) as unprobed:
        run_plan = RunPlan(unprobed.site, Preflight(answers={NODE: answer}))
    assert {run_plan.plan.shown(x) for x in run_plan.blocked} == {
        "storage/datagen-cosmoflow on /a",
        "storage/cosmoflow-h100-x1 on /a",
        "storage/cosmoflow-h100-x1 epochs=5 checkpoint=true on /b",
    }
    assert all("/a does not exist" in why for why in run_plan.blocked.values())


def test_free_space_the_burn_in_and_clean_know_every_folder(site):
    folders = [str(site.folder / x) for x in "ab"]
    for name in folders:
        os.mkdir(name)
    campaign = storage(training(), data_dir=folders, host_memory="1 GiB", datagen_ranks_per_node=1)
    with campaigns.planned(site, campaign | {"burn_in": {"loads": "storage"}}) as run_plan:
        written = [(x.spec.suite, x.data_folder) for x, _ in budget.to_write(run_plan)]
    assert written == [(suite, x) for suite in ("storage", "burn_in") for x in folders]
    assert not campaigns.measure_pending(site, campaign, "datasize", "datagen")
    said = campaigns.output_of(site, "clean", "--dry-run").splitlines()
    assert sorted(said) == [f"Would remove up to 16 files from {x}/cosmoflow" for x in folders]

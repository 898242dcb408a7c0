import csv
import random
import re
import shutil

import pytest
import yaml

from seatrial.cli.compat.storage.checks.structure import review
from seatrial.cli.compat.storage.checks.system import faults
from tests.rigs.submissions import (
    CHECKPOINTS,
    DESCRIPTION,
    SUBMITTER,
    SYSTEM,
    TRAINING,
    checkpoint_call,
    edited,
    submission,
)

FIRST, THIRD, LAST = (f"{TRAINING}/run/20260724_{x}" for x in ("123243", "131425", "141658"))
CALL, DATAGEN = f"{CHECKPOINTS}/20260724_123243", f"{TRAINING}/datagen/20260724_003243"
SUMMARY, CONFIG, METADATA = "summary.json", "dlio_config/config.yaml", "*_metadata.json"
FAST = f"{SUBMITTER}/results/fast"


@pytest.fixture
def tree(tmp_path):
    return submission(tmp_path / "tree")


def violations(tree):
    found = review(tree, (), needs_outputs=True).findings
    return {(x.rule, str(x.path.relative_to(tree))) for x in found if x.is_violation}


def change(tree, folder, file, keys, value):
    with edited(tree / folder, file) as content:
        *parents, last = keys.split("/")
        for key in parents:
            content = content[key]
        content[last] = value


def test_published_closed_results_pass_and_what_is_not_checked_is_said(tree, as_typed):
    (tree / FAST / "kv_cache").mkdir()
    out = as_typed("validate tree --csv table.csv").out
    assert "2 results checked against the v3.0 rules: 0 violations, 1 warning." in out
    assert f"Warning [4.3.1] {CALL}: It wrote 1,047 GiB from hosts with 756 GiB" in out
    assert f"Not checked: {FAST}/kv_cache" in out
    assert re.search("Not checked: code images.*vectordb and kvcache", out)
    with open("table.csv") as file:
        rows = [(x["system"], x["model"], x["status"], x["rule"]) for x in csv.DictReader(file)]
    assert rows == [
        ("fast", "llama3-8b", "no violation", ""),
        ("fast", "llama3-8b", "warning", "4.3.1"),
        ("fast", "", "not checked", ""),
        ("fast", "unet3d", "no violation", ""),
    ]


@pytest.mark.parametrize(
    ("folder", "file", "keys", "value", "rule"),
    [
        (FIRST, SUMMARY, "metric/train_au_mean_percentage", 89.99, "3.3.2"),
        (THIRD, SUMMARY, "metric/train_au_mean_percentage", float("nan"), "2.1.19"),
        (THIRD, SUMMARY, "host_memory_GB", [1024] * 4, "3.1.2"),  # That takes 150,001 files.
        (THIRD, CONFIG, "workload/train/computation_time", 0.2, "3.6.3"),
        (THIRD, CONFIG, "workload/metric/au", 0.5, "3.6.3"),
        (THIRD, CONFIG, "workload/dataset/format", "tfrecord", "3.6.2"),
        (THIRD, CONFIG, "workload/model/name", "retinanet", "2.1.19"),
        (THIRD, METADATA, "override_parameters/reader.file_shuffle", "off", "3.6.3"),
        (THIRD, METADATA, "args/hosts", ["a:7", "b:3", "c:3", "d:3"], "3.3.6"),
        (THIRD, METADATA, "args/data_dir", "/r", "3.4.1"),
        (THIRD, METADATA, "exit_status", 1, "2.1.19"),
        (DATAGEN, METADATA, "status", "unfinished", "2.1.14"),
        (CALL, CONFIG, "workload/checkpoint/fsync", False, "4.3.2"),
        (CALL, CONFIG, "workload/model/num_layers", 2, "4.6.3"),
        (CALL, CONFIG, "workload/checkpoint/num_checkpoints_write", 3, "4.6.4"),
        (CALL, SUMMARY, "num_accelerators", 16, "4.6.1"),
        (CALL, SUMMARY, "num_hosts", 4, "4.6.2"),
        (CALL, SUMMARY, "metric", {}, "2.1.25"),
        (CALL, METADATA, "accelerator", "h100", "4.3.4"),
        (CALL, METADATA, "args/checkpoint_folder", None, "4.4.1"),
    ],
)
def test_a_fault_in_a_run_is_named_by_its_rule_and_path(tree, folder, file, keys, value, rule):
    change(tree, folder, file, keys, value)
    assert violations(tree) == {(rule, folder)}


@pytest.mark.parametrize(
    ("removed", "rule", "path"),
    [
        (f"{THIRD}/dlio.log", "2.1.19", THIRD),
        (f"{THIRD}/{SUMMARY}", "2.1.19", THIRD),
        (f"{THIRD}/dlio_config/hydra.yaml", "2.1.20", f"{THIRD}/dlio_config"),
        (LAST, "2.1.17", f"{TRAINING}/run"),
        (f"{TRAINING}/run/results.json", "2.1.16", f"{TRAINING}/run"),
        (DATAGEN, "2.1.13", f"{TRAINING}/datagen"),
        (f"{DATAGEN}/dlio.log", "2.1.14", DATAGEN),
        (CALL, "2.1.23", CHECKPOINTS),
        (f"{CALL}/0_output.json", "2.1.25", CALL),
        (CHECKPOINTS, "2.1.21", f"{FAST}/checkpointing"),
        (DESCRIPTION, "2.1.7", DESCRIPTION),
    ],
)
def test_what_is_missing_is_named(tree, removed, rule, path):
    shutil.rmtree(x) if (x := tree / removed).is_dir() else x.unlink()
    assert violations(tree) == {(rule, path)}


def test_a_folder_that_the_rules_have_no_place_for_is_named(tree):
    strays = {
        ("2.1.2", "whatif"),
        ("2.1.2", "notes"),
        ("2.1.5", f"{SUBMITTER}/code"),
        ("2.1.7", f"{SUBMITTER}/systems/old"),
        ("2.1.10", f"{FAST}/Training2"),
        ("2.1.11", f"{FAST}/training/resnet50"),
        ("2.1.12", f"{TRAINING}/logs"),
        ("2.1.17", f"{TRAINING}/run/best"),
        ("2.1.21", f"{FAST}/checkpointing/llama_8b"),
    }
    for _, path in strays:
        (tree / path).mkdir()
    assert violations(tree) == strays


def test_the_runs_of_a_result_are_held_against_each_other_and_their_dataset(tree):
    change(tree, LAST, METADATA, "invocation_start_time", "2026-07-24T15:00:00")
    change(tree, THIRD, SUMMARY, "num_files_train", 148001)
    change(tree, FIRST, "fs_separation.json", "same_filesystem", True)
    assert violations(tree) == {
        ("2.1.18", f"{TRAINING}/run"),
        ("2.1.9", f"{TRAINING}/run"),
        ("3.2.1", THIRD),
        ("3.4.2", f"{FIRST}/fs_separation.json"),
    }


@pytest.mark.parametrize(
    ("calls", "is_valid"),
    [
        ([(0, 10, 0), (517 + 30, 0, 10)], True),
        ([(0, 10, 0), (517 + 31, 0, 10)], False),
        ([(0, 0, 10), (520, 10, 0)], False),
        ([(0, 10, 10), (520, 10, 10)], False),
        ([(0, 10, 0)], False),
    ],
)
def test_a_second_call_must_only_read_and_start_within_30_s(tree, calls, is_valid):
    shutil.rmtree(tree / CALL)
    for call in calls:
        checkpoint_call(tree, *call)
    assert violations(tree) == (set() if is_valid else {("4.7.1", CHECKPOINTS)})


def test_open_allows_what_only_open_may_change(tree):
    change(tree, CALL, SUMMARY, "num_accelerators", 16)
    change(tree, THIRD, CONFIG, "workload/dataset/format", "tfrecord")
    (tree / "closed").rename(tree / "open")
    assert violations(tree) == set()


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("total_rack_units: 6", "total_rack_units: 12", "nodes and switches take 6"),
        ("deployment: onprem", "deployment: cloud", "clients[0].chassis.power: a cloud system"),
        ("availability: preview", "availability:", "availability: it is blank"),
        ("availability: preview", "availabilty: preview", "availabilty: extra inputs"),
        ("remap_time_in_seconds: 0", "remap_time_in_seconds: 5", "remap_time_in_seconds is 0 if"),
        ("traffic: [data]", "traffic: []", "networking[0]: a port that is up needs"),
        ("min_psus_active: 1", "min_psus_active: 3", "more than the 2 that are configured"),
        ("footprint: open_source", "footprint: n/a", "both n/a, or neither"),
        ("rack_units: 2", "", "rack_units: an onprem system needs it"),
    ],
)
def test_a_description_must_be_complete_and_consistent(old, new, fault):
    assert fault in "\n".join(faults(yaml.safe_load(SYSTEM.replace(old, new))))


def test_a_violation_or_an_empty_tree_fails_the_command(tree, as_typed):
    for run in tree.glob(f"{TRAINING}/run/2*"):
        (run / "0_output.json").unlink()
    out = as_typed("validate tree", 1).out
    assert f"Violation [2.1.19] {TRAINING}/run/*: It lacks *output.json." in out
    as_typed("validate tree --skip-output-file --submitters Acme")
    assert "has no Other. It has Acme" in as_typed("validate tree --submitters Other", 2).errors
    assert "Name the folder that holds closed/" in as_typed(f"validate tree/{SUBMITTER}", 1).errors
    (tree / "empty").mkdir()
    assert "holds no training or checkpointing" in as_typed("validate tree/empty", 1).errors
    assert "There is no folder" in as_typed("validate nowhere", 3).errors


def test_the_table_replaces_only_its_own_kind_and_keeps_names_inert(tree, as_typed, tmp_path):
    (table := tmp_path / "t.csv").write_text("my,figures\n")
    assert "is no table of" in as_typed("validate tree --csv t.csv", 2).errors
    assert table.read_text() == "my,figures\n"
    table.unlink()
    (tree / "=1+1\x1b[2J").mkdir()
    for _ in range(2):
        assert "\x1b" not in as_typed("validate tree --csv t.csv", 1).out
    assert "\n'=1+1\\x1b[2J," in table.read_text()


def test_no_value_in_a_runs_files_ends_the_review(tree):
    shutil.rmtree(tree / TRAINING / "datasize")
    for run in sorted(tree.glob(f"{TRAINING}/run/2*"))[1:]:
        shutil.rmtree(run)
    chance, odd = random.Random(1), [None, "", "x", -1, 0, 1e400, 10**30, [], [[]], {}, True]
    for _ in range(30):
        folder, file = chance.choice([FIRST, CALL]), chance.choice([SUMMARY, CONFIG, METADATA])
        (path,) = (tree / folder).glob(file)
        before = path.read_text()
        with edited(tree / folder, file) as content:
            while isinstance(inner := content[key := chance.choice(list(content))], dict):
                if not inner or chance.random() < 0.2:
                    break
                content = inner
            content[key] = chance.choice(odd)
        assert ("2.1.17", f"{TRAINING}/run") in violations(tree)
        path.write_text(before)

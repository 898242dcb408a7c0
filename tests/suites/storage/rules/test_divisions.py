import pytest

from seatrial.campaign.settings import parse_campaign
from seatrial.core.config.units import GIB
from seatrial.suites.storage.rules import divisions as rules
from seatrial.suites.storage.specs import CheckpointRun, TrainingRun
from tests.rigs.site import cases_of


def spec_of(key, entry, nodes):
    settings = {
        "scale": "full",
        "cluster": {"nodes": nodes},
        "storage": {key: [entry | {"runs": 1}]},
    }
    return cases_of(parse_campaign(settings))[-1].spec


def check(ruling, division, text):
    assert ruling.division == division
    worst = [reason.text for reason in ruling.reasons if reason.division == division]
    assert division == "CLOSED" or len(worst) == 1
    assert any(text in reason for reason in worst)


# mlpstorage's README has 42,000 files for four unet3d accelerators. 500 steps take 14,000.
@pytest.mark.parametrize(
    ("changes", "files", "memory_gib", "division", "text"),
    [
        ({}, 14_000, 64, "CLOSED", "No parameter is changed"),
        ({}, 13_999, 64, "INVALID", "500 steps of 4 accelerators take 14,000"),
        ({}, 14_000, 512, "INVALID", "512 GiB of memory is 18,750"),
        ({"params": {"reader.read_threads": 16}}, 42_000, 64, "CLOSED", "read_threads is 16"),
        ({"params": {"reader.odirect": True}}, 42_000, 64, "CLOSED", "only with unet3d"),
        ({"params": {"dataset.format": "tfrecord"}}, 42_000, 64, "OPEN", "dataset.format"),
        ({"params": {"reader.data_loader": "pytorch"}}, 42_000, 64, "OPEN", "data_loader"),
        ({"params": {"reader.batch_size": 4}}, 42_000, 64, "INVALID", "batch_size is 4"),
        ({"params": {"reader.prefetch_size": 3}}, 42_000, 64, "INVALID", "0, 1 or 2"),
        ({"params": {"train.seed": 3}}, 42_000, 64, "INVALID", "train.seed"),
        ({"accelerators": 3}, 42_000, 64, "INVALID", "2 on a and 1 on b"),
        ({"cache": "warm"}, 42_000, 64, "INVALID", "filled on purpose"),
        ({"model": "resnet50", "params": {"reader.odirect": True}}, 9999, 64, "INVALID", "odirect"),
    ],
)
def test_a_training_run_gets_its_division_and_reason(changes, files, memory_gib, division, text):
    entry = {"model": "unet3d", "accelerator": "h100", "accelerators": 4} | changes
    spec = spec_of("training", entry, "a b")
    run = spec.settings_as(TrainingRun)
    check(rules.training(run, spec.ranks_by_node(), memory_gib * GIB, files), division, text)


@pytest.mark.parametrize(
    ("entry", "division", "text"),
    [
        ({}, "CLOSED", "4 on n[01-16]"),
        ({"ranks": 8}, "CLOSED", "8 on 1"),
        ({"reads": 0}, "CLOSED", "in one call or in two"),
        ({"ranks": 72}, "OPEN", "CLOSED needs 64"),
        ({"ranks": 16}, "INVALID", "must be 8 on one host"),
        ({"ranks": 8, "nodes": 2}, "INVALID", "8 on 2"),
        ({"nodes": 17}, "INVALID", "4 ranks or more"),
        ({"writes": 9}, "INVALID", "It writes 9"),
        ({"params": {"checkpoint.fsync": False}}, "INVALID", "fsync is false"),
    ],
)
def test_a_checkpointing_run_gets_its_division_and_reason(entry, division, text):
    spec = spec_of("checkpointing", {"model": "llama3-70b"} | entry, "n[01-20]")
    check(
        rules.checkpointing(spec.settings_as(CheckpointRun), spec.ranks_by_node()), division, text
    )


def test_utilization_just_under_the_floor_does_not_read_as_meeting_it():
    assert rules.utilization(90, 90).division == "CLOSED"
    assert rules.utilization(89.97, 90) == rules.rule(
        False, "AU is 89.9%; the least allowed is 90%."
    )


def test_only_a_cache_that_was_seen_to_be_empty_counts_as_cleared():
    divisions = [rules.cleared(label).division for label in ("evicted", "resident", "unverified")]
    assert divisions == ["CLOSED", "INVALID", "INVALID"]

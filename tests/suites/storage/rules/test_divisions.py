import pytest

from seatrial.campaign.settings import parse_campaign
from seatrial.core.config.units import GIB
from seatrial.suites.storage.rules import divisions as rules
from seatrial.suites.storage.specs import CheckpointRun, TrainingRun
from tests.rigs.site import cases_of


def spec_of(key, entry, nodes, version=None):
    storage = {key: [entry | {"runs": 1}]} | ({"rules": version} if version else {})
    settings = {"scale": "full", "cluster": {"nodes": nodes}, "storage": storage}
    return cases_of(parse_campaign(settings))[-1].spec


def of_training(entry, nodes, memory_bytes, files, version=None):
    spec = spec_of("training", entry, nodes, version)
    return rules.training(spec.settings_as(TrainingRun), spec.ranks_by_node(), memory_bytes, files)


def of_checkpointing(entry, nodes, version=None):
    spec = spec_of("checkpointing", entry, nodes, version)
    return rules.checkpointing(spec.settings_as(CheckpointRun), spec.ranks_by_node())


def check(ruling, division, text):
    assert ruling.division == division
    worst = [reason.text for reason in ruling.reasons if reason.division == division]
    assert division == "CLOSED" or len(worst) == 1
    assert any(text in reason for reason in worst)


IN_ORDER = {"reader.file_shuffle": "off"}  # DLIO's default, which resnet50's file leaves as it is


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
        ({"params": {"reader.data_loader": "tensorflow"}}, 42_000, 64, "OPEN", "data_loader"),
        ({"params": {"reader.data_loader": "pytorch"}}, 42_000, 64, "CLOSED", "No parameter"),
        ({"params": {"reader.batch_size": 7}}, 42_000, 64, "CLOSED", "No parameter"),
        ({"params": {"workflow.checkpoint": False}}, 42_000, 64, "INVALID", "this run does not"),
        ({"params": {"train.computation_time": 0.2}}, 42_000, 64, "INVALID", "computation_time"),
        ({"params": {"reader.batch_size": 4}}, 42_000, 64, "INVALID", "batch_size is 4"),
        ({"params": {"train.seed": 3}}, 42_000, 64, "INVALID", "train.seed"),
        ({"accelerators": 3}, 42_000, 64, "INVALID", "2 on a and 1 on b"),
        ({"params": IN_ORDER}, 42_000, 64, "INVALID", "file_shuffle is off"),
        ({"model": "resnet50", "params": IN_ORDER}, 9999, 64, "CLOSED", "MLPerf's own workload"),
        ({"cache": "warm"}, 42_000, 64, "INVALID", "filled on purpose"),
        ({"model": "resnet50", "params": {"reader.odirect": True}}, 9999, 64, "INVALID", "odirect"),
    ],
)
def test_a_training_run_gets_its_division_and_reason(changes, files, memory_gib, division, text):
    entry = {"model": "unet3d", "accelerator": "h100", "accelerators": 4} | changes
    check(of_training(entry, "a b", memory_gib * GIB, files), division, text)


@pytest.mark.parametrize(("size", "notes"), [(0, 0), (2, 0), (3, 1), (36, 1)])
def test_a_prefetch_size_beyond_the_listed_ones_is_closed_with_a_note(size, notes):
    entry = {"model": "cosmoflow", "accelerator": "h100", "params": {"reader.prefetch_size": size}}
    ruling = of_training(entry, "a", GIB, 10**6)
    assert ruling.division == "CLOSED"
    assert [x.label for x in ruling.reasons if x.is_shown] == ["Note"] * notes


STEP, REPLICAS = {"train.computation_time": 0.2}, "model.parallelism.data"


@pytest.mark.parametrize(
    ("model", "accelerator", "params", "named", "version", "division", "text"),
    [
        ("unet3d", "b200", {}, None, "v3.0", "CLOSED", "is a workload of v3.0"),
        ("retinanet", "mi355", {}, "v3.0", "v3.0", "CLOSED", "is a workload of v3.0"),
        ("retinanet", "b200", {"reader.odirect": True}, None, "v3.0", "CLOSED", "odirect is true"),
        ("unet3d", "h100", {}, "v3.0", "v3.0", "WHATIF", "counts under the v2.0"),
        ("resnet50", "a100", {}, "v3.0", "v3.0", "WHATIF", "counts under the v2.0"),
        ("retinanet", "b200", {}, "v2.0", "v2.0", "WHATIF", "counts under the v3.0"),
        ("unet3d", "b200", {}, "v2.0", "v2.0", "WHATIF", "counts under the v3.0"),
        ("unet3d", "h200", {}, None, "v2.0", "WHATIF", "outside MLPerf's rules"),
        ("unet3d", "gb200", {}, None, "v3.0", "WHATIF", "that of b200"),
        ("unet3d", "h200", {"reader.batch_size": 1}, None, "v2.0", "INVALID", "batch_size is 1"),
        ("unet3d", "h200", STEP | {"reader.batch_size": 1}, None, "v2.0", "WHATIF", "site's own"),
        ("retinanet", "ours", STEP | {"reader.batch_size": 9}, None, "v3.0", "WHATIF", "0.2 s"),
        ("unet3d", "ours", STEP | {"train.epochs": 6}, None, "v2.0", "INVALID", "epochs is 6"),
    ],
)
def test_each_version_counts_its_own_workloads(
    model, accelerator, params, named, version, division, text
):
    entry = {"model": model, "accelerator": accelerator, "params": params}
    ruling = of_training(entry, "a", GIB, 10**6, named)
    assert ruling.version == version
    check(ruling, division, text)


def test_being_outside_the_rules_does_not_hide_a_dataset_that_fits_in_memory():
    entry = {"model": "unet3d", "accelerator": "h200"}
    whole, small = (of_training(entry, "a", 512 * GIB, files) for files in (18_750, 18_749))
    assert whole.heading.startswith("Outside the v2.0 rules")
    assert (whole.allows("OPEN"), whole.allows("WHATIF")) == (False, True)
    assert [x.label for x in small.reasons if x.is_shown] == ["INVALID", "Outside the rules"]


def test_only_a_ruling_under_v3_gives_the_numbers_of_its_rules():
    for accelerator, number in ("b200", "3.1.2"), ("h100", ""):
        entry = {"model": "unet3d", "accelerator": accelerator}
        assert of_training(entry, "a", GIB, 3499).reasons[0].number == number


@pytest.mark.parametrize(
    ("entry", "division", "text"),
    [
        ({}, "CLOSED", "4 on n[01-16]"),
        ({"ranks": 8}, "CLOSED", "8 on 1"),
        ({"reads": 0}, "CLOSED", "in one call or in two"),
        ({"ranks": 72}, "OPEN", "CLOSED needs 64"),
        ({"params": {REPLICAS: 9}}, "OPEN", "It has 72 ranks"),
        ({"params": {REPLICAS: 9}, "ranks": 64, "nodes": 16}, "INVALID", "data is 9"),
        ({"params": {REPLICAS: 1}, "nodes": 1}, "INVALID", "data is 1"),
        ({"accelerator": "h200"}, "CLOSED", "matters only under v3.0"),
        ({"ranks": 16}, "INVALID", "must be 8 on one host"),
        ({"ranks": 8, "nodes": 2}, "INVALID", "8 on 2"),
        ({"nodes": 17}, "INVALID", "4 ranks or more"),
        ({"writes": 9}, "INVALID", "It writes 9"),
        ({"params": {"checkpoint.fsync": False}}, "INVALID", "fsync is false"),
    ],
)
def test_a_checkpointing_run_gets_its_division_and_reason(entry, division, text):
    check(of_checkpointing({"model": "llama3-70b"} | entry, "n[01-20]"), division, text)


@pytest.mark.parametrize(
    ("entry", "division", "text"),
    [
        ({}, "CLOSED", "b200 is assumed"),
        ({"accelerator": "mi355"}, "CLOSED", "64 × mi355 have 18,432 GB"),
        ({"accelerator": "h100"}, "WHATIF", "h100 is no accelerator of v3.0"),
        ({"accelerator": "h200"}, "WHATIF", "h200 is no accelerator of v3.0"),
        ({"model": "llama3-8b", "nodes": 1}, "CLOSED", "It has 8 ranks"),
        ({"ranks": 8}, "INVALID", "only subset in v3.0 is llama3-8b"),
        ({"ranks": 72}, "OPEN", "CLOSED needs 64"),
        ({"writes": 3}, "OPEN", "only OPEN may have other counts"),
        ({"params": {"checkpoint.fsync": False}}, "INVALID", "fsync is false"),
    ],
)
def test_v3_has_its_own_rules_for_checkpoints(entry, division, text):
    check(of_checkpointing({"model": "llama3-70b"} | entry, "n[01-20]", "v3.0"), division, text)


def test_the_accelerators_must_hold_the_checkpoint():
    """70B has 912 GB in the rules' table, and a b200 180."""
    worst = [[*rules.accelerator_memory("llama3-70b", "b200", n)][-1].division for n in (5, 6)]
    assert worst == ["INVALID", "CLOSED"]


def test_ranks_beyond_the_models_must_be_whole_replicas():
    geometry, _ = rules.checkpoint_ranks("v3.0", "llama3-405b", {"a": 520})
    assert (geometry.division, geometry.number) == ("INVALID", "4.6.4")


def test_utilization_just_under_the_floor_does_not_read_as_meeting_it():
    assert rules.utilization(90, 90).division == "CLOSED"
    missed = rules.utilization(89.97, 90)
    assert (missed.division, missed.text) == ("INVALID", "AU is 89.9%; the least allowed is 90%.")


def test_only_a_cache_that_was_seen_to_be_empty_counts_as_cleared():
    divisions = [rules.cleared(label).division for label in ("evicted", "resident", "unverified")]
    assert divisions == ["CLOSED", "INVALID", "INVALID"]


@pytest.mark.parametrize(("memory_gib", "division"), [(348, "CLOSED"), (350, "INVALID")])
def test_caches_need_no_clearing_after_three_times_the_memory(memory_gib, division):
    """Ten checkpoints of llama3-8b are 1,047 GiB, which is three times 349."""
    spec = spec_of("checkpointing", {"model": "llama3-8b"}, "a")
    run, memory = spec.settings_as(CheckpointRun), {"a": memory_gib * GIB}
    outgrown = rules.outgrows_memory(run, spec.ranks_by_node(), memory)
    assert rules.cleared("unverified", outgrown=outgrown).division == division

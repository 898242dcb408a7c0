"""`compare`, a criterion and `trend`, over campaigns that differ in their settings."""

import json

import pytest

from seatrial.analysis.trend.snapshot import Parts, snapshot_of
from seatrial.cli.main import main
from tests.rigs.fleets import add_case, edited, fleet, names, verdict_of
from tests.rigs.showcase.sweeps import LUSTRE, MOUNTS, NFS, write_storage

THREADS = "reader.read_threads"
UNET = {"model": "unet3d", "accelerator": "h100", "accelerators": 2, "runs": 1}
LLAMA = {"model": "llama3-8b", "runs": 1}


def training(*entries, **more):
    return {"data_dir": LUSTRE, "training": [UNET | x for x in entries or [{}]]} | more


def with_threads(*counts):
    return training(*({"params": {THREADS: count}} for count in counts))


def slow(*_):
    return 0.04  # 3 GB/s, where two h100s ask for 6.4


@pytest.fixture
def compare(tmp_path, capsys):
    def run(old, new, speed=lambda *_: 1, **more):
        """The exit code, the terminal's text and the JSON."""
        folders = [
            str(write_storage(tmp_path / "results/old", old)),
            str(write_storage(tmp_path / "results/new", new, speed, **more)),
        ]
        code, said = main(["compare", *folders]), "".join(capsys.readouterr())
        assert main(["compare", *folders, "--json"]) == code
        return code, said, json.loads(capsys.readouterr().out or "{}")

    return run


@pytest.mark.parametrize(
    ("new", "key", "values", "words"),
    [
        (with_threads(8), THREADS, [4, 8], "was 4, and is 8"),
        (training(data_dir=NFS), "data_dir", [LUSTRE, NFS], f"was {LUSTRE}, and is {NFS}"),
        (
            training({"params": {"reader.odirect": True}}),
            "reader.odirect",
            [False, True],
            "was false, and is true",
        ),
        (
            training({"params": {"reader.transfer_size": "1 MiB"}}),
            "reader.transfer_size",
            [None, 2**20],
            "was left out, and is 1 MiB",
        ),
        (
            training({"accelerator": "b200"}),
            "accelerator",
            ["h100", "b200"],
            "was h100, and is b200",
        ),
        (training({"accelerators": 3}), "accelerators", [2, 3], "was 2, and is 3"),
        (training(cache="warm"), "cache", ["evict", "warm"], "was evict, and is warm"),
    ],
)
def test_the_one_setting_that_differs_is_named_with_both_values(compare, new, key, values, words):
    code, said, found = compare(training(), new, slow)
    assert code == 1
    assert f"{key} {words}" in said.splitlines()[0]
    assert f"{key} {words}" in said.splitlines()[-1]
    assert [[x["key"], x["old"], x["new"]] for x in found["settings"]] == [[key, *values]]
    assert all(x["settings"][0]["key"] == key for x in found["changes"])
    assert "au" in {x["metric"] for x in found["changes"] if x["direction"] == "worse"}


def test_a_checkpoint_setting_is_paired(compare):
    old = {"data_dir": LUSTRE, "checkpointing": LLAMA}
    new = old | {"checkpointing": LLAMA | {"params": {"checkpoint.fsync": False}}}
    code, said, found = compare(old, new, lambda *_: 2)
    assert (code, "checkpoint.fsync was true, and is false" in said) == (0, True)
    rates = [x["change"] for x in found["changes"] if x["metric"].endswith("rate")]
    assert rates == pytest.approx([1, 1])


def test_another_mount_option_at_the_same_folder_is_the_setting_that_differs(compare):
    ((*mount, _, nodes),) = MOUNTS[LUSTRE]
    remounted = {LUSTRE: [(*mount, "rw,localflock", nodes)]}
    _, said, found = compare(training(), training(), mounts=remounted)
    (setting,) = found["settings"]
    assert "were flock, and are localflock" in said
    assert setting["key"] == "file system"
    assert [setting[x].rpartition(" ")[2] for x in ("old", "new")] == ["flock,rw", "localflock,rw"]


def test_exact_pairs_come_first(compare):
    (pair,) = compare(with_threads(2, 4), with_threads(8, 4))[2]["pairs"]
    assert [(x["old"], x["new"]) for x in pair["settings"]] == [(2, 8)]


@pytest.mark.parametrize(("share", "worse", "lost"), [(0.04, True, 0), (None, False, 1)])
def test_cases_with_equal_settings_alone_decide_the_exit_code(compare, share, worse, lost):
    """The first release left the others out, and exited with 0."""

    def speed(_, workload):
        return share if workload[THREADS] == 8 else 1

    code, said, found = compare(with_threads(2, 4), with_threads(8, 4), speed)
    assert (code, found["compared"], found["changes"], found["lost"]) == (0, 4, [], [])
    aside = found["with_other_settings"]
    assert (aside["worse"] > 0, len(aside["lost"])) == (worse, lost)
    assert ("\nworse " in said, said.count("Lost: ")) == (worse, lost)
    assert f"Where a setting differs, {aside['worse']} of" in said.splitlines()[-1]


def test_a_namesake_in_another_folder_decides_it_beside_equal_cases(compare):
    checkpoints = {"checkpoint_dir": LUSTRE, "checkpointing": LLAMA}
    old, new = training(**checkpoints), training(data_dir=NFS, **checkpoints)
    code, _, found = compare(old, new, lambda folder, _: 0.04 if folder == NFS else 1)
    assert (code, found["with_other_settings"]) == (1, None)


def test_namesakes_are_compared_as_in_the_first_release_though_two_settings_differ(compare):
    code, _, found = compare(training(), training(data_dir=NFS, cache="warm"), slow)
    assert (code, {x["key"] for x in found["settings"]}) == (1, {"cache", "data_dir"})


def test_sets_are_paired_with_their_runs_however_many_those_are(compare):
    new = training({"runs": 2, "params": {THREADS: 8}})
    code, _, found = compare(training({"runs": 3}), new)
    # Two runs and the warm-up have four results each, and the set has three.
    assert (code, found["compared"], found["other_settings"]) == (0, 15, [])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (with_threads(4), with_threads(2, 8), "it is one setting away from each of"),
        (
            with_threads(2, 8),
            with_threads(4),
            "is one setting away from it (reader.read_threads was 2",
        ),
        (with_threads(4), with_threads(8) | {"data_dir": NFS}, "differs in 2 settings: data_dir"),
        (training(), training({"model": "resnet50"}), "no measurement in common"),
    ],
)
def test_no_pair_is_guessed(compare, old, new, cause):
    code, said, _ = compare(old, new, slow)
    assert (code, cause in said) == (3, True), said


def test_sweeps_of_the_size_that_overlap_are_compared_only_where_they_do(compare):
    code, said, found = compare(*(training({"accelerators": x}) for x in ([1, 4], [1, 2])))
    assert (code, found["compared"], found["pairs"]) == (0, 4, [])
    assert "other settings: storage/unet3d-h100-x4" in said


def test_a_failure_under_the_new_setting_is_a_loss(compare):
    code, said, found = compare(training(), with_threads(8), lambda *_: None)
    assert (code, len(found["lost"]), f"{THREADS} was 4, and is 8" in said) == (1, 1, True)


def test_an_entry_that_only_got_a_name_is_the_same_case(compare):
    code, _, found = compare(training(), training({"name": "baseline"}))
    assert (code, found["compared"], found["settings"]) == (0, 4, [])


def with_spec(folder, case, **changes):
    with edited(folder, case) as result:
        result["spec"] |= changes
    plan = json.loads((folder / "plan.json").read_text())
    for own in plan["cases"]:
        if f"{own['spec']['suite']}/{own['spec']['case']}" == case:
            own["spec"] |= changes
    (folder / "plan.json").write_text(json.dumps(plan))


def test_another_method_is_not_paired(tmp_path, capsys):
    old, new = (write_storage(tmp_path / x, training()) for x in "ab")
    with_spec(new, "storage/unet3d-h100-x2", method=99)
    assert main(["compare", str(old), str(new)]) == 3
    assert "method was" in capsys.readouterr().err


def test_a_sweep_of_another_suite_is_paired_size_by_size(tmp_path, capsys):
    for engine, case, factor in (("native", "x-2x1", 1), ("python", "x-2x1-python", 0.5)):
        rates = [
            {
                "metric": "bandwidth",
                "value": size * factor,
                "conditions": {"engine": engine, "size_bytes": size},
            }
            for size in (1, 2, 4)
        ]
        add_case(fleet(tmp_path / engine, nodes=2), f"mpi/{case}", names(2), rates, benchmark="x")
        with_spec(tmp_path / engine, f"mpi/{case}", settings={"engine": engine})
    assert main(["compare", str(tmp_path / "native"), str(tmp_path / "python"), "--json"]) == 0
    changes = json.loads(capsys.readouterr().out)["with_other_settings"]["changes"]
    assert [(x["change"], x["note"]) for x in changes] == [
        (-0.5, "engine was native, and is python")
    ] * 3


def judged(tmp_path, old, new):
    write_storage(tmp_path / "results/old", old)
    criteria = [{"against": "results/old", "within": "5%"}]
    return verdict_of(write_storage(tmp_path / "results/new", new, criteria=criteria)).judgements[0]


@pytest.mark.parametrize("name", [{}, {"name": "nightly"}])
@pytest.mark.parametrize(
    "change", [{"params": {THREADS: 8}}, {"cache": "warm"}, {"nodes": 1}, {"accelerator": "b200"}]
)
def test_a_criterion_is_not_judged_by_other_work(tmp_path, name, change):
    assert judged(tmp_path, training(name), training(name | change)).status == "not judged"


def test_a_criterion_follows_the_work_to_another_folder_and_says_so(tmp_path):
    judgement = judged(tmp_path, training({"runs": 3}), training({"runs": 2}, data_dir=NFS))
    assert judgement.status == "met"
    assert f"although data_dir was {LUSTRE}, and is {NFS}" in judgement.warnings[0]


def test_a_criterion_holds_each_file_system_to_itself(tmp_path):
    def speed(folder, _):
        return 0.04 if folder == NFS else 1

    write_storage(tmp_path / "results/old", training(data_dir=[LUSTRE, NFS]), speed)
    criteria = [{"against": "results/old", "within": "5%"}]
    new = write_storage(tmp_path / "results/new", training(data_dir=NFS), speed, criteria=criteria)
    (judgement,) = verdict_of(new).judgements
    assert (judgement.status, judgement.warnings) == ("met", [])


def test_a_trend_keeps_a_set_apart_from_its_namesake_with_other_settings(tmp_path):
    first, same, warm = (
        snapshot_of(verdict_of(write_storage(tmp_path / name, section)), Parts()).readings.keys()
        for name, section in (
            ("a", training({"runs": 2})),
            ("b", training({"runs": 3})),
            ("c", training({"runs": 2}, cache="warm")),
        )
    )
    assert (first == same, first & warm) == (True, set())

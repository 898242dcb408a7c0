import csv
import json
import re
import shutil
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.cli.main import main
from seatrial.core.errors import SeatrialError
from seatrial.suites.time_to_train import scoring
from seatrial.suites.time_to_train.events import MARK
from seatrial.suites.time_to_train.mllog import Run
from tests.rigs import needs
from tests.rigs.mllog import event, log_of


@pytest.fixture
def score(capsys):
    def run(*words, fails=False):
        assert main(["score", *map(str, words)]) == fails
        return "".join(capsys.readouterr())

    return run


def write(folder, logs):
    folder.mkdir(parents=True, exist_ok=True)
    for number, text in enumerate(logs):
        (folder / f"result_{number}.txt").write_text(text)
    return folder


def seconds(output):
    return [
        float(x) for x in re.findall(r"^(?:Score as logged|With.*): +([\d.]+) s$", output, re.M)
    ]


def five(**last):
    return [log_of(t, seed=t) for t in (100, 110, 120, 160)] + [log_of(90, seed=9, **last)]


@pytest.mark.full
def test_published_sets_have_their_published_scores(score, tmp_path):
    root = needs.public_data("hpc")
    sets, runs = (
        list(csv.DictReader((root / name).read_text().splitlines()))
        for name in ("expected.csv", "expected_runs.csv")
    )
    assert len(sets) == 3
    for number, row in enumerate(sets):
        output = score(shutil.copytree(root / row["set"], tmp_path / str(number)))
        expected = [float(row[x]) for x in ("score_s", "without_staging_s", "with_staging_s")]
        assert seconds(output) == pytest.approx(expected, abs=0.001)
        assert f"{row['runs']} {'models' if row['mode'] == 'throughput' else 'runs'}" in output
        assert f"on {row['instance_scale']} unit" in output
        for run in (run for run in runs if run["set"] == row["set"]):
            times = (
                f"{float(run[x]):.3f}" for x in ("run_s", "without_staging_s", "with_staging_s")
            )
            assert re.search(" +".join([run["file"], *times]), output)
    assert len(seconds(score(root))) == 9


@given(st.lists(st.integers(1, 10**5), min_size=3, max_size=12), st.booleans())
def test_the_fastest_and_the_slowest_are_dropped_and_a_failure_is_the_slowest(times, fails):
    logs = [log_of(t, seed=n, quality=0.5 if fails and not n else 0.9) for n, t in enumerate(times)]
    kept = sorted(times[1:])[1:] if fails else sorted(times)[1:-1]
    found = scoring.time_to_solution([Run.of("log", x.splitlines()) for x in logs], 3)
    assert found.without_staging_s == pytest.approx(fmean(kept))
    assert found.with_staging_s == pytest.approx(fmean(kept) + 7)


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ({}, 110),
        ({"quality": "0.83"}, 110),
        ({"quality": 0.81}, 130),
        ({"quality": float("nan")}, 130),
        ({"quality_late_s": 5}, 130),
        ({"status": "success"}, 110),
        ({"status": "aborted"}, 130),
        ({"status": "FAILED"}, 130),
        ({"status": "preempted"}, 130),
    ],
)
def test_only_a_quality_that_is_reached_on_the_clock_converges(score, tmp_path, last, expected):
    assert seconds(score(write(tmp_path, five(**last)))) == [expected, expected, expected + 7]


def test_logs_read_alike_however_they_were_saved(score, tmp_path):
    logs = [
        "\ufeffstarting\n" + x.replace(":::", "  0: :::").replace("\n", "\r\n\r\n") for x in five()
    ]
    (write(tmp_path, logs) / "result_4.txt").rename(tmp_path / "RESULT_4.TXT")
    write(tmp_path / "pruned_results", ["", ""])
    assert seconds(score(tmp_path)) == [110, 110, 117]
    (tmp_path / "scaling.json").write_text(json.dumps({"scaling_factor": 1.5}))
    assert seconds(score(tmp_path)) == [165, 165, 175.5]


def test_without_staging_events_there_is_one_time(score, tmp_path):
    output = score(write(tmp_path, [re.sub(".*staging.*", "", x) for x in five()]))
    assert (seconds(output), "No staging is logged" in output) == ([110], True)


def test_throughput_spans_the_models_that_converged(score, tmp_path):
    logs = [log_of(100, seed=n, start_s=10 * n, quality=0.9 if n < 6 else 0.1) for n in range(7)]
    output = score(write(tmp_path / "weak/deepcam", logs))
    assert (seconds(output), "all of 6 models on 8 unit" in output) == ([150, 150, 157], True)
    assert "olympic" in score(tmp_path, "--mode", "tts")
    write(tmp_path / "weak/deepcam", [log_of(99, seed=1)])
    assert "result_0.txt, result_1.txt repeat theirs" in score(tmp_path)


def test_throughput_leaves_out_instances_that_were_aborted_or_cut_short(score, tmp_path):
    logs = [log_of(100, seed=n) for n in range(5)]
    failed = [log_of(300, seed=8, status="aborted"), log_of(300, seed=9)[:-30]]
    output = score(write(tmp_path / "weak/deepcam", logs + failed))
    assert (seconds(output), "all of 5 models" in output) == ([100, 100, 107], True)
    assert "result_5.txt was aborted, and is left out" in output
    write(tmp_path / "weak/deepcam", [failed[0]])
    assert "Too few runs: 4 of" in score(tmp_path, fails=True)


def test_instances_without_seeds_are_scored_with_a_note(score, tmp_path):
    logs = [log_of(60, seed=None, start_s=n, quality=0.9) for n in range(10)]
    logs.append(log_of(60, seed=None, start_s=0, quality=0.91))  # at the very times of another
    output = score(write(tmp_path / "weak/deepcam", logs))
    assert (seconds(output)[0], "none is logged in result_0.txt" in output) == (69, True)


def after_start(*lines):
    """The fifth run, with these lines after its run_start."""
    *head, quality, stop = log_of(90, seed=9, start_s=0).splitlines(keepends=True)
    return "".join([*head, *lines, quality, stop])


@pytest.mark.parametrize(
    ("last", "expected", "note"),
    [
        (re.sub(".*run_stop.*", "", log_of(9)), 130, "result_4.txt has no run_stop"),
        (log_of(9)[:-30], 130, "has a broken event in line 9"),
        (log_of(9) + log_of(8, start_s=2e9), 130, "a log holds one run"),
        ("", 130, "has no :::MLLOG line"),
        (re.sub(".*staging_stop.*", "", log_of(90)), 110, "staging events that make no interval"),
        (log_of(90, status="done"), 110, "unknown status 'done'"),
        (after_start(event(0.002, "run_start")), 110, "repeats run_start"),
        (after_start("+ grep :::MLLOG\n", event(1, "a")[:20], event(2, "b")), 110, ""),
        (after_start(event(5.001, "epoch_start"), event(5, "eval_start")), 110, ""),
        # Another rank's line, 15 s late, as in published logs
        (after_start(event(1, "opt_name"), event(16, "dropout"), event(1, "opt_name")), 110, ""),
    ],
    ids=lambda value: value if isinstance(value, str) and MARK not in value else "",
)
def test_an_odd_log_is_scored_with_a_note(score, tmp_path, last, expected, note):
    output = score(write(tmp_path, [*five()[:4], last]))
    assert (seconds(output)[0], note in output) == (expected, True)


@pytest.mark.parametrize("name", ["result_summary.txt", "result_1.log"])
def test_a_stray_file_does_not_count_as_a_run(score, tmp_path, name):
    (write(tmp_path, five()[:4]) / name).write_text("All went well.")
    assert "Too few runs: 4 runs" in score(tmp_path, fails=True)
    output = score(write(tmp_path, five()))
    assert (seconds(output)[0], f"{name} has no" in output) == (110, True)


@given(st.integers(2, 40), st.integers(1, 3))
def test_a_clock_that_is_set_back_is_refused_wherever_that_happens(step_s, epoch):
    times_s = [50 + n - (step_s + 1) * (n >= epoch) for n in range(4)]
    log = after_start(*(event(x, "epoch_start", epoch_num=n) for n, x in enumerate(times_s)))
    with pytest.raises(SeatrialError, match=f"steps back by {step_s}.000 s"):
        Run.of("log", log.splitlines())


@pytest.mark.parametrize(
    ("logs", "cause"),
    [
        ([], "holds no log"),
        (five()[:4], "Too few runs: 4 runs, and a score needs 5"),
        ([*five()[:3], "", log_of(9, status="aborted")], "2 of 5 runs did not reach"),
        ([*five()[:4], "\0".join(log_of(9))], "is UTF-16 text"),
        ([*five()[:4], event(1, "a", "x" * 2**20)], "longer than 1 MiB"),
        ([*five()[:4], ":::MLLOG " + "[" * 10**5], "has a broken event in line 1"),
        ([*five()[:4], log_of(-9)], "clock that steps back by 9.000 s"),
        ([*five()[:4], event(5, "init_start") + event(1, "init_stop") + log_of(9)], "steps back"),
        ([*five()[:4], five()[0]], "Two logs are of the same run"),
        ([*five()[:4], log_of(9).replace("deepcam", "oc20")], "different benchmarks"),
        ([*five()[:4], log_of(9).replace("deepcam", "bert")], "is a log of 'bert'"),
        ([*five()[:4], log_of(9, nodes=3)], "different sizes"),
        ([*five(quality=0.2), log_of(9, quality=0.3)], "2 of 6 runs did not reach"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_scored_is_named(score, tmp_path, logs, cause):
    output = score(write(tmp_path, logs), fails=True)
    assert (cause in output, seconds(output)) == (True, [])

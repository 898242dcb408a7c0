"""`seatrial trend`, on made-up weekly campaigns with planted changes."""

import gc
import json
import shutil

import pytest

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.trend.campaigns import campaign_folders, load_campaigns
from seatrial.cli.main import main
from tests.rigs.fleets import add_case, edited, names
from tests.rigs.weeks import LATENCY, RATE, record_repair, write_week

NODES = [f"n{number}" for number in range(1, 7)]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def weeks(tmp_path):
    """The folders' names are in another order than their times."""

    def write(count, speed=lambda week, node, part: 1, nodes=lambda week: NODES, more=None):
        return [
            write_week(
                *(tmp_path / "results" / f"run{99 - week}", week, nodes(week)),
                speed=lambda node, part, week=week: speed(week, node, part),
                **(more(week) if more else {}),
            )
            for week in range(count)
        ]

    return write


@pytest.fixture
def trend(capsys, monkeypatch):
    """The exit code and the JSON. Drawing is slow, and other tests look at the plots."""
    monkeypatch.setattr("seatrial.report.trend.plots.picture", lambda *_: "")

    def run(*words):
        code = main(["trend", "--json", *map(str, words or ["results"])])
        return code, json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return run


def test_a_slow_decline_and_a_step_are_named_and_a_bad_week_is_not(weeks, trend, capsys):
    def speed(week, node, part):
        planted = {
            ("n1", "gpu1"): 0.99**week,
            ("n2", "gpu0"): 0.85 if week >= 6 else 1,
            ("n3", "gpu0"): 0.5 if week == 4 else 1,
            ("n4", "gpu0"): 0.5 if week == 9 else 1,
            ("n5", "gpu0"): 1.3 if week == 0 else 1,
        }
        return planted.get((node, part), 1)

    folders = weeks(10, speed)
    code, found = trend()
    assert (code, found["outcome"], found["drifting"]) == (1, "declined", ["n1", "n2"])
    assert [x["name"] for x in found["campaigns"]] == [folder.name for folder in folders]
    step, slope = found["drifts"]
    assert (step["node"], step["parts"], step["metrics"]) == ("n2", ["gpu0"], 2)
    assert (step["shape"], step["since"]) == ("step", "2026-02-15T02:00:00Z")
    usual, factor = (RATE, 0.85) if step["metric"] == "rate" else (LATENCY, 1 / 0.85)
    assert [step["before"], step["now"]] == pytest.approx([usual, usual * factor], rel=0.02)
    assert (slope["node"], slope["part"], slope["shape"]) == ("n1", "gpu1", "gradual")
    assert abs(slope["change"]) == pytest.approx(0.09, abs=0.015)
    assert not found["shifts"]

    assert trend("results", "--least-effect", "12%")[1]["drifting"] == ["n2"]
    assert main(["trend", "results"]) == 1
    text = capsys.readouterr().out
    assert text.startswith("2 nodes drift in 10 campaigns from 2026-01-04 to 2026-03-08.")
    (line,) = (line for line in text.splitlines() if line.startswith("n2 "))
    assert all(x in line for x in ("gpu0", "copy", "% worse", "since 2026-02-15 (run93)"))


def test_a_shift_of_the_fleet_or_the_file_system_names_no_node(weeks, trend):
    weeks(10, lambda week, node, part: 1 if week < 6 else 0.8 if node else 1.3)
    code, found = trend()
    assert (code, found["drifts"]) == (1, [])
    shifts = [
        (x["family"], x["node"], x["direction"], x["since_campaign"]) for x in found["shifts"]
    ]
    assert shifts == [
        ("node/copy-*", None, "worse", "run93"),
        ("commands/scratch", None, "better", "run93"),
    ]
    assert found["shifts"][1]["change"] == pytest.approx(0.3, abs=0.02)


def test_nodes_that_miss_a_gain_of_the_others_have_not_drifted(weeks, trend):
    weeks(9, lambda week, node, part: 1.2 if week >= 5 and node > "n1" else 1)
    code, found = trend()
    assert (code, found["drifts"], found["shifts"][0]["direction"]) == (0, [], "better")


def test_a_repair_ends_a_drift_unless_the_node_still_trails(weeks, trend):
    def speed(week, node, part):
        planted = {
            "n1": 1.1 if week < 6 else 1,  # Its old GPUs were the fleet's fastest.
            "n2": 0.8 if 3 <= week < 6 else 1,
            "n3": 0.8 if week >= 3 else 1,
        }
        return planted.get(node, 1)

    folders = weeks(11, speed)
    assert trend()[1]["drifting"] == ["n1", "n3"]
    for node in ("n1", "n2", "n3"):
        record_repair(folders[6], 6, node)
    found = trend()[1]
    assert found["drifting"] == ["n3"]
    assert found["notes"] == ["These nodes were repaired and retested: n[1-3]."]


def test_nodes_come_and_go_without_moving_the_fleet(weeks, trend):
    """Slower nodes join and outnumber the others. One node drifts and is then taken out."""

    def speed(week, node, part):
        return 0.85 if node.startswith("slow") or (node == "n1" and week >= 3) else 1

    def nodes(week):
        return NODES[week >= 8 : 4] + [f"slow{x}" for x in range(5) if week >= 5]

    folders = weeks(10, speed, nodes)
    code, found = trend()
    assert (code, found["drifts"], found["shifts"]) == (0, [], [])
    assert [(x["node"], x["ended_by"]) for x in found["ended"]] == [
        ("n1", "the benchmark's latest campaign does not have the node")
    ]
    for folder in folders[8:]:  # Campaigns of other benchmarks say nothing about n1.
        shutil.rmtree(folder / "node")
    assert trend()[1]["drifting"] == ["n1"]


@pytest.mark.parametrize(
    ("change", "is_new"),
    [
        ({"method": 2}, True),
        ({"settings": {"size": 2, "library": "1.0", "folder": "/a"}}, True),
        ({"settings": {"size": 1, "library": "2.0", "folder": "/b"}}, False),
    ],
)
def test_other_settings_start_a_new_history_but_a_new_library_does_not(
    weeks, trend, change, is_new
):
    usual = {"settings": {"size": 1, "library": "1.0", "folder": "/a"}}
    weeks(
        *(9, lambda week, node, part: 0.7 if week >= 5 else 1, lambda week: NODES[:3]),
        more=lambda week: usual | change if week >= 5 else usual,
    )
    code, found = trend()
    assert (code, bool(found["shifts"])) == (0 if is_new else 1, not is_new)
    assert any("run94 has new settings" in note for note in found["notes"]) == is_new


def test_campaigns_that_cannot_count_are_left_out_and_named(weeks, trend, tmp_path):
    """The last week is a bad one for n1. Its copies must not make that last."""
    folders = weeks(6, lambda week, node, part: 0.6 if (week, node) == (5, "n1") else 1)
    results, slow = tmp_path / "results", {"speed": lambda node, part: 0.1}
    shutil.copytree(folders[5], results / "run94-copy")
    for number in range(3):
        changed = shutil.copytree(folders[5], results / f"touched{number}") / "node/copy-n2"
        with (changed / "result.json").open("a") as file:
            file.write(" " * (number + 1))
    write_week(results / "smoke", 6, NODES, scale="smoke", **slow)
    write_week(results / "only", 7, NODES[:1], is_partial=True, **slow)
    (write_week(results / "broken", 8, NODES[:1]) / "plan.json").write_text("{")
    for path in write_week(results / "unstarted", 9, NODES[:1]).glob("*/*/result.json"):
        path.unlink()
    (folders[2] / "node/copy-n3/result.json").write_text("{")
    (folders[2] / "node/copy-n4/result.json").unlink()

    code, found = trend("results", folders[0])
    assert (code, found["outcome"], len(found["campaigns"])) == (0, "steady", 9)
    reasons = {x["folder"].removeprefix("results/"): x["reason"] for x in found["left_out"]}
    expected = {"run94-copy": "copy of results/run94", "smoke": "smoke run", "only": "--only"}
    expected |= {"broken": "not a valid plan", "unstarted": "no measurements"}
    assert reasons.keys() == expected.keys()
    assert all(text in reasons[name] for name, text in expected.items())
    assert [x["missing_cases"] for x in found["campaigns"]][:4] == [0, 0, 2, 0]
    assert "Some results are damaged in run97." in found["notes"]
    assert found["notes"][-1].endswith("do not count, in touched0, touched1, touched2.")


def test_two_campaigns_are_too_few_and_smoke_runs_are_labelled(weeks, trend, tmp_path):
    weeks(2, lambda week, node, part: 1 - week / 2, more=lambda week: {"scale": "smoke"})
    code, found = trend()
    assert (code, found["outcome"], found["scale"]) == (2, "too few", "smoke")
    assert "2 smoke campaigns" in found["headline"]
    assert "<code>seatrial compare</code>" in (tmp_path / "trend.html").read_text()


@pytest.mark.parametrize(
    ("nodes", "slow", "drifting", "shifts"),
    [(["n1"], ["n1"], ["n1"], 0), (NODES[:2], ["n2"], ["n2"], 0), (NODES[:2], NODES, [], 1)],
)
def test_without_a_fleet_a_node_is_held_to_its_own_past(
    weeks, trend, nodes, slow, drifting, shifts
):
    weeks(9, lambda week, node, _: 0.8 if week >= 5 and node in slow else 1, lambda week: nodes)
    code, found = trend()
    assert (code, found["drifting"], len(found["shifts"])) == (1, drifting, shifts)


def test_a_part_that_gives_nothing_any_more_has_drifted(weeks, trend):
    weeks(8, lambda week, node, part: (week < 4 or (node, part) != ("n2", "gpu1")) * 1)
    (drift,) = trend()[1]["drifts"]
    assert (drift["node"], drift["metric"], drift["now"]) == ("n2", "rate", 0)


def test_only_its_own_page_is_replaced(weeks, trend, tmp_path, capsys):
    weeks(1)
    assert [trend()[0], trend()[0]] == [2, 2]
    (mine := tmp_path / "mine.html").write_text("<!doctype html>\nmine")
    (tmp_path / "link.html").symlink_to("nothing")
    (tmp_path / "empty").mkdir()
    for words, message in {
        "results --output mine.html": "mine.html was not written by seatrial trend",
        "results --output link.html": "link.html was not written by seatrial trend",
        "results --output results": "results was not written by seatrial trend",
        "results --output no/page.html": "There is no folder no.",
        "results nothing": "There is no folder nothing.",
        "empty": "Neither empty nor a folder in it",
        "results --least-effect 5": "--least-effect",
        "results --least-efect 5%": "unrecognized arguments",
    }.items():
        assert main(["trend", "--json", *words.split()]) == 3
        output = capsys.readouterr()
        assert (output.out, message in output.err) == ("", True)
    assert mine.read_text() == "<!doctype html>\nmine"


def test_only_one_campaign_is_loaded_at_a_time(weeks, tmp_path):
    def loaded(_):
        gc.collect()
        held = (x for x in gc.get_objects() if type(x) is CampaignResults)
        counts.append(sum(x.folder.is_relative_to(tmp_path) for x in held))

    counts = []
    load_campaigns(campaign_folders(weeks(2)), loaded)
    assert counts == [0, 0]


@pytest.mark.parametrize("nodes", [NODES[:1], NODES[:2], NODES])
def test_two_weeks_at_half_speed_are_neither_steady_nor_the_fleets_fault(
    weeks, trend, nodes, tmp_path
):
    weeks(6, lambda week, node, _: 0.5 if week >= 4 and node == "n1" else 1, lambda week: nodes)
    code, found = trend()
    assert (code, found["outcome"], found["drifts"], found["shifts"]) == (2, "unconfirmed", [], [])
    assert [(x["node"], x["since_campaign"]) for x in found["unconfirmed"]] == [("n1", "run95")]
    assert "1 node has fallen too recently" in found["headline"]
    assert 'class="banner wary"' in (tmp_path / "trend.html").read_text()


def test_a_steady_file_system_says_nothing_about_the_nodes(weeks, trend):
    folders = weeks(6, nodes=lambda week: NODES[:3])
    for folder in folders[:4]:
        shutil.rmtree(folder / "node")
    code, found = trend()
    assert (code, found["outcome"]) == (2, "too few")
    for folder in folders[4:]:
        shutil.rmtree(folder / "node")
    code, found = trend()
    assert (code, "No node drifts" in found["headline"]) == (0, False)


def test_a_week_that_never_got_a_plan_does_not_end_the_weekly_trend(weeks, trend, tmp_path):
    limit = {"acceptance": {"criteria": [{"metric": "rate", "at_least": "600 GB/s"}]}}
    folders = weeks(
        *(5, lambda week, node, _: 0.5 if (week, node) == (4, "n2") else 1),
        more=lambda week: limit,
    )
    (failed := tmp_path / "results" / "failed").mkdir()
    code, found = trend(*folders, failed)
    assert (code, [x["folder"] for x in found["left_out"]]) == (0, [str(failed)])
    assert "The latest campaign, run95, finds these nodes bad: n2." in found["notes"]


def test_a_measurement_of_several_nodes_starts_anew_on_other_hardware(weeks, trend):
    both = names(2)
    for week, folder in enumerate(weeks(10, nodes=lambda week: both)):
        rate = {"metric": "busbw", "value": 400 if week < 5 else 200, "role": "result"}
        add_case(folder, "mpi/allreduce-2x1", both, [rate], subject="cluster")
        for node in both if week >= 5 else ():
            with edited(folder, f"inventory/{node}") as result:
                result["details"]["cpu"]["model"] = "another"
        with edited(folder, "mpi/allreduce-2x1") as result:
            result["provenance"]["fingerprints"] = dict.fromkeys(both, "x")
    code, found = trend()
    assert (code, found["shifts"]) == (0, [])
    assert found["notes"] == [
        "run94 has new settings or hardware, so the history starts anew for allreduce-2x1."
    ]

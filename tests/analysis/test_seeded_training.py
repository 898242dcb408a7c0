"""Each letter is one run of a device: `x` is the healthy training, and the others differ."""

import json
import math
import shutil

import pytest

from seatrial.analysis.campaign import load_results
from seatrial.analysis.confirmation import suspected
from seatrial.cli.main import main
from seatrial.core.confirmation import reading_folder
from seatrial.core.faults import keep_faults
from seatrial.core.plan import result_digest
from seatrial.core.seeded_training import trace_of
from tests.rigs.fleets import FLOOR, add_case, edited, fleet, names, on_each, verdict_of

A, B, C, D = names(4)


def trace(letter, steps=20, first=7):
    """From step `first` on, its state is its letter's. `n` ends in NaN, and `r` rises."""
    losses = [float(x if letter == "r" else steps - x) for x in range(steps)]
    losses[-1] = math.nan if letter == "n" else losses[-1]
    states = (letter.encode() if step >= first else b"x" for step in range(1, steps + 1))
    return trace_of(steps, zip(losses, states, strict=True))


def case(node):
    return f"node/seeded-training-{node}"


def details(gpus, **stack):
    traces = {letter: trace(letter) for letter in set(gpus) - {" "}}
    devices = [
        {"part": f"gpu{number}", "stack": {"device": "made up", **stack}}
        | {"trainings": [traces[letter].digest for letter in runs]}
        for number, runs in enumerate(gpus.split())
    ]
    return {"devices": devices, "traces": {x.digest: x.model_dump() for x in traces.values()}}


def trained(folder, *nodes, **more):
    fleet(folder, FLOOR, nodes=len(nodes), **more)
    for node, gpus in zip(names(len(nodes)), nodes, strict=True):
        step = {"metric": "step_time", "value": 1, "node": node, "role": "context"}
        add_case(folder, case(node), [node], [step], details=details(gpus))
    return folder


def to_repeat(folder):
    return list(suspected(load_results(folder, first_readings=True)).cases)


def confirm(folder, **later):
    """Take the readings that a run would. A node that is not given repeats its first."""
    for name in to_repeat(folder):
        content = json.loads((folder / name / "result.json").read_text())
        if gpus := later.get(content["spec"]["nodes"][0]):
            content["details"] = details(gpus)
        for number in (2, 3):
            own = folder / reading_folder(name, result_digest(folder / name), number)
            own.mkdir(parents=True)
            (own / "result.json").write_text(json.dumps(content))
    return verdict_of(folder)


def blamed(verdict):
    return verdict.decision, [(x.kind, x.node, x.part) for x in verdict.findings]


def test_healthy_devices_agree(tmp_path):
    verdict = verdict_of(trained(tmp_path, "xx xx", "xx xx"))
    assert blamed(verdict) == ("accept", [])
    assert not any("seeded" in line for line in verdict.warnings)


@pytest.mark.parametrize(
    ("first", "later", "runs"), [("xx yy", "xx yy", "6 of 6"), ("xx xy", "xx xx", "1 of 6")]
)
def test_a_fault_is_confirmed_whether_it_repeats_or_struck_once(tmp_path, first, later, runs):
    before = verdict_of(trained(tmp_path, "xx xx", first, "xx xx"))
    assert blamed(before) == ("incomplete", [("disagreement", B, "gpu1")])
    assert (before.drain, to_repeat(tmp_path)) == (set(), [case(B)])
    verdict = confirm(tmp_path, **{B: later})
    assert blamed(verdict) == ("reject", [("wrong result", B, "gpu1")])
    assert (verdict.drain, to_repeat(tmp_path)) == ({B}, [case(B)])
    assert f"5 peers in {runs} runs. Its state first differs at step 7" in verdict.reasons[0]


@pytest.mark.parametrize(
    ("nodes", "repeated", "drained"),
    [
        (["xx", "xy"], [B, A], {B}),  # One peer is no proof until it has repeated itself.
        (["xx", "yz"], [A, B], {B}),
        (["xx", "xx", "yy", "zz"], [C, D], {C, D}),
        (["xx", "xx", "nn"], [C], {C}),
        (["xx xx xx", "yz uv wq"], [B], {B}),
        (["xx xx", "xx xx", "yz uv", "xx ww"], [C, D], {C, D}),
    ],
)
def test_a_repeat_settles_what_it_can(tmp_path, nodes, repeated, drained):
    assert to_repeat(trained(tmp_path, *nodes)) == list(map(case, repeated))
    assert confirm(tmp_path).drain == drained


@pytest.mark.parametrize(
    ("nodes", "why"),
    [
        (["xx", "yy"], "2 different results on 2 devices"),
        (["xx xx", "yy yy"], "2 different results on 4 devices"),
        (["xx", "yy", "zz"], "3 different results on 3 devices"),
        (["xx xx aa", "xx bb cc", "xx xx dd"], "The 4 odd ones, on gpu[0001-0003], are too many"),
        (["xx xx xx xx xx xa xb xc"], "from run to run on 3 of 8"),
        (["ab", "cd", "ef"], "from run to run on 3 of 3"),
        (["xx xx xa", "xx xx bx", "xx xx xc"], "from run to run on 3 of 9"),
        (["ab cd", "ef xx", "xx xx"], "on 3 of 6 devices, on gpu[0001-0002]"),
        (["xy"], "from run to run on 1 of 1"),
        (["nn", "nn", "xx"], "its loss went from 20 to nan"),
        (["rr", "rr"], "its loss went from 0 to 19"),
    ],
)
def test_what_singles_out_nobody_blames_nobody_and_is_not_accepted(tmp_path, nodes, why):
    verdict = confirm(trained(tmp_path, *nodes))
    assert (blamed(verdict), verdict.suspects) == (("incomplete", [("disagreement", "", "")]), {})
    assert why in verdict.decisive[0]


def test_a_witness_that_contradicts_itself_confirms_nothing(tmp_path):
    verdict = confirm(trained(tmp_path, "xx", "xy"), **{A: "xz"})
    assert blamed(verdict) == ("incomplete", [("disagreement", "", "")])


def test_devices_with_the_same_other_bits_have_another_set_up(tmp_path):
    verdict = confirm(trained(tmp_path, "xx xx", "xx xx", "yy yy"))
    assert (verdict.decision, verdict.drain, list(verdict.suspects)) == ("incomplete", set(), [C])
    assert {x.remedy for x in verdict.findings} == {"check the set-up"}


def test_stray_runs_on_many_nodes_may_be_software_and_hide_no_steady_fault(tmp_path):
    trained(tmp_path, *(first + " xx" * 9 for first in ("xa", "bx", "xc", "yy")))
    verdict = confirm(tmp_path, **dict.fromkeys((A, B, C), "xx " * 10))
    assert (verdict.drain, set(verdict.suspects)) == ({D}, {A, B, C, D})
    assert "rule out its software" in verdict.reasons[0]
    assert "Too many nodes differ" in verdict.suspects[A][0].text


@pytest.mark.parametrize("gpus", [1, 8])
def test_a_node_with_other_software_is_said_to_be_uncompared(tmp_path, gpus):
    with edited(trained(tmp_path, "xx " * gpus, "xx " * gpus, "xx"), case(C)) as content:
        content["details"] = details("yy " * gpus, torch="2.11")
    verdict = verdict_of(tmp_path)
    assert blamed(verdict) == ("accept", [])
    (line,) = (x for x in verdict.warnings if "compared with no other node" in x)
    assert line.endswith(f"gpu0 of {C} differs from the others in: torch.")


def test_without_confirmation_the_odd_one_is_named_but_not_drained(tmp_path):
    verdict = confirm(trained(tmp_path, "xx", "xx", "yy", confirm_s=0))
    assert (blamed(verdict), verdict.drain) == (
        ("incomplete", [("disagreement", C, "gpu0")]),
        set(),
    )
    assert "`confirm` is off" in verdict.decisive[0]


def test_it_comes_first_in_a_nodes_budget(tmp_path):
    on_each(trained(tmp_path, "yy", *["xx"] * 5, confirm_s=150), "own", [50, *[100] * 5])
    for name in (case(A), f"node/own-{A}"):
        with edited(tmp_path, name) as content:
            content["provenance"] |= {
                "started": "2026-01-01T00:00:00Z",
                "finished": "2026-01-01T00:01:00Z",
            }
    found = suspected(load_results(tmp_path, first_readings=True))
    assert (list(found.cases), found.over_budget) == ([case(A)], (f"node/own-{A}",))


@pytest.mark.full
def test_the_fault_outlives_a_rerun_and_clearing_it_makes_no_wrong_result_right(tmp_path):
    confirm(folder := trained(tmp_path / "kept", "xx", "xx", "yy"))
    shutil.copytree(folder, cleared := tmp_path / "cleared")
    keep_faults(folder)
    with edited(folder, case(C)) as content:
        content["details"] = details("xx")
    assert blamed(verdict_of(folder)) == ("reject", [("wrong result", C, "gpu0")])
    for each, word in ((folder, "accept"), (cleared, "incomplete")):
        assert not main(["clear", str(each), C, "--reason", "GPU replaced"])
        assert verdict_of(each).decision == word
    assert "2 of 3 agree" in (cleared / "report.html").read_text()


@pytest.mark.full
def test_the_report_shows_who_gave_what_if_nothing_is_agreed(tmp_path):
    main(["report", str(trained(tmp_path, "xx", "yy"))])
    given = f'<code>{trace("y").digest}</code> <a href="#node={B}">{B}</a>'
    assert given in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("steps", "first", "where"),
    [
        (20, 1, "at step 1"),
        (512, 512, "at step 512"),
        (5111, 25, "in steps 22-31"),
        (5000, 5000, "in steps 4,992-5,000"),
    ],
)
def test_a_trace_is_bounded_and_tells_the_step(steps, first, where):
    odd = trace("y", steps, first)
    assert odd.departure(trace("x", steps)) == f"{where}, though the losses match"
    assert len(odd.model_dump_json()) < 8400


def test_a_difference_that_passes_between_two_marks_stays_in_the_trace():
    a, b = (
        trace_of(5111, ((1.0, x if step == 24 else b"") for step in range(5111)))
        for x in (b"", b"y")
    )
    assert a.digest != b.digest
    assert a.departure(b).startswith("in steps 22-31")


def test_the_first_loss_that_differs_is_given():
    assert trace("n").departure(trace("x")) == "at step 7, and the loss of step 20 is nan, not 1"

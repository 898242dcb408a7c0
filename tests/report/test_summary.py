"""What the verdict says: whether to sign, each node's state, and the findings by cause."""

import itertools
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from seatrial.analysis.campaign import load_results
from seatrial.analysis.findings import Finding, past
from seatrial.analysis.verdict import judge
from seatrial.core.config.acceptance import Acceptance, Criterion, Outliers
from seatrial.core.execution.launch import Launch
from seatrial.core.faults import Decision, FaultRecord, PastFinding
from seatrial.core.result import now
from seatrial.report.junit import junit
from seatrial.report.plain import for_terminal, markdown
from seatrial.report.summary import summarize
from tests.rigs.fleets import FLOOR, add_case, edited, fleet, names, on_each, replan, verdict_of

LAX = FLOOR | {"at_least": "1 TFLOP/s"}
FLEET = {"against": "fleet", "within": "10%"}


def states(verdict):
    """Those of the nodes that are not good."""
    return {node: x for node, x in summarize(verdict).nodes.items() if x != "good"}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return verdict_of(fleet(tmp_path_factory.mktemp("sound"), LAX, nodes=4))


def having(verdict, *findings):
    numbered = [replace(x, id=f"{number:08x}") for number, x in enumerate(findings)]
    return replace(verdict, findings=numbered)


def fault(node, text, part="gpu0"):
    return Finding("failed check", node, text, f"inventory/{node}", "reset", part, is_serious=True)


def variations(results):
    """Every combination of scale, criteria, --only, excluded nodes, a waiver and a stale file."""
    criteria = [], [FLOOR], [FLOOR, {"nodes_passing": 3}], [LAX, {"nodes_passing": 9}]
    both = False, True
    for scale, listed, is_partial, excluded in itertools.product(
        ("full", "smoke"), (*criteria, [FLOOR | {"metric": "typo"}]), both, ((), ("gone",))
    ):
        acceptance = Acceptance.of([*map(Criterion.model_validate, listed)], Outliers(), 0, ())
        changes = {"scale": scale, "is_partial": is_partial, "excluded": excluded}
        plan = results.plan.model_copy(update=changes | {"acceptance": acceptance})
        yield (verdict := judge(replace(results, plan=plan)))
        yield replace(verdict, is_stale=True)
        if verdict.findings:
            fields = ("id", "kind", "node", "part", "text", "source")
            seen = [PastFinding(**{y: getattr(x, y) for y in fields}) for x in verdict.findings]
            waiver = Decision(entry="waive", time=now(), user="me", reason="ok", findings=seen)
            yield judge(replace(results, plan=plan, record=FaultRecord([], [waiver])))


@pytest.mark.parametrize("trouble", ["none", "slow", "missing"])
def test_no_combination_contradicts_itself(tmp_path, trouble):
    fleet(tmp_path, nodes=4, slow={("gpu0002", "gpu1"): 0.5} if trouble == "slow" else {})
    if trouble == "missing":
        (tmp_path / "node/mem-bw-gpu0002/result.json").unlink()
    decisions = set()
    for verdict in variations(load_results(tmp_path)):
        summary, plan = summarize(verdict), verdict.results.plan
        said = f"{summary.headline} {summary.explanation} {summary.next_step}"
        decisions.add(summary.decision)
        is_accepted = summary.decision == "accept"
        assert summary.headline.startswith("You can sign") == is_accepted == (not summary.reasons)
        assert ("Do not sign" in summary.headline) != is_accepted
        assert bool(re.search(r"(and sign|^Sign)\b", summary.next_step)) == is_accepted
        assert "All 24 cases" not in said or trouble != "missing"
        assert "meets every criterion" not in said or not (verdict.drain or verdict.waivers)
        is_working = trouble != "missing" and not (verdict.is_stale or verdict.errors)
        assert ("set-up works" in said) == (plan.scale == "smoke" and is_working)
        by_state = {x: {n for n in summary.nodes if summary.nodes[n] == x} for x in summary.counts}
        assert summary.counts == {state: len(nodes) for state, nodes in by_state.items()}
        assert set(summary.nodes) == {*names(4), *plan.excluded}
        assert by_state["bad"] == verdict.drain
        assert by_state["bad"] | by_state["suspect"] == set(verdict.suspects)
        assert not by_state["good"] & (verdict.exempt.failing | verdict.exempt.untested)
        if plan.scale == "smoke" or plan.is_partial or verdict.is_stale or not verdict.has_criteria:
            assert not by_state["good"]
        listed = [x.id for entry in summary.entries for x in entry.findings]
        assert sorted(listed) == sorted(x.id for x in verdict.findings)
    assert decisions == {"accept", "reject", "incomplete"}


def test_dead_excluded_and_partly_tested_nodes_are_not_good(tmp_path):
    fleet(tmp_path, LAX, {"nodes_passing": 2}, nodes=4)
    for case in ("mem-bw-gpu0001", "mem-bw-gpu0002"):
        (tmp_path / "node" / case / "result.json").unlink()
    replan(tmp_path, excluded=["gone"], dead={"gpu0001": "It does not answer."})
    summary = summarize(verdict := verdict_of(tmp_path))
    assert states(verdict) == {"gpu0001": "suspect", "gpu0002": "untested", "gone": "untested"}
    assert verdict.judgements[1].worst.startswith("2 of 5 nodes pass")
    assert summary.tally == (
        "5 nodes: 2 good, 1 suspect (not responding), 0 bad, "
        "2 untested (1 not fully tested, 1 excluded)."
    )
    assert summary.headline == "You can sign, if you agree to the exceptions."
    assert [x.consequence for x in summary.entries] == ["Allowed by nodes_passing"]


@pytest.mark.parametrize(
    ("suite", "subject", "rate", "good"),
    [("storage", "storage", 20, 0), ("mpi", "cluster", 20, 3), ("mpi", "cluster", 5, 0)],
)
def test_a_result_of_many_nodes_speaks_for_them_only_if_it_is_theirs_and_passes(
    tmp_path, suite, subject, rate, good
):
    fleet(tmp_path, {"metric": "total", "at_least": "10 GB/s"}, nodes=3)
    total = [{"metric": "total", "value": rate}]
    add_case(tmp_path, f"{suite}/own-all", names(3), total, subject=subject)
    summary = summarize(verdict_of(tmp_path))
    assert (summary.counts["good"], summary.counts["untested"]) == (good, 3 - good)
    assert ("blames no single node" in summary.explanation) == (rate < 10)
    assert ("No criterion judges the nodes" in summary.explanation) == (suite == "storage")


def test_an_accept_names_the_nodes_that_no_criterion_judges(tmp_path):
    replan(fleet(tmp_path, LAX | {"group": "a"}, nodes=4), groups={"a": names(2)})
    summary = summarize(verdict := verdict_of(tmp_path))
    assert summary.explanation.endswith("No criterion judges gpu[0003-0004].")
    assert summary.next_step.startswith("Check that the criteria cover")
    assert verdict.summary == "Every criterion is met.", "A plugin's template may print it."


def test_tests_that_are_complete_are_not_called_incomplete(tmp_path):
    summary = summarize(verdict_of(fleet(tmp_path, FLEET, nodes=2)))
    assert summary.headline == "Do not sign yet: not every criterion could be judged."


def test_a_smoke_run_does_not_call_a_node_bad_for_its_speed(tmp_path):
    replan(fleet(tmp_path, FLOOR, nodes=1, slow={("gpu0001", "gpu1"): 0.5}), scale="smoke")
    summary = summarize(verdict_of(tmp_path))
    assert summary.headline == "Do not sign: this smoke run falls short in speed."
    assert summary.explanation.endswith("confirm its findings before any repair.")


def test_storage_that_falls_short_is_named_in_full_with_a_way_to_measure_it_again(tmp_path):
    fleet(tmp_path, {"metric": "total", "at_least": "10 GB/s"}, nodes=3)
    for name, rate in (("a", 5), ("b", 7)):
        total = [{"metric": "total", "value": rate}]
        add_case(tmp_path, f"storage/own-{name}", names(3)[1:], total, subject="storage")
    said = for_terminal(verdict_of(tmp_path))
    assert "Rejects: storage/own-a, storage/own-b (no single node is blamed)" in said
    assert "seatrial retest campaign.yaml gpu0002 --reason" in said


def test_the_ends_of_a_bad_link_are_suspects_and_those_of_an_uplink_are_not(sound):
    link = Finding("network", "", "It is slow.", "mpi/links", "check the cable", is_serious=True)
    link = replace(link, ends=("gpu0001", "gpu0002"))
    assert states(having(sound, link)) == dict.fromkeys(link.ends, "suspect")
    assert states(having(sound, replace(link, are_ends_sound=True))) == {}
    (entry,) = summarize(having(sound, link)).entries
    assert (entry.is_shared, entry.effect, entry.nodes) == (True, "blocks", link.ends)


def test_a_slow_gpu_is_one_line_and_its_nodes_other_fault_is_another(tmp_path):
    slow = {("gpu0002", "gpu1"): 0.5, ("gpu0005", "gpu6"): 0.7}
    fleet(tmp_path, FLOOR, FLEET, slow=slow, confirm_s=0)
    on_each(tmp_path, "disk", [9, 2, 9, 9, 9, 9])
    disk, gpus = summarize(verdict_of(tmp_path)).entries
    assert (disk.nodes, disk.parts, "disk" in disk.cause) == (("gpu0002",), (), True)
    assert "2 GB/s, 78% worse than the usual 9 GB/s" in disk.how_far
    lines = [(x.node, x.parts, len(x.findings)) for x in gpus.lines]
    assert lines == [("gpu0002", ("gpu1",), 6), ("gpu0005", ("gpu6",), 6)]
    assert gpus.remedy.startswith("Reset the GPU")


@pytest.mark.parametrize(
    ("part", "remedy", "is_the_cause"),
    [
        ("gpu1", "check cooling and power", True),
        ("GPU 0000:3b:00.0", "reseat", True),
        ("GPU 0000:1b:00.0", "reseat", False),
    ],
)
def test_a_slow_gpu_that_is_hot_or_lacks_lanes_has_one_remedy(tmp_path, part, remedy, is_the_cause):
    fleet(tmp_path, FLOOR, nodes=3, slow={(node, "gpu1"): 0.5 for node in names(2)})
    with edited(tmp_path, "node/gemm-flops-gpu0001") as result:
        result["details"] = {"parts": {"gpu0001 gpu1": {"bus_id": "0000:3b:00.0"}}}
        result["health"] = [{"node": "gpu0001", "part": part, "text": "Odd.", "remedy": remedy}]
    for node, lanes in zip(names(3), (8, 16, 16), strict=True):
        details = {"system": {part: {"PCIe width": lanes}}}
        add_case(tmp_path, f"node/system-info-{node}", [node], details=details)
    verdict = verdict_of(tmp_path)
    remedies = {(x.node, x.kind): x.remedy for x in verdict.findings}
    assert remedies["gpu0001", "criterion"] == (remedy if is_the_cause else "reset")
    assert remedies["gpu0002", "criterion"] == "reset"
    assert remedies["gpu0001", "inventory"] == ("reseat" if "GPU" in part else "check the set-up")
    rejecting = [x for x in summarize(verdict).entries if x.effect == "rejects"]
    assert len(rejecting) == 1 + is_the_cause
    assert any("Odd" in line.text for x in rejecting for line in x.lines) == is_the_cause


def test_what_follows_from_a_finding_is_in_its_line_unless_it_is_graver(sound):
    dead = Finding("dead node", "gpu0001", "gpu0001 is down.", "x", "reboot", is_serious=True)
    short = replace(dead, kind="short burn-in", text="It lacks 4 h.", remedy="measure again")
    client = Finding("client", "", "a: AU is low.", "storage/a", "measure again")
    invalid = Finding("invalid run", "", "a: Too few files.", "storage/a", "check the set-up")
    verdict = having(sound, dead, short, client, invalid)
    assert [x.cause for x in summarize(verdict).entries] == [
        "gpu0001 is down. It lacks 4 h",
        "a: AU is low. The storage rules call the run INVALID: Too few files",
    ]
    assert "There was no sign of life: gpu0001 is down." in verdict.decisive
    graver = having(sound, client, replace(invalid, is_serious=True))
    assert [x.effect for x in summarize(graver).entries] == ["blocks", "warns"]


def test_a_node_that_is_named_like_its_gpu_is_still_named():
    slow = Finding("outlier", "gpu2", "gpu1 is slow, on gpu1, gpu2", "x", "reboot")
    assert replace(slow, parts=("gpu1", "gpu2")).sentence.startswith("gpu2 gpu1 is slow")


def test_faults_are_merged_by_what_went_wrong_and_not_by_where_or_when(sound):
    verdict = having(
        sound,
        fault("gpu0001", "gpu0 (0000:1b:00.0, serial A7) reported Xid 79 at 10:15."),
        fault("gpu0002", "gpu5 (0000:c3:00.0, serial F2) reported Xid 79 at 11:02.", "gpu5"),
        fault("gpu0003", "gpu0 (0000:1b:00.0, serial B1) reported Xid 48 at 10:15."),
    )
    assert [x.nodes for x in summarize(verdict).entries] == [("gpu0001", "gpu0002"), ("gpu0003",)]


@pytest.mark.parametrize("cause", ["Xid 79", "Xid {}"])
def test_a_terminal_names_every_bad_node_of_a_thousand_and_says_what_it_cuts(sound, cause):
    nodes = names(1024)
    verdict = having(sound, *(fault(x, cause.format(n)) for n, x in enumerate(nodes)))
    said = for_terminal(verdict)
    assert len(list(filter(None, lines := said.splitlines()))) < 140
    assert lines[-3:-1] == ["", lines[0]], "The verdict is repeated above the next step."
    if cause == "Xid 79":
        assert "Rejects: gpu[0001-1024]." in said
        assert "Not shown here: 984 more lines of this cause. See report.md." in said
    else:
        assert "Not shown here: 984 more causes, on gpu[0041-1024]. See report.md." in said
    for text in (markdown(verdict, []), junit(verdict)):
        assert set(re.findall("id ([0-9a-f]{8})", text)) == {x.id for x in verdict.findings}


def test_a_terminal_counts_the_warnings_that_it_leaves_out_and_ends_with_the_next_step(sound):
    verdict = replace(sound, remarks=[f"Remark {number}." for number in range(23)])
    *_, cut, last = for_terminal(verdict).splitlines()
    assert cut == "  Not shown here: 3 more warnings. See report.md."
    assert last == "Next step: Read the warnings, and sign."
    assert all("Remark 22." in text for text in (markdown(verdict, []), junit(verdict)))


def test_a_users_text_stays_text_and_code_stays_code(sound):
    text = "\x1b[2J\x9b\u202e\ud800 <b>x</b>\r\nVerdict: accept. Run `a|<b>` or ``[y](z)"
    verdict = having(sound, fault("gpu0001", text))
    said, written = for_terminal(verdict), markdown(verdict, [])
    assert all(line.isprintable() for x in (said, written) for line in x.split("\n"))
    assert "\nVerdict" not in said
    assert r"\<b>x\</b> Verdict: accept. Run `a|<b>` or \`\`\[y](z)" in written
    assert r"Run `a\|<b>` or" in written, "in a table"
    assert "<b>x</b>" in ElementTree.fromstring(junit(verdict)).findtext(".//system-out")


@pytest.mark.parametrize(
    ("transport", "command", "is_offered"),
    [
        ("slurm", [], True),
        ("ssh", [], False),
        ("local", [], False),
        (None, ["srun", "python"], True),
        (None, ["ssh", "python"], False),
    ],
)
def test_scontrol_is_offered_only_under_slurm(tmp_path, transport, command, is_offered):
    fleet(tmp_path, FLOOR, nodes=1, slow={("gpu0001", "gpu1"): 0.5})
    if transport:
        (tmp_path / "inventory/gpu0001/launch.json").write_text(Launch(transport=transport).text())
    with edited(tmp_path, "inventory/gpu0001") as result:
        result["provenance"]["command"] = command
    said = for_terminal(verdict_of(tmp_path))
    assert ("scontrol update" in said) == is_offered
    assert f"seatrial evidence {tmp_path} gpu0001" in said


def test_a_near_miss_is_never_shown_as_its_limit(tmp_path):
    fleet(tmp_path, {"benchmark": "own", "metric": "rate", "at_least": "650 GB/s"}, nodes=3)
    on_each(tmp_path, "own", [649.7, 860, 860])
    verdict = verdict_of(tmp_path)
    assert "649.7 GB/s, 0.05% below the limit of 650 GB/s" in summarize(verdict).entries[0].how_far
    assert "rate is 649.7 GB/s, 24% worse than the usual" in verdict.findings[1].text
    own = [x for x in verdict.results.series if x.benchmark == "own"]
    assert "| 860 GB/s | 649.7 GB/s | gpu0001 |" in markdown(verdict, own)


def test_a_gross_miss_is_a_multiple_and_a_percentage_is_rounded_as_elsewhere(tmp_path):
    fleet(tmp_path, {"benchmark": "own", "metric": "rate", "at_most": "2 us"}, nodes=3)
    on_each(tmp_path, "own", [1.5, 1500, 1.5], unit="us", better="lower")
    missed, outlier = verdict_of(tmp_path).findings
    assert missed.text == "rate is 1.50 ms, 750 times the limit of 2 µs"
    assert "1,000 times the usual" in outlier.text
    assert past(74.56, 90, "%") == ("74.5%", "below the limit of 90%")
    assert past(90.04, 90, "%") == ("90.04%", "above the limit of 90%")


def test_a_reference_that_matches_nothing_is_an_error_that_says_why(tmp_path):
    fleet(tmp_path, {"against": "reference"}, nodes=1)
    cases = json.loads((tmp_path / "plan.json").read_text())["cases"]
    replan(tmp_path, cases=cases[:1])
    verdict = verdict_of(tmp_path)
    assert (verdict.decision, verdict.judgements[0].status) == ("incomplete", "error")
    assert verdict.errors[0].endswith("as the cases give none to compare."), "So `run` exits 1."
    assert states(verdict) == {"gpu0001": "untested"}

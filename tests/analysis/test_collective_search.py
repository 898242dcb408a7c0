"""Who is named for a slow, hung or wrong collective."""

from datetime import timedelta

import pytest

from seatrial.analysis.campaign import load_results
from seatrial.analysis.confirmation import suspected
from seatrial.cli.decisions import decide
from seatrial.core import faults
from seatrial.core.attempts import Attempt, append_attempt
from seatrial.core.collective_search import Layout, Unsettled
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import spec_digest
from seatrial.core.result import now
from seatrial.report.commands import commands
from seatrial.report.junit import junit
from seatrial.report.plain import for_terminal, markdown
from tests.rigs.fleets import edited, fleet, verdict_of
from tests.rigs.searches import (
    GROUPS,
    LAX,
    NODES,
    SEARCH,
    add_search,
    culprit,
    slowed_by,
    with_groups,
)

REJECTING = {"outliers": {"reject": True}}
BAD = ("gpu0001", "gpu0006")  # Their groups also cross at gpu0002 and gpu0005.
FIRST = "node/nccl-bw-4nodes-a1"


def named(verdict):
    return [(x.kind, x.node) for x in verdict.findings]


@pytest.mark.parametrize("bad", [BAD, BAD[:1]])
def test_crossing_groups_only_suspect(tmp_path, bad):
    verdict = verdict_of(with_groups(tmp_path, slowed_by(*bad), **REJECTING))
    assert (verdict.decision, verdict.drain) == ("reject", set())
    assert set(verdict.suspects) == {*bad, *(["gpu0002", "gpu0005"] if bad[1:] else [])}
    assert {(x.node, x.remedy) for x in verdict.findings} == {("", "run nccl-search")}


def test_groups_that_bear_each_other_out_are_not_accepted(tmp_path):
    with_groups(tmp_path, slowed_by("gpu0001", share=0.7), confirm_s=0, **REJECTING)
    assert verdict_of(tmp_path).decision == "incomplete"


@pytest.mark.parametrize(
    ("settings", "decision", "kind"),
    [
        ({}, "incomplete", "collective"),
        (REJECTING, "reject", "collective"),
        ({"criterion": {"against": "fleet", "within": "10%"}}, "reject", "criterion"),
        (
            {"criterion": {"against": "fleet", "within": "10%", "benchmark": "nccl-bw"}},
            "reject",
            "criterion",
        ),
    ],
)
def test_the_search_alone_names_nodes(tmp_path, settings, decision, kind):
    add_search(with_groups(tmp_path, slowed_by(*BAD), **settings), *map(culprit, BAD))
    verdict = verdict_of(tmp_path)
    assert (verdict.decision, named(verdict)) == (decision, [(kind, x) for x in BAD])
    assert set(verdict.suspects) == set(BAD)
    assert verdict.drain == (set(BAD) if decision == "reject" else set())
    assert not suspected(load_results(tmp_path, first_readings=True)).cases


@pytest.mark.parametrize(
    ("found", "share"),
    [
        ([], 0.3),
        ([culprit("gpu0016")], 0.3),
        ([culprit("gpu0001", share=0.85)], 0.75),
        ([culprit("gpu0001", share=0.8)], 0.3),
        ([culprit(*NODES, kind="rail", rail="mlx5_1")], 0.3),
        ([culprit(*NODES[:8], kind="uplink", racks=("r1",))], 0.3),
    ],
)
def test_a_slow_group_that_the_search_does_not_explain_stays(tmp_path, found, share):
    with_groups(tmp_path, lambda group: share if group == GROUPS[FIRST] else 1)
    (finding,) = (x for x in verdict_of(add_search(tmp_path, *found)).findings if x.source == FIRST)
    assert (finding.node, finding.ends, finding.is_serious) == ("", GROUPS[FIRST], True)
    assert "nccl-search does not explain it" in finding.text


@pytest.mark.parametrize("found", [[], [culprit("gpu0006")]])
def test_a_loss_too_mild_for_the_search_keeps_its_suspect(tmp_path, found):
    def share(group):
        return 0.3 if found and "gpu0006" in group else 0.8 if "gpu0001" in group else 1

    verdict = verdict_of(add_search(with_groups(tmp_path, share), *found))
    assert [x.ends for x in verdict.findings if x.kind == "network"] == [("gpu0001",)] * 2
    assert verdict.decision == "incomplete"
    assert "gpu0001" in verdict.suspects.keys() - verdict.drain


def test_a_slow_uplink_makes_no_node_a_suspect(tmp_path):
    rack = NODES[:4]
    with_groups(tmp_path, lambda x: 0.3 if x == GROUPS["node/nccl-bw-4nodes-b1"] else 1)
    verdict = verdict_of(add_search(tmp_path, culprit(*rack, kind="uplink", racks=("r1",))))
    assert (verdict.decision, verdict.suspects, len(verdict.findings)) == ("incomplete", {}, 1)
    assert " gpu0001 " in commands(verdict)["To measure them again after a repair"]
    for text in (for_terminal(verdict), markdown(verdict, []), junit(verdict)):
        assert "All-reduces over the uplink of rack r1 are slow. Seen" in text


def test_each_kind_of_finding_stands_in_the_way_until_it_is_waived_by_its_own_id(tmp_path):
    found = {
        "with gpu0001 hang": culprit("gpu0001", symptom="hung"),
        "through r0 of gpu0003 fail": culprit(
            "gpu0003", kind="adapter", symptom="failed", rail="r0"
        ),
        "through the adapters of gpu0003": culprit("gpu0003", kind="adapter"),
        "over the NVLink of gpu0004 are slow": culprit("gpu0004", kind="nvlink"),
        "within rack a are slow": culprit(*NODES[:4], kind="rack", racks=("a",)),
        "within rack a on r1": culprit(*NODES[:4], kind="rack-rail", racks=("a",), rail="r1"),
        "on the rail r2": culprit(*NODES, kind="rail", rail="r2"),
        "between rack a and rack b": culprit(
            *NODES[:4], kind="between", others=NODES[4:8], racks=("a", "b")
        ),
    }
    doubts = [Unsettled(symptom=x, nodes=NODES[8:10], evidence="Odd.") for x in ("slow", None)]
    add_search(with_groups(tmp_path), *found.values(), unsettled=doubts, lost=["gpu0002"])
    findings = verdict_of(tmp_path).findings
    texts = [*found, "gpu[0009-0010] are slow, and no part", "not judge", "search. ssh ended."]
    assert all(text in x.text for text, x in zip(texts, findings, strict=True))
    assert set(verdict_of(tmp_path).suspects) == {*NODES[:4], *NODES[8:10]}
    for finding in findings:
        verdict = verdict_of(tmp_path)
        assert verdict.decision == "incomplete"
        decide(verdict, [finding], entry="waive", reason="known")
    assert verdict_of(tmp_path).decision == "accept"


def test_two_healthy_nodes_are_accepted_with_a_warning(tmp_path):
    add_search(fleet(tmp_path, LAX, nodes=2), layout=Layout(nodes=NODES[:2]), slow_below=None)
    verdict = verdict_of(tmp_path)
    assert (verdict.decision, verdict.suspects) == ("accept", {})
    assert "could not judge the speed of gpu[0001-0002]" in verdict.warnings[-1]


@pytest.mark.parametrize(("bad", "decision"), [((), "accept"), (BAD, "reject")])
def test_a_criterion_against_the_fleet_may_rest_on_the_search_alone(tmp_path, bad, decision):
    criterion = {"against": "fleet", "within": "10%", "benchmark": "nccl-search"}
    verdict = verdict_of(add_search(fleet(tmp_path, criterion, nodes=1), *map(culprit, bad)))
    assert (verdict.decision, verdict.drain) == (decision, set(bad))
    assert "nccl-search sees no loss of less than 15%." in verdict.warnings


def test_a_result_without_a_search_is_refused(tmp_path):
    with edited(add_search(with_groups(tmp_path)), SEARCH) as result:
        result["details"] = {}
    with pytest.raises(SeatrialError, match="holds no search that can be read"):
        verdict_of(tmp_path)


def wrong_sum(folder, case=FIRST, days_ago=1):
    """An attempt at a group's case, which has passed since."""
    hosts, started = GROUPS[case], now() - timedelta(days_ago)
    facts = {"status": "failed", "cause": "A sum is wrong.", "defect": faults.shared_by(hosts)}
    append_attempt(folder / case, Attempt(started=started, hosts=hosts, spec="", **facts))
    return folder


def corrupting(folder, node, *more):
    health = [faults.wrong_result([node], "It corrupts sums."), *more]
    return add_search(folder, culprit(node, symptom="wrong"), health=health)


def retest(folder, *nodes):
    """As `seatrial retest` records it. The stored results stand for the new ones."""
    verdict = verdict_of(folder)
    own = [x for x in verdict.findings if set(nodes) & set(x.nodes)]
    decide(verdict, own, entry="retest", reason="repaired", nodes=nodes)
    return verdict_of(folder)


def test_a_groups_wrong_sum_rejects_until_all_of_the_group_is_retested(tmp_path):
    verdict = verdict_of(wrong_sum(with_groups(tmp_path)))
    assert (verdict.decision, verdict.drain) == ("reject", set())
    said = for_terminal(verdict)
    assert "Any of gpu[0001-0004] may have caused it." in said
    assert "Remedy: Run the benchmark `nccl-search`" in said
    (finding,) = verdict_of(add_search(tmp_path)).findings
    assert ("singled out none" in finding.text, finding.remedy) == (True, "measure again")
    assert retest(tmp_path, "gpu0001").decision == "reject"
    assert retest(tmp_path, *GROUPS[FIRST]).decision == "accept"


@pytest.mark.parametrize("command", ["clear", "retest"])
def test_a_groups_wrong_sum_ends_with_that_of_the_node_which_the_search_named(tmp_path, command):
    corrupting(wrong_sum(with_groups(tmp_path)), "gpu0003")
    verdict = verdict_of(tmp_path)
    assert (named(verdict), verdict.drain) == ([("wrong result", "gpu0003")], {"gpu0003"})
    assert list(verdict.suspects) == ["gpu0003"]
    if command == "clear":
        decide(verdict, verdict.findings, entry="clear", reason="repaired")
    else:
        retest(tmp_path, "gpu0003")
    assert verdict_of(tmp_path).decision == "accept"
    assert named(verdict_of(wrong_sum(tmp_path, days_ago=-1))) == [("wrong result", "")]


def test_a_named_node_explains_no_wrong_sum_of_others(tmp_path):
    wrong_sum(with_groups(tmp_path), "node/nccl-bw-4nodes-a2")
    doubts = [faults.wrong_result(x, "Odd.") for x in (NODES[2:4], NODES[8:10])]
    verdict = verdict_of(corrupting(tmp_path, "gpu0003", *doubts))
    assert {x.nodes for x in verdict.findings} == {NODES[2:3], NODES[2:4], NODES[4:8], NODES[8:10]}


def test_a_wrong_result_of_a_case_that_went_on_outlives_its_result(tmp_path):
    add_search(with_groups(tmp_path))
    wrong = [faults.wrong_result([x, x], "It corrupts sums.") for x in BAD]
    facts = {"hosts": NODES, "spec": "", "status": "measured", "faults": wrong}
    append_attempt(tmp_path / SEARCH, Attempt(started=now() - timedelta(1), **facts))
    faults.keep_faults(tmp_path)
    (tmp_path / SEARCH / "attempts.jsonl").unlink()
    assert verdict_of(tmp_path).drain == set(BAD)


def test_a_node_that_hangs_explains_the_failure_of_its_group(tmp_path):
    add_search(with_groups(tmp_path), culprit("gpu0001", symptom="hung"))
    spec = spec_digest(load_results(tmp_path).by_folder[FIRST].spec)
    (tmp_path / FIRST / "result.json").unlink()
    facts = {"hosts": GROUPS[FIRST], "spec": spec, "status": "failed", "cause": "Out of time."}
    append_attempt(tmp_path / FIRST, Attempt(started=now(), **facts))
    verdict = verdict_of(tmp_path)
    assert list(verdict.suspects) == ["gpu0001"]
    assert f"This explains 1 failed case, such as {FIRST}." in verdict.findings[0].text

from seatrial.core.collective_search import (
    DETAILS_KEY,
    Conclusion,
    Culprit,
    GroupTest,
    Layout,
    Reading,
    Round,
    Search,
)
from seatrial.core.result import now
from seatrial.suites.node.search.journal import Journal
from seatrial.suites.node.search.outcome import common_failure, line, outcome_of


def reading(nodes, ending="done", **more):
    return Reading(test=GroupTest(nodes=tuple(nodes)), ending=ending, **more)


def journal(*readings, rails=(), **more):
    layout, rounds = Layout(nodes=tuple("abcd"), rails=rails), (Round(readings=readings),)
    return Journal(spec="", fingerprints={}, started=now(), layout=layout, rounds=rounds, **more)


def test_a_round_has_one_line():
    (finished,) = journal(reading("a", rate=2), reading("b", rate=380), reading("c", "hung")).rounds
    assert line(3, finished) == "round 3: 3 tests, 2 to 380 GB/s, 1 hung"


def test_a_wrong_sum_that_the_conclusion_leaves_out_is_recorded_all_the_same():
    culprit = Culprit(kind="node", symptom="wrong", nodes=("a",), evidence="")
    wrong = journal(reading("ab", "wrong"), reading("cd", "wrong"))
    outcome = outcome_of(wrong, Conclusion(culprits=(culprit,)), {}, {})
    assert [(x.node, x.among) for x in outcome.health] == [("a", ()), ("", ("c", "d"))]
    assert all(x.is_wrong_result for x in outcome.health)
    assert not outcome.checks


def test_a_node_that_cannot_take_part_is_untested_and_not_dead():
    dead, unfit = {"d": "It never started."}, {"a": "It ran out of memory."}
    outcome = outcome_of(journal(reading("bc", rate=1)), Conclusion(lost=("a",)), dead, unfit)
    conclusion = Search.model_validate(outcome.details[DETAILS_KEY]).conclusion
    assert conclusion.lost == ("d",)
    assert [(x.symptom, x.nodes) for x in conclusion.unsettled] == [(None, ("a",))]


def test_a_failure_of_every_group_is_the_set_ups():
    failed = [reading(x, "failed", note="No route.") for x in ("ab", "cd")]
    assert common_failure(journal(*failed, reading("a", rate=1)), Conclusion()) == "No route."
    assert not common_failure(journal(*failed, reading("ac", rate=1)), Conclusion())
    assert not common_failure(journal(*failed, reading("ac", "wrong")), Conclusion())


def test_tcp_is_a_symptom_only_beside_rdma_ports():
    def warnings(rail):
        used = journal(reading("ab", rate=1), rails=(rail,), transports={"NET/Socket": ("a", "b")})
        return [x.remedy for x in outcome_of(used, Conclusion(), {}, {}).health]

    assert (warnings("mlx5_0/1"), warnings("eth1")) == (["check the set-up"], [])

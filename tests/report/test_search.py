"""The search in the report, from a made-up result for 1,024 nodes."""

from types import SimpleNamespace

import pytest

from seatrial.core.collective_search import GroupTest, Layout, Reading, Round, Unsettled
from seatrial.core.config.hosts import fold
from seatrial.report.write import write_report
from tests.rigs.fleets import fleet, names, verdict_of
from tests.rigs.searches import LAX, add_search, culprit

pytestmark = pytest.mark.full
NODES = tuple(names(1024))


def reading(nodes, purpose):
    test = GroupTest(nodes=nodes, purpose=purpose)
    if "gpu0700" in nodes:
        return Reading(test=test, ending="hung", note="<b>no call ended</b>")
    return Reading(test=test, rate=100 if "gpu0003" in nodes else 350)


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    rounds = [
        Round(readings=[reading(NODES[x : x + size], purpose) for x in range(0, 1024, size)])
        for size, purpose in ((8, "screen"), (2, "halve"))
    ]
    folder = add_search(
        fleet(tmp_path_factory.mktemp("results"), LAX, nodes=1),
        culprit("gpu0003", tests=[(0, 0), (1, 1)]),
        culprit("gpu0700", symptom="hung", tests=[(1, 349)]),
        rounds=rounds,
        layout=Layout(nodes=NODES),
        unsettled=[Unsettled(symptom="slow", nodes=NODES[::2], evidence="Odd.")],
    )
    write_report(verdict_of(folder))
    return SimpleNamespace(results=folder)


def test_a_round_is_one_row_and_each_culprit_shows_its_tests(page):
    page.click("text=Each round of the search")
    rows = [" ".join(x.split()) for x in page.locator(".rounds tr").all_inner_texts()]
    assert rows[1:] == [
        "1 screen 128 8 100 350 350 gpu[0001-0008] 1 hung",
        "2 halve 512 2 100 350 350 gpu[0003-0004] 1 hung",
    ]
    said = " ".join(page.locator(".search").text_content().split())
    assert "All-reduces with gpu0700 hang." in said
    assert "Round 2 (halve), gpu[0699-0700]: hung <b>no call ended</b>" in said
    assert f"not settled {fold(NODES[::2])}. Odd." in said

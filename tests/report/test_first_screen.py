"""What a reader sees without scrolling."""

import pytest

from seatrial.cli.main import main
from seatrial.core.plan import Plan
from seatrial.report.fleet_map import fleet_map
from tests.rigs.fleets import FLOOR, fleet, names, replan

LAST_EDGE = "all => Math.max(...all.map(x => x.getBoundingClientRect().bottom))"
ESSENTIALS = "#verdict, #counts, #next-step, #fleet-map"
# The widths of its paragraph at which the mark after some code starts a line.
LONE_FULL_STOPS = """code => {
  const mark = new Range(), style = code.closest("p").style;
  mark.setStart(code.nextSibling, 0);
  mark.setEnd(code.nextSibling, 1);
  const widths = Array.from({ length: 300 }, (_, i) => 300 + i).filter(width => {
    style.width = `${width}px`;
    return mark.getBoundingClientRect().left < code.getBoundingClientRect().right - 1;
  });
  style.width = "";
  return widths;
}"""


def words(page, selector):
    return " ".join(page.inner_text(selector).split())


def assert_all_in_sight(page):
    for width, height in ((1280, 720), (390, 844)):
        page.set_viewport_size({"width": width, "height": height})
        assert page.locator(ESSENTIALS).count() == 4
        assert page.eval_on_selector_all(ESSENTIALS, LAST_EDGE) <= height


@pytest.mark.full
@pytest.mark.parametrize(
    ("scale", "excluded", "headline", "counts"),
    [
        ("full", [], "You can sign", "3 good 0 bad 0 untested"),
        ("full", ["spare"], "Do not sign yet", "3 good 0 bad 1 untested"),
        ("smoke", [], "The set-up works", "0 good 0 bad 3 untested"),
    ],
    ids=["accept", "incomplete", "smoke"],
)
def test_it_says_whether_to_sign(open_report, tmp_path, scale, excluded, headline, counts):
    replan(folder := fleet(tmp_path / "results", FLOOR, nodes=3, scale=scale), excluded=excluded)
    assert main(["report", str(folder)]) == 0
    page = open_report(folder / "report.html")
    assert words(page, "#verdict .headline").startswith(headline)
    assert words(page, "#counts ul") == counts
    is_for_receipt = "does not support accepting" in page.text_content("#signatures")
    assert is_for_receipt == (headline != "You can sign")
    assert page.locator("#fleet-map a").all_inner_texts() == [*names(3), *excluded]
    assert_all_in_sight(page)


@pytest.mark.full
def test_a_rejection_shows_its_bad_nodes_by_rack_and_what_qualifies_it(showcase_page):
    page = showcase_page
    assert words(page, "#verdict .headline") == "Do not sign: 5 of 32 nodes are bad."
    assert "1 waiver, 1 repair," in words(page, "#verdict")
    assert "seatrial retest" in page.locator("#next-step code").all_inner_texts()
    assert page.eval_on_selector("#next-step code", LONE_FULL_STOPS) == []
    assert "matrix side: 16,384" in page.text_content("#node-gemm-flops + p")
    bad = page.eval_on_selector_all("#fleet-map .bad", "all => all.map(x => [x.title, x.hash])")
    assert bad == [
        [f"gpu{node:02}: bad (rack{rack})", f"#node=gpu{node:02}"]
        for node, rack in ((3, 1), (7, 1), (18, 3), (21, 3), (30, 4))
    ]
    shapes = page.eval_on_selector_all(
        "#counts .node",
        "all => all.map(x => getComputedStyle(x, '::after').clipPath"
        " + getComputedStyle(x).borderStyle)",
    )
    assert len(set(shapes)) == 5
    assert_all_in_sight(page)


@pytest.mark.full
@pytest.mark.parametrize("rack_size", [4, 18])
def test_the_map_of_1024_nodes_fits(open_report, tmp_path, rack_size):
    nodes, folder = names(1024), fleet(tmp_path / "results", FLOOR, nodes=3)
    racks = {f"rack{x // rack_size}": nodes[x : x + rack_size] for x in range(0, 1024, rack_size)}
    replan(folder, racks=racks, excluded=nodes[3:])
    assert main(["report", str(folder)]) == 0
    page = open_report(folder / "report.html")
    assert page.locator("#fleet-map a").count() == 1024
    assert page.eval_on_selector_all(ESSENTIALS, LAST_EDGE) <= 720


@pytest.mark.parametrize(
    ("racks", "groups", "by", "blocks"),
    [
        (
            {"r1": ["b", "gone"], "r2": ["b"]},
            {"g": ["a"]},
            "rack",
            [("r1", ["b"]), ("No rack", ["a", "c"])],
        ),
        ({}, {"g": ["a", "b"], "h": ["c"]}, "group", [("g", ["a", "b"]), ("h", ["c"])]),
        ({"r1": ["gone"]}, {}, "", [("", ["a", "b", "c"])]),
    ],
)
def test_the_map_has_each_node_once(racks, groups, by, blocks):
    found = fleet_map(Plan.model_construct(racks=racks, groups=groups), "abc")
    assert (found.by, found.blocks) == (by, blocks)

"""Looking a node up among 1,024, and the heat maps, in a browser."""

import json
import re
from statistics import median

import pytest
from playwright.sync_api import expect

from seatrial.cli.main import main
from seatrial.core.config.units import format_quantity
from seatrial.report import lookup
from tests.rigs.fleets import FLOOR, add_case, edited, fleet, names, replan, whole

pytestmark = pytest.mark.full
NODES = names(1024)
NEW, OLD = NODES[:1000], NODES[1000:]  # two groups, of which the second has half the speed
MARKUP = "</script><img src=x>"
READ_ROWS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lookup") / "large"
    slow = {("gpu0777", "gpu3"): 0.5} | whole(OLD, 0.5)
    fleet(folder, FLOOR | {"group": "new"}, nodes=1024, slow=slow, rack_size=32, confirm_s=0)
    replan(folder, groups={"new": NEW, "old": OLD}, excluded=["Spare1"])
    for case, value in (("gemm-flops-gpu0003", 649_700), ("mem-bw-gpu0003", 700e6)):
        with edited(folder, f"node/{case}") as result:
            result["measurements"][5]["value"] = value
    with edited(folder, "node/mem-bw-gpu0800") as result:
        result["measurements"][7]["samples"][3] = "damaged"
    odd = [
        {"metric": metric, "value": value, "node": node, "part": MARKUP, **more}
        for metric, values, more in (
            ("retries", (0, 0, 3), {"unit": "errors", "better": "lower"}),
            ("rate", (8, 10, 0), {}),
            ("offset", (1, 2, -2.5), {"unit": "ms", "role": "context"}),
        )
        for node, value in zip(NODES[:3], values, strict=True)
    ]
    add_case(folder, "site/odd-all", NODES[:3], odd, subject="cluster")
    assert main(["report", str(folder)]) == 0
    return folder


def values_of(folder, benchmark, nodes):
    paths = (folder / f"node/{benchmark}-{node}/result.json" for node in nodes)
    return [m["value"] for path in paths for m in json.loads(path.read_text())["measurements"]]


def look_up(page, typed, name):
    page.get_by_label("Node name").fill(typed)
    page.keyboard.press("Enter")
    expect(page.locator("#lookup-node h3")).to_contain_text(name)


def figures(page):
    """Each row's cells, by its metric and part."""
    if (more := page.locator("#lookup-count button")).is_visible():
        more.click()
    rows = page.locator("#lookup-figures tbody tr").evaluate_all(READ_ROWS)
    return {(metric, part): rest for metric, part, *rest in rows}


def test_a_node_shows_all_its_figures_beside_those_of_its_own_group(folder, open_report):
    page = open_report(folder / "report.html", width=390)
    for node, peers in (("gpu1010", OLD), ("gpu0777", NEW)):
        look_up(page, f" {node.upper()}", node)
        shown, every = figures(page), values_of(folder, "cublas-function", peers)
        assert len(shown) == 5 * 8
        usual, least, most = (format_quantity(f(every), "GFLOP/s") for f in (median, min, max))
        for gpu, value in enumerate(values_of(folder, "cublas-function", [node])):
            off = 100 * (value / median(every) - 1)
            distance = f"{abs(off):.1f}% {'better' if off > 0 else 'worse'}"
            assert shown["cublas-function rate2", f"gpu{gpu}"] == [
                format_quantity(value, "GFLOP/s"),
                "at the median" if abs(off) < 0.05 else distance,
                *(usual, f"{least} to {most}", f"{len(every):,}"),
            ]
    assert [part for _, part in shown][:6].count("gpu3") == 5
    expect(page.locator("#lookup-node h3 .tag")).to_have_text("bad")
    expect(page.locator("#lookup-where")).to_have_text("Rack: rack25 · Group: new")
    expect(page.locator("#lookup-node .facts")).to_contain_text("8 × made-up GPU")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_label("Filter").fill("MEM-BW gpu3")
    assert list(figures(page)) == [("mem-bw rate1", "gpu3")]

    findings = json.loads((folder / "verdict.json").read_text())["findings"]
    links = page.locator("#lookup-findings a").evaluate_all("links => links.map(x => x.hash)")
    assert sorted(links) == sorted(f"#finding-{x['id']}" for x in findings if x["node"] == node)
    assert links
    page.go_back()
    expect(page.locator("#lookup-node h3")).to_contain_text("gpu1010 untested")

    look_up(page, "gpu0003", "gpu0003")
    shown = figures(page)
    assert shown["gemm-flops rate0", "gpu5"][0] == "649.7 TFLOP/s below the limit of 650 TFLOP/s"
    assert shown["mem-bw rate1", "gpu5"][0] == "700 PFLOP/s"
    assert re.fullmatch(r"(99,9|99,8)\d\d\.\d% better", shown["mem-bw rate1", "gpu5"][1])
    assert [shown[f"odd {metric}", MARKUP] for metric in ("retries", "rate", "offset")] == [
        ["3 errors", "worse", "0 errors", "0 errors to 3 errors", "3"],
        ["0 GB/s", "100.0% worse", "8 GB/s", "0 GB/s to 10 GB/s", "3"],
        ["-2.50 ms", "350.0% lower", "1 ms", "-2.50 ms to 2 ms", "3"],
    ]

    look_up(page, "gpu0800", "gpu0800")
    expect(page.locator("#lookup-gaps")).to_contain_text("measurements[7].samples[3]")
    assert len(figures(page)) == 4 * 8
    look_up(page, "spare1", "Spare1 untested excluded")
    page.evaluate("name => location.hash = `node=${encodeURIComponent(name)}`", MARKUP)
    expect(page.locator("#lookup-message")).to_contain_text(f"has no node named “{MARKUP}”")
    expect(page.locator("#lookup-node")).to_be_empty()


def test_a_heat_map_names_the_worst_part_under_the_pointer(folder, open_report):
    page = open_report(folder / "report.html")
    cells = page.locator(".heat-map", has_text="rate2").locator(".cells")
    box, tip = cells.bounding_box(), page.locator(".heat-map-tip")
    position = {"x": box["width"] * 776.5 / 1024, "y": box["height"] / 2}
    cells.hover(position=position)
    value = values_of(folder, "cublas-function", ["gpu0777"])[3]
    usual = median(values_of(folder, "cublas-function", NEW))
    expect(tip.locator("> *")).to_have_text(
        [
            "gpu0777 gpu3",
            f"rate2: {value / 1000:.0f} TFLOP/s",
            f"{value / usual:.1%} of the peers' median of {usual / 1000:.0f} TFLOP/s "
            f"({1 - value / usual:.1%} worse)",
        ]
    )
    below = page.locator(".heat-map", has_text="rate2").locator("p")
    expect(below).to_contain_text("The worst cell is that of gpu0777 gpu3. rate2: ")
    # The slower group is no worse than its own peers, so only that cell has the darkest colour.
    assert cells.locator("path[fill='#67001f']").get_attribute("d").count("M") == 1
    cells.locator("..").press("ArrowRight")
    expect(tip).not_to_contain_text("gpu0777")
    page.keyboard.press("ArrowLeft")
    expect(tip).to_contain_text("gpu0777 gpu3")
    cells.click(position=position)
    expect(page.locator("#lookup-node h3")).to_contain_text("gpu0777")
    expect(page.locator("#lookup-node h3")).to_be_in_viewport()


def test_a_tap_on_the_links_names_the_pair_and_offers_its_nodes(showcase, open_report):
    page = open_report(showcase / "report.html", 390, 800, has_touch=True)
    matrix = page.locator(".heat-map", has_text="Bandwidth on mlx5_0/1").first
    (outline := matrix.locator(".marked").first).scroll_into_view_if_needed()
    box = outline.bounding_box()
    page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator(".heat-map-tip b")).to_have_text("gpu09 and gpu20")
    page.get_by_role("link", name="Look up gpu20").tap()
    expect(page.locator("#lookup-findings")).to_contain_text("between gpu09 and gpu20")
    assert any(metric.startswith("links ") for metric, _ in figures(page))


def test_a_page_says_what_it_lacks(tmp_path, monkeypatch, browser, open_report):
    """It is of a smoke run, too large for its budget, and then opened without JavaScript."""
    folder = fleet(tmp_path / "small", nodes=32, scale="smoke", slow={("gpu0002", "gpu1"): 0.5})
    assert main(["report", str(folder)]) == 0
    data = re.search(r'id="lookup-data">([^<]*)', (folder / "report.html").read_text())[1]
    monkeypatch.setattr(lookup, "BUDGET_BYTES", len(data) - 1)
    assert main(["report", str(folder)]) == 0
    page = open_report(folder / "report.html")
    look_up(page, "gpu0002", "gpu0002")
    assert len(figures(page)) == 4 * 8
    expect(page.locator("#lookup-left-out")).to_contain_text("leave out 256 of its 1,280 figures")
    expect(page.locator(".heat-map", has_text="too large for one page")).to_have_count(1)
    expect(page.locator("#lookup-node")).to_contain_text("This is a smoke run")
    with browser.new_context(offline=True, java_script_enabled=False) as without:
        without.set_default_timeout(120_000)
        (page := without.new_page()).goto((folder / "report.html").as_uri())
        assert "need JavaScript" in page.locator(".lookup").inner_text()
        assert "needs JavaScript" in page.locator(".heat-map").first.inner_text()


def test_a_warning_stays_a_warning_beside_a_finding_that_rejects(showcase_page):
    look_up(showcase_page, "gpu07", "gpu07")
    items = showcase_page.locator("#lookup-node li")
    expect(items.filter(has_text="below the limit of 50 GB/s").locator(".tag")).to_have_text(
        "Rejects"
    )
    expect(items.filter(has_text="8 of its 16 PCIe lanes").locator(".tag")).to_have_text("Warning")

"""Every section of the report, on a screen, on a phone and on paper."""

import re
import subprocess
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

from seatrial.cli.main import main
from seatrial.report.summary import summarize
from tests.rigs import needs
from tests.rigs.fleets import FLOOR, fleet, names, on_each, replan, verdict_of
from tests.rigs.showcase import CRITERIA

pytestmark = pytest.mark.full

LAYOUT_FAULTS = Path(__file__).with_name("layout_checks.js").read_text()
PAPER_MM = {"A4": 210, "Letter": 215.9}
MARGIN_MM = 14
AWKWARD = '</style><img src=x> "a" \\ {b}'


def settle(page):
    """A new width takes a frame to be seen, one to redraw the heat maps and one to mark boxes."""
    for _ in range(4):
        page.evaluate("new Promise(x => requestAnimationFrame(x))")


def faults_with_all_open(page):
    page.eval_on_selector_all("details", "all => all.forEach(x => x.open = true)")
    settle(page)
    return page.evaluate(LAYOUT_FAULTS)


def faults_on_paper(page, paper):
    """The script prepares the page at the window's width, as it does before a real print."""
    settle(page)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    width = int((PAPER_MM[paper] - 2 * MARGIN_MM) / 25.4 * 96)
    page.set_viewport_size({"width": width, "height": 900})
    settle(page)
    return page.evaluate(LAYOUT_FAULTS)


def printed(page, paper, path):
    """The text of each page of a real PDF."""
    settle(page)
    page.pdf(path=path, format=paper)
    command = [needs.program("pdftotext"), "-layout", path, "-"]
    text = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    return [" ".join(sheet.split()) for sheet in text.split("\f")[:-1]]


def test_every_section_is_in_the_contents_and_every_link_has_a_target(showcase, showcase_page):
    page, summary = showcase_page, summarize(verdict_of(showcase))
    listed = page.eval_on_selector_all("#contents a", "all => all.map(x => x.hash.slice(1))")
    assert listed == page.eval_on_selector_all(
        "#contents ~ * h2, #contents ~ h2", "all => all.map(x => x.id)"
    )
    assert {"faults", "lookup", "storage", "mpi", "node", "inference", "evidence"} < set(listed)
    ids = page.eval_on_selector_all("[id]", "all => all.map(x => x.id)")
    assert len(ids) == len(set(ids))
    targets = page.eval_on_selector_all("a", "all => all.map(x => x.getAttribute('href'))")
    known = {f"#{x}" for x in (*ids, *(f"node={node}" for node in summary.nodes))}
    assert {unquote(target) for target in targets} - known == set()


def test_every_bad_node_is_in_plain_sight_and_every_finding_has_a_link(showcase, showcase_page):
    verdict = verdict_of(showcase)
    rows = showcase_page.locator("#suspects tbody tr").all_inner_texts()
    for node, *words in (
        ("gpu03", "gpu5", "649.7 TFLOP/s", "below the limit of 650", "Reset"),
        ("gpu07", "gpu21", "gpu1", "Contract 4.3"),
        ("gpu18", "gpu2", "seeded training"),
        ("gpu30", "gpu7", "Xid 79"),
    ):
        first = next(row for row in rows if node in row)
        assert [word for word in words if word not in first] == []
    links = showcase_page.eval_on_selector_all(".entries a", "all => all.map(x => x.hash)")
    assert {f"#finding-{x.id}" for x in verdict.findings} <= set(links)


def test_every_section_reads_on_a_phone_and_on_a_screen(open_report, showcase):
    page = open_report(showcase / "report.html", 390, 844)
    page.click("#fleet-map a[title^='gpu03']")
    assert faults_with_all_open(page) == {}
    assert min(page.eval_on_selector_all("img", "all => all.map(x => x.width)")) >= 560
    page.set_viewport_size({"width": 1280, "height": 720})
    assert faults_with_all_open(page) == {}


@pytest.mark.parametrize("paper", PAPER_MM)
def test_every_section_prints_legibly_after_a_page_for_signing(showcase_page, paper, tmp_path):
    sheets = printed(showcase_page, paper, pdf := tmp_path / "report.pdf")
    expected = ["Do not sign", "5 bad", "ticket 4711", "ticket 4702", "Name Date Signature"]
    expected += ["Bad: gpu[03,07,18,21,30].", "reject, so this report does not support accepting"]
    assert [text for text in expected if text not in sheets[0]] == []
    statuses = dict(re.findall(r"(Contract \S+) \(.*?\) (met|not met|not judged)", sheets[0]))
    assert statuses.keys() == {criterion["name"] for criterion in CRITERIA}
    assert (statuses["Contract 4.2"], statuses["Contract 4.5"]) == ("not met", "met")
    for number, sheet in enumerate(sheets, start=1):
        assert sheet.endswith(f"made-up-example: reject Page {number} of {len(sheets)}")
    of_entries = [x for x in sheets if "Blocks signing" in x or "Rejects" in x]
    assert len(of_entries) > 1
    assert all("What is wrong, and how far off" in sheet for sheet in of_entries)
    assert smallest_font_pt(pdf) >= 9
    assert faults_on_paper(showcase_page, paper) == {}


def smallest_font_pt(pdf):
    """Also of the text in plots. A browser that shrinks a page shrinks these."""
    command = [needs.program("pdftohtml"), "-xml", "-i", "-zoom", "3", "-stdout", pdf]
    root = ElementTree.fromstring(subprocess.run(command, capture_output=True, check=True).stdout)
    return min(int(font.get("size")) for font in root.iter("fontspec")) / 3


def test_long_names_many_columns_and_many_criteria_fit(open_report, tmp_path):
    long, folder = "n" * 300, tmp_path / "results"
    criteria = [FLOOR | {"name": f"Clause {number}."} for number in range(60)]
    fleet(folder, FLOOR | {"name": long}, *criteria, nodes=4, slow={("gpu0001", "gpu0"): 0.5})
    benchmarks = [f"benchmark{letter}" for letter in "abcdefghijklmnop"]
    for benchmark in benchmarks:
        on_each(folder, benchmark, [1, 1, 1, 1])
    on_each(folder, "slow", [1, 9, 9, 9], metric=long, part=long)
    replan(folder, campaign=AWKWARD + long, racks={long: names(2)}, excluded=[long])
    assert main(["report", str(folder)]) == 0
    page = open_report(folder / "report.html", 390, 844)
    assert AWKWARD in page.inner_text("h1")
    assert faults_with_all_open(page) == {}

    sheets = printed(page, "Letter", pdf := tmp_path / "report.pdf")
    assert all(x in sheets[0] for x in ("This summary goes on", "Signature", AWKWARD))
    assert len(set(re.findall(r"Clause \d+\. \(", " ".join(sheets[:3])))) == 60
    assert f"{AWKWARD}nnn" in sheets[1]  # in the footer
    assert smallest_font_pt(pdf) >= 9
    assert page.locator("#signing-continued li").count() == 0  # It is all put back.
    assert faults_on_paper(page, "A4") == {}
    headings = page.locator("#nodes ~ table th:visible").all_inner_texts()
    assert set(benchmarks) < set(headings)
    assert headings.count("Node") > 1

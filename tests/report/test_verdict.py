import csv
from xml.etree import ElementTree

import pytest

from seatrial.cli.main import main
from tests.rigs.fleets import FLOOR, edited, fleet, verdict_of
from tests.rigs.site import Site

AWKWARD = "=<img src=x onerror=alert(1)>\x1b[31m"
SLOW = {("gpu0003", "gpu5"): 0.8, ("gpu0011", "gpu0"): 0.001}


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    fleet(site.results, FLOOR, nodes=12, slow=SLOW)
    with edited(site.results, "node/gemm-flops-gpu0003") as result:
        result["measurements"][5]["part"] = AWKWARD
    with edited(site.results, "node/mem-bw-gpu0004") as result:
        result |= {"status": "not run", "reason": AWKWARD, "measurements": []}
    assert main(["report", str(site.results)]) == 0
    return site


@pytest.mark.full
def test_a_table_sorts_by_a_click_on_its_heading(page):
    def first():
        return page.locator("#nodes td").first.inner_text().split()[0]

    heading = page.locator("#nodes th", has_text="mem-bw")
    page.locator("#nodes th", has_text="Node").click()
    assert first() == "gpu0001"
    heading.click()
    assert first() == "gpu0011"
    heading.press("Enter")
    assert page.locator("#nodes tr").nth(-2).inner_text().startswith("gpu0011")  # Gaps come last.


@pytest.mark.full
def test_quantities_sort_by_size_and_not_by_digits(page):
    rising = [
        ["900 ns", "2 µs", "1.5 ms", "1.2 s", "3 min"],
        ["999 kB/s", "1 MiB/s", "1,001 MB/s", "2 GB/s"],
        ["900 TFLOP/s", "1.2 PFLOP/s", "1.1 EFLOP/s"],
        ["800 Gb/s", "1.6 Tb/s"],
        ["999,000 tokens/s", "1.18 million tokens/s", "1.02 billion tokens/s"],
        ["\N{MINUS SIGN}12%", "-3%", "+2%", "11%"],
    ]
    for texts in rising:
        sizes = page.evaluate("texts => texts.map(size)", texts)
        assert sizes == sorted(set(sizes))


@pytest.mark.full
def test_findings_too_many_to_write_out_keep_their_links(open_report, tmp_path):
    folder = fleet(tmp_path / "results", FLOOR, nodes=3)
    with edited(folder, "node/gemm-flops-gpu0002") as result:
        result["health"] = [
            {
                "node": "gpu0002",
                "remedy": "watch",
                "text": f"Fan {x} has stopped",
                "part": f"fan{x}",
            }
            for x in range(3001)
        ]
    assert main(["report", str(folder)]) == 0
    page, findings = open_report(folder / "report.html"), verdict_of(folder).findings
    assert len(findings) > 3000
    page.click("#suspects summary")
    links = page.eval_on_selector_all("#suspects a", "all => all.map(x => x.hash)")
    assert {f"#finding-{x.id}" for x in findings} <= set(links)


def test_the_host_lists_and_junit_agree_with_the_page(campaign):
    assert (campaign.results / "drain.txt").read_text() == "gpu[0003,0011]\n"
    root = ElementTree.parse(campaign.results / "junit.xml").getroot()
    assert [root.get(x) for x in ("tests", "failures", "errors", "skipped")] == [
        "74",
        "2",
        "0",
        "1",
    ]
    assert (campaign.results / "report.md").read_text().startswith("# default: reject\n")


@pytest.mark.full
def test_a_users_text_stays_text_everywhere(campaign, page):
    assert AWKWARD in page.text_content("#suspects")
    assert AWKWARD in page.text_content("#gaps")
    text = (campaign.results / "report.md").read_text()
    assert text.count("<img") == text.count(r"\<img") > 0
    with (campaign.results / "measurements.csv").open() as file:
        assert f"'{AWKWARD}" in {row["part"] for row in csv.DictReader(file)}

"""The evidence sections of the page."""

import random
import re
import subprocess

import pytest

from seatrial.cli.main import main
from seatrial.core.plan import require_plan, spec_digest
from seatrial.report import evidence_blocks, grouping
from seatrial.report.page import page as page_of
from tests.rigs import needs
from tests.rigs.evidence import BAD, CASE, at, attempted, with_hardware
from tests.rigs.fleets import names, verdict_of, whole

HEALTHY = "gpu0001"
MANY = names(48)[3:]  # more than the page writes out


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """A campaign with a report, in which only the first three nodes are healthy."""
    slow = {(node, "gpu2"): 0.5 for node in MANY}
    folder = with_hardware(tmp_path_factory.mktemp("many") / "many", nodes=48, slow=slow)
    for node in MANY:
        with (folder / f"node/gemm-flops-{node}/log.txt").open("a") as log:
            log.write("<script>console.log('ran')</script>\n")
    assert main(["report", str(folder)]) == 0
    return folder


def finding_of(folder, node):
    return next(x for x in verdict_of(folder).findings if (x.node, x.kind) == (node, "criterion"))


@pytest.mark.full
@pytest.mark.parametrize("node", [MANY[0], MANY[-1]], ids=["written out", "packed"])
def test_a_findings_link_leads_to_its_own_nodes_evidence(many, open_report, node):
    page, target = open_report(many / "report.html"), f"#finding-{finding_of(many, node).id}"
    page.evaluate(f"location.hash = 'node={node}'")
    page.locator(f'a[href="{target}"]:visible').first.click()
    page.wait_for_selector(f"{target}.followed")
    assert 0 <= page.locator(target).bounding_box()["y"] < page.viewport_size["height"]
    text = page.locator(f".attempt:has({target})").inner_text()
    assert f"serial number SN-{node}-2" in text
    assert "650 TFLOP/s (the limit)" in text
    assert f"seatrial measure {many}/node/gemm-flops-{node}/spec.json" in text
    assert f"output of gemm-flops-{node}\n<script>" in text
    assert set(re.findall(r"gpu\d{4}", text)) == {node}


def test_every_finding_has_one_anchor(many):
    anchors = re.findall(r' id="finding-(\w+)"', (many / "report.html").read_text())
    assert sorted(anchors) == sorted(x.id for x in verdict_of(many).findings)


def test_logs_give_way_so_that_the_page_keeps_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(evidence_blocks, "_MOST_WRITTEN_BLOCKS", 0)
    monkeypatch.setattr(evidence_blocks, "_PACKED_BYTES", 4000)
    with_hardware(tmp_path, slow=whole(names(4), 0.5))
    for seed, log in enumerate(tmp_path.glob("node/*/log.txt")):
        log.write_text(log.read_text() + random.Random(seed).randbytes(5000).hex("\n", 50))
    (packed,) = re.findall(r'data-packed="(.*?)"', page_of(verdict_of(tmp_path), {}))
    assert len(packed) <= 4000


@pytest.mark.full
def test_the_evidence_of_a_rejection_prints_and_a_summary_takes_one_page(
    tmp_path, open_report, monkeypatch
):
    def printed(path):
        open_report(path).pdf(path=tmp_path / "printed.pdf", format="Letter")
        command = [needs.program("pdftotext"), tmp_path / "printed.pdf", "-"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    folder = with_hardware(tmp_path / "results", slow=whole([BAD], 0.5))
    monkeypatch.chdir(tmp_path)
    assert main(["report", str(folder)]) == main(["evidence", str(folder), BAD]) == 0
    assert "output of gemm-flops-gpu0003" in printed(folder / "report.html")
    subprocess.run(["tar", "xf", "evidence-results-gpu0003.tar.gz"], check=True)
    summary = printed(tmp_path / "evidence-results-gpu0003/summary.html")
    assert summary.count("\f") == 1
    assert "findings in all" in summary


@pytest.mark.parametrize(
    ("cause", "is_a_failure"),
    [
        ("It was interrupted.", False),
        ("Its SLURM job 7 ended as CANCELLED. It was interrupted.", False),
        ("Its SLURM job 7 ended as TIMEOUT. It was interrupted.", True),
    ],
)
def test_an_interruption_is_no_failed_attempt(tmp_path, cause, is_a_failure):
    with_hardware(tmp_path, slow={})
    spec = next(x.spec for x in require_plan(tmp_path).cases if x.spec.folder == CASE)
    ending = {"status": "failed", "cause": cause, "cut_short": True, "digest": spec_digest(spec)}
    attempted(tmp_path, CASE, at(-1), **ending)
    html = page_of(verdict := verdict_of(tmp_path), {})
    assert bool(grouping.retried(verdict.results.cases)) == is_a_failure
    assert ("Earlier failed attempts" in html) == is_a_failure
    assert f"<h3>gemm-flops-{HEALTHY}, on {HEALTHY} " in html
    failed = re.findall(r'<ul class="failed">.*?</ul>', html, re.DOTALL)
    assert "is right on" in html
    assert "is right on" not in "".join(failed)

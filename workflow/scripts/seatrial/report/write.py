"""Write a campaign's report in all its forms."""

from importlib import import_module

from seatrial.analysis import parts
from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.series import Series
from seatrial.analysis.verdict import Verdict
from seatrial.campaign.suites import suite_named, suite_names
from seatrial.core import plan as layout
from seatrial.core.config.hosts import fold
from seatrial.core.files import write_whole
from seatrial.core.report_files import keep_foreign_files
from seatrial.core.system.garbage import without_garbage_collection
from seatrial.report import plain
from seatrial.report.junit import junit
from seatrial.report.page import Sections, page
from seatrial.report.prometheus import prometheus
from seatrial.report.summary import summarize
from seatrial.report.table import write_measurements
from seatrial.report.verdict_json import verdict_json


def _sections(results: CampaignResults) -> Sections:
    """A folder may be read where the package that added one of its suites is not installed."""
    sections: Sections = dict.fromkeys(case.spec.suite for case in results.cases)
    for name in sections.keys() & suite_names():
        if module := suite_named(name).report:
            sections[name] = import_module(module)
    return sections


@without_garbage_collection()
def write_report(verdict: Verdict) -> None:
    """What programs act on comes first, so that a later failure leaves them no earlier verdict."""
    results, folder, summary = verdict.results, verdict.results.folder, summarize(verdict)
    keep_foreign_files(folder)
    for name, nodes in ((layout.SUSPECTS, verdict.suspects), (layout.DRAIN, verdict.drain)):
        write_whole(folder / name, f"{fold(nodes)}\n" if nodes else "", durable=False)
    write_whole(folder / layout.VERDICT, verdict_json(verdict, summary), durable=False)
    write_whole(folder / layout.METRICS, prometheus(verdict, summary), durable=False)
    write_whole(folder / layout.JUNIT, junit(verdict), durable=False)
    sections, headlines = _sections(results), list[Series]()
    write_measurements(results, folder / layout.MEASUREMENTS)
    for suite, module in sections.items():
        own = [series for series in results.series if series.suite == suite]
        headlines += getattr(module, "headlines", parts.headlines)(own)
        if write_files := getattr(module, "write_files", None):
            write_files(results)
    write_whole(folder / layout.MARKDOWN, plain.markdown(verdict, headlines), durable=False)
    write_whole(folder / layout.REPORT, page(verdict, sections))

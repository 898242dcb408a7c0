"""The end of a run: bring the report up to date, and give the main figures and the verdict."""

import sys
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from seatrial.cli.progress_text import failure
from seatrial.core.plan import REPORT

# Analysis and the report are imported late: every job reads the workflow, and they load slowly.
if TYPE_CHECKING:
    from seatrial.analysis.verdict import Verdict

_MOST_FIGURES = 20


def judged(folder: Path) -> "Verdict":
    from seatrial.analysis.campaign import load_results
    from seatrial.analysis.verdict import judge

    return judge(load_results(folder))


def update_report(verdict: "Verdict", report_is_current: Callable[[], bool]) -> None:
    from seatrial.report.write import write_report

    if not report_is_current():
        write_report(verdict)


def closing_lines(
    verdict: "Verdict",
    told: Container[str] = (),
    most_failures: int | None = None,
    *,
    has_report: bool = True,
) -> Iterator[str]:
    """`told` holds the cases whose failure the run has shown already."""
    from seatrial.report.plain import for_terminal

    folder, cases = verdict.results.folder, verdict.results.cases
    failed = [x for x in cases if x.status == "failed" and x.spec.folder not in told]
    shown = verdict.results.plan.shown
    for case in failed[:most_failures]:
        yield failure(folder, case.spec.folder, case.cause, shown=shown(case.spec.folder))
    if more := len(failed) - len(failed[:most_failures]):
        yield f"And {more:,} more. `seatrial status` lists all cases that have failed."
    for case in cases:
        if rerun := case.failed_rerun:
            name = shown(case.spec.folder)
            yield f"Kept the earlier result of {name}. Its rerun failed: {rerun.cause}"
    if has_report:  # Otherwise the figures may be what it failed on.
        yield from _figures(verdict)
    yield for_terminal(verdict)
    if has_report:
        yield f"The report is {folder / REPORT}"
    else:
        yield f"The report was not written. `seatrial report {folder}` tries again."


def _figures(verdict: "Verdict") -> Iterator[str]:
    from seatrial.report.main_results import main_results

    if not (figures := main_results(verdict.results, verdict.findings)):
        return
    yield "\nMain figures:"
    shown = figures[:_MOST_FIGURES]
    width, value_width = max(len(x.label) for x in shown), max(len(x.value) for x in shown)
    for x in shown:
        yield f"  {x.label:<{width}}  {x.value:<{value_width}}  {x.detail}".rstrip()
    if more := len(figures) - len(shown):
        yield f"  The report has {more:,} more."
    yield ""


def finish(folder: Path, report_is_current: Callable[[], bool]) -> None:
    """For a workflow that Snakemake's own command runs."""
    update_report(verdict := judged(folder), report_is_current)
    print(*closing_lines(verdict), sep="\n", file=sys.stderr)
    if verdict.errors:
        sys.exit(1)

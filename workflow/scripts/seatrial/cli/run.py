"""`seatrial run`: start the workflow on a campaign, from any folder."""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from seatrial.campaign.file import load_campaign
from seatrial.campaign.site import Site
from seatrial.cli.locate import add_campaign_arguments, campaign_file, pipeline, site_of
from seatrial.cli.main import parser_for
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import slurm
from seatrial.core.plan import REPORT
from seatrial.core.system.home import cache_elsewhere_if_read_only


def _with_config(words: list[str], changes: dict[str, str]) -> list[str]:
    """Snakemake heeds only the last --config, and takes an untagged 2025_01 for a number."""
    parser = argparse.ArgumentParser("seatrial run", add_help=False, allow_abbrev=False)
    parser.add_argument("--config", "-C", nargs="*", default=[])
    given, rest = parser.parse_known_args(words)
    return [*rest, "--config", *given.config, *(f"{key}=!!str {x}" for key, x in changes.items())]


def _say(line: str) -> None:
    print(line, file=sys.stderr)


def main(words: list[str]) -> None:
    add_campaign_arguments(parser := parser_for("run"))
    parser.epilog = "Arguments after -- go to Snakemake."
    parser.add_argument("--only", metavar="NODES", help="measure these again, in a new campaign")
    parser.add_argument("--as", dest="name", help="the new name; with --only: <campaign>-again")
    split = words.index("--") if "--" in words else len(words)
    arguments, more = parser.parse_args(words[:split]), words[split + 1 :]
    only, name = arguments.only, arguments.name
    if not (path := campaign_file(arguments.file)).is_file():
        raise SeatrialError(f"{path} is no plain file. Snakemake has to read the campaign too.")
    own = load_campaign([path], {}).campaign
    if only is not None and (name := name or f"{own[:90]}-again") == own:
        raise SeatrialError("With --only, --as needs another name than the campaign's own.")
    changes = {key: x for key, x in (("only", only), ("campaign", name)) if x is not None}
    site = slurm.patiently(partial(site_of, path, arguments.profile, changes), _say)
    start(path, site, _with_config(more, changes) if changes else more)


def start(path: Path, site: Site, more: list[str]) -> None:
    """Replace this process with Snakemake, so that a signal reaches the driver itself."""
    command = [sys.executable, "-P", "-m", "snakemake", *more, "--configfile", str(path.absolute())]
    command += ["--snakefile", str(pipeline() / "Snakefile")]
    if site.submits:
        command += ["--slurm-jobname-prefix", site.job_prefix]
    cache_elsewhere_if_read_only(Path(".snakemake", "cache"))
    os.execv(sys.executable, [*command, "--profile", str(pipeline() / "profiles" / site.profile)])


def finish(folder: Path, report_is_current: Callable[[], bool]) -> None:
    """The end of every run, which the workflow calls: bring the report up to date, and sum up."""
    # Imported only now, as every job reads the workflow and these are slow to load.
    from seatrial.analysis.campaign import load_results
    from seatrial.analysis.verdict import judge
    from seatrial.report.plain import for_terminal
    from seatrial.report.write import write_report

    results = load_results(folder)
    verdict = judge(results)
    if not report_is_current():
        write_report(verdict)
    for case in results.cases:
        if case.status == "failed":
            print(f"Failed: {case.spec.folder}: {case.cause}", file=sys.stderr)
        elif rerun := case.failed_rerun:
            _say(f"Kept the earlier result of {case.spec.folder}. Its rerun failed: {rerun.cause}")
    print(f"{for_terminal(verdict)}\nThe report is {folder / REPORT}", file=sys.stderr)
    if verdict.errors:
        sys.exit(1)

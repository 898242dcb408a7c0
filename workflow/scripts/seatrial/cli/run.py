"""`seatrial run`: start the workflow on a campaign, from any folder."""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

from seatrial.campaign.file import load_campaign
from seatrial.campaign.site import Site
from seatrial.cli.locate import add_campaign_arguments, campaign_file, pipeline, site_of
from seatrial.cli.main import parser_for
from seatrial.cli.strict import add_strict, errors_apart_from_verdicts
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import slurm
from seatrial.core.system.home import cache_elsewhere_if_read_only


def _with_config(words: list[str], changes: dict[str, str]) -> list[str]:
    """Snakemake heeds only the last --config, and takes an untagged 2025_01 for a number."""
    parser = argparse.ArgumentParser("seatrial run", add_help=False, allow_abbrev=False)
    parser.add_argument("--config", "-C", nargs="*", default=[])
    given, rest = parser.parse_known_args(words)
    return [*rest, "--config", *given.config, *(f"{key}=!!str {x}" for key, x in changes.items())]


def _say(line: str) -> None:
    print(line, file=sys.stderr)


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Arguments after -- go to Snakemake."
    add_strict(parser)
    parser.add_argument(
        "--verbose", action="store_true", help="show Snakemake's messages and the jobs' output"
    )


def main(words: list[str]) -> None:
    with errors_apart_from_verdicts(words):
        _run(words)


def _run(words: list[str]) -> None:
    add_campaign_arguments(parser := parser_for("run"))
    add_run_arguments(parser)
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
    start(path, site, _with_config(more, changes) if changes else more, arguments)


def start(path: Path, site: Site, more: list[str], arguments: argparse.Namespace) -> None:
    """Replace this process with the driver, so that a signal reaches the driver itself."""
    own = [f"--{flag}" for flag in ("strict", "verbose") if getattr(arguments, flag)]
    command = [sys.executable, "-P", "-m", "seatrial.cli.drive", *own, "--", *more]
    command += ["--configfile", str(path.absolute()), "--snakefile", str(pipeline() / "Snakefile")]
    if site.submits:
        command += ["--slurm-jobname-prefix", site.job_prefix]
    cache_elsewhere_if_read_only(Path(".snakemake", "cache"))
    os.execv(sys.executable, [*command, "--profile", str(pipeline() / "profiles" / site.profile)])

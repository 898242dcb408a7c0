"""Run Snakemake in this process, as its own command would, but with Seatrial's logger."""

import sys

import snakemake.cli

from seatrial.campaign.run.adapter import logger
from seatrial.campaign.run.adapter.internals import check
from seatrial.campaign.run.adapter.options import is_pretending, parse

# With any of these the user has asked for Snakemake's output, or for a logger that may replace it.
_SHOWING = ("verbose", "printshellcmds", "show_failed_logs", "debug_dag", "logger")


def run_snakemake(words: list[str], display: logger.Display) -> bool:
    """Whether it succeeded."""
    check(snakemake, "snakemake")
    sys.argv = ["snakemake", *words]  # The adapter reads the command line too.
    parser, options = parse(words)
    check(options, "showing")
    if is_pretending(options):
        return bool(snakemake.cli.args_to_api(options, parser))
    display.is_verbose |= any(getattr(options, name) for name in _SHOWING)
    handler = logger.register(display)
    options.logger = [*options.logger, logger.NAME]
    has_succeeded = bool(snakemake.cli.args_to_api(options, parser))
    if has_succeeded and handler.end_idle_run:
        handler.end_idle_run()
    return has_succeeded

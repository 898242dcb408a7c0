"""Run Snakemake in this process, as its own command would, but with Seatrial's logger."""

import io
import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stderr

import snakemake.cli

from seatrial.campaign.run.adapter import logger
from seatrial.campaign.run.adapter.internals import check
from seatrial.campaign.run.adapter.options import is_pretending, parse

# With any of these the user has asked for Snakemake's output, or for a logger that may replace it.
_SHOWING = ("verbose", "printshellcmds", "show_failed_logs", "debug_dag", "logger")


class _Lines(io.TextIOBase):
    """Stands in for stderr, so that nothing is printed into the live lines."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._begun = say, ""

    def write(self, text: str) -> int:
        whole, newline, self._begun = (self._begun + text).rpartition("\n")
        if newline:
            self._say(whole)
        return len(text)

    def flush(self) -> None:
        if self._begun:
            self.write("\n")

    def fileno(self) -> int:
        return 2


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
    with nullcontext() if display.is_verbose else redirect_stderr(_Lines(display.say)):
        has_succeeded = bool(snakemake.cli.args_to_api(options, parser))
        if has_succeeded and handler.end_idle_run:
            handler.end_idle_run()
    return has_succeeded

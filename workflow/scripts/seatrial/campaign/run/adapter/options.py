"""What Snakemake's command line and profile ask for."""

import io
import sys
from contextlib import redirect_stderr
from dataclasses import MISSING
from pathlib import Path
from typing import Any

import snakemake.cli

from seatrial.campaign.run.adapter.internals import check
from seatrial.core.errors import SeatrialError

PRETENDING = ("dryrun", "touch")  # the executors that run nothing


def refuse_unsafe(options: Any) -> None:
    """Stop if Snakemake's options, from its command line or a profile, could falsify a result."""
    check(options, "options")
    if options.executor not in (None, "local", "slurm", *PRETENDING):
        raise SeatrialError(
            f"The executor '{options.executor}' cannot pin a case to its nodes, so a result could "
            "carry the wrong node's name. Use the executor slurm, or local, which also reaches "
            "hosts over ssh."
        )
    for flag, reason in {
        "no_hooks": "the hooks write each case's spec, so a changed case would run on its old one",
        "immediate_submit": "timed cases would overlap, and start before their data is written",
        "slurm_array_jobs": "the jobs of an array cannot each be pinned to nodes of their own",
    }.items():
        if getattr(options, flag) not in (None, False, MISSING):
            raise SeatrialError(f"Leave out --{flag.replace('_', '-')}: {reason}.")


def is_for_allocation(options: Any) -> bool:
    """The profile says so by a resource, which `--resources` replaces, and else by its name."""
    profiles = options.profile if isinstance(options.profile, list) else [options.profile]
    is_named = any(Path(str(profile)).name == "allocation" for profile in profiles)
    return options.executor != "slurm" and (
        is_named or "in_allocation" in (options.resources or ())
    )


def parse(words: list[str]) -> tuple[Any, Any]:
    """Snakemake's parser and options. If it refuses a flag, it exits without its long usage."""
    with redirect_stderr(io.StringIO()) as printed:
        try:
            parser, options = snakemake.cli.parse_args(words)
        except SystemExit as ending:
            code = ending.code
        except Exception as error:  # Such as for a profile that is no YAML.
            raise SeatrialError(f"Snakemake cannot read its options: {error}") from None
        else:
            return parser, options
    if said := printed.getvalue().strip():
        _, is_error, cause = said.rpartition(": error: ")
        print(f"seatrial: Snakemake says: {cause}" if is_error else said, file=sys.stderr)
    sys.exit(code)


def is_pretending(options: Any) -> bool:
    check(options, "options")
    return bool(options.dryrun or options.touch or options.executor in PRETENDING)


def runs_jobs(words: list[str]) -> bool:
    """Whether Snakemake would run jobs with these arguments. It exits if it refuses them."""
    refuse_unsafe(options := parse(words)[1])
    return not is_pretending(options)

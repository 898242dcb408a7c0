"""Run a command, and turn its outcome into mlpstorage's exit code."""

import logging
from argparse import Namespace
from collections.abc import Callable, Sequence

from seatrial import __version__
from seatrial.cli.compat.storage import (
    destination,
    history,
    job,
    lockfile,
    request,
    results_dir,
    runs,
    sizes,
    trash,
)
from seatrial.cli.compat.storage.log import (
    RESULT,
    CommandError,
    Exit,
    level_of,
    log,
    log_to_terminal,
)
from seatrial.cli.compat.storage.option import PROGRAM
from seatrial.cli.compat.storage.options import given_options, parse
from seatrial.cli.compat.storage.reportgen import reportgen
from seatrial.cli.compat.storage.validate import validate
from seatrial.cli.compat.storage.vectordb import vectordb
from seatrial.core.errors import SeatrialError, explain

_RECORDED = ("training", "checkpointing", "vectordb", "reports", "validate")
_ACTIONS: dict[tuple[str, str], Callable[[Namespace], None]] = {
    ("training", "datasize"): sizes.training,
    ("training", "datagen"): lambda x: job.run(request.datagen(x)),
    ("training", "run"): lambda x: job.run(request.training(x)),
    ("training", "configview"): sizes.training_configview,
    ("checkpointing", "datasize"): sizes.checkpointing,
    ("checkpointing", "run"): lambda x: job.run(request.checkpointing(x)),
    ("checkpointing", "configview"): sizes.checkpointing_configview,
    **{("vectordb", command): vectordb for command in ("datagen", "run", "run-search")},
    ("reports", "reportgen"): reportgen,
    ("history", "show"): lambda x: history.show(x.limit, x.id),
    ("init", "init"): lambda x: results_dir.init(x.organization_name, x.folder),
    ("validate", "validate"): validate,
    ("runs", "list"): runs.list_runs,
    ("runs", "show"): runs.show,
    ("runs", "rm"): trash.remove,
    ("runs", "purge"): trash.purge,
    ("runs", "gc"): trash.collect_garbage,
    ("lockfile", "generate"): lockfile.generate,
    ("lockfile", "verify"): lambda x: lockfile.verify(
        x.lockfile, x.skip, allow_missing=x.allow_missing, strict=x.strict
    ),
    ("version", "version"): lambda _: log.log(RESULT, f"seatrial {__version__}"),
}


def main(arguments: Sequence[str]) -> int:
    log_to_terminal(logging.INFO)
    try:
        options = parse(arguments)
        if options.command == "rerun":
            options = _rerun_options(arguments)
        elif options.program in _RECORDED:
            history.record(arguments)
        log_to_terminal(
            level_of(options), options.color or ("auto" if options.division else "never")
        )
        for flag, reason in options.without_effect.items():
            log.warning(f"Warning: {flag} has no effect: {reason}.")
        if options.division:
            destination.settle(options)
        elif options.program == "reports":
            destination.find_tree(options)
        if path := vars(options).get("verify_lockfile"):
            lockfile.verify(path)
        _ACTIONS[options.program, options.command](options)
    except (SeatrialError, OSError) as error:
        log.error(f"{PROGRAM}: {explain(error)}")
        return error.code if isinstance(error, CommandError) else Exit.FAILURE
    return 0


def _rerun_options(arguments: Sequence[str]) -> Namespace:
    """The earlier command's options, overridden by the shared options that are given now."""
    _, now = given_options(arguments)
    earlier = history.arguments_of(now.pop("rerun_id"))
    if now.get("open") or now.get("closed"):
        now = {"open": False, "closed": False} | now
    if (options := parse(earlier, now)).program == "history":
        raise CommandError("A history command is not run again.")
    return options

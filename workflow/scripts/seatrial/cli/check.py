"""`seatrial check`: this node's health, with Nagios's exit codes."""

import argparse
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from seatrial.cli.main import parser_for
from seatrial.core.check import output
from seatrial.core.check.findings import judge
from seatrial.core.check.options import Options, valid_limits, valid_mounts, valid_skip
from seatrial.core.check.reading import first_hung, read_state
from seatrial.core.errors import SeatrialError, explain

_State = dict[str, Any]
_OWN_FILES_S = 3  # With the wait for the node's parts, it stays under 30 s.


def _parser() -> argparse.ArgumentParser:
    parser = parser_for("check")
    add = parser.add_argument
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON, with all that was read")
    form.add_argument("--prometheus", action="store_true", help="print Prometheus' text format")
    form.add_argument("--list", action="store_true", help="print the table of checks, and end")
    add("--gpus", type=int, metavar="N", help="the number of GPUs that the node must have")
    add("--rails", metavar="NAMES", help="the compute rails, such as 'mlx5_[0-7]'; default: found")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("--mount", metavar="PATH", help="a mount that the node must have; repeatable", **repeated)
    add("--limit", metavar="CHECK=NUMBER", help="change a check's limit; repeatable", **repeated)
    add("--skip", metavar="CHECKS", help="checks to leave out, with commas", **repeated)
    add("--config", type=Path, metavar="FILE", help="YAML: limits, skip, mounts, rails and gpus")
    add("--state", type=Path, metavar="FILE", help="judge what is new since the last check with it")
    return parser


def _options(given: argparse.Namespace, *, with_file: bool) -> Options:
    """Flags add to the file, and overrule it."""
    options = Options()
    if with_file:
        from seatrial.core.check.site_file import read_options

        options = read_options(given.config)
    try:
        return _with_flags(options, given)
    except ValueError as error:
        raise SeatrialError(f"{error}.") from None


def _with_flags(options: Options, given: argparse.Namespace) -> Options:
    if given.gpus is not None and given.gpus < 0:
        raise ValueError("--gpus cannot be negative")
    if given.rails is not None:
        from seatrial.core.config.rails import parse_rails

        options = replace(options, rails=parse_rails(given.rails))
    if unpaired := [x for x in given.limit if "=" not in x]:
        raise ValueError(f"write --limit like port-errors=500, not '{unpaired[0]}'")
    return replace(
        options,
        limits=options.limits | valid_limits(dict(x.split("=", 1) for x in given.limit)),
        skip=valid_skip([*options.skip, *given.skip]),
        mounts=tuple(valid_mounts([*options.mounts, *given.mount])),
        gpus=options.gpus if given.gpus is None else given.gpus,
    )


def main(words: list[str]) -> int:
    try:
        given = _parser().parse_args(words)
    except SystemExit as end:  # argparse's 2 would read as a fault.
        return 3 if end.code else 0
    if given.list:
        print(output.as_table())
        return 0
    write = output.as_json if given.json else output.as_text
    write = output.as_prometheus if given.prometheus else write
    options, state, before, trouble = _read(given)
    judgement = judge(state, options, before)
    if trouble:
        unread, cannot_tell = [trouble, *judgement.unread], [trouble, *judgement.cannot_tell]
        judgement = replace(judgement, unread=unread, cannot_tell=cannot_tell)
    sys.stdout.buffer.write(f"{write(state, judgement, options)}\n".encode(errors="replace"))
    sys.stdout.flush()
    return output.exit_code(judgement)


def _read(given: argparse.Namespace) -> tuple[Options, _State, _State | None, str]:
    """This process must not get stuck on the files of --config and --state either."""
    files = [os.path.abspath(x) for x in (given.config, given.state) if x]
    if files and (slow := first_hung(files, _OWN_FILES_S)):
        options = _options(given, with_file=False)
        # The longer wait tells a hung mount from a slow one.
        state = read_state(replace(options, mounts=(*options.mounts, slow)))
        if state["hung"]:
            return options, state, None, f"{slow} did not answer, so it was not used."
    options = _options(given, with_file=bool(given.config))
    if given.state:
        return options, *_read_with_file(given.state, options)
    return options, read_state(options), None, ""


def _read_with_file(path: Path, options: Options) -> tuple[_State, _State | None, str]:
    """The state, the earlier one, and any trouble with its file, which must not hide a fault."""
    from seatrial.core.check import state_file

    try:
        before = state_file.load(path)  # First, so that it is older whatever other checks write.
    except (SeatrialError, OSError) as error:
        return read_state(options), None, f"The earlier state was not read: {explain(error)}"
    state = read_state(options)
    try:
        state_file.save(path, state, before)
    except OSError as error:
        return state, before, f"The state was not saved: {explain(error)}"
    return state, before, ""

"""`seatrial node`: run one benchmark on this machine, or list them."""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

from seatrial.cli.main import parser_for
from seatrial.cli.one_case import supervise
from seatrial.cli.tables import show_result
from seatrial.core.benchmark import Scope
from seatrial.core.config.settings import validated
from seatrial.core.config.units import counted
from seatrial.core.errors import SeatrialError, explain
from seatrial.core.system.machine import node_name
from seatrial.suites.node.models.names import MODELS
from seatrial.suites.node.settings import NodeSettings
from seatrial.suites.node.suite import plan
from seatrial.suites.node.table import ENTRIES


def main(words: list[str]) -> int:
    arguments = _parser().parse_args(words)
    if arguments.list:
        for entry in ENTRIES.values():
            print(f"{entry.name:18}{entry.about:40}{entry.here()}")
        print(f"\nA model's name runs model-benchmarks on it: {', '.join(MODELS)}.")
        return 0
    scope, statuses = Scope("smoke" if arguments.smoke else "full", (node_name(),)), list[str]()
    for case in plan(_settings(arguments), scope):
        with tempfile.TemporaryDirectory(prefix="seatrial-") as scratch:
            folder = arguments.out / case.spec.case if arguments.out else Path(scratch)
            try:
                show_result(result := supervise(case.spec, folder))
                # No verdict follows, so GPUs that disagree have to fail the command.
                statuses.append("failed" if result.details.get("doubts") else result.status)
            except (SeatrialError, OSError) as error:
                print(f"{case.spec.folder}: failed. {explain(error)}", file=sys.stderr)
                statuses.append("failed")
    if "failed" in statuses or "measured" not in statuses:
        unmeasured = len(statuses) - statuses.count("measured")
        raise SeatrialError(
            f"{unmeasured} of {counted(len(statuses), 'case')} failed or gave no measurements."
        )
    return 0


def _settings(arguments: argparse.Namespace) -> NodeSettings:
    if not (name := (arguments.name or "").strip().lower()):
        raise SeatrialError("Name a benchmark; `seatrial node --list` shows them.")
    given: dict[str, Any] = {"benchmarks": name}
    for item in arguments.set:
        key, _, value = item.partition("=")
        section, _, leaf = key.strip().rpartition(".")
        target = given.setdefault(section, {}) if section else given
        if not (leaf and value and isinstance(target, dict)):
            raise SeatrialError(f"--set: expected KEY=VALUE, such as disk.size=1GiB, not '{item}'.")
        target[leaf] = value
    return validated(NodeSettings, given)


def _parser() -> argparse.ArgumentParser:
    parser = parser_for("node")
    add = parser.add_argument
    add("name", metavar="NAME", nargs="?", help="a benchmark, a model, or all")
    add("--list", action="store_true", help="list the benchmarks, and which can run here")
    add("--smoke", action="store_true", help="small sizes and few repeats")
    add(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a key of the campaign's node section, as in precisions=bf16 or disk.folder=/scratch",
    )
    add("--out", type=Path, metavar="DIR", help="also keep each case's result and log here")
    return parser

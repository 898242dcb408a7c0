"""The `seatrial` command: it calls a subcommand's module, and turns errors into exit codes."""

import argparse
import signal
import sys
import traceback
from collections.abc import Sequence

from seatrial import __version__
from seatrial.core.errors import SeatrialError, explain
from seatrial.core.execution import suspension
from seatrial.core.system.garbage import import_quickly
from seatrial.core.system.interrupts import raise_again_if_dropped

_STOP_SIGNALS = [x for x in signal.Signals if x.name in ("SIGINT", "SIGTERM", "SIGHUP")]
# These commands answer with the exit codes 1 and 2, so their errors need another.
_ANSWERING, _NO_ANSWER = ("verdict", "compare", "trend", "result", "check"), 3


# Each has a module with `main(words)`, imported only when it is asked for, so that jobs start fast.
COMMANDS = {
    "init": "write a campaign.yaml to start from",
    "plan": "show what a campaign would run and cost",
    "run": "run a campaign, or resume it",
    "status": "show what is done, running, failed and waiting",
    "clean": "remove a campaign's datasets and checkpoints",
    "verdict": "exit 0 on accept, 1 on reject, 2 on incomplete",
    "report": "write a campaign's report from its results",
    "compare": "show what changed between two campaigns; exit 1 on a regression",
    "trend": "plot many campaigns over time; exit 1 if a node or the fleet has declined",
    "evidence": "write one archive about a node, for a support case",
    "export": "write a campaign's storage runs as MLPerf Storage's results tree",
    "retest": "after a repair, measure again all that touches some nodes",
    "waive": "accept a finding or an untested node, with a reason",
    "clear": "clear a recorded fault, once its cause is gone",
    "check": "check this node's health; exit 1 on a warning, 2 on a fault, 3 if it cannot tell",
    "node": "run one node benchmark on this machine",
    "mpi": "run one MPI benchmark and print its table",
    "storage": "MLPerf Storage, with mlpstorage's command line",
    "client": "LLM inference, with MLPerf Client's command line",
    "result": "SuperBench's diagnosis, summary and baselines",
    "score": "score a folder of MLPerf HPC training logs",
    "measure": "run one case from its spec.json",
    "batch": "run the cases that share a job",
    "suspects": "list the cases that a run has to measure again",
    "schema": "print the JSON Schema of the campaign file",
}
_COMPAT = {"storage": "storage.main", "client": "client.main", "result": "superbench"}


def parser_for(command: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(f"seatrial {command}", description=COMMANDS[command])


def _dispatch(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "seatrial", description="Acceptance tests for AI and HPC clusters."
    )
    parser.add_argument("--version", action="version", version=f"seatrial {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    name = parser.parse_args(words[:1]).command
    module = f"compat.{_COMPAT[name]}" if name in _COMPAT else name
    return int(import_quickly(f"seatrial.cli.{module}").main(words[1:]) or 0)


def _interrupt(*_: object) -> None:
    """Only once: a second signal would break off the recording of the first."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt)
    raise_again_if_dropped()
    suspension.watch()
    try:
        return _dispatch(words)
    except (SeatrialError, OSError) as error:
        print(f"seatrial: {explain(error)}", file=sys.stderr)
        return _NO_ANSWER if words[0] in _ANSWERING else 1
    except KeyboardInterrupt:
        print("seatrial: interrupted", file=sys.stderr)
        return 130
    except Exception:
        if words[0] not in _ANSWERING:
            raise
        traceback.print_exc()
        return _NO_ANSWER

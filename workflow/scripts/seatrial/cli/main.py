"""The `seatrial` command. Each subcommand imports what it needs, so that a job starts fast."""

import argparse
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from seatrial import __version__
from seatrial.core.errors import SeatrialError, explain


def _measure(arguments: argparse.Namespace) -> None:
    from seatrial.cli.measure import measure

    measure(arguments.spec, arguments.out, here=arguments.here)


def _report(arguments: argparse.Namespace) -> None:
    from seatrial.report.write import write_report

    print(write_report(arguments.folder))


def _schema(arguments: argparse.Namespace) -> None:
    from seatrial.campaign.reference import json_schema, markdown

    print(markdown() if arguments.markdown else json_schema(), end="")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="seatrial",
        description="Acceptance tests for AI and HPC clusters.",
        epilog="To run a campaign: snakemake --profile local all --configfile FILE",
    )
    parser.add_argument("--version", action="version", version=f"seatrial {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    measure = commands.add_parser("measure", help="run one case from its spec.json")
    measure.add_argument("spec", type=Path, help="a spec.json, or the folder that holds it")
    measure.add_argument(
        "--out", type=Path, metavar="DIR", help="keep the result here, instead of printing it"
    )
    measure.add_argument(
        "--here", action="store_true", help="measure this machine, whichever the spec names"
    )
    measure.set_defaults(run=_measure)

    report = commands.add_parser("report", help="write a campaign's report from its results")
    report.add_argument("folder", type=Path, metavar="DIR", help="results/<campaign>")
    report.set_defaults(run=_report)

    schema = commands.add_parser("schema", help="print the JSON Schema of the campaign file")
    schema.add_argument("--markdown", action="store_true", help="print reference tables instead")
    schema.set_defaults(run=_schema)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        arguments.run(arguments)
    except (SeatrialError, OSError) as error:
        print(f"seatrial: {explain(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("seatrial: interrupted", file=sys.stderr)
        return 130
    return 0

"""`seatrial mpi`: launch one MPI benchmark, and print its table."""

import argparse
import os
import sys
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from seatrial.campaign.run.preflight import preflight
from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site
from seatrial.cli.main import parser_for
from seatrial.cli.one_case import shared_scratch, supervise
from seatrial.core.config.settings import problems
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import Case
from seatrial.core.result import Result
from seatrial.core.system import mpi_install
from seatrial.suites.mpi import csv_file
from seatrial.suites.mpi.options import Request
from seatrial.suites.mpi.recipes import RECIPES
from seatrial.suites.mpi.suite import sweep_case
from seatrial.suites.mpi.tables import TABLE_TAG

_OPTIONS = {"name": "NAME", "cluster.nodes": "--hosts", "cluster.mpi": "--mpi"}


def main(words: list[str]) -> int:
    arguments = _parser().parse_args(words)
    site, case = _site_and_case(arguments)
    if arguments.csv:
        csv_file.check(arguments.csv, overwrite=arguments.overwrite)
    # Other hosts are likelier to see the working folder than this machine's temporary one.
    with shared_scratch(None if site.transport == "local" else Path.cwd()) as folder:
        site.folder = folder
        result = _measure(site, case)
    if result.status != "measured":
        raise SeatrialError(f"Not run: {result.reason}")
    if arguments.csv:
        csv_file.write(arguments.csv, result.details["csv"], overwrite=arguments.overwrite)
    for warning in result.warnings if arguments.quiet else ():
        print(f"Warning: {warning}", file=sys.stderr)
    return 0


def _site_and_case(arguments: argparse.Namespace) -> tuple[Site, Case]:
    cluster = {"nodes": arguments.hosts and ",".join(arguments.hosts), "mpi": arguments.mpi}
    try:
        request = Request.model_validate({x: getattr(arguments, x) for x in Request.model_fields})
        given = {key: value for key, value in cluster.items() if value}
        campaign = parse_campaign(
            {"scale": "full", "cluster": given, "mpi": {"benchmarks": request.name}}
        )
    except ValidationError as error:
        key, _, problem = problems(error)[0].partition(": ")
        option = _OPTIONS.get(key, f"--{key.replace('_', '-')}")
        raise SeatrialError(f"{option}: {problem}") from None
    request.sweep(arguments.ranks, campaign.scale)
    if arguments.mpi:  # Looked for here, so that an error names the flag.
        mpi_install.find(arguments.mpi, os.environ.get("MPI4PY_LIBMPI"), "--mpi")
    site = Site(campaign, on_slurm=False)
    if len(site.nodes) > arguments.ranks:
        raise SeatrialError(f"{arguments.ranks} ranks are too few for {len(site.nodes)} hosts.")
    case = sweep_case(request, site.scope({}), arguments.ranks, {})
    return site, case.model_copy(update={"verbose": not arguments.quiet})


def _show(line: str) -> None:
    _, is_table, text = line.partition(TABLE_TAG)
    with suppress(BrokenPipeError):  # as after `| head`; the CSV is still wanted
        print(text if is_table else line, file=sys.stdout if is_table else sys.stderr, flush=True)


def _measure(site: Site, case: Case) -> Result:
    answers = {}
    if site.transport != "local":
        findings = preflight(site, [], None)
        if fault := findings.fault(case.spec.nodes, None, "take it off --hosts"):
            raise SeatrialError(fault)
        answers = dict(findings.answers)
    launch = site.launch_of(case, answers).model_copy(update={"time_limit_s": None})
    return supervise(case.spec, site.folder, launch, show=_show)


def _parser() -> argparse.ArgumentParser:
    parser = parser_for("mpi")
    add = parser.add_argument
    add("name", metavar="NAME", help=", ".join(RECIPES))
    add("-n", "--ranks", type=int, required=True, help="the total number of ranks")
    add("--hosts", nargs="+", help="as in a,b or gpu[01-04] or a:4; default: this machine")
    add("--dtype", metavar="T", help="default: float32 for sums, else uint8")
    add("--max-size", metavar="BYTES", help="a power of two, such as 65536 or 4MiB")
    add("--iterations", metavar="N", help="at every size; default: as in IMB or OSU")
    add("--engine", metavar="E", default="native", help="native (the default) or python")
    add("--buffers", metavar="WHERE", default="host", help="host (the default) or gpu")
    add("--mpi", help=f"{', '.join(mpi_install.NAMES)} or a path; default: the MPICH wheel")
    add("--csv", type=Path, metavar="FILE", help="also write a CSV file, as MPIBenchmarks.jl does")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("-q", "--quiet", action="store_true", help="print no table")
    return parser

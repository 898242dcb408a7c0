"""The `seatrial` command. Each subcommand imports what it needs, so that a job starts fast."""

import argparse
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from seatrial import __version__
from seatrial.core.errors import SeatrialError, explain

_ENDINGS = [x for x in signal.Signals if x.name in ("SIGINT", "SIGTERM", "SIGHUP")]
# Their exit codes 1 and 2 are answers, for which an error must not be taken.
_ANSWERING, _NO_ANSWER = ("verdict", "compare", "result"), 3


def _init(arguments: argparse.Namespace) -> None:
    from seatrial.cli.workflow import init

    init(arguments.folder, arguments.example)


def _plan(arguments: argparse.Namespace) -> None:
    from seatrial.cli.plan import plan
    from seatrial.cli.workflow import campaign_file, site_of

    plan(site_of(campaign_file(arguments.file), arguments.profile))


def _run(arguments: argparse.Namespace) -> None:
    from seatrial.cli.workflow import run

    run(arguments.file, arguments.profile, arguments.more, arguments.only, arguments.name)


def _status(arguments: argparse.Namespace) -> None:
    from seatrial.cli.status import status
    from seatrial.cli.workflow import results_folder

    status(results_folder(arguments.campaign))


def _clean(arguments: argparse.Namespace) -> None:
    from seatrial.cli.clean import clean
    from seatrial.cli.workflow import results_folder

    clean(results_folder(arguments.campaign), dry_run=arguments.dry_run)


def _measure(arguments: argparse.Namespace) -> None:
    from seatrial.cli.measure import measure

    measure(arguments.spec, arguments.out, here=arguments.here)


def _mpi(arguments: argparse.Namespace) -> None:
    from seatrial.cli.mpi import mpi

    mpi(arguments)


def _node(arguments: argparse.Namespace) -> None:
    from seatrial.cli.node import node

    node(arguments)


def _batch(arguments: argparse.Namespace) -> None:
    from seatrial.cli.batch import batch

    batch(arguments.folder)


def _report(arguments: argparse.Namespace) -> None:
    from seatrial.cli.verdict import report

    report(arguments.folder)


def _verdict(arguments: argparse.Namespace) -> int:
    from seatrial.cli.verdict import verdict

    return verdict(arguments.campaign)


def _clear(arguments: argparse.Namespace) -> None:
    from seatrial.cli.verdict import clear

    clear(arguments.folder, arguments.name, arguments.reason)


def _compare(arguments: argparse.Namespace) -> int:
    from seatrial.cli.verdict import compare

    return compare(arguments.old, arguments.new, arguments.least_effect)


def _score(arguments: argparse.Namespace) -> int:
    from seatrial.cli.score import score

    return score(arguments.folder, arguments.mode, arguments.runs)


def _schema(arguments: argparse.Namespace) -> None:
    from seatrial.campaign.reference import json_schema, markdown

    print(markdown() if arguments.markdown else json_schema(), end="")


def _add_mpi(mpi: argparse.ArgumentParser) -> None:
    from seatrial.suites.mpi.recipes import RECIPES

    add = mpi.add_argument
    add("name", metavar="NAME", help=", ".join(RECIPES))
    add("-n", "--ranks", type=int, required=True, help="how many in all")
    add("--hosts", nargs="+", help="as in a,b or gpu[01-04] or a:4; default: this machine")
    add("--dtype", metavar="T", help="default: float32 for sums, else uint8")
    add("--max-size", metavar="BYTES", help="a power of two, such as 65536 or 4MiB")
    add("--iterations", metavar="N", help="at every size; default: as the original")
    add("--engine", metavar="E", default="native", help="native (the default) or python")
    add("--buffers", metavar="WHERE", default="host", help="host (the default) or gpu")
    add("--mpi", help="openmpi, mpich, intel or a launcher's path; default: the MPICH wheel")
    add("--csv", type=Path, metavar="FILE", help="also write MPIBenchmarks.jl's columns")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("-q", "--quiet", action="store_true", help="print no table")
    mpi.set_defaults(run=_mpi)


def _add_node(node: argparse.ArgumentParser) -> None:
    add = node.add_argument
    add("name", metavar="NAME", nargs="?", help="a benchmark, a model, or all")
    add("--list", action="store_true", help="show what there is, and what this machine can run")
    add("--smoke", action="store_true", help="small sizes and few repeats")
    add(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a key of the campaign's node section, as in precisions=bf16 or disk.folder=/scratch",
    )
    add("--out", type=Path, metavar="DIR", help="also keep each case's result and log here")
    node.set_defaults(run=_node)


def _add_judging(add_command: Callable[..., argparse.ArgumentParser]) -> None:
    verdict = add_command("verdict", help="exit 0 on accept, 1 on reject, 2 on incomplete")
    verdict.add_argument("campaign", type=Path, nargs="?", help="results/<campaign>, or its file")
    verdict.set_defaults(run=_verdict)

    compare = add_command("compare", help="show what moved; exit 1 on a regression")
    compare.add_argument("old", type=Path, metavar="OLD", help="results/<campaign>")
    compare.add_argument("new", type=Path, metavar="NEW")
    compare.add_argument("--least-effect", default="5%", metavar="SHARE", help="default: 5%%")
    compare.set_defaults(run=_compare)

    clear = add_command("clear", help="let a wrong result on the record count no longer")
    clear.add_argument("folder", type=Path, metavar="DIR", help="results/<campaign>")
    clear.add_argument("name", metavar="CASE", help="a case, or a node")
    clear.add_argument("--reason", required=True, help="which the report shows")
    clear.set_defaults(run=_clear)

    add_command("result", help="SuperBench's diagnosis, summary and baselines")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="seatrial",
        description="Acceptance tests for AI and HPC clusters.",
    )
    parser.add_argument("--version", action="version", version=f"seatrial {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    init = commands.add_parser("init", help="write a campaign.yaml to start from")
    init.add_argument("folder", type=Path, nargs="?", default=Path(), metavar="DIR")
    init.add_argument(
        "--example",
        choices=["smoke", "cluster"],
        default="smoke",
        help="minutes on this machine (the default), or 64 GPU nodes under SLURM",
    )
    init.set_defaults(run=_init)

    plan = commands.add_parser("plan", help="show what a campaign would run and cost")
    plan.set_defaults(run=_plan)
    run = commands.add_parser(
        "run", help="run a campaign, or resume it", epilog="Arguments after -- go to Snakemake."
    )
    run.add_argument("--only", metavar="NODES", help="measure these again, in a new campaign")
    run.add_argument("--as", dest="name", help="its name; with --only, <campaign>-again")
    run.set_defaults(run=_run)
    for command in (plan, run):
        command.add_argument("file", type=Path, nargs="?", help="default: campaign.yaml")
        command.add_argument(
            "--profile",
            choices=["local", "slurm"],
            help="default: slurm if the campaign has cluster.slurm; local reaches hosts over ssh",
        )

    status = commands.add_parser("status", help="show what is done, running, failed and waiting")
    status.set_defaults(run=_status)
    clean = commands.add_parser("clean", help="remove a campaign's datasets and checkpoints")
    clean.add_argument("-n", "--dry-run", action="store_true", help="only say what would go")
    clean.set_defaults(run=_clean)
    for command in (status, clean):
        command.add_argument(
            "campaign", type=Path, nargs="?", help="its file, or results/<campaign>"
        )

    measure = commands.add_parser("measure", help="run one case from its spec.json")
    measure.add_argument("spec", type=Path, help="a spec.json, or the folder that holds it")
    measure.add_argument(
        "--out", type=Path, metavar="DIR", help="keep the result here, instead of printing it"
    )
    measure.add_argument(
        "--here", action="store_true", help="measure this machine, whichever the spec names"
    )
    measure.set_defaults(run=_measure)

    batch = commands.add_parser("batch", help="run the cases that share a SLURM job")
    batch.add_argument("folder", type=Path, metavar="DIR", help="results/<campaign>/batches/<node>")
    batch.set_defaults(run=_batch)

    commands.add_parser("storage", help="MLPerf Storage, with mlpstorage's command line")
    commands.add_parser("client", help="LLM inference, with MLPerf Client's command line")

    _add_node(commands.add_parser("node", help="run one node benchmark on this machine"))
    _add_mpi(commands.add_parser("mpi", help="run one MPI benchmark and print its table"))

    score = commands.add_parser("score", help="score a folder of MLPerf HPC training logs")
    score.add_argument("folder", type=Path, metavar="DIR", help="with result_<n>.txt at any depth")
    score.add_argument(
        "--mode",
        choices=["tts", "throughput"],
        help="default: throughput if the logs number their instances or lie under weak/",
    )
    score.add_argument("--runs", type=int, metavar="N", help="accept fewer than the rules ask for")
    score.set_defaults(run=_score)

    _add_judging(commands.add_parser)
    report = commands.add_parser("report", help="write a campaign's report from its results")
    report.add_argument("folder", type=Path, metavar="DIR", help="results/<campaign>")
    report.set_defaults(run=_report)

    schema = commands.add_parser("schema", help="print the JSON Schema of the campaign file")
    schema.add_argument("--markdown", action="store_true", help="print reference tables instead")
    schema.set_defaults(run=_schema)
    return parser


def _interrupt(*_: object) -> None:
    """Only once: a second signal would break off the recording of the first."""
    for number in _ENDINGS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    split = words.index("--") if words[:1] == ["run"] and "--" in words else len(words)
    for number in _ENDINGS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt)
    try:
        if words[:1] == ["storage"]:  # It has a grammar and exit codes of its own.
            from seatrial.cli.storage.main import storage

            return storage(words[1:])
        if words[:1] == ["client"]:
            from seatrial.cli.client.main import client

            return client(words[1:])
        if words[:1] == ["result"]:
            from seatrial.cli.result import result

            return result(words[1:])
        more = argparse.Namespace(more=words[split + 1 :])
        arguments = _parser().parse_args(words[:split], more)
        return int(arguments.run(arguments) or 0)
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

"""The commands and their flags. One that is only named here has a grammar of its own."""

import argparse
from collections.abc import Callable
from pathlib import Path

from seatrial import __version__
from seatrial.cli import calls


def _add_judging(add_command: Callable[..., argparse.ArgumentParser]) -> None:
    verdict = add_command("verdict", help="exit 0 on accept, 1 on reject, 2 on incomplete")
    verdict.add_argument("campaign", type=Path, nargs="?", help="results/<campaign>, or its file")
    verdict.set_defaults(run=calls.verdict)

    compare = add_command("compare", help="show what moved; exit 1 on a regression")
    compare.add_argument("old", type=Path, metavar="OLD", help="results/<campaign>")
    compare.add_argument("new", type=Path, metavar="NEW")
    compare.add_argument("--least-effect", default="5%", metavar="SHARE", help="default: 5%%")
    compare.set_defaults(run=calls.compare)

    clear = add_command("clear", help="let a wrong result on the record count no longer")
    clear.add_argument("folder", type=Path, metavar="DIR", help="results/<campaign>")
    clear.add_argument("name", metavar="CASE", help="a case, or a node")
    clear.add_argument("--reason", required=True, help="which the report shows")
    clear.set_defaults(run=calls.clear)

    add_command("result", help="SuperBench's diagnosis, summary and baselines")


def parser() -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(
        prog="seatrial",
        description="Acceptance tests for AI and HPC clusters.",
    )
    found.add_argument("--version", action="version", version=f"seatrial {__version__}")
    commands = found.add_subparsers(required=True, metavar="COMMAND")

    init = commands.add_parser("init", help="write a campaign.yaml to start from")
    init.add_argument("folder", type=Path, nargs="?", default=Path(), metavar="DIR")
    init.add_argument(
        "--example",
        choices=["smoke", "cluster"],
        default="smoke",
        help="minutes on this machine (the default), or 64 GPU nodes under SLURM",
    )
    init.set_defaults(run=calls.init)

    plan = commands.add_parser("plan", help="show what a campaign would run and cost")
    plan.set_defaults(run=calls.plan)
    run = commands.add_parser(
        "run", help="run a campaign, or resume it", epilog="Arguments after -- go to Snakemake."
    )
    run.add_argument("--only", metavar="NODES", help="measure these again, in a new campaign")
    run.add_argument("--as", dest="name", help="its name; with --only, <campaign>-again")
    run.set_defaults(run=calls.run)
    for command in (plan, run):
        command.add_argument("file", type=Path, nargs="?", help="default: campaign.yaml")
        command.add_argument(
            "--profile",
            choices=["local", "slurm"],
            help="default: slurm if the campaign has cluster.slurm; local reaches hosts over ssh",
        )

    status = commands.add_parser("status", help="show what is done, running, failed and waiting")
    status.set_defaults(run=calls.status)
    clean = commands.add_parser("clean", help="remove a campaign's datasets and checkpoints")
    clean.add_argument("-n", "--dry-run", action="store_true", help="only say what would go")
    clean.set_defaults(run=calls.clean)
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
    measure.set_defaults(run=calls.measure)

    batch = commands.add_parser("batch", help="run the cases that share a SLURM job")
    batch.add_argument("folder", type=Path, metavar="DIR", help="results/<campaign>/batches/<node>")
    batch.set_defaults(run=calls.batch)

    commands.add_parser("storage", help="MLPerf Storage, with mlpstorage's command line")
    commands.add_parser("client", help="LLM inference, with MLPerf Client's command line")
    commands.add_parser("node", help="run one node benchmark on this machine")
    commands.add_parser("mpi", help="run one MPI benchmark and print its table")

    score = commands.add_parser("score", help="score a folder of MLPerf HPC training logs")
    score.add_argument("folder", type=Path, metavar="DIR", help="with result_<n>.txt at any depth")
    score.add_argument(
        "--mode",
        choices=["tts", "throughput"],
        help="default: throughput if the logs number their instances or lie under weak/",
    )
    score.add_argument("--runs", type=int, metavar="N", help="accept fewer than the rules ask for")
    score.set_defaults(run=calls.score)

    _add_judging(commands.add_parser)
    report = commands.add_parser("report", help="write a campaign's report from its results")
    report.add_argument("folder", type=Path, metavar="DIR", help="results/<campaign>")
    report.set_defaults(run=calls.report)

    schema = commands.add_parser("schema", help="print the JSON Schema of the campaign file")
    schema.add_argument("--markdown", action="store_true", help="print reference tables instead")
    schema.set_defaults(run=calls.schema)
    return found

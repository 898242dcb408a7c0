"""From a command's arguments to its work. Each imports what it needs, so that a job starts fast."""

from argparse import Namespace


def init(arguments: Namespace) -> None:
    from seatrial.cli.workflow import init

    init(arguments.folder, arguments.example)


def plan(arguments: Namespace) -> None:
    from seatrial.cli.plan import plan
    from seatrial.cli.workflow import campaign_file, site_of

    plan(site_of(campaign_file(arguments.file), arguments.profile))


def run(arguments: Namespace) -> None:
    from seatrial.cli.workflow import run

    run(arguments.file, arguments.profile, arguments.more, arguments.only, arguments.name)


def status(arguments: Namespace) -> None:
    from seatrial.cli.status import status
    from seatrial.cli.workflow import results_folder

    status(results_folder(arguments.campaign))


def clean(arguments: Namespace) -> None:
    from seatrial.cli.clean import clean
    from seatrial.cli.workflow import results_folder

    clean(results_folder(arguments.campaign), dry_run=arguments.dry_run)


def measure(arguments: Namespace) -> None:
    from seatrial.cli.measure import measure

    measure(arguments.spec, arguments.out, here=arguments.here)


def batch(arguments: Namespace) -> None:
    from seatrial.cli.batch import batch

    batch(arguments.folder)


def report(arguments: Namespace) -> None:
    from seatrial.cli.verdict import report

    report(arguments.folder)


def verdict(arguments: Namespace) -> int:
    from seatrial.cli.verdict import verdict

    return verdict(arguments.campaign)


def clear(arguments: Namespace) -> None:
    from seatrial.cli.verdict import clear

    clear(arguments.folder, arguments.name, arguments.reason)


def compare(arguments: Namespace) -> int:
    from seatrial.cli.compare import compare

    return compare(arguments.old, arguments.new, arguments.least_effect)


def score(arguments: Namespace) -> int:
    from seatrial.cli.score import score

    return score(arguments.folder, arguments.mode, arguments.runs)


def schema(arguments: Namespace) -> None:
    from seatrial.campaign.reference import json_schema, markdown

    print(markdown() if arguments.markdown else json_schema(), end="")

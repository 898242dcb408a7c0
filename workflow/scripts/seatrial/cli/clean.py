"""`seatrial clean`: remove the datasets and checkpoints that a campaign wrote. Its results stay."""

from pathlib import Path

from seatrial.campaign.run import orphans
from seatrial.campaign.suites import suites
from seatrial.cli.locate import results_folder
from seatrial.cli.main import parser_for
from seatrial.core.execution.launch import Launch
from seatrial.core.plan import LAUNCH, require_plan
from seatrial.core.system.hung_mounts import require_answers


def main(words: list[str]) -> None:
    parser = parser_for("clean")
    parser.add_argument("campaign", type=Path, nargs="?", help="its file, or results/<campaign>")
    parser.add_argument(
        "-n", "--dry-run", action="store_true", help="only list what would be removed"
    )
    arguments = parser.parse_args(words)
    folder, dry_run = results_folder(arguments.campaign), arguments.dry_run
    plan = require_plan(folder)
    require_answers({folder for case in plan.cases for folder in case.folders})
    if not dry_run:
        orphans.take_over(folder)
        path = folder / plan.cases[0].spec.folder / LAUNCH
        launch = Launch.load(path) if path.exists() else Launch()
        orphans.end_jobs(folder, on_slurm=launch.transport == "slurm" and not launch.in_allocation)
    cleaners = (suite.clean for suite in suites() if suite.clean)
    lines = (line for clean in cleaners for line in clean(folder, plan.campaign, dry_run))
    print(next(lines, "There is no dataset or checkpoint to remove."))
    for line in lines:
        print(line)

"""`seatrial measure`: the one command that runs any case, for a rule and for a user alike."""

import os
from pathlib import Path

from seatrial.cli.main import parser_for
from seatrial.cli.one_case import shared_scratch, supervise
from seatrial.core.execution.case_files import refresh_case
from seatrial.core.execution.launch import Launch
from seatrial.core.plan import LAUNCH, SPEC
from seatrial.core.spec import Spec
from seatrial.core.system.machine import node_name


def main(words: list[str]) -> None:
    parser = parser_for("measure")
    parser.add_argument("spec", type=Path, help="a spec.json, or the folder that holds it")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="keep the result here, instead of printing it"
    )
    parser.add_argument(
        "--here", action="store_true", help="measure this machine, whichever the spec names"
    )
    arguments = parser.parse_args(words)
    measure(arguments.spec, arguments.out, here=arguments.here)


def measure(path: Path, out: Path | None, *, here: bool, beside: int = 0) -> None:
    """`beside` counts the other groups of nodes that start with this case."""
    refresh_case(path if path.suffix != ".json" else path.parent)
    path = path / SPEC if path.is_dir() else path
    spec = Spec.load(path)
    stored = path.with_name(LAUNCH)
    launch = Launch.load(stored) if stored.exists() and not here else Launch()
    launch = launch.model_copy(update={"beside": beside})
    if here:
        spec = spec.model_copy(update={"nodes": (node_name(),), "shares": None})
    campaign_dir = Path(os.path.abspath(path)).parent.parent.parent
    if out:
        supervise(spec, out, launch, campaign_dir=campaign_dir)
        return
    from seatrial.cli.tables import show_result  # A rule prints nothing, and need not load rich.

    # Other nodes see the results folder, and not this machine's temporary one.
    with shared_scratch(None if launch.transport == "local" else path.absolute().parent) as scratch:
        show_result(supervise(spec, scratch, launch, campaign_dir=campaign_dir))

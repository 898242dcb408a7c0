"""`seatrial measure`: the one command that runs any case, for a rule and for a user alike."""

import os
from contextlib import suppress
from pathlib import Path

from seatrial.campaign.suites import benchmark_of
from seatrial.cli.main import parser_for
from seatrial.cli.one_case import shared_scratch, supervise
from seatrial.core.config.hosts import fold
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import slurm
from seatrial.core.execution.case_files import refresh_case
from seatrial.core.execution.launch import Launch
from seatrial.core.execution.supervisor import to_terminal
from seatrial.core.plan import LAUNCH, SPEC, fingerprint_path
from seatrial.core.spec import Spec
from seatrial.core.system.machine import node_name


def main(words: list[str]) -> None:
    parser = parser_for("measure")
    parser.add_argument("spec", type=Path, help="a spec.json, or the folder that holds it")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="keep the result here, instead of printing it"
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--here", action="store_true", help="measure this machine, whichever the spec names"
    )
    where.add_argument(
        "--direct",
        action="store_true",
        help="on the spec's own node: start it without ssh or SLURM, and refuse anywhere else",
    )
    arguments = parser.parse_args(words)
    measure(arguments.spec, arguments.out, here=arguments.here, direct=arguments.direct)


def measure(
    path: Path, out: Path | None, *, here: bool, direct: bool = False, beside: int = 0
) -> None:
    """`beside` counts the other groups of nodes that start with this case."""
    refresh_case(path if path.suffix != ".json" else path.parent)
    path = path / SPEC if path.is_dir() else path
    spec, stored = Spec.load(path), path.with_name(LAUNCH)
    campaign_dir = Path(os.path.abspath(path)).parent.parent.parent
    launch = Launch.load(stored) if stored.exists() and not here else Launch()
    if direct:
        _require_own_node(spec, launch)
        launch = _without_a_launcher(launch)
    elif here and spec.nodes != (_own_name(stored),):
        _spare_an_unknown_disk(spec, campaign_dir)
        to_terminal(
            f"Warning: This measures {node_name()}, and the spec is for {fold(spec.nodes)}."
        )
    if here or direct:
        spec = _on_this_machine(spec)
    launch = launch.model_copy(update={"beside": beside})
    if out:
        supervise(spec, out, launch, campaign_dir=campaign_dir)
        return
    from seatrial.cli.tables import show_result  # A rule prints nothing, and need not load rich.

    if obstacle := _obstacle_in_slurm(spec, launch):
        advice = "" if spec.nodes[1:] else f" On {spec.nodes[0]} itself, add --direct."
        to_terminal(f"Warning: {obstacle}{advice}")
    # Other nodes see the results folder, and not this machine's temporary one.
    with shared_scratch(None if launch.transport == "local" else path.absolute().parent) as scratch:
        result = supervise(spec, scratch, launch, campaign_dir=campaign_dir)
    show_result(result)
    print(f"It ran on {fold(result.provenance.hosts)}.")


def _require_own_node(spec: Spec, launch: Launch) -> None:
    if spec.nodes[1:]:
        raise SeatrialError(
            f"This spec is for {len(spec.nodes):,} nodes, and --direct starts a case on one. "
            "Type the command without it, where the campaign ran."
        )
    if spec.nodes != (launch.this_node(),):
        raise SeatrialError(
            f"This spec is for {spec.nodes[0]}, and this machine is {node_name()}. Type the "
            f"command on {spec.nodes[0]}, or use --here to measure this machine instead."
        )


def _without_a_launcher(launch: Launch) -> Launch:
    """The campaign's MPI, container and health check stay, as they bear on the result."""
    kept = ("time_limit_s", "mpi", "container", "mounts", "verbose", "gpus", "health")
    return Launch(**{name: getattr(launch, name) for name in kept})


def _own_name(stored: Path) -> str:
    """The campaign's name for this machine. With --here, its launch.json need not be readable."""
    with suppress(OSError, SeatrialError):
        return Launch.load(stored).this_node()
    return node_name()


def _spare_an_unknown_disk(spec: Spec, campaign_dir: Path) -> None:
    """`node.disk.erase` has confirmed the device for the campaign's nodes, and for no others."""
    if spec.settings.get("erases") and not fingerprint_path(campaign_dir, node_name()).exists():
        raise SeatrialError(
            f"This spec overwrites {spec.settings.get('device')} of {fold(spec.nodes)}, and on "
            f"{node_name()} that is another disk. Use `seatrial node disk-benchmark` here."
        )


def _on_this_machine(spec: Spec) -> Spec:
    # A burn-in has one rank on each node, which drives all of its GPUs.
    ranks = 1 if spec.suite == "burn_in" else spec.ranks
    return spec.model_copy(update={"nodes": (node_name(),), "shares": None, "ranks": ranks})


def _obstacle_in_slurm(spec: Spec, launch: Launch) -> str:
    """srun waits for a drained node, and a node at fault is often drained."""
    if launch.transport != "slurm" or "SLURM_JOB_ID" in os.environ or benchmark_of(spec).on_driver:
        return ""
    if launch.slurm_conf:
        os.environ["SLURM_CONF"] = launch.slurm_conf
    try:
        known = slurm.nodes()
    except SeatrialError as error:
        return f"This case starts through SLURM. {error}"
    faults = [known[x].fault for x in spec.nodes if x in known and known[x].fault]
    return f"{' '.join(faults[:3])} The case waits until SLURM can start it." if faults else ""

"""The commands that measure again what a finding is about, on the machines that it is about."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from seatrial.analysis.evidence.redaction import Redactor
from seatrial.core.burn_in import SUITE as BURN_IN
from seatrial.core.config.hosts import fold
from seatrial.core.plan import SPEC
from seatrial.core.spec import Spec

_LONGEST_NAMES = 60


class Command(NamedTuple):
    purpose: str  # says where to type it
    line: str
    # "campaign": where the campaign ran. "node": on the node itself. "any": on any like machine.
    where: Literal["campaign", "node", "any"]


def of_case(campaign_dir: Path, folder: str, spec: Spec, node: str) -> list[Command]:
    """`node` is the one that the finding blames, if it blames one."""
    measure = ["seatrial", "measure", _as_argument(campaign_dir / folder / SPEC)]
    if len(names := fold(spec.nodes)) > _LONGEST_NAMES:
        names = f"its {len(spec.nodes):,} nodes"
    purpose = f"To run the case again on {names}, type this in the folder where the campaign ran"
    commands = [Command(purpose, shlex.join(measure), "campaign")]
    if spec.nodes[1:]:
        if node and spec.suite == BURN_IN:
            purpose = f"To put only {node} under that load, type this on {node}"
            commands.append(Command(purpose, shlex.join([*measure, "--here"]), "any"))
        return commands + _own_program(spec, names)
    purpose = f"Or type this on {names} itself, which also works while it is drained"
    commands.append(Command(purpose, shlex.join([*measure, "--direct"]), "node"))
    if spec.suite == "node" and "run" not in spec.settings:
        words = ["seatrial", "node", str(spec.settings.get("model") or spec.benchmark)]
        words += ["--smoke"] if spec.scale == "smoke" else []
        purpose = f"To run the benchmark with its default settings, type this on {names}"
        commands.append(Command(purpose, shlex.join(words), "any"))
    return commands + _own_program(spec, names)


def _as_argument(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def _own_program(spec: Spec, names: str) -> list[Command]:
    if not isinstance(run := spec.settings.get("run"), list) or not run:
        return []
    (redactor := Redactor(spec.nodes)).learn(spec.env)
    purpose = f"The program that the case ran on {names}"
    if spec.settings.get("launcher"):
        purpose += f", with {spec.ranks:,} MPI rank(s)"
    if container := spec.settings.get("container"):
        purpose += f", in the image {redactor.text(container['image'])}"
    if spec.env:
        purpose += f", with the variables in its {SPEC}"
    return [Command(purpose, shlex.join(redactor.words(map(str, run))), "any")]


def of_health_check(node: str, options: Mapping[str, Any]) -> list[Command]:
    """With the options of the campaign's own check."""
    words = ["seatrial", "check"]
    if options.get("gpus") is not None:
        words += ["--gpus", str(options["gpus"])]
    if rails := options.get("rails"):
        words += ["--rails", ",".join(rails)]
    for mount in options.get("mounts", ()):
        words += ["--mount", mount]
    for name, limit in options.get("limits", {}).items():
        words += ["--limit", f"{name}={limit:.15g}"]
    if skipped := options.get("skip"):
        words += ["--skip", ",".join(skipped)]
    return [Command(f"To check its health, type this on {node}", shlex.join(words), "any")]

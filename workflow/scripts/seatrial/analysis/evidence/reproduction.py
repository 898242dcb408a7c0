"""The commands that measure again what a finding is about, on the machines that it is about."""

import shlex
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from seatrial.analysis.evidence.redaction import for_specs
from seatrial.core.burn_in import SUITE as BURN_IN
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted
from seatrial.core.plan import SPEC
from seatrial.core.spec import Spec

_LONGEST_NAMES = 60


class Command(NamedTuple):
    purpose: str  # says where to type it
    line: str
    needs_results: bool = False  # whether it reads the campaign's folder


def of_case(campaign_dir: Path, folder: str, spec: Spec, node: str) -> list[Command]:
    """`node` is the one that the finding blames, if it blames one."""
    measure = ["seatrial", "measure", _as_argument(campaign_dir / folder / SPEC)]
    names = _names(spec.nodes)
    purpose = f"To run the case again on {names}, type this in the folder where the campaign ran"
    commands = [Command(purpose + caution(spec), shlex.join(measure), needs_results=True)]
    if spec.nodes[1:]:
        if node and spec.suite == BURN_IN:
            purpose = f"To load only its GPUs with checked matrix products, type this on {node}"
            commands.append(Command(purpose, "seatrial node gpu-burn"))
        return commands + _own_program(spec, names)
    purpose = f"Or type this on {names} itself, which also works while it is drained"
    purpose += caution(spec)
    commands.append(Command(purpose, shlex.join([*measure, "--direct"]), needs_results=True))
    if spec.suite == "node" and "run" not in spec.settings:
        words = ["seatrial", "node", str(spec.settings.get("model") or spec.benchmark)]
        words += ["--smoke"] if spec.scale == "smoke" else []
        purpose = f"To run the benchmark with its default settings, type this on {names}"
        commands.append(Command(purpose, shlex.join(words)))
    return commands + _own_program(spec, names)


def from_an_archive(commands: Iterable[Command], folder: str, spec: Spec | None) -> list[Command]:
    """In an archive, a spec has no launch.json beside it, and so starts no job elsewhere."""
    kept = [x for x in commands if not x.needs_results]
    if not spec:
        return kept
    measure = ["seatrial", "measure", f"{folder}/{SPEC}"]
    if spec.nodes[1:]:
        purpose = (
            f"{folder} needs {len(spec.nodes):,} nodes. The site can run it again, with its own "
            "results folder in place of RESULTS"
        )
        line = shlex.join(["seatrial", "measure", f"RESULTS/{folder}/{SPEC}"])
        return [Command(purpose, line, needs_results=True), *kept]
    here = f"To run the case again, type this in the unpacked archive on {spec.nodes[0]}"
    if caution(spec):  # On another machine, the same device is another disk.
        return [Command(here + caution(spec), shlex.join(measure), needs_results=True), *kept]
    bench = "If the node has another name now, or to measure another machine, type this there"
    return [
        Command(here, shlex.join(measure), needs_results=True),
        Command(bench, shlex.join([*measure, "--here"]), needs_results=True),
        *kept,
    ]


def caution(spec: Spec) -> str:
    """The disk was blank at the test, and may hold data by the time that someone reads this."""
    return f". It overwrites {spec.settings.get('device')}" if spec.settings.get("erases") else ""


@lru_cache(maxsize=16)
def _names(nodes: tuple[str, ...]) -> str:
    """A thousand findings may be of one case on a thousand nodes."""
    names = fold(nodes) if nodes[1:] else nodes[0]
    return f"its {len(nodes):,} nodes" if nodes[1:] and len(names) > _LONGEST_NAMES else names


def _as_argument(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def _own_program(spec: Spec, names: str) -> list[Command]:
    if not isinstance(run := spec.settings.get("run"), list) or not run:
        return []
    redactor = for_specs([spec])
    purpose = f"The program that the case ran on {names}"
    if spec.settings.get("launcher"):
        purpose += f", with {counted(spec.ranks, 'MPI rank')}"
    if container := spec.settings.get("container"):
        purpose += f", in the image {redactor.text(container['image'])}"
    if spec.env:
        purpose += f", with the variables in its {SPEC}"
    return [Command(purpose, shlex.join(redactor.words(map(str, run))))]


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
    return [Command(f"To check its health, type this on {node}", shlex.join(words))]

"""Get each node's answer to the preflight: over ssh, as a step, or in a SLURM job."""

import shlex
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import psutil
from pydantic import ValidationError

from seatrial.campaign.run.dead_nodes import is_silent_over_ssh
from seatrial.campaign.run.job_queue import Fate, JobQueue, Submission, job_script
from seatrial.campaign.run.watchdog import EXCLUDE
from seatrial.campaign.site import Site
from seatrial.core.execution import slurm
from seatrial.core.execution.launchers import on_node, python
from seatrial.core.execution.process import end, follow
from seatrial.core.system import probe, shared_names
from seatrial.core.system.machine import is_this_machine
from seatrial.core.system.probe import Answer

_AT_ONCE = 64
_TIMEOUT_S = 120


@dataclass(frozen=True)
class NoAnswer:
    cause: str
    kind: Literal["failed", "silent", "unshared", "refused"] = "failed"


Reply = Answer | NoAnswer


def ask_directly(site: Site, request: Path, nodes: Sequence[str]) -> dict[str, Reply]:
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        replies = pool.map(partial(_ask, site, request), nodes)
        return dict(zip(nodes, replies, strict=True))
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        end(psutil.Process().children())  # Some still wait for a node.
        raise
    finally:
        pool.shutdown(wait=False)


def _ask(site: Site, request: Path, node: str) -> Reply:
    if site.transport != "slurm" and is_this_machine(node):
        return probe.probe(probe.Request.load(request), node)
    launch, lines = site.launch((node,), _TIMEOUT_S, gpus=True), list[str]()
    command = on_node(launch, node, python("seatrial.cli.probe", str(request), node))
    status = follow(command, _TIMEOUT_S, lines.append).status
    if reply := _read(node, output := "".join(lines)):
        return reply
    if slurm.srun_had_no_answer(output):
        return NoAnswer(f"SLURM did not start its step: {_ending(output)}.", "refused")
    cause = _unanswered(node, f"Timed out at {_TIMEOUT_S} s" if status is None else output)
    if status == probe.UNSEEN:
        return NoAnswer(cause, "unshared")
    is_silent = site.transport == "ssh" and is_silent_over_ssh(launch, node, status)
    return NoAnswer(cause, "silent" if is_silent else "failed")


def ask_in_jobs(
    site: Site, request: Path, nodes: Sequence[str], queue: JobQueue
) -> dict[str, Reply]:
    """A node that is busy with other work is waited for. SLURM times the job once it starts."""
    replies: dict[str, Reply] = {}
    fates: dict[str, Future[Fate]] = {}
    for node in nodes:
        if (known := site.slurm_nodes[node]).fault and not known.may_return:
            replies[node] = NoAnswer(known.fault)
            continue
        launch, output = site.launch((node,), _TIMEOUT_S, gpus=True), _output(request, node)
        inside = launch.model_copy(update={"allocation": ()})
        step = on_node(inside, node, python("seatrial.cli.probe", str(request), node))
        # The node may remember a results folder that has since been removed and made again.
        refresh = shlex.join(python("seatrial.core.system.shared_names", str(request)))
        exists = f"test -e {shlex.quote(str(request))}"
        is_seen = f"{exists} || {{ {refresh}; {exists}; }} || exit {probe.UNSEEN}"
        fates[node] = Future()
        submission = Submission(
            label=f"The preflight of {node}",
            nodes=(node,),
            flags=[*launch.allocation, "--nodes=1", f"--nodelist={node}", "--comment=preflight"],
            commands=job_script(f"{is_seen}\n{shlex.join(step)} &>{shlex.quote(str(output))}"),
            limit_s=_TIMEOUT_S,
            review=partial(_reviewed, node, output),
            on_end=fates[node].set_result,
        )
        queue.submit(submission)
    return replies | {x: _reply(x, request, fate.result()) for x, fate in fates.items()}


def _output(request: Path, node: str) -> Path:
    return request.with_name(f"{node}.txt")


def _text(output: Path) -> str:
    shared_names.refresh(output)
    return output.read_text("utf-8", errors="replace") if output.exists() else ""


def _reviewed(node: str, output: Path, fate: Fate) -> Fate:
    if fate.kind == "completed" or _read(node, text := _text(output)):
        return Fate("completed")
    if fate.exit_status is not None and slurm.srun_had_no_answer(text):
        return Fate("lost", "SLURM did not answer its srun.")
    return fate


def _reply(node: str, request: Path, fate: Fate) -> Reply:
    if reply := _read(node, output := _text(_output(request, node))):
        return reply
    if fate.kind in ("refused", "lost"):
        return NoAnswer(fate.cause, "refused")
    if fate.exit_status == probe.UNSEEN:
        return NoAnswer(_unanswered(node, probe.unseen(request)), "unshared")
    if fate.cause.endswith(EXCLUDE):
        return NoAnswer(fate.cause.removesuffix(EXCLUDE).strip())
    return NoAnswer(_unanswered(node, f"{output} {fate.cause}"))


def _read(node: str, output: str) -> Reply | None:
    for line in output.splitlines():
        if line.startswith('{"hostname":'):
            try:
                return Answer.model_validate_json(line)
            except ValidationError:
                return NoAnswer(
                    f"{node} gave an answer that cannot be read. Is its Seatrial another version?"
                )
    return None


def _ending(output: str) -> str:
    return " ".join(output.split())[-500:].rstrip(".")


def _unanswered(node: str, output: str) -> str:
    return f"{node} did not answer the preflight: {_ending(output)}."

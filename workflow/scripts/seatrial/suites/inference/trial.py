"""Choose a task's devices, run it on one of them, and score the answers."""

from dataclasses import dataclass
from functools import cached_property

from pydantic import ConfigDict

from seatrial.core.errors import SeatrialError
from seatrial.core.system import torch_build
from seatrial.core.system.gpus import gpus_on_bus
from seatrial.suites.inference import metrics
from seatrial.suites.inference.client_json import Section, read_json
from seatrial.suites.inference.files.gather import Files
from seatrial.suites.inference.prompts import PromptBuilder
from seatrial.suites.inference.providers.interface import Device, Request
from seatrial.suites.inference.providers.table import provider_named
from seatrial.suites.inference.runtime import Runtime, threads_for
from seatrial.suites.inference.task import Options, Prompt, Task
from seatrial.suites.inference.worker import Query, Reply


class NotRunError(SeatrialError):
    """Hardware, a tool or an extra is absent."""


class _Expected(Section):
    model_config = ConfigDict(extra="ignore")

    expected_tokens: list[tuple[int, ...]]


def devices_for(task: Task, runtime: Runtime) -> list[Device]:
    if reason := task.unsupported or provider_named(task.provider).lacking():
        raise NotRunError(reason)
    on_bus = len(gpus_on_bus())
    uses_torch = task.provider == "PyTorch" and task.options.device_type in (None, "GPU")
    if on_bus and uses_torch and (wrong_build := torch_build.mismatch()):
        raise NotRunError(wrong_build)
    offered = runtime.ask(Query(task=task)).devices
    return select_devices(task.provider, list(offered), task.options, on_bus)


def select_devices(
    provider: str, offered: list[Device], options: Options, on_bus: int
) -> list[Device]:
    """The default is the GPUs. The CPU is the default only on a machine with no GPU at all."""
    has_gpu = on_bus or any(device.type == "GPU" for device in offered)
    kind, vendor = options.device_type or ("GPU" if has_gpu else "CPU"), options.device_vendor or ""
    found = [
        device
        for device in offered
        if device.type == kind and options.device_id in (None, device.index)
        if vendor.lower() in f"{device.vendor} {device.name}".lower()
    ]
    if not found:
        number = "" if options.device_id is None else f"number {options.device_id}"
        wanted = " ".join(filter(None, [vendor, options.backend, kind, number]))
        has = ", ".join(f"{device.part} ({device.name})" for device in offered)
        advice = "" if options.device_type else " Install its GPU build, or set device_type to CPU."
        raise NotRunError(f"{provider} finds no {wanted}; it has {has}.{advice}")
    return found


@dataclass(frozen=True)
class Trial:
    task: Task
    files: Files
    request: Request
    prompts: list[Prompt]
    reply: Reply
    outputs: list[str]  # of each prompt's first run
    is_verified: bool | None  # None: the task names no tokens to expect
    warnings: list[str]

    @property
    def precision(self) -> str:
        return self.files.precision or self.reply.precision or "as given"

    @cached_property
    def answered(self) -> metrics.Answered:
        pairs = zip(self.prompts, self.reply.answers, strict=True)
        return [(x, answer.runs[self.task.warm_up :]) for x, answer in pairs if not answer.error]

    @cached_property
    def scores(self) -> dict[str, metrics.Score]:
        return metrics.scores(self.answered, is_complete=len(self.answered) == len(self.prompts))

    @cached_property
    def by_iteration(self) -> list[dict[str, metrics.Score]]:
        return metrics.by_iteration(self.answered, is_complete=metrics.OVERALL in self.scores)


def run_on(device: Device, task: Task, files: Files, runtime: Runtime) -> Trial:
    builder = PromptBuilder(task, files)
    prompts = builder.prompts()
    expected = files.expected_tokens and read_json(files.expected_tokens, _Expected, "tokens")
    errors = [f"{prompt.name} {prompt.error}." for prompt in prompts if prompt.error]
    if errors and (not task.skips_failed or len(errors) == len(prompts)):
        raise SeatrialError(errors[0])
    if not files.model:
        raise SeatrialError(f"The model was fetched where {task.provider} is not installed.")
    request = Request(
        model=files.model,
        tokenizer=files.tokenizer,
        device=device,
        options=task.options,
        threads=threads_for(task.options),
        context_tokens=max(len(x.tokens) + x.search.new_tokens for x in prompts if not x.error),
    )
    reply = runtime.ask(Query(task=task, request=request, prompts=tuple(prompts)))
    if all(answer.error for answer in reply.answers):
        raise SeatrialError(reply.answers[0].error)
    distinct = [{run.tokens for run in answer.runs} for answer in reply.answers]
    is_verified = (
        distinct == [{tokens} for tokens in expected.expected_tokens] if expected else None
    )

    warnings = [*builder.warnings, *(f"Skipped: {x.error}" for x in reply.answers if x.error)]
    if task.unused:
        warnings.append(f"These have no effect on {task.provider}: {', '.join(task.unused)}.")
    if is_verified is False:
        warnings.append("The generated tokens differ from the ResultsVerificationFile.")
    for prompt, answers in zip(prompts, distinct, strict=True):
        if len(answers) > 1 and prompt.search.method == "greedy":
            warnings.append(f"On {device.part}, greedy answers to a prompt differed between runs.")
        if answers and max(map(len, answers)) == 1 < prompt.search.new_tokens:
            warnings.append(f"{prompt.name} got one token: its category and Overall have no rate.")
    outputs = [builder.text(x.runs[0].tokens) if x.runs else "" for x in reply.answers]
    warnings = list(dict.fromkeys(warnings))
    return Trial(task, files, request, prompts, reply, outputs, is_verified, warnings)

"""Run a task on each of a node's devices in turn, with the files that were fetched for it."""

from collections.abc import Iterator
from functools import partial

from seatrial.core.benchmark import Job
from seatrial.core.document import digest
from seatrial.core.errors import concerning
from seatrial.core.execution.case_files import load_output
from seatrial.core.result import Check, Conditions, Measurement, Outcome, require
from seatrial.suites.inference.files.gather import Files
from seatrial.suites.inference.metrics import OVERALL
from seatrial.suites.inference.runtime import Runtime
from seatrial.suites.inference.specs import LlmSettings
from seatrial.suites.inference.suite import FETCH
from seatrial.suites.inference.trial import NotRunError, Trial, devices_for, run_on

# Results compare only if these options are equal.
_CONDITION_OPTIONS = {"backend", "gpu_layers", "fa", "no_mmap", "num_streams"}


def measure(job: Job) -> Outcome:
    settings, runtime = job.spec.settings_as(LlmSettings), Runtime(partial(print, flush=True))
    manifest = load_output(job.campaign_dir / settings.fetched_in / FETCH.output)
    if manifest.status != "measured":
        return Outcome.not_run(manifest.reason)
    try:
        devices = devices_for(settings.task, runtime)
    except NotRunError as error:
        return Outcome.not_run(str(error))
    files = Files.model_validate(manifest.details)
    # This also brings the model into memory, so that its load time is the same on each device.
    changed = files.changed()
    evidence = f"{changed[0]} has changed." if changed else f"SHA-256 of {len(files.hashes)} files"
    checks = [require(not changed, "the node reads what was fetched", evidence)]
    if settings.task.hashes:
        checks.append(Check(name="every file's SHA-256 is listed", evidence=settings.task.hashes))
    trials = []
    for device in devices:
        with concerning(f"On {device.part} of {job.node}"):
            trials.append(trial := run_on(device, settings.task, files, runtime))
        count = sum(len(run.tokens) for _, runs in trial.answered for run in runs)
        name = f"every answer on {device.part} has its length"
        checks.append(Check(name=name, evidence=f"{count:,} tokens, by {trial.reply.version}"))
        if trial.is_verified:
            name = f"the tokens on {device.part} are those expected"
            checks.append(Check(name=name, evidence=settings.task.expected_tokens))
    warnings = [warning for trial in trials for warning in trial.warnings]
    if devices[0].type == "CPU" and not settings.task.options.device_type:
        warnings.append("This node has no GPU. These results are from its CPU.")
    first = trials[0]
    return Outcome(
        checks=tuple(checks),
        warnings=tuple(dict.fromkeys(warnings)),
        measurements=tuple(m for trial in trials for m in _measurements(trial, job.node)),
        details={
            "runtime": first.reply.version,
            "threads": first.request.threads,
            "weights": files.weights,
            "verified": {x.request.device.part: x.is_verified for x in trials},
            "tokens": {k: [x.input_tokens, x.generated_tokens] for k, x in first.scores.items()},
            "output": first.outputs,
        },
    )


def _measurements(trial: Trial, node: str) -> Iterator[Measurement]:
    task, request, reply = trial.task, trial.request, trial.reply
    device = request.device
    # A detected thread count is no condition: a node that lost cores must stay among its peers.
    threads = f", {request.threads} threads" if (task.options.num_of_threads or 0) > 0 else ""
    name = f"CPU ({device.name}{threads})" if device.type == "CPU" else device.name
    shared: Conditions = {"model": task.model.name, "provider": task.provider, "device": name}
    shared["precision"] = trial.precision
    options = _CONDITION_OPTIONS - {*task.unused}
    if device.type != "GPU":
        options.discard("gpu_layers")
    shared |= {key: value for key, value in task.options.given.items() if key in options}
    cost = partial(Measurement, better="lower", node=node, part=device.part, conditions=shared)
    for category, score in trial.scores.items():
        each = [scores[category] for scores in trial.by_iteration]
        asked = [x for x, _ in trial.answered if category in (x.category, OVERALL)]
        prompts = digest(sorted((x.tokens, x.search.new_tokens) for x in asked))[:8]
        speed = partial(cost, conditions=shared | {"category": category, "prompts": prompts})
        wait_ms, *waits_ms = (x.first_token_s * 1e3 for x in (score, *each))
        yield speed(metric="time_to_first_token", value=wait_ms, unit="ms", samples=tuple(waits_ms))
        if rate := score.token_rate:
            rates = tuple(x.token_rate for x in each if x.token_rate)
            yield speed(
                metric="token_rate", value=rate, unit="tokens/s", better="higher", samples=rates
            )
    yield cost(metric="load_time", value=reply.load_s, unit="s", role="context")
    if reply.peak_bytes is not None:
        yield cost(metric="peak_memory", value=reply.peak_bytes, unit="B")
    if reply.peak_device_bytes:
        yield cost(metric="peak_device_memory", value=reply.peak_device_bytes, unit="B")

"""A task on each of a node's devices in turn, from the files that were fetched for it."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

from seatrial.core.benchmark import Job
from seatrial.core.document import digest
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Check, Conditions, Measurement, Outcome, Result, require
from seatrial.suites.inference.cases import FETCH
from seatrial.suites.inference.files.gather import Files
from seatrial.suites.inference.metrics import OVERALL
from seatrial.suites.inference.runtime import Runtime
from seatrial.suites.inference.specs import Work
from seatrial.suites.inference.trial import NotRunError, Trial, devices_for, run_on

_TOLD_APART = {"backend", "gpu_layers", "fa", "no_mmap", "num_streams"}


def measure(job: Job) -> Outcome:
    work, runtime = job.spec.settings_as(Work), Runtime(partial(print, flush=True))
    manifest = Result.load(job.campaign_dir / work.fetched_in / FETCH.output)
    if manifest.status != "measured":
        return Outcome.not_run(manifest.reason)
    try:
        devices = devices_for(work.task, runtime)
    except NotRunError as error:
        return Outcome.not_run(str(error))
    files = Files.model_validate(manifest.details)
    # This also brings the model into memory, so that its load time is the same on each device.
    changed = files.changed()
    evidence = f"{changed[0]} has changed." if changed else f"SHA-256 of {len(files.hashes)} files"
    checks = [require(not changed, "the node reads what was fetched", evidence)]
    if work.task.hashes:
        checks.append(Check(name="every file's SHA-256 is listed", evidence=work.task.hashes))
    trials = []
    for device in devices:
        try:
            trials.append(trial := run_on(device, work.task, files, runtime))
        except SeatrialError as error:
            raise SeatrialError(f"On {device.part} of {job.node}: {error}") from None
        count = sum(len(run.tokens) for _, runs in trial.answered for run in runs)
        name = f"every answer on {device.part} has its length"
        checks.append(Check(name=name, evidence=f"{count:,} tokens, by {trial.reply.version}"))
        if trial.is_verified:
            name = f"the tokens on {device.part} are those expected"
            checks.append(Check(name=name, evidence=work.task.expected_tokens))
    warnings = [warning for trial in trials for warning in trial.warnings]
    if devices[0].type == "CPU" and not work.task.options.device_type:
        warnings.append("This node has no GPU. These figures are its CPU's.")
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
    # Threads that were merely found must not set a node apart from those it is compared with.
    threads = f", {request.threads} threads" * ((task.options.num_of_threads or 0) > 0)
    name = f"CPU ({device.name}{threads})" if device.type == "CPU" else device.name
    shared: Conditions = {"model": task.model.name, "provider": task.provider, "device": name}
    shared["precision"] = trial.precision
    told = _TOLD_APART - {*task.unused, *["gpu_layers"] * (device.type != "GPU")}
    shared |= {key: value for key, value in task.options.given.items() if key in told}

    def figure(metric: str, value: float, unit: str, *samples: float, **more: str) -> Measurement:
        better: Literal["higher", "lower"] = "higher" if unit == "tokens/s" else "lower"
        return Measurement(
            metric=metric,
            value=value,
            unit=unit,
            better=better,
            node=node,
            part=device.part,
            conditions=shared | more,
            samples=samples,
        )

    for category, score in trial.scores.items():
        each = [scores[category] for scores in trial.by_iteration]
        waits_ms = (x.first_token_s * 1e3 for x in each)
        asked = [x for x, _ in trial.answered if category in (x.category, OVERALL)]
        prompts = digest(sorted((x.tokens, x.search.new_tokens) for x in asked))[:8]
        of = {"category": category, "prompts": prompts}
        yield figure("time_to_first_token", score.first_token_s * 1e3, "ms", *waits_ms, **of)
        if score.token_rate:
            rates = (x.token_rate for x in each if x.token_rate)
            yield figure("token_rate", score.token_rate, "tokens/s", *rates, **of)
    yield figure("load_time", reply.load_s, "s")
    yield figure("peak_memory", reply.peak_bytes, "B")
    if reply.peak_device_bytes:
        yield figure("peak_device_memory", reply.peak_device_bytes, "B")

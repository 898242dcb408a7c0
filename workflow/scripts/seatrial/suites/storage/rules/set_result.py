"""A set of runs: their mean, its score, and whether they make a result under the rules."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from statistics import fmean, harmonic_mean
from typing import Any

from seatrial.core.attempts import read_attempts
from seatrial.core.benchmark import Job
from seatrial.core.config.units import GIB
from seatrial.core.plan import RESULT, SPEC, result_digest
from seatrial.core.result import Measurement, Outcome, Result
from seatrial.core.spec import Spec
from seatrial.suites.storage.rules import sequence
from seatrial.suites.storage.rules.divisions import AU_RULE, ONE_PHASE
from seatrial.suites.storage.rules.ruling import V2, Reason, Ruling, note, rule
from seatrial.suites.storage.rules.sequence import RUNS, Call
from seatrial.suites.storage.specs import RunSet
from seatrial.suites.storage.table import DATASIZE, SET, TRAINING

# The rules take the mean of runs. A checkpoint's rate then follows from its mean time.
_MEANS: dict[str, Callable[[Sequence[float]], float]] = {
    **dict.fromkeys(("au", "samples_per_second", "bytes_per_second"), fmean),
    "write_time": fmean,
    "write_rate": harmonic_mean,
    "read_time": fmean,
    "read_rate": harmonic_mean,
}
_REPEATABLE = ("samples_per_second", "write_rate", "read_rate")
# What is published of each metric: its name, its unit, and how many of ours make one of those.
_SCORES = {
    "samples_per_second": ("throughput", "samples/s", 1),
    "bytes_per_second": ("read bandwidth", "GiB/s", GIB),
    "write_rate": ("write bandwidth", "GiB/s", GIB),
    "write_time": ("write duration", "s", 1),
    "read_rate": ("read bandwidth", "GiB/s", GIB),
    "read_time": ("read duration", "s", 1),
}
_TOLERANCE = 0.05


def measure(job: Job) -> Outcome:
    run_set = job.spec.settings_as(RunSet)
    folders = [*filter(None, [run_set.warm_up]), *run_set.runs]
    sources = {x: result_digest(job.campaign_dir / x) or "" for x in folders}
    results = [Result.load(job.campaign_dir / x / RESULT) for x in folders]
    if reasons := [x.reason for x in results if x.status == "not run"]:
        return Outcome.not_run(reasons[0]).model_copy(update={"sources": sources})
    warm_up = results.pop(0) if run_set.warm_up else None
    outcome = sum_up(warm_up, results, list(_starts(job.campaign_dir / SET.suite)))
    print(outcome.details["rules"]["division"])
    return outcome.model_copy(update={"sources": sources})


def _starts(suite: Path) -> Iterator[datetime]:
    """When each attempt at a case that uses the storage began, even if it is no longer planned."""
    for path in suite.glob(f"*/{SPEC}"):
        if Spec.load(path).benchmark not in (DATASIZE.name, SET.name):
            yield from (attempt.started for attempt in read_attempts(path.parent))


def sum_up(warm_up: Result | None, runs: Sequence[Result], starts: Sequence[datetime]) -> Outcome:
    """`starts` holds the start of every job on that storage, including these runs."""
    means, rulings = list(_means(runs)), list(map(_ruling, runs))
    version, is_training = rulings[0].version, runs[0].spec.benchmark == TRAINING.name
    reasons = list(_merged_reasons(rulings))
    if is_training:
        reasons += _training(version, warm_up, runs, starts)
    else:
        reasons += _checkpointing(version, runs, starts)
    warnings = [warning for run in runs for warning in run.warnings]
    for mean in (m for m in means if m.metric in _REPEATABLE and len(m.samples) > 1):
        off = [abs(sample / mean.value - 1) for sample in mean.samples]
        if is_training and version == V2:
            spread = f"{100 * min(off):.1f}% to {100 * max(off):.1f}%"
            text = (
                f"A run must come within 5% of the mean {mean.metric}; they are {spread} from it."
            )
            reasons.append(rule(min(off) <= _TOLERANCE, text))
        if max(off) > _TOLERANCE:
            warnings.append(f"A run's {mean.metric} is {100 * max(off):.0f}% from the mean.")
    return Outcome(
        warnings=tuple(dict.fromkeys(warnings)),
        measurements=tuple(means),
        details={
            "of": runs[0].spec.benchmark,
            "rules": Ruling.of(version, reasons).model_dump(),
            "scores": list(_scores(version, means)),
            "changed_parameters": runs[0].details["changed_parameters"],
        },
    )


def latest_training_runs(runs: Sequence[Result]) -> tuple[Result | None, list[Result]]:
    """Of runs in the order of their start, the warm-up and the runs of the latest result."""
    first, *others = latest = list(runs[-RUNS - 1 :])
    is_stray = len(others) == RUNS and sequence.break_between(V2, _call(first), _call(others[0]))
    may_count = len(latest) == RUNS and not first.spec.is_warm_up
    if _ruling(first).version == V2 and (may_count or is_stray):
        return None, latest[-RUNS:]  # Five runs are a result there.
    return (first, others) if others else (None, latest)


def latest_checkpoint_runs(runs: Sequence[Result]) -> list[Result]:
    """Of calls in the order of their start, those that make the latest result.

    That is the last call that reads and the last that wrote before it. v2.0 also averages the
    like calls that came right before them, up to five of each phase.
    """
    calls, version = list(map(_call, runs)), _ruling(runs[-1]).version
    last = max((n for n, call in enumerate(calls) if call.reads), default=len(calls) - 1)
    writer = max((n for n, call in enumerate(calls[: last + 1]) if call.writes), default=last)
    if version != V2:
        return [runs[n] for n in sorted({writer, last})]
    first, writes, reads = writer, calls[writer].writes, calls[last].reads
    while first and not sequence.break_between(version, calls[first - 1], calls[first]):
        first -= 1
    alike = [
        n
        for n in range(first, last + 1)
        if calls[n].writes in (0, writes) and calls[n].reads in (0, reads)
    ]
    writers = [n for n in alike if calls[n].writes][-RUNS:] or [writer]
    readers = [n for n in alike if calls[n].reads and n >= writers[0]][-RUNS:]
    return [runs[n] for n in sorted({*writers, *readers, last})]


def _ruling(run: Result) -> Ruling:
    return Ruling.model_validate(run.details["rules"])


def _call(run: Result) -> Call:
    counts = (run.spec.settings.get(key, 0) for key in ("writes", "reads"))
    return Call(run.provenance.started, run.provenance.finished, *counts)


def _scores(version: str, means: Sequence[Measurement]) -> Iterator[dict[str, Any]]:
    unscored = "bytes_per_second" if version == V2 else "samples_per_second"
    values = {mean.metric: mean.value for mean in means if mean.metric != unscored}
    for metric, (name, unit, size) in _SCORES.items():
        if metric in values:
            yield {"name": name, "value": values[metric] / size, "unit": unit}


def _means(runs: Sequence[Result]) -> Iterator[Measurement]:
    for metric, mean in _MEANS.items():
        if each := [m for run in runs for m in run.measurements if m.metric == metric]:
            values = tuple(m.value for m in each)
            conditions = each[0].conditions | {"runs": len(each)}
            # The runs may have different cache labels, so the set lists them all.
            if "cache" in conditions:
                conditions["cache"] = ", ".join(sorted({str(m.conditions["cache"]) for m in each}))
            changes = {"value": mean(values), "samples": values, "conditions": conditions}
            yield each[0].model_copy(update=changes)


def _merged_reasons(rulings: Sequence[Ruling]) -> Iterator[Reason]:
    numbers: dict[Reason, list[str]] = {}
    for number, ruling in enumerate(rulings, start=1):
        for reason in ruling.reasons:
            numbers.setdefault(reason, []).append(str(number))
    numbers.pop(ONE_PHASE, None)  # The set has a rule of its own about the phases.
    for reason, which in numbers.items():
        prefix = f"Run {', '.join(which)}: " if len(which) < len(rulings) else ""
        yield reason.model_copy(update={"text": prefix + reason.text})


def _have_the_same_hosts(runs: Sequence[Result]) -> bool:
    return len({(x.provenance.hosts, *sorted(x.provenance.fingerprints.items())) for x in runs}) < 2


def _training(
    version: str, warm_up: Result | None, runs: Sequence[Result], starts: Sequence[datetime]
) -> Iterator[Reason]:
    all_runs = [*filter(None, [warm_up]), *runs]
    yield from sequence.consecutive(version, list(map(_call, all_runs)), starts)
    same = _have_the_same_hosts(all_runs)
    yield rule(same, f"The runs used {'the same' if same else 'other'} hosts.", "2.1.9")
    yield sequence.run_count(bool(warm_up), len(runs), version)
    # v3.0's validator holds the warm-up to the floor too. Under v2.0, reasons have no numbers.
    for reason in _ruling(warm_up).reasons if warm_up else ():
        if reason.number == AU_RULE:
            yield reason.model_copy(update={"text": f"Warm-up: {reason.text}"})
    details = [run.details for run in all_runs]
    datasets = {(x["dataset"], x["files"]) for x in details}
    yield rule(len(datasets) == 1, f"The runs must share one dataset; they read {len(datasets)}.")
    seeds = {x["seed"] for x in details}
    text = f"Each run needs a shuffle seed of its own; {len(details)} runs used {len(seeds)}."
    yield rule(len(seeds) == len(details), text)


def _checkpointing(
    version: str, runs: Sequence[Result], starts: Sequence[datetime]
) -> Iterator[Reason]:
    calls = list(map(_call, runs))
    yield from sequence.phases(version, calls)
    if len(calls) > 1:
        yield from sequence.consecutive(version, calls, starts)
    # Other hosts may read than wrote: the read stands for taking over from a host that failed.
    writers = [run for run, call in zip(runs, calls, strict=True) if call.writes]
    if not _have_the_same_hosts(writers):
        yield note("The runs that wrote used other hosts.", "2.1.9")
    if len(writers) > 1 and version != V2:
        text = f"This is the mean of {len(writers)} runs. A submission holds only one of them."
        yield note(text, "2.1.23")

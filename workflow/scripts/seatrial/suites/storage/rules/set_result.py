"""A set of runs: their mean, and whether they are the consecutive runs that the rules ask for."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from statistics import fmean, harmonic_mean

from seatrial.core.attempts import read_attempts
from seatrial.core.benchmark import Job
from seatrial.core.config.units import counted, format_seconds
from seatrial.core.plan import RESULT, SPEC, result_digest
from seatrial.core.result import Measurement, Outcome, Result
from seatrial.core.spec import Spec
from seatrial.suites.storage.rules.divisions import RUNS, Reason, Ruling, rule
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
_SCORES = ("samples_per_second", "write_rate", "read_rate")
_TOLERANCE = 0.05
_MAX_PAUSE_S = 600  # the pause that is allowed between two runs, however short they are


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
    all_runs = [*filter(None, [warm_up]), *runs]
    means = list(_means(runs))
    rulings = [Ruling.model_validate(run.details["rules"]) for run in runs]
    reasons = [*_merged_reasons(rulings), *_consecutive(all_runs, starts)]
    if runs[0].spec.benchmark == TRAINING.name:
        reasons += _training(warm_up, runs)
    else:
        reasons += _checkpointing(means)
    warnings = [warning for run in runs for warning in run.warnings]
    for score in (m for m in means if m.metric in _SCORES and len(m.samples) > 1):
        off = [abs(sample / score.value - 1) for sample in score.samples]
        spread = f"{100 * min(off):.1f}% to {100 * max(off):.1f}%"
        text = f"A run must come within 5% of the mean {score.metric}; they are {spread} from it."
        reasons.append(rule(min(off) <= _TOLERANCE, text))
        if max(off) > _TOLERANCE:
            warnings.append(f"A run's {score.metric} is {100 * max(off):.0f}% from the mean.")
    return Outcome(
        warnings=tuple(dict.fromkeys(warnings)),
        measurements=tuple(means),
        details={
            "of": runs[0].spec.benchmark,
            "rules": Ruling.of(rulings[0].version, reasons).model_dump(),
            "changed_parameters": runs[0].details["changed_parameters"],
        },
    )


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
    for reason, which in numbers.items():
        prefix = f"Run {', '.join(which)}: " if len(which) < len(rulings) else ""
        yield Reason(division=reason.division, text=prefix + reason.text)


def _consecutive(runs: Sequence[Result], starts: Sequence[datetime]) -> Iterator[Reason]:
    faults = []
    for before, after in itertools.pairwise(run.provenance for run in runs):
        which = f"the run of {after.started:%Y-%m-%d %H:%M:%S} UTC"
        pause_s = (after.started - before.finished).total_seconds()
        if after.started < before.started:
            faults.append(f"the run before {which} was made again later")
        elif between := sum(before.started < start < after.started for start in starts):
            jobs = counted(between, "other or failed storage job")
            faults.append(f"{jobs} came before {which}")
        elif pause_s > max((before.finished - before.started).total_seconds(), _MAX_PAUSE_S):
            faults.append(f"a pause of {format_seconds(pause_s)} came before {which}")
    if faults:
        yield rule(False, f"The runs are not consecutive: {'; '.join(faults)}. Repeat them all.")
    else:
        yield rule(True, "The runs are consecutive.")
    hosts = {(run.provenance.hosts, *sorted(run.provenance.fingerprints.items())) for run in runs}
    same = len(hosts) == 1
    yield rule(same, f"The runs used {'the same' if same else 'other'} hosts.")


def _training(warm_up: Result | None, runs: Sequence[Result]) -> Iterator[Reason]:
    yield rule(
        bool(warm_up) and len(runs) == RUNS,
        f"A result needs a warm-up and {RUNS} runs; this has {'a' if warm_up else 'no'} warm-up "
        f"and {len(runs)}.",
    )
    details = [run.details for run in (warm_up, *runs) if run]
    datasets = {(x["dataset"], x["files"]) for x in details}
    yield rule(len(datasets) == 1, f"The runs must share one dataset; they read {len(datasets)}.")
    seeds = {x["seed"] for x in details}
    text = f"Each run needs a shuffle seed of its own; {len(details)} runs used {len(seeds)}."
    yield rule(len(seeds) == len(details), text)


def _checkpointing(means: Sequence[Measurement]) -> Iterator[Reason]:
    counts = {m.metric: len(m.samples) for m in means}
    writes, reads = counts.get("write_time", 0), counts.get("read_time", 0)
    yield rule(
        writes == reads == RUNS,
        f"A result needs {RUNS} runs of each phase; this has {writes} that write and {reads} "
        "that read.",
    )

"""How long a run takes from start to end, given what runs side by side."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from seatrial.campaign.run.batches import Batch, Round
from seatrial.campaign.run.run_plan import RunPlan
from seatrial.campaign.run.schedule import Holds, Job, Schedule, Span, span
from seatrial.campaign.site import Site
from seatrial.campaign.suites import benchmark_of
from seatrial.core.confirmation import CONFIRM
from seatrial.core.execution import overheads
from seatrial.core.groups import grouped
from seatrial.core.placement import Placement
from seatrial.core.plan import Case

_PROBES_AT_ONCE = 64


@dataclass(frozen=True)
class Elapsed:
    suites: dict[str, Span]  # each as if it ran alone. Later readings are under `confirm`.
    whole: Span
    driver_s: float  # the preflight, the last health check, the verdict and the report

    @property
    def elapsed_s(self) -> float:
        return self.whole.elapsed_s + self.driver_s


def elapsed(run_plan: RunPlan, jobs_at_once: int) -> Elapsed:
    """Of what is left to run. `jobs_at_once` is the profile's limit."""
    planned = schedule_of(run_plan, jobs_at_once)
    order = dict.fromkeys([*(case.spec.suite for case in run_plan.cases.values()), CONFIRM])
    by_suite = grouped((x for job in planned.jobs for x in _by_suite(job)), lambda x: x[0])
    return Elapsed(
        suites={
            suite: span((job for _, job in by_suite[suite]), jobs_at_once)
            for suite in order
            if suite in by_suite
        },
        whole=span(planned.jobs, jobs_at_once),
        driver_s=planned.driver_s if planned.jobs else 0,
    )


def _by_suite(job: Job) -> Iterator[tuple[str, Job]]:
    """A batch of several suites is given once for each, with that suite's rounds."""
    for suite, rounds in grouped(job.rounds, lambda x: next(iter(x)).partition("/")[0]).items():
        yield suite, job.model_copy(update={"rounds": tuple(rounds)})


def schedule_of(run_plan: RunPlan, jobs_at_once: int, forced: Sequence[str] = ()) -> Schedule:
    """`forced` names the cases that are to run although they have a result."""
    site, first = run_plan.site, run_plan.ready | {x: run_plan.cases[x] for x in forced}
    probes = 0 if site.transport == "local" else math.ceil(len(site.nodes) / _PROBES_AT_ONCE)
    driver_s = overheads.DRIVER_S + len(run_plan.cases) * overheads.DRIVER_CASE_S
    return Schedule(
        jobs=(
            *_jobs(first, run_plan.batches, site),
            *_jobs(run_plan.readings.pending, run_plan.reading_batches, site),
        ),
        jobs_at_once=jobs_at_once,
        driver_s=driver_s + 2 * probes * overheads.PROBE_S,
        uses_slurm=site.submits,
        awaits_suspects=run_plan.suspects_are_due,
        guessed=tuple(
            sorted({x.family_label for x in run_plan.cases.values() if _is_guess(x, site)})
        ),
    )


def _is_guess(case: Case, site: Site) -> bool:
    """Whether its time is only the default for a program that may take a second or a day."""
    spec = case.spec
    if (spec.suite, spec.benchmark) == ("node", "command"):
        return True
    section = getattr(site.campaign, spec.suite, None)
    if spec.suite == "commands":
        section = next(x for x in section or () if x.name == spec.benchmark)
    if not isinstance(section, Placement) or section.expected_time:
        return False
    return bool(case.cost and case.cost.seconds == section.expected_s)


def _jobs(cases: Mapping[str, Case], batches: Mapping[str, Batch], site: Site) -> Iterator[Job]:
    for name, batch in batches.items():
        yield _job(name, batch.as_one, batch.rounds, site)
    batched = {name for batch in batches.values() for name in batch.cases}
    for name, case in cases.items():
        if name not in batched:
            yield _job(name, case, [{name: case}], site)


def _job(name: str, whole: Case, rounds: Sequence[Round], site: Site) -> Job:
    """`whole` says which nodes and locks the job holds."""
    on_driver = benchmark_of(whole.spec).on_driver
    holds: Holds
    if whole.by_node:
        holds, owner = "segment", site.group_of(whole.spec.nodes[0])
    elif any(len(each) > 1 for each in rounds):
        holds, owner = "rounds", ""
    elif on_driver or site.claims(whole)["fabric_and_storage"]:
        holds, owner = "turn", ""
    else:
        holds, owner = "node", whole.spec.nodes[0]
    return Job(
        name=name,
        holds=holds,
        owner=owner,
        start_s=overheads.JOB_S["local" if on_driver else site.transport],
        loads_storage=whole.shared_storage,
        rounds=tuple({x: _case_s(case) for x, case in each.items()} for each in rounds),
    )


def _case_s(case: Case) -> float:
    ranks = 1 if benchmark_of(case.spec).on_driver else case.spec.ranks
    return overheads.start_s(ranks) + (case.cost.seconds if case.cost else 0)

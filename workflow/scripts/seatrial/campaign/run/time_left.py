"""The time that a run still needs: the plan's estimate, corrected by the cases that have ended."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median

from seatrial.campaign.run.schedule import Job, Schedule, span
from seatrial.campaign.run.tally import Tally
from seatrial.core.config.units import format_seconds

# A case is late once it has taken twice its estimate and this much more. Estimates are rough.
_LATE_S = 60


@dataclass(frozen=True)
class TimeLeft:
    seconds: float
    burn_in_s: float  # the part of it that the burn-in takes
    late: tuple[str, ...]  # the running cases that have far outlasted their estimates
    has_unknown_cases: bool
    leaves_out: tuple[str, ...]

    @property
    def is_lower_bound(self) -> bool:
        return bool(self.late) or self.has_unknown_cases

    def __str__(self) -> str:
        return f"{'at least' if self.is_lower_bound else 'about'} {rounded(self.seconds)}"

    @property
    def in_full(self) -> str:
        if not self.leaves_out:
            return str(self)
        *first, last = self.leaves_out
        listed = f"{', '.join(first)} or {last}" if first else last
        return f"{self}, not counting {listed}"


def rounded(seconds: float) -> str:
    """No finer than an estimate deserves."""
    step_s = 5 if seconds < 60 else 30 if seconds < 120 else 60
    return format_seconds(max(round(seconds / step_s), 1) * step_s)


def time_left(
    schedule: Schedule, tally: Tally, running_for_s: Mapping[str, float], *, has_begun: bool = True
) -> TimeLeft:
    """A run that has begun will not repeat its failed cases. The next run will."""
    held_back = tally.held_back() if has_begun else {}
    ended = ("done", "failed") if has_begun else ("done",)
    jobs, late, is_unknown, is_guess = list[Job](), list[str](), False, False
    paces, guessed = _paces(schedule, tally), set(schedule.guessed)
    for job in schedule.jobs:
        rounds, start_s = [], job.start_s
        for each in job.rounds:
            left_s = {}
            for name, planned_s in each.items():
                if tally.states.get(name, "done") in ended or name in held_back:
                    continue
                if tally.states[name] == "running":
                    start_s = 0
                case, spent_s = tally.cases[name], running_for_s.get(name, 0)
                family = case.spec.family_folder
                if family not in paces and (family in guessed or not case.cost):
                    left_s[name], is_unknown = 0.0, True
                    is_guess |= family in guessed
                    continue
                expected_s = planned_s * paces.get(family, 1)
                left_s[name] = max(expected_s - spent_s, 0)
                if spent_s > 2 * expected_s + _LATE_S:
                    late.append(name)
            if left_s:
                rounds.append(left_s)
        if rounds:
            jobs.append(job.model_copy(update={"rounds": tuple(rounds), "start_s": start_s}))
    left = span(jobs, schedule.jobs_at_once)
    leaves_out = ["commands of unknown duration"] if is_guess else []
    if schedule.uses_slurm and jobs:
        leaves_out.append("the wait in SLURM's queue")
    if schedule.awaits_suspects:
        leaves_out.append("later readings of suspects")
    # The preflight is about half of the driver's own time.
    driver_s = schedule.driver_s / 2 if has_begun else schedule.driver_s
    return TimeLeft(
        left.elapsed_s + driver_s, left.segments_s, tuple(late), is_unknown, tuple(leaves_out)
    )


def _paces(schedule: Schedule, tally: Tally) -> dict[str, float]:
    """For each family with a measured case: the usual ratio of the real time to the planned.

    One family tells nothing of another, and a segment of a burn-in lasts as long as it is told to.
    """
    ratios = defaultdict[str, list[float]](list)
    for each in (x for job in schedule.jobs if job.holds != "segment" for x in job.rounds):
        for name in (x for x in each if x in tally.took_s):
            ratios[tally.cases[name].spec.family_folder].append(tally.took_s[name] / each[name])
    return {family: median(own) for family, own in ratios.items()}

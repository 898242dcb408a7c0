"""The rules about how the runs of one result follow each other."""

import itertools
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from seatrial.core.config.units import counted, format_seconds
from seatrial.suites.storage.rules.ruling import V2, V3, Reason, note, rule

RUNS = 5  # of training
_PHASE_GAP_S = 30
# v2.0's tools never checked the pause, and a short run may wait this long for the scheduler.
_TOLERATED_PAUSE_S = 600


class Call(NamedTuple):
    """One run of the benchmark. Only one of checkpointing has writes and reads."""

    started: datetime
    finished: datetime
    writes: int = 0
    reads: int = 0

    @property
    def duration_s(self) -> float:
        return (self.finished - self.started).total_seconds()

    def pause_s(self, after: "Call") -> float:
        return (after.started - self.finished).total_seconds()


def run_count(has_warm_up: bool, runs: int, version: str = V3) -> Reason:
    if version == V2 and runs == RUNS and not has_warm_up:
        return note(
            f"No warm-up is on record before the {RUNS} runs. The rules ask for one, but "
            "published results do not include it."
        )
    has = f"{'a' if has_warm_up else 'no'} warm-up and {runs}"
    text = f"A result needs a warm-up and {RUNS} runs; this has {has}."
    return rule(has_warm_up and runs == RUNS, text, "2.1.17")


def break_between(version: str, before: Call, after: Call, starts: Sequence[datetime] = ()) -> str:
    """Why two runs are not consecutive, if so. `starts` holds those of all jobs on that storage."""
    which, pause_s = f"the run of {after.started:%Y-%m-%d %H:%M:%S %Z}", before.pause_s(after)
    if after.started < before.started:
        return f"the run before {which.strip()} was made again later"
    if between := sum(before.started < start < after.started for start in starts):
        return f"{counted(between, 'other or failed storage job')} came before {which.strip()}"
    if pause_s > max(before.duration_s, _TOLERATED_PAUSE_S if version == V2 else 0):
        return f"a pause of {format_seconds(pause_s)} came before {which.strip()}"
    return ""


def consecutive(
    version: str, calls: Sequence[Call], starts: Sequence[datetime] = ()
) -> Iterator[Reason]:
    """One run of checkpointing is a whole result, so a break between two of them is only noted."""
    pairs = list(itertools.pairwise(calls))
    breaks = "; ".join(filter(None, (break_between(version, *pair, starts) for pair in pairs)))
    if not breaks:
        yield rule(True, "The runs are consecutive.", "2.1.18")
    elif calls[0].writes or calls[0].reads:
        yield note(f"The runs are not consecutive: {breaks}.", "2.1.24")
    else:
        yield rule(False, f"The runs are not consecutive: {breaks}. Repeat them all.", "2.1.18")


def phases(version: str, calls: Sequence[Call]) -> Iterator[Reason]:
    """The calls of checkpointing, in the order in which they were meant to run."""
    writers, readers = ([x for x in calls if getattr(x, name)] for name in ("writes", "reads"))
    if not (writers and readers):
        only = "writes" if writers else "reads"
        text = f"A result needs a write phase and then a read phase; this only {only}."
        yield rule(False, text, "4.7.1")
        return
    if min(x.started for x in readers) < min(x.started for x in writers):
        yield rule(False, "The read phase ran before the write phase. Repeat it.", "4.7.1")
        return
    yield rule(True, "It has a write phase and then a read phase, which is a result.", "4.7.1")
    for before, after in itertools.pairwise(calls) if version == V3 else ():
        if before.writes and not after.writes:
            yield _phase_gap(before.pause_s(after))


def _phase_gap(gap_s: float) -> Reason:
    if gap_s < 0:
        text = f"Reading started {-gap_s:,.1f} s before writing ended. Check the hosts' clocks."
        return note(text, "4.7.1")
    text = (
        f"Reading must start within {_PHASE_GAP_S} s of writing; it started after {gap_s:,.1f} s."
    )
    return rule(gap_s <= _PHASE_GAP_S, text, "4.7.1")

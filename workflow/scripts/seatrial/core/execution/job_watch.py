"""Whether SLURM has suspended, preempted or ended the job that a case runs in.

The supervisor of an allocation's step may be on a login node, which gets no signal. Nor does any
supervisor get one when a preempted job's grace time begins.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from seatrial.core.config.units import format_seconds
from seatrial.core.errors import CutShortError, SeatrialError
from seatrial.core.execution import slurm, suspension
from seatrial.core.execution.launch import Launch
from seatrial.core.execution.running import own_job
from seatrial.core.execution.suspension import SuspendedError

_LONGEST_SUSPENSION_S = 24 * 3600
_RESUMING_S = 3  # The nodes hear of it after the controller.


class NeverResumedError(CutShortError):
    """A further attempt would only wait as long again."""


class JobWatch:
    """Made as an attempt begins."""

    def __init__(self, launch: Launch, say: Callable[[str], None]) -> None:
        self._say, self._continuations = say, suspension.count()
        self._before = slurm.patiently(slurm.held_job, say) if launch.in_allocation else None

    def check_signals(self) -> None:
        """Ctrl-Z does not count, as the ranks may run on without their supervisor."""
        if own_job(os.environ) and suspension.count() != self._continuations:
            raise SuspendedError

    def check_with_slurm(self) -> None:
        """A user's program tells of no suspension, and may exit with 0 when SLURM ends it."""
        if self._before:
            self._check_allocation(self._before)
        elif own_job(os.environ) and _is_preempted():
            raise CutShortError("Its job was preempted while it ran.")

    def _check_allocation(self, before: slurm.HeldJob) -> None:
        ask = partial(slurm.patiently, slurm.held_job, self._say)
        if not (job := ask() or ask()):  # One stray error of scontrol must not cost a result.
            raise CutShortError(f"The allocation, job {before.id}, ended while it ran.")
        if job.preempted_at != before.preempted_at:
            raise CutShortError(f"The allocation, job {job.id}, was preempted while it ran.")
        if job.is_suspended or job.last_suspension != before.last_suspension:
            raise SuspendedError


def _is_preempted() -> bool:
    """No result is lost to a controller that is away, or to a node whose scontrol does not work."""
    with suppress(SeatrialError, OSError, LookupError, ValueError):
        return bool((job := slurm.held_job()) and job.preempted_at)
    return False


def wait_until_resumed(launch: Launch, say: Callable[[str], None]) -> None:
    """Before a step is stopped. SLURM signals no suspended step, which would later run on."""
    if not (launch.in_allocation and _is_suspended()):
        return
    limit = format_seconds(_LONGEST_SUSPENSION_S)
    say(f"The allocation is suspended. Waiting up to {limit} for it.")
    began_s = time.monotonic()
    while _is_suspended(if_no_answer=True):
        if (waited_s := time.monotonic() - began_s) > _LONGEST_SUSPENSION_S:
            raise NeverResumedError(f"The allocation was suspended for over {limit}.")
        time.sleep(min(1 + waited_s / 10, 60))
    time.sleep(_RESUMING_S)


def _is_suspended(*, if_no_answer: bool = False) -> bool:
    with suppress(slurm.NoAnswerError):
        return bool((job := slurm.held_job()) and job.is_suspended)
    return if_no_answer

"""Whether SLURM has suspended or ended the job that a case runs in.

In an allocation, the supervisor may be on a login node, which gets no signal. So it asks SLURM.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from seatrial.core.config.units import format_seconds
from seatrial.core.errors import CutShortError, SeatrialError
from seatrial.core.execution import slurm, suspension
from seatrial.core.execution.launch import Launch
from seatrial.core.execution.running import own_job
from seatrial.core.execution.suspension import SuspendedError

_LONGEST_SUSPENSION_S = 24 * 3600
_RESUMING_S = 3  # The nodes hear of it after the controller.


def watch_job(launch: Launch, say: Callable[[str], None]) -> Callable[[], None]:
    """Gives a function that raises if the job has been suspended, or has ended, since this call.

    Ctrl-Z does not count, as the ranks may run on without their supervisor.
    """
    continuations = suspension.count()
    before = slurm.patiently(slurm.held_job, say) if launch.in_allocation else None

    def require_undisturbed() -> None:
        if own_job(os.environ) and suspension.count() != continuations:
            raise SuspendedError
        if not before:
            return
        if not (job := slurm.patiently(slurm.held_job, say)):
            raise CutShortError(f"The allocation, job {before.id}, ended while it ran.")
        if job.is_suspended or job.last_suspension != before.last_suspension:
            raise SuspendedError

    return require_undisturbed


def wait_until_resumed(launch: Launch, say: Callable[[str], None]) -> None:
    """Before a step is stopped. SLURM signals no suspended step, which would later run on."""
    if not (launch.in_allocation and _is_suspended()):
        return
    limit = format_seconds(_LONGEST_SUSPENSION_S)
    say(f"The allocation is suspended. Waiting up to {limit} for it.")
    began_s = time.monotonic()
    while _is_suspended(if_no_answer=True):
        if (waited_s := time.monotonic() - began_s) > _LONGEST_SUSPENSION_S:
            raise SeatrialError(f"The allocation was suspended for over {limit}.")
        time.sleep(min(1 + waited_s / 10, 60))
    time.sleep(_RESUMING_S)


def _is_suspended(*, if_no_answer: bool = False) -> bool:
    with suppress(slurm.NoAnswerError):
        return bool((job := slurm.held_job()) and job.is_suspended)
    return if_no_answer

"""Time one kernel over and over, while the node's other devices run theirs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from seatrial.core.system.devices import Device
from seatrial.suites.node.clock import Call, Work, back_to_back
from seatrial.suites.node.in_step import InStep
from seatrial.suites.node.recorder import Recorder

_LEAST_TIMED = 2
_MOST_LATE = 0.1  # of the calls


class Span(NamedTuple):
    """It ends after this many calls or this much of the device's time, whichever comes first."""

    calls: float = math.inf
    seconds: float = math.inf


@dataclass(frozen=True)
class Loader:
    device: Device
    recorder: Recorder
    step: InStep

    def time(self, work: Work, poison: Work, warm_up: Span, timed: Span) -> list[float]:
        """Each call's time. All devices start together, and work until the last has its times.

        `poison` spoils the output after the first call, so that a check sees the later ones' work.
        """
        part = self.device.part
        work()  # A library's first call loads or tunes kernels, and takes each device its own time.
        poison()
        self.step.wait(part)
        calls = back_to_back(self.device, work)
        self._take(calls, warm_up, least=0)
        taken = self._take(calls, timed, _LEAST_TIMED)
        self.step.keep_busy(part, calls.__next__)
        on_time = [call.time_s for call in taken if not call.is_late]
        if len(on_time) < (1 - _MOST_LATE) * len(taken):
            self.recorder.warnings.append(
                f"The CPU could not keep {part} of {self.recorder.node} busy, so its rates may be "
                "off. Give the job a core for each GPU, or set node.gpus_at_once to false."
            )
        return on_time or [call.time_s for call in taken]

    def sit_out(self) -> None:
        """In place of `time`, for a device that cannot do what the others do."""
        self.step.wait(self.device.part)
        self.step.wait(self.device.part)

    def _take(self, calls: Iterator[Call], span: Span, least: int) -> list[Call]:
        taken, spent_s = list[Call](), 0.0
        while len(taken) < least or (len(taken) < span.calls and spent_s < span.seconds):
            self.step.raise_if_stopped()
            taken.append(next(calls))
            spent_s += taken[-1].time_s
        return taken

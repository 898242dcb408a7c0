"""Keeps the threads of a node's devices in step, so that they start and stop loading together."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable

_LATE_S = 60  # after which the log names the devices that the others wait for


class StoppedError(Exception):
    """Another device has failed, and its error is the one to report."""


class InStep:
    """Every device has to call `wait` and `keep_busy` equally often, and in the same order."""

    def __init__(self, parts: Iterable[str]) -> None:
        self._steps = Counter(dict.fromkeys(parts, 0))
        self._changed = threading.Condition()
        self.is_stopped = False

    def stop(self) -> None:
        with self._changed:
            self.is_stopped = True
            self._changed.notify_all()

    def raise_if_stopped(self) -> None:
        if self.is_stopped:
            raise StoppedError

    def wait(self, part: str) -> None:
        """Until every device has come this far. If one hangs, the case's time limit ends this."""
        self._arrive(part)
        with self._changed:
            while not self._changed.wait_for(
                lambda: self.is_stopped or not self._behind(part), _LATE_S
            ):
                print(f"{part} is waiting for {', '.join(self._behind(part))}.", flush=True)
        self.raise_if_stopped()

    def keep_busy(self, part: str, work: Callable[[], object]) -> None:
        """The same, but repeat `work` meanwhile. An idle GPU would leave the others its share."""
        self._arrive(part)
        while self._behind(part):
            self.raise_if_stopped()
            work()

    def _arrive(self, part: str) -> None:
        with self._changed:
            self._steps[part] += 1
            self._changed.notify_all()

    def _behind(self, part: str) -> list[str]:
        return [other for other, steps in self._steps.items() if steps < self._steps[part]]

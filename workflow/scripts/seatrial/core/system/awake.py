"""A clock for limits, which leaves out the time in which this process was suspended."""

import time


class AwakeClock:
    """Its owner reads it every few seconds, so a longer gap counts as only `longest_gap_s`."""

    def __init__(self, longest_gap_s: float) -> None:
        self._longest_gap_s = longest_gap_s
        self._last_s, self._awake_s = time.monotonic(), 0.0

    def __call__(self) -> float:
        last_s, self._last_s = self._last_s, time.monotonic()
        self._awake_s += min(self._last_s - last_s, self._longest_gap_s)
        return self._awake_s

"""A campaign must not drain a node whose driver is only slow to start."""

import pytest

from seatrial.core.check import reading
from seatrial.core.check.options import Options


@pytest.mark.parametrize(
    ("part", "answers_after_s", "limits", "waits_s", "is_hung"),
    [
        ("gpus", 1, {}, [25], False),
        ("gpus", 40, {}, [25, 60], False),
        ("gpus", 999, {}, [25, 60], True),
        ("gpus", 40, {"hang": 5}, [5], True),
        ("/scratch", 40, {}, [25], True),
    ],
)
def test_only_gpus_that_miss_the_default_limit_are_asked_again(
    monkeypatch, part, answers_after_s, limits, waits_s, is_hung
):
    waited_s = []

    def read_state(options):
        waited_s.append(options.limit("hang"))
        return {"hung": [part] if waited_s[-1] < answers_after_s else []}

    monkeypatch.setattr(reading, "read_state", read_state)
    assert bool(reading.read_patiently(Options(limits))["hung"]) == is_hung
    assert waited_s == waits_s

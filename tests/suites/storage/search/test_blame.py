from types import SimpleNamespace

import pytest

from seatrial.core.result import Measurement, Result
from seatrial.suites.storage.search.blame import blame


def result(details, **values):
    found = [
        Measurement(metric=metric, value=value, unit="%", better="higher", floor=90)
        for metric, value in values.items()
    ]
    spec = SimpleNamespace(ranks=2)
    return Result.model_construct(measurements=tuple(found), details=details, spec=spec)


@pytest.mark.parametrize(("late", "limit"), [(0, "storage"), (11, "storage"), (12, "client")])
def test_a_trial_that_missed_only_by_waking_late_is_not_held_against_storage(late, limit):
    """80 s of steps hold a floor of 90% in up to 88.9 s."""
    details = {"longest_waits": {"data_wait": 20 - late, "oversleep": late}}
    failed = result(details, au=80, bytes_per_second=1, client_cpu=5)
    assert blame(failed, result({}, client_au=100, client_ceiling=10))[0] == limit

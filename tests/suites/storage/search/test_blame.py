from types import SimpleNamespace

import pytest

from seatrial.core.result import Measurement, Result
from seatrial.suites.storage.search.blame import blame


def result(details, cache="evicted", **values):
    same = {"unit": "%", "better": "higher", "floor": 90, "conditions": {"cache": cache}}
    found = [
        Measurement(metric=metric, value=value, samples=(value,), **same)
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


@pytest.mark.parametrize(("cpu_s", "limit"), [(15, "client"), (1, "storage")])
def test_busy_reads_from_a_warm_cache_are_not_held_against_storage(cpu_s, limit):
    details = {"ranks": [[{"timing": {"cpu_s": cpu_s, "data_wait_s": 20}}]]}
    failed = result(details, "warm", au=80, bytes_per_second=1, client_cpu=5, cache_resident=100)
    assert blame(failed, result({}, client_au=100, client_ceiling=10))[0] == limit

"""The accelerator's clock, on a simulated host whose every delay is known."""

import random
from itertools import accumulate

import pytest

from seatrial.suites.storage.training import epoch

STEP_S = 0.01


class Host:
    """One rank. Its storage loads one batch after another, up to `ahead` of them in advance."""

    def __init__(self, loads_s, ahead=4, late_s=(), barrier_s=0, others_s=()):
        self.now, self.loads_s, self.ahead, self.arrivals = 0.0, loads_s, ahead, []
        self.late_s, self.barrier_s, self.others_s = dict(late_s), barrier_s, dict(others_s)

    def run(self, monkeypatch, **more):
        monkeypatch.setattr(epoch, "perf_counter", lambda: self.now)
        monkeypatch.setattr(epoch, "sleep", self.sleep)
        timing = epoch.run_epoch(self, self, steps := len(self.loads_s), STEP_S, **more)
        lost_s = timing.data_wait_s + timing.barrier_wait_s + timing.oversleep_s
        assert timing.counted_s == pytest.approx((steps - 1) * STEP_S + lost_s)
        assert timing.elapsed_s == pytest.approx(self.now)
        return 100 * (steps - 1) * STEP_S / timing.counted_s, timing

    def sleep(self, seconds):
        self.now += seconds + self.late_s.get(self.step, 0)

    def allow(self, batches):
        for load_s in self.loads_s[len(self.arrivals) : batches]:
            self.arrivals.append(max([self.now, *self.arrivals[-1:]]) + load_s)

    def take(self, step):
        self.step = step
        self.allow(step + self.ahead)
        self.now = max(self.now, self.arrivals[step])
        self.allow(step + 1 + self.ahead)
        return self.arrivals[step]

    def reading_s(self):
        return sum(self.loads_s)

    def barrier(self):
        pass

    def longest(self, seconds, within_s=0):
        longest_s = max(seconds, self.others_s.pop(self.step, 0))
        self.now += longest_s - seconds + self.barrier_s
        return longest_s


class Together(Host):
    """Its four readers share the storage, so four batches arrive at once."""

    def take(self, step):
        self.step = step
        arrived = list(accumulate(self.loads_s))[: step // 4 * 4 + 4][-1]
        self.now = max(self.now, arrived)
        return arrived


def test_late_wake_ups_within_the_read_ahead_cost_nothing(monkeypatch):
    late_s = dict.fromkeys(range(5, 490, 5), 2.5 * STEP_S)  # half of the epoch's time
    au, _ = Host([STEP_S / 10] * 500, late_s=late_s).run(monkeypatch)
    assert au == pytest.approx(100)


def test_a_barrier_that_is_shorter_than_a_step_costs_nothing(monkeypatch):
    au, _ = Host([STEP_S / 10] * 500, barrier_s=0.9 * STEP_S).run(monkeypatch)
    assert au == pytest.approx(100)


def test_a_stall_of_the_host_past_the_read_ahead_is_not_held_against_storage(monkeypatch):
    _, timing = Host([STEP_S / 10] * 500, late_s={100: 1}).run(monkeypatch)
    assert timing.oversleep_s == pytest.approx(1 - 4 * STEP_S)
    assert timing.data_wait_s == pytest.approx(STEP_S / 10)  # one batch's own load


def test_a_barrier_that_is_longer_than_a_step_is_not_held_against_storage(monkeypatch):
    au, timing = Host([STEP_S / 10] * 500, barrier_s=2 * STEP_S).run(monkeypatch)
    assert au == pytest.approx(50, abs=0.2)
    assert (timing.data_wait_s, timing.oversleep_s) == pytest.approx((0, 0), abs=STEP_S)


def test_a_stall_of_storage_is_never_made_up(monkeypatch):
    _, timing = Host([0] * 100 + [1] + [0] * 399).run(monkeypatch)
    assert timing.data_wait_s == pytest.approx(1 - 4 * STEP_S)  # It was asked for 4 steps early.


def test_another_ranks_wait_for_data_is_never_made_up(monkeypatch):
    _, timing = Host([0] * 500, others_s={0: 0.2, 100: 0.3}).run(monkeypatch)
    assert timing.barrier_wait_s == pytest.approx(0.5)


def test_jitter_never_raises_utilization(monkeypatch):
    rng = random.Random(0)
    for _ in range(40):
        mean_s, ahead = rng.uniform(0.2, 3) * STEP_S, rng.randint(1, 8)
        loads_s = [mean_s / 3 * rng.paretovariate(1.5) for _ in range(200)]
        late_s = {step: STEP_S / 20 * rng.paretovariate(1.1) for step in range(200)}
        calm, _ = Host(loads_s, ahead).run(monkeypatch)
        jittery, _ = Host(loads_s, ahead, late_s, rng.uniform(0, STEP_S)).run(monkeypatch)
        assert jittery <= calm + 1e-9 <= 100 * 199 * STEP_S / (sum(loads_s[1:])) + 1e-6


@pytest.mark.parametrize("steps", [2, 4, 7, 35, 399])
@pytest.mark.parametrize("share", [0.3, 0.89, 0.91, 1, 2])
@pytest.mark.parametrize("kind", [Host, Together])
def test_a_short_epoch_neither_gains_nor_loses_at_its_start(monkeypatch, kind, steps, share):
    """Storage gives this share of what the accelerator asks for."""
    au, _ = kind([STEP_S / share] * steps).run(monkeypatch, is_short=True)
    assert au == pytest.approx(min(100 * share, 100))

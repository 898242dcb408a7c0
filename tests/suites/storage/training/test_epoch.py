"""The accelerator's clock, on simulated hosts whose every delay is known."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from types import SimpleNamespace

import pytest

from seatrial.suites.storage.training import epoch

STEP_S = 0.01


class Host:
    """One rank. Its storage loads one batch after another, up to `ahead` of them in advance."""

    def __init__(self, loads_s, ahead=4, late_s=(), barrier_s=0, start_s=0, clock_rate=1):
        self.now, self.loads_s, self.ahead, self.arrivals = 0.0, loads_s, ahead, []
        self.late_s, self.barrier_s = dict(late_s), barrier_s
        self.start_s, self.clock_rate = start_s, clock_rate

    def sleep(self, seconds):
        self.now += seconds / self.clock_rate + self.late_s.get(self.step, 0)

    def allow(self, batches):
        for load_s in self.loads_s[len(self.arrivals) : batches]:
            self.arrivals.append(max([self.now, *self.arrivals[-1:]]) + load_s)

    def take(self, step):
        self.step = step
        self.allow(step + max(self.ahead, 1))
        self.now = max(self.now, self.arrivals[step])
        self.allow(step + 1 + self.ahead)
        return self.arrivals[step] * self.clock_rate

    def reading_s(self):
        return sum(self.loads_s)

    def barrier(self):
        self.now += self.start_s

    def longest(self, *seconds, within_s=0):
        self.sent = (self.now, *seconds)
        self.meeting.wait()
        last, *longest_s = map(max, zip(*(host.sent for host in self.hosts), strict=True))
        self.meeting.wait()
        self.now = last + self.barrier_s
        return longest_s


@pytest.fixture
def run(monkeypatch):
    """Runs these hosts together. Gives the first one's AU and times."""
    own = threading.local()
    monkeypatch.setattr(epoch, "perf_counter", lambda: own.host.now * own.host.clock_rate)
    monkeypatch.setattr(epoch, "sleep", lambda seconds: own.host.sleep(seconds))

    def run(*hosts, is_short=False, step_s=STEP_S):
        steps, meeting = len(hosts[0].loads_s), threading.Barrier(len(hosts), timeout=60)
        schedule = SimpleNamespace(steps=steps, is_short=is_short, batches_at_once=4)
        schedule.workload = SimpleNamespace(step_time_s=step_s)
        schedule.batches_ahead = hosts[0].ahead

        def rank(host):
            own.host, host.hosts, host.meeting = host, hosts, meeting
            return epoch.run_epoch(host, host, schedule)

        with ThreadPoolExecutor(len(hosts)) as pool:
            timings = list(pool.map(rank, hosts))
        for timing in timings:
            losses_s = (timing.data_wait_s, timing.barrier_wait_s, timing.oversleep_s)
            assert min(losses_s) > -1e-9
            assert timing.counted_s == pytest.approx((steps - 1) * step_s + sum(losses_s))
        fastest = max(host.clock_rate for host in hosts)
        assert timings[0].elapsed_s == pytest.approx(hosts[0].now * fastest, abs=STEP_S)
        return 100 * (steps - 1) * step_s / timings[0].counted_s, timings[0]

    return run


class Together(Host):
    """Its four readers share the storage, so four batches arrive at once."""

    def take(self, step):
        self.step = step
        arrived = list(accumulate(self.loads_s))[: step // 4 * 4 + 4][-1]
        self.now = max(self.now, arrived)
        return arrived


def test_late_wake_ups_within_the_read_ahead_cost_nothing(run):
    late_s = dict.fromkeys(range(5, 490, 5), 2.5 * STEP_S)  # half of the epoch's time
    au, _ = run(Host([STEP_S / 10] * 500, late_s=late_s))
    assert au == pytest.approx(100)


def test_a_barrier_that_is_shorter_than_a_step_costs_nothing(run):
    au, _ = run(Host([STEP_S / 10] * 500, barrier_s=0.9 * STEP_S))
    assert au == pytest.approx(100)


def test_a_stall_of_the_host_past_the_read_ahead_is_not_held_against_storage(run):
    _, timing = run(Host([STEP_S / 10] * 500, late_s={100: 1}))
    assert timing.oversleep_s == pytest.approx(1 - 4 * STEP_S + STEP_S / 10)
    assert timing.data_wait_s == 0


def test_without_read_ahead_a_late_wake_up_is_not_held_against_storage(run):
    late_s = dict.fromkeys(range(100), STEP_S / 2)
    _, timing = run(Host([STEP_S / 10] * 101, ahead=0, late_s=late_s))
    assert timing.oversleep_s + timing.data_wait_s == pytest.approx(60 * STEP_S)
    assert timing.data_wait_s == pytest.approx(10 * STEP_S)


def test_a_stall_of_the_host_does_not_excuse_a_later_one_of_storage(run):
    _, timing = run(Host([0] * 100 + [1] + [0] * 399, late_s={50: 3 * STEP_S}))
    assert (timing.data_wait_s, timing.oversleep_s) == pytest.approx((1 - 4 * STEP_S, 0))


def test_a_rank_that_starts_late_costs_that_time_once(run):
    loads_s = [STEP_S / 2] * 500
    _, timing = run(Host(loads_s), Host(loads_s, start_s=0.3))
    assert 0.3 - 5 * STEP_S < timing.counted_s - 499 * STEP_S <= 0.3
    assert timing.data_wait_s == 0


@pytest.mark.parametrize("clock_rate", [0.97, 1.03])  # as far apart as after hours on real hosts
def test_clocks_that_drift_apart_cost_nothing(run, clock_rate):
    loads_s = [STEP_S / 2] * 500
    au, _ = run(Host(loads_s), Host(loads_s, clock_rate=clock_rate))
    assert au == pytest.approx(100, abs=0.3)


def test_with_no_step_time_all_the_time_is_a_wait_for_data(run):
    _, timing = run(Host([STEP_S] * 500), step_s=0)
    assert timing.data_wait_s == pytest.approx(499 * STEP_S)


def test_a_barrier_that_is_longer_than_a_step_is_not_held_against_storage(run):
    au, timing = run(Host([STEP_S / 10] * 500, barrier_s=2 * STEP_S))
    assert au == pytest.approx(50, abs=0.2)
    assert (timing.data_wait_s, timing.oversleep_s) == pytest.approx((0, 0), abs=STEP_S)


def test_a_stall_of_storage_is_never_made_up(run):
    _, timing = run(Host([0] * 100 + [1] + [0] * 399))
    assert timing.data_wait_s == pytest.approx(1 - 4 * STEP_S)  # It was asked for 4 steps early.


def test_another_ranks_wait_for_data_is_never_made_up(run):
    _, timing = run(Host([0] * 500), Host([0.2] + [0] * 99 + [0.3] + [0] * 399))
    assert timing.barrier_wait_s == pytest.approx(0.5 - 4 * STEP_S)


def test_jitter_never_raises_utilization(run):
    rng = random.Random(0)
    for _ in range(40):
        mean_s, ahead = rng.uniform(0.2, 3) * STEP_S, rng.randint(1, 8)
        loads_s = [mean_s / 3 * rng.paretovariate(1.5) for _ in range(200)]
        late_s = {step: STEP_S / 20 * rng.paretovariate(1.1) for step in range(200)}
        calm, _ = run(Host(loads_s, ahead))
        jittery, _ = run(Host(loads_s, ahead, late_s, rng.uniform(0, STEP_S)))
        assert jittery <= calm + 1e-9 <= 100 * 199 * STEP_S / (sum(loads_s[1:])) + 1e-6


@pytest.mark.parametrize("steps", [2, 4, 7, 35, 399])
@pytest.mark.parametrize("share", [0.3, 0.89, 0.91, 1, 2])
@pytest.mark.parametrize("kind", [Host, Together])
def test_a_short_epoch_neither_gains_nor_loses_at_its_start(run, kind, steps, share):
    """Storage gives this share of what the accelerator asks for."""
    au, _ = run(kind([STEP_S / share] * steps), is_short=True)
    assert au == pytest.approx(min(100 * share, 100))


@pytest.mark.parametrize(("first_s", "lost_s"), [(4 * STEP_S, 0), (1, 1 - 5 * STEP_S)])
def test_a_short_epoch_excuses_first_batches_that_come_in_turn_and_no_more(run, first_s, lost_s):
    _, timing = run(Host([0] * 399), Host([first_s] + [0] * 398), is_short=True)
    assert timing.barrier_wait_s == pytest.approx(lost_s)


def test_a_short_epoch_does_not_lose_by_last_batches_that_arrive_in_a_bunch(run):
    load_s = STEP_S / 0.93
    au, _ = run(Host([load_s] * 31 + [4 * load_s, 0, 0, 0]), is_short=True)
    assert au == pytest.approx(93)


def test_a_short_epoch_counts_a_stall_of_storage_that_is_otherwise_fast(run):
    _, timing = run(Host([0] * 15 + [0.1] + [0] * 19), is_short=True)
    assert timing.data_wait_s == pytest.approx(0.1 - 4 * STEP_S)


def test_a_short_epoch_never_scores_more_than_the_storages_rate(run):
    rng = random.Random(0)
    for _ in range(100):
        steps, ahead = rng.randint(2, 40), rng.randint(0, 8)
        loads = [[STEP_S / 3 * rng.paretovariate(1.5) for _ in range(steps)] for _ in range(2)]
        au, _ = run(*(Host(loads_s, ahead) for loads_s in loads), is_short=True)
        assert au <= 100 * min(steps * STEP_S / max(map(sum, loads)), 1) + 1e-6

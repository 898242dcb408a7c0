import math
import random

from hypothesis import given
from hypothesis import strategies as st

from seatrial.suites.storage.search.bracket import Trial, bracket, next_trial

FLOOR = 90


def search(au, first=1, most=4096):
    history = {}
    while trial := next_trial(history, FLOOR, first, most):
        assert trial not in history
        assert 1 <= trial.accelerators <= most
        history[trial] = au(trial)
    return bracket(history, FLOOR)[0], history


def bandwidth_for(count):
    return lambda trial: min(100 * count / trial.accelerators, 100)


@given(st.floats(0.1, 3000), st.integers(1, 64))
def test_a_bandwidth_limit_takes_four_trials_after_the_doubling(fed, first):
    held, history = search(bandwidth_for(fed), first)
    assert held == sum(bandwidth_for(fed)(Trial("probe", n)) >= FLOOR for n in range(1, 4097))
    assert len(history) <= 2 + max(math.log2(fed / 0.9 / first), 0) + 4
    assert not held or history[Trial("confirm", held)] >= FLOOR


@given(st.integers(0, 300), st.sampled_from([1, 50, 89.99]), st.integers(1, 200))
def test_any_cliff_is_found_in_logarithmic_time(edge, beyond, most):
    held, history = search(lambda x: 99 if x.accelerators <= edge else beyond, most=most)
    assert held == min(edge, most)
    assert len(history) <= 2 * math.log2(most) + 7


def test_one_bad_moment_does_not_end_the_search():
    steady = bandwidth_for(18.5)
    assert search(lambda x: 50 if x == Trial("probe", 8) else steady(x))[0] == 20


def test_whole_runs_overrule_probes_that_a_cache_flattered():
    held, history = search(lambda x: bandwidth_for(9.5 if x.kind == "confirm" else 100)(x))
    assert held == 10
    assert sum(trial.kind == "confirm" for trial in history) <= 3


@given(st.integers())
def test_noise_never_keeps_it_from_ending_on_a_confirmed_count(seed):
    generator = random.Random(seed)
    held, history = search(lambda x: generator.uniform(80, 100), most=40)
    assert not held or history[Trial("confirm", held)] >= FLOOR

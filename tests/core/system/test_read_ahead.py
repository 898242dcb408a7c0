"""Each test has a process of its own, because one with other threads forks no workers."""

import os
import subprocess
import sys

import psutil
import pytest

from tests.rigs.waiting import have_ended, until

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
START = """
import os, psutil, signal, threading, time
from seatrial.core.system.read_ahead import read_ahead
parent = os.getpid()
"""


def run(script):
    done = subprocess.run(
        [sys.executable, "-c", START + script], capture_output=True, text=True, timeout=60
    )
    return done.stdout.strip(), done.stderr


def test_workers_give_every_value_in_order_and_are_gone_afterwards():
    script = """
values, readers = zip(*read_ahead(lambda x: (x * x, os.getpid()), range(1000)))
children = psutil.Process().children()
print(list(values) == [x * x for x in range(1000)], parent in readers, children)
"""
    assert run(script) == ("True False []", "")


def test_a_worker_that_is_killed_loses_no_item():
    script = """
def read(x):
    if x == 501 and os.getpid() != parent:
        os.kill(os.getpid(), signal.SIGKILL)
    return x
print(list(read_ahead(read, range(1000))) == list(range(1000)))
"""
    assert run(script) == ("True", "")


def test_an_error_is_raised_once_and_at_its_own_item():
    output, errors = run("for x in read_ahead(lambda x: x + 0 // (x - 700), range(1000)): print(x)")
    assert output.split() == [str(x) for x in range(700)]
    assert errors.count("ZeroDivisionError") == 1


def test_a_process_with_other_threads_reads_by_itself():
    script = """
threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
print(set(read_ahead(lambda _: os.getpid(), range(1000))) == {parent})
"""
    assert run(script) == ("True", "")


def test_workers_end_when_their_parent_is_killed():
    script = """
values = read_ahead(lambda _: bytes(100_000), range(1000))
print(len(next(values)), flush=True)
time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", START + script], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"100000\n"
        workers = psutil.Process(parent.pid).children()
        parent.kill()
    assert len(workers) >= 2
    until(lambda: have_ended(workers))


def test_a_system_that_allows_one_more_process_loses_no_item():
    script = """
forks = [os.fork]
def fork():
    if not forks:
        raise BlockingIOError(11, "Resource temporarily unavailable")
    return forks.pop()()
os.fork = fork
values, readers = zip(*read_ahead(lambda x: (x, os.getpid()), range(1000)))
print(list(values) == list(range(1000)), len(set(readers)))
"""
    assert run(script) == ("True 2", "")


def test_ctrl_c_during_a_fork_is_not_lost():
    """Python ignores an exception in the hooks that it runs around a fork, such as logging's."""
    script = """
os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGINT))
try:
    list(read_ahead(str, range(1000)))
except KeyboardInterrupt:
    print("interrupted", psutil.Process().children())
"""
    assert run(script) == ("interrupted []", "")


def test_a_worker_runs_none_of_its_parents_signal_handlers():
    script = """
signal.signal(signal.SIGTERM, lambda *_: print("handled", flush=True))
os.register_at_fork(after_in_child=lambda: signal.raise_signal(signal.SIGTERM))
print(list(read_ahead(abs, range(1000))) == list(range(1000)))
"""
    assert run(script) == ("True", "")

import time

import psutil


def until(condition, limit_s=60):
    """The first true value of a condition."""
    deadline = time.monotonic() + limit_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def ranks_of(process):
    children = psutil.Process(process.pid).children(recursive=True)
    return [
        child for child in children if child.cmdline()[1:4] == ["-P", "-m", "seatrial.cli.rank"]
    ]


def have_ended(processes):
    return all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in processes)

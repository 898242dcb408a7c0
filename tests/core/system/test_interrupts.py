import subprocess
import sys

import pytest

PROGRAM = """
import os, signal, subprocess, sys
from seatrial.cli import main, schema

def stop():
    signal.raise_signal(signal.{name})

class Finalized:
    def __del__(self):
        {in_finalizer}

def command(words):
    {trigger}
    subprocess.run(["sleep", "{sleep_s}"], preexec_fn=os.getpid)

schema.main = command
sys.exit(main.main(["schema"]))
"""


def run(trigger, name="SIGINT", in_finalizer="stop()", sleep_s=20):
    program = PROGRAM.format(trigger=trigger, name=name, in_finalizer=in_finalizer, sleep_s=sleep_s)
    # A shell starts its background jobs with SIGINT ignored.
    heeding = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    return subprocess.run([sys.executable, "-c", heeding + program], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("trigger", "name"),
    [
        ("os.register_at_fork(before=stop)", "SIGINT"),
        ("os.register_at_fork(after_in_parent=stop)", "SIGTERM"),
        ("Finalized()", "SIGINT"),
    ],
)
def test_a_signal_stops_a_command_though_it_comes_where_python_drops_exceptions(trigger, name):
    ended = run(trigger, name)
    assert (ended.returncode, ended.stderr) == (130, "seatrial: interrupted\n")


def test_another_dropped_exception_is_shown_and_stops_nothing():
    ended = run("Finalized()", in_finalizer="1 / 0", sleep_s=0.1)
    assert ended.returncode == 0
    assert "ZeroDivisionError" in ended.stderr

"""How a group's ending is read from its ranks, which are stood in for by their messages."""

from types import SimpleNamespace

import pytest

from seatrial.core.collective_search import GroupTest
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.agents import DeviceFacts, Loss, Task
from seatrial.core.result import now
from seatrial.suites.node.search.groups import Runner
from seatrial.suites.node.search.settings import SearchRun
from seatrial.suites.node.search.wiring import Wiring

READY, PROGRESS = {"ready": True}, {"progress": True}


def done(rate):
    return {"done": {"rate": rate, "size_bytes": 2000, "calls": 9, "transports": ["NET/IB"]}}


class Pool:
    """Each node's rank does the next thing of its script whenever the supervisor waits a second."""

    def __init__(self, scripts):
        self.scripts, self.lost, self.tasks, self.time_s, self.went_s = scripts, {}, [], 0, {}

    def start_workers(self, nodes, *_):
        def line(node):
            return SimpleNamespace(send=lambda _: self.went_s.setdefault(node, self.time_s))

        self.tasks += (tasks := [Task(0, node, "cpu", line(node)) for node in nodes])
        return tasks

    def start(self, node, _):
        if self.scripts[node] == ["dead"]:
            self.lost[node] = Loss("It is gone.", now(), had_started=True)
        return Task(0, node, "", None, has_ended=True)

    def wait(self, until, _):
        self.time_s += 1
        for task in (x for x in self.tasks if not x.has_ended):
            script = self.scripts[task.node]
            if not script or script[0] == "dead" or (script[0] == "go" and not self.went_s):
                continue
            if isinstance(step := script.pop(0), SeatrialError):
                task.end(step)
            elif isinstance(step, dict):
                task.messages.append(step)

    def stop(self, tasks):
        for task in tasks:
            task.end(SeatrialError("It was stopped."))


def round_of(**others):
    """Of a healthy pair, and of the pair c and d."""
    pool, seen = Pool({"a": [READY, "go", done(5)], "b": ["go", done(4)], **others}), set()
    devices = {node: [DeviceFacts("cpu", "", False, "")] for node in pool.scripts}
    wiring = Wiring(devices, {node: {} for node in devices}, {})
    runner = Runner(pool, wiring, SearchRun(hang_limit_s=5, start_limit_s=20), "full", seen.add)
    runner._awake_s = lambda: pool.time_s
    healthy, other = runner.round([GroupTest(nodes=tuple(x)) for x in ("ab", "cd")]).readings
    assert (healthy.rate, healthy.note) == (4, "9 checked calls of 2 kB over NET/IB.")
    assert seen == ({other.test} if other.ending == "wrong" else set())
    return other, pool


@pytest.mark.parametrize(
    ("c", "d", "ending", "note"),
    [
        ([], [], "hung", "did not all join in 20 s"),
        ([PROGRESS], [], "hung", "no all-reduce in 5 s"),
        ([READY], [], "hung", "no all-reduce in 5 s"),
        ([READY], [SeatrialError("Bad " + "x" * 999 + " cause.")], "failed", "x cause."),
        ([READY], [{"wrong": 2}], "wrong", "wrong in up to 2 elements, as seen on d"),
        ([SeatrialError("Its peer left.")], ["dead"], "lost", "It is gone."),
        ([READY], [{"unfit": "No memory."}, SeatrialError("")], "lost", "No memory."),
    ],
)
def test_one_groups_trouble_leaves_the_others_result(c, d, ending, note):
    reading, pool = round_of(c=list(c), d=list(d))
    assert (reading.ending, reading.lost) == (ending, ("d",) if ending == "lost" else ())
    assert note in reading.note
    assert pool.time_s < 30
    assert all(task.has_ended for task in pool.tasks)


def test_a_group_that_starts_late_and_runs_slowly_is_waited_for_and_timed_with_the_others():
    crawling = [None, None, None, PROGRESS] * 10
    script = [*[None] * 15, *crawling, READY, "go", *crawling, done(0.1)]
    reading, pool = round_of(c=script, d=["go", done(0.2)])
    assert (reading.ending, reading.rate) == ("done", 0.1)
    assert pool.went_s["a"] == pool.went_s["c"] > 55

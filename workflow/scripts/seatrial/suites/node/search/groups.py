"""Run the tests of one round side by side, and end the groups that hang or crash."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from seatrial.core.collective_search import Ending, GroupTest, Reading, Round
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted, format_bytes, format_seconds
from seatrial.core.execution.agents import Agents, Task
from seatrial.core.system.awake import AwakeClock
from seatrial.suites.node.search.settings import SearchRun, Work
from seatrial.suites.node.search.wiring import Wiring, answer

WORKER = f"{__package__}.worker"
_POLL_S = 0.05
_LEAVING_S = 10  # for a group that is done to take itself down
_ANSWER_S = 120  # longer than the agents take to count a silent node as lost
_NOTE_CHARACTERS, _MOST_CAUSES = 400, 2


def _shortened(error: str) -> str:
    """torch starts with the kind of error, and ends with NCCL's own last warning."""
    text, half = " ".join(error.split()), _NOTE_CHARACTERS // 2
    return text if len(text) <= _NOTE_CHARACTERS else f"{text[:half]} … {text[-half:]}"


@dataclass
class _Group:
    test: GroupTest
    work: Work
    tasks: list[Task]
    heard_s: float
    has_joined: bool = False
    is_ready: bool = False
    ending: Ending | None = None
    note: str = ""
    saw_wrong: dict[str, int] = field(default_factory=dict)  # the most elements, by node
    unfit: dict[str, str] = field(default_factory=dict)
    summaries: dict[Task, dict[str, Any]] = field(default_factory=dict)

    def update(self, at_s: float) -> None:
        for task in self.tasks:
            while task.messages:
                self._hear(task, task.messages.popleft())
                self.heard_s, self.has_joined = at_s, True
        if self.ending:
            return
        if len(self.summaries) == len(self.tasks):
            self.ending = "done"
        elif broken := [x for x in self.tasks if x.has_ended and x not in self.summaries]:
            causes = list(dict.fromkeys(_shortened(str(x.error)) for x in broken))
            self.ending, self.note = "failed", " ".join(causes[:_MOST_CAUSES])
        elif not self.is_ready and at_s - self.heard_s > self._limit_s:
            what = "It finished no all-reduce" if self.has_joined else "Its ranks did not all join"
            self.ending, self.note = "hung", f"{what} in {format_seconds(self._limit_s)}."

    @property
    def _limit_s(self) -> float:
        return self.work.hang_limit_s if self.has_joined else self.work.start_limit_s

    def _hear(self, task: Task, message: dict[str, Any]) -> None:
        if "ready" in message:
            self.is_ready = True
        elif "wrong" in message:
            self.saw_wrong[task.node] = max(message["wrong"], self.saw_wrong.get(task.node, 0))
        elif "unfit" in message:
            self.unfit[task.node] = message["unfit"]
        elif "done" in message:
            self.summaries[task] = message["done"]

    def go(self, at_s: float) -> None:
        self.is_ready, self.heard_s = False, at_s
        self.tasks[0].send("go")

    def reading(self, gone: dict[str, str]) -> Reading:
        """The slowest rank sets the rate."""
        lost = tuple(node for node in self.test.nodes if node in gone)
        if self.saw_wrong:
            most, nodes = max(self.saw_wrong.values()), fold(self.saw_wrong)
            note = f"A sum was wrong in up to {counted(most, 'element')}, as seen on {nodes}."
            return Reading(test=self.test, ending="wrong", lost=lost, note=note)
        if lost:
            return Reading(test=self.test, ending="lost", lost=lost, note=gone[lost[0]])
        if self.ending != "done":
            return Reading(test=self.test, ending=self.ending or "failed", note=self.note)
        slowest = min(self.summaries.values(), key=lambda x: x["rate"])
        used = sorted({way for x in self.summaries.values() for way in x["transports"]})
        calls = f"{slowest['calls']:,} checked calls of {format_bytes(slowest['size_bytes'])}"
        note = f"{calls} over {', '.join(used) or 'an unknown transport'}."
        return Reading(test=self.test, rate=slowest["rate"], note=note)


class Runner:
    def __init__(
        self,
        pool: Agents,
        wiring: Wiring,
        run: SearchRun,
        scale: str,
        on_wrong: Callable[[GroupTest], None],
    ) -> None:
        """`on_wrong` is called as soon as a test has a wrong sum, and again while it runs."""
        self._pool, self._wiring, self._run, self._scale = pool, wiring, run, scale
        self._on_wrong, self._awake_s = on_wrong, AwakeClock(longest_gap_s=10)
        self.unfit: dict[str, str] = {}  # nodes that answer and cannot take part, with the cause
        self.transports: dict[str, set[str]] = {}  # the nodes that used each

    @property
    def gone(self) -> dict[str, str]:
        return self.unfit | {node: loss.cause for node, loss in self._pool.lost.items()}

    def round(self, tests: Sequence[GroupTest]) -> Round:
        gone, groups = self.gone, dict[GroupTest, _Group]()
        for test in tests:
            is_whole = gone.keys().isdisjoint(test.nodes)
            if not is_whole or self._wiring.fault(test):
                note = self._wiring.fault(test) if is_whole else ""
                groups[test] = _Group(test, self._work(0), [], 0, ending="failed", note=note)
        for wave in self._wiring.waves([test for test in tests if test not in groups]):
            groups |= {group.test: group for group in self._at_once(wave)}
        # A group breaks or hangs before its dead node is missed.
        self._call_on({x for y in groups.values() if y.ending != "done" for x in y.test.nodes})
        gone = self.gone
        return Round(readings=tuple(groups[test].reading(gone) for test in tests))

    def _work(self, ranks: int) -> Work:
        return self._run.work(self._scale, ranks, on_gpus=self._wiring.on_gpus)

    def _at_once(self, tests: Sequence[GroupTest]) -> list[_Group]:
        groups = [self._start(test) for test in tests]
        self._follow(groups, lambda group: group.is_ready)
        for group in (x for x in groups if not x.ending):
            group.go(self._awake_s())
        self._follow(groups, lambda _: False)
        tasks = [task for group in groups for task in group.tasks]
        self._pool.wait(lambda: all(task.has_ended for task in tasks), _LEAVING_S)
        self._pool.stop(tasks)
        for group in groups:
            self._update(group)
            self.unfit |= group.unfit
            for task, summary in group.summaries.items():
                for way in summary["transports"]:
                    self.transports.setdefault(way, set()).add(task.node)
        return groups

    def _start(self, test: GroupTest) -> _Group:
        parts = self._wiring.parts(test)
        work = self._work(sum(map(len, parts.values())))
        variables = self._wiring.variables(test)
        tasks = self._pool.start_workers(test.nodes, f"{WORKER}:run", work, variables, parts)
        return _Group(test, work, tasks, self._awake_s())

    def _follow(self, groups: Sequence[_Group], is_there: Callable[[_Group], bool]) -> None:
        """Until each group is there, or has ended."""
        running = [group for group in groups if not group.ending]
        while not all(map(is_there, running)):
            self._pool.wait(lambda: False, _POLL_S)
            for group in running:
                self._update(group)
            # NCCL's other ranks would wait for a lost one, and keep their GPUs busy meanwhile.
            broken = [x for x in running if x.ending in ("hung", "failed")]
            self._pool.stop(task for group in broken for task in group.tasks)
            running = [group for group in running if not group.ending]

    def _update(self, group: _Group) -> None:
        group.update(self._awake_s())
        if group.saw_wrong:
            self._on_wrong(group.test)

    def _call_on(self, nodes: set[str]) -> None:
        tasks = [self._pool.start(x, f"{answer.__module__}:answer") for x in sorted(nodes)]
        self._pool.wait(lambda: all(task.has_ended for task in tasks), _ANSWER_S)

"""One segment of the burn-in: all loads together for its seconds, and then each alone."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal

from seatrial.core import owned
from seatrial.core.benchmark import Job
from seatrial.core.burn_in import PROGRESS, Devices, Loss, Progress, SegmentLog
from seatrial.core.config.units import counted, format_seconds
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import agents
from seatrial.core.execution.agents import Agents, Task
from seatrial.core.execution.steps import Steps
from seatrial.core.health import FAILED, HealthWarning
from seatrial.core.result import Outcome, now
from seatrial.core.system.awake import AwakeClock
from seatrial.suites.burn_in import timing
from seatrial.suites.burn_in.books import Books
from seatrial.suites.burn_in.journal import Journal
from seatrial.suites.burn_in.load_threads import Order
from seatrial.suites.burn_in.loads import Loads
from seatrial.suites.burn_in.specs import Segment

# The products come first, while the devices are still at their hottest.
_ORDER_ALONE = ("products", "memory", "collectives", "storage")
_SHARED = ("collectives", "storage")  # Their rates depend on how many nodes take part.
_COUNTERS_S, _FOLDER_S, _REMOVAL_S, _PROGRESS_S = 60, 30, 5, 2


def measure(job: Job, steps: Steps) -> Outcome:
    segment = job.spec.settings_as(Segment)
    nodes = [node for node in job.spec.nodes if node not in steps.launch.absent]
    preload = [f"{__package__}.device_loads"] if {*segment.loads} - {"storage"} else []
    journal = Journal(steps.handover(), steps.folder.parent / PROGRESS, steps.say)
    journal.save(Progress(updated=now(), stage="starting", asked_s=segment.seconds))
    try:
        with agents.started(job, steps, nodes, preload) as pool:
            run = _Run(job, steps, pool, journal)
            try:
                outcome = run.measure()
            finally:
                run.end()
    finally:
        journal.close()
        for folder in segment.data_folders if "storage" in segment.loads else ():
            _remove(Path(folder))
    return outcome.with_health(journal.warnings()) if outcome.status == "measured" else outcome


def _remove(folder: Path) -> None:
    """What a node that died has left. A file system that hangs must not cost the result."""

    def remove() -> None:
        with suppress(OSError):
            owned.remove(folder)

    (thread := threading.Thread(target=remove, daemon=True)).start()
    thread.join(_FOLDER_S)


class _Run:
    def __init__(self, job: Job, steps: Steps, pool: Agents, journal: Journal) -> None:
        self._segment = segment = job.spec.settings_as(Segment)
        self._steps, self._pool, self._journal = steps, pool, journal
        self._clock_s = AwakeClock(longest_gap_s=10)
        self._devices = {node: _devices_of(pool, node) for node in pool.nodes}
        self._books = books = Books(self._devices, segment.loads, segment.seconds, journal)
        order = Order(0, list(segment.loads), timing.report_s(segment.seconds))
        self._loads = Loads(
            job,
            pool,
            journal,
            self._clock_s,
            order,
            on_hang=lambda meter: books.add_standstill(meter, self._clock_s()),
        )
        self._watches: list[Task] = []
        self._lost: dict[str, Loss] = {}
        self._absent = steps.launch.absent | {x: loss.cause for x, loss in pool.lost.items()}
        self._stage: Literal["starting", "together", "alone"] = "starting"
        self._began_s = self._saved_s = 0.0

    def measure(self) -> Outcome:
        loads, books, seconds = self._loads, self._books, self._segment.seconds
        self._watch()
        loads.start()
        if not any(loads.meters):
            return Outcome.not_run(" ".join(loads.warnings))
        self._wait(lambda: loads.is_steady, timing.START_S + timing.HANG_S)
        self._require_each_load()
        started, failures, self._began_s = now(), loads.failures, self._clock_s()
        books.began_s, self._journal.has_begun, self._stage = self._began_s, True, "together"
        self._journal.has_news = True
        nodes, length = len(self._pool.nodes), format_seconds(seconds)
        self._steps.say(f"{counted(nodes, 'node is', 'nodes are')} under load for {length}.")
        self._wait(
            lambda: loads.is_steady and all(map(books.is_done, loads.meters)),
            seconds + timing.MAKE_UP_S,
        )
        books.began_s, loads.may_restart, self._stage = None, False, "alone"
        self._time_each_alone(is_undisturbed=loads.failures == failures)
        self._only()  # The last steps, too, are checked.
        self._end_watches()
        loaded_s = {node: books.loaded_s(node) for node in self._devices}
        outcome = books.recording.log(started, loaded_s, self._lost, self._absent).outcome()
        warnings = (*self._pool.warnings, *loads.warnings, *books.warnings(), *outcome.warnings)
        return outcome.model_copy(update={"checks": tuple(books.checks()), "warnings": warnings})

    def end(self) -> None:
        """However the segment ends: keep what was found, and have the nodes remove their files."""
        self._take()
        self._loads.only([], _REMOVAL_S, is_last=True)
        writers = [x.task for x in self._loads.followed if "storage" in x.meters]
        with suppress(SeatrialError):
            self._pool.wait(lambda: all(x.has_ended for x in writers), _REMOVAL_S)

    def _watch(self) -> None:
        """The counters are read before any load starts."""
        options = asdict(replace(self._steps.launch.health, rails=tuple(self._segment.rails)))
        for node in self._pool.nodes:
            parts = {x.bus_id: x.part for x in self._pool.devices(node) if x.is_gpu}
            argument = {"parts": parts, "options": options, "report_s": self._loads.order.report_s}
            self._watches.append(self._pool.start(node, f"{__package__}.watch:run", argument))
        self._pool.wait(lambda: all(x.messages or x.has_ended for x in self._watches), _COUNTERS_S)
        for node, loss in self._pool.lost.items():
            if loss.defect:
                warning = HealthWarning(
                    node=node, text=loss.cause, remedy="reboot", is_fault=True, check=FAILED
                )
                self._journal.note((node, "", FAILED), warning)

    def _end_watches(self) -> None:
        for task in self._watches:
            task.send("end")
        self._wait(lambda: all(task.has_ended for task in self._watches), _COUNTERS_S)
        for task in (x for x in self._watches if x.node not in self._pool.lost):
            found = [HealthWarning.model_validate(x) for x in task.result or ()]
            if not task.has_result:
                cause = task.error or "They did not answer."
                text = f"The counters of {task.node} were not read to the end. {cause}"
                found = [HealthWarning(node=task.node, text=text, remedy="measure again")]
            for warning in found:
                self._journal.note(warning, warning)

    def _require_each_load(self) -> None:
        """A load that starts on no node is a mistake in the set-up, and no node's fault."""
        running = {meter.load for meter in self._loads.meters if meter.is_set_up}
        for load, cause in self._loads.causes.items():
            if load not in running and (load != "collectives" or not running):
                what = "The load on the storage" if load == "storage" else "The loads"
                raise SeatrialError(f"{what} could not start on any node. {cause}")

    def _time_each_alone(self, *, is_undisturbed: bool) -> None:
        names = [x for x in _ORDER_ALONE if any(y.load == x for y in self._loads.meters)]
        failures = self._loads.failures
        for name in names if names[1:] else ():
            if self._loads.failures > failures or not self._loads.is_steady:
                return
            if is_undisturbed or name not in _SHARED:
                self._time_alone(name)

    def _time_alone(self, name: str) -> None:
        loads, failures = self._loads, self._loads.failures
        meters = [meter for meter in loads.meters if meter.load == name]

        def run_for(seconds: float) -> bool:
            goals = {meter: meter.tally.seconds + seconds for meter in meters}
            return self._wait(
                lambda: loads.failures > failures or all(x.tally.seconds > goals[x] for x in goals),
                seconds + timing.HANG_S,
            )

        # The steps that are under way have met the other loads.
        if self._only(name) and run_for(0):
            before = {meter: meter.tally for meter in meters}
            if run_for(timing.alone_s(self._segment.seconds)) and loads.failures == failures:
                for meter in meters:
                    self._books.add_alone(meter, before[meter])

    def _only(self, *names: str) -> bool:
        loads = self._loads
        loads.only(names, min(loads.order.report_s, 1))
        # A load that does not obey is found to hang before this limit.
        return self._wait(
            lambda: loads.is_steady and all(x.has_obeyed for x in loads.followed),
            1.2 * timing.HANG_S,
        )

    def _wait(self, until: Callable[[], bool], limit_s: float) -> bool:
        end_s = self._clock_s() + limit_s
        while self._clock_s() < end_s:
            # A round looks at every task, so a large cluster gets fewer rounds.
            self._pool.wait(lambda: False, 0.05 + len(self._devices) / 2000)
            self._take()
            self._note_losses()
            self._loads.tend()
            if self._journal.has_news or self._clock_s() > self._saved_s + _PROGRESS_S:
                self._saved_s = self._clock_s()
                self._journal.save(self._progress())
            if until():
                return True
        return False

    def _take(self) -> None:
        at_s = self._clock_s()
        for member in self._loads.followed:
            for stretch in member.take(at_s):
                self._books.add(stretch)
        for task in self._watches:
            while task.messages:
                self._books.add_watched(task.node, task.messages.popleft(), at_s)

    def _note_losses(self) -> None:
        for node, loss in self._pool.lost.items():
            if node in self._devices and node not in self._lost:
                self._lost[node] = lost = Loss(time=loss.time, cause=loss.cause)
                log = SegmentLog(started=now(), step_s=0, fleet=(), loaded_s={}, lost={node: lost})
                self._journal.note(node, log.outcome().health[0])

    def _progress(self) -> Progress:
        working = {meter.node for meter in self._loads.meters if meter.is_set_up} - {*self._lost}
        done_s = 0 if self._stage == "starting" else self._clock_s() - self._began_s
        return Progress(
            updated=now(),
            stage=self._stage,
            asked_s=self._segment.seconds,
            done_s=min(done_s, self._segment.seconds),
            under_load=len(working),
            lost=self._lost,
            absent=self._absent,
            latest=self._books.recording.latest(working),
        )


def _devices_of(pool: Agents, node: str) -> Devices:
    if not (found := pool.devices(node)):  # The storage is the only load.
        return Devices(model="", is_gpu=False, parts=())
    return Devices(model=found[0].model, is_gpu=found[0].is_gpu, parts=tuple(x.part for x in found))

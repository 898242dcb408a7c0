"""In the supervisor: start the loads' tasks, and keep them going when a node or a load fails."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from seatrial.core.benchmark import Job
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted
from seatrial.core.execution import nccl_logs
from seatrial.core.execution.agents import Agents, Task
from seatrial.core.groups import grouped
from seatrial.core.health import FAILED, HealthWarning, Remedy
from seatrial.core.result import now
from seatrial.suites.burn_in import timing
from seatrial.suites.burn_in.journal import Journal, at
from seatrial.suites.burn_in.load_threads import Order
from seatrial.suites.burn_in.meters import Followed, Meter, Trouble
from seatrial.suites.burn_in.specs import Segment

# One failure brings others, and when a job is cancelled its tasks end just before its agents do.
_GRACE_S = 2.0
_ENDING_S = 30  # for killed processes to free their GPUs
# torch would otherwise end the process when NCCL fails, and the other loads with it.
_ENV = {"TORCH_NCCL_ASYNC_ERROR_HANDLING": "0", "TORCH_NCCL_ENABLE_MONITORING": "0"}
Parts = Mapping[str, Sequence[str]]  # by node


@dataclass(eq=False)
class _Group:
    """Processes that start together: those that share collectives, or else one node's."""

    parts: Parts
    loads: Sequence[str]
    after: Sequence[Task] = ()  # which were killed, and still hold the devices
    latest_start_s: float = 0
    restarts: int = 0
    members: list[Followed] | None = None
    troubled_s: float | None = None


@dataclass
class Loads:
    job: Job
    pool: Agents
    journal: Journal
    clock_s: Callable[[], float]
    order: Order
    on_hang: Callable[[Meter], None]
    may_restart: bool = True
    failures: int = 0  # how often a group has lost a member, or has broken
    causes: dict[str, str] = field(default_factory=dict)  # of each load's first failure
    warnings: list[str] = field(default_factory=list)
    _groups: list[_Group] = field(default_factory=list)

    def start(self) -> None:
        pool, names = self.pool, self.order.loads
        on_devices = [x for x in names if x != "storage"]
        first = {node: pool.devices(node)[0] for node in pool.nodes if on_devices}
        # NCCL joins only GPUs, and an older model would set the pace of a newer.
        for nodes in grouped(first, lambda x: first[x].is_gpu and first[x].model).values():
            parts = {node: [x.part for x in pool.devices(node)] for node in nodes}
            self._form(parts, on_devices, (), restarts=0)
        if "storage" in names:
            self._groups += [_Group({node: [""]}, ["storage"]) for node in pool.nodes]
        self.tend()

    @property
    def followed(self) -> Iterator[Followed]:
        return (member for group in self._groups for member in group.members or ())

    @property
    def meters(self) -> Iterator[Meter]:
        return (meter for member in self.followed for meter in member.meters.values())

    @property
    def is_steady(self) -> bool:
        """Whether every load that is still meant to run does."""
        settled = all(x.members is not None and x.troubled_s is None for x in self._groups)
        return settled and all(meter.is_set_up for meter in self.meters)

    def only(self, loads: Sequence[str], report_s: float, *, is_last: bool = False) -> None:
        self.order = Order(self.order.number + 1, list(loads), report_s, is_last)
        for member in self.followed:
            member.order(self.order, self.clock_s())

    def tend(self) -> None:
        at_s = self.clock_s()
        for group in list(self._groups):
            if group.members is None:
                if not self.may_restart:
                    self._groups.remove(group)
                elif at_s > group.latest_start_s or all(x.has_ended for x in group.after):
                    self._launch(group)
            elif group.troubled_s is None:
                if any(x.own_trouble(at_s) or x.shared_trouble(at_s) for x in group.members):
                    group.troubled_s = at_s
            elif at_s > group.troubled_s + _GRACE_S:
                group.troubled_s, self.failures = None, self.failures + 1
                mend = self._form_again if "collectives" in group.loads else self._drop_failed
                mend(group, group.members, at_s)

    def _form(self, parts: Parts, loads: Sequence[str], old: Sequence[Task], restarts: int) -> None:
        ranks, has_collectives = sum(map(len, parts.values())), "collectives" in loads
        if has_collectives and ranks > 1 and restarts <= timing.MOST_RESTARTS:
            after = [task for task in old if task.node in parts]
            self._groups.append(_Group(parts, loads, after, self.clock_s() + _ENDING_S, restarts))
            return
        if has_collectives and parts:
            why = f"they broke {restarts} times" if ranks > 1 else "they need two devices"
            when = f"After {now():%H:%M:%S} UTC no" if restarts else "No"
            self.warnings.append(f"{when} collectives ran on {fold(parts)}, as {why}.")
        self._apart(parts, loads, old)

    def _apart(self, parts: Parts, loads: Sequence[str], old: Sequence[Task]) -> None:
        own_loads, after = [x for x in loads if x != "collectives"], grouped(old, lambda x: x.node)
        latest_s = self.clock_s() + _ENDING_S
        for node, own in parts.items():
            if own and own_loads:
                self._groups.append(_Group({node: own}, own_loads, after.get(node, ()), latest_s))

    def _launch(self, group: _Group) -> None:
        job, nodes = self.job, list(group.parts)
        argument = {"scale": job.spec.scale or "full", "order": self.order, "loads": group.loads}
        if "storage" in group.loads:
            segment = job.spec.settings_as(Segment)
            more = argument | {
                "folders": segment.data_folders,
                "campaign": str(job.campaign_dir.absolute()),
                "nodes": len(job.spec.nodes),
            }
            tasks = [self.pool.start(nodes[0], f"{__package__}.storage_load:run", more)]
        else:
            function = f"{__package__}.device_loads:run"
            tasks = self.pool.start_workers(nodes, function, argument, _ENV, group.parts, 1)
        group.members = [Followed(x, group.loads, nodes, self.order, self.clock_s()) for x in tasks]

    def _drop_failed(self, group: _Group, members: Sequence[Followed], at_s: float) -> None:
        failed = {x: trouble for x in members if (trouble := x.own_trouble(at_s))}
        group.members = [x for x in members if x not in failed]
        for member, trouble in failed.items():
            member.task.send(None, "stop")
            if member.task.node not in self.pool.lost:
                self._blame(member, trouble)

    def _form_again(self, group: _Group, members: Sequence[Followed], at_s: float) -> None:
        """Only the end of its process is sure to take a stuck collective off a GPU."""
        alive = [x for x in members if x.task.node not in self.pool.lost]
        # A process that froze has been silent for a little less than the others have waited.
        failed = {x: trouble for x in alive if (trouble := x.own_trouble(at_s, patience=0.5))}
        shared = [*failed.values(), *filter(None, (x.shared_trouble(at_s) for x in alive))]
        if not shared and len(alive) == len(members):
            return  # It has come back to life.
        # What strikes most nodes at once is not the fault of any one.
        if len(group.parts) > 1 and 2 * len({x.task.node for x in failed}) > len(group.parts):
            failed = {}
        for member, trouble in failed.items():
            self._blame(member, trouble)
        if not failed and len(alive) == len(members):
            said = nccl_logs.rarest((x.task.node, y) for x in members for y in x.nccl_warnings)
            cause = " ".join([f"{shared[0].cause.rstrip('.')}.", *said])
            self._note_break(list(group.parts), shared[0]._replace(cause=cause))
        self._groups.remove(group)
        for task in (old := [x.task for x in members]):
            task.send(None, "stop")
        if not self.may_restart:
            return
        at_fault = {x.task.node for x in failed}
        left = grouped((x.task for x in alive if x not in failed), lambda task: task.node)
        parts = {node: [task.part for task in tasks] for node, tasks in left.items()}
        sound = {node: own for node, own in parts.items() if node not in at_fault}
        self.journal.say(f"Starting the loads again on {counted(len(sound), 'node')}.")
        self._form(sound, group.loads, old, group.restarts + 1)
        self._apart({x: own for x, own in parts.items() if x in at_fault}, group.loads, old)

    def _when(self, trouble: Trouble) -> str:
        return at(now() - timedelta(seconds=self.clock_s() - trouble.since_s))

    def _note_break(self, nodes: Sequence[str], trouble: Trouble) -> None:
        what = "hung" if trouble.is_hang else "failed"
        text = f"The collectives on {fold(nodes)} {what} {self._when(trouble)}. {trouble.cause}"
        remedy: Remedy = "run nccl-search" if nodes[1:] else "check the set-up"
        node, among = ("", tuple(nodes)) if nodes[1:] else (nodes[0], ())
        warning = HealthWarning(
            node=node, part="collectives", text=text, remedy=remedy, is_fault=True, among=among
        )
        self.journal.note(("collectives", what), warning)

    def _blame(self, member: Followed, trouble: Trouble) -> None:
        node, part, meters = member.task.node, member.task.part, member.meters.values()
        what = f"{'hung' if trouble.is_hang else 'failed'} {self._when(trouble)}. {trouble.cause}"
        for meter in meters:
            self.causes.setdefault(meter.load, f"{node}: {trouble.cause}")
            if trouble.is_hang and meter.load != "collectives":
                self.on_hang(meter)
        remedy: Remedy = "check the set-up"
        if "storage" in member.meters:  # A client that gets an error need not be its cause.
            text, node, part = f"The load on the storage from {node} {what}", "", "storage"
        else:
            text = f"The load on {part} of {node} {what}"
            remedy = "reboot" if trouble.is_hang or any(x.is_set_up for x in meters) else remedy
        warning = HealthWarning(
            node=node, part=part, text=text, remedy=remedy, is_fault=True, check=FAILED
        )
        self.journal.note((node, part, FAILED), warning)

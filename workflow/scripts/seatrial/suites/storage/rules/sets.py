"""The runs that make one result under the rules, each a case, and the case that sums them up."""

from seatrial.core.benchmark import Scope
from seatrial.core.plan import Case, Cost
from seatrial.suites.storage.checkpoint.models import COUNTS
from seatrial.suites.storage.rules.sequence import RUNS
from seatrial.suites.storage.specs import RunSet
from seatrial.suites.storage.table import SET


def repeated(run: Case, count: int | None, scope: Scope, warm_up: Case | None = None) -> list[Case]:
    """A count of None gives five runs at full scale, and otherwise one."""
    count = count or (RUNS if scope.scale == "full" else 1)
    return [run] if count == 1 else _numbered(run, count, scope, warm_up)


def of_checkpoints(run: Case, count: int | None, scope: Scope) -> list[Case]:
    """A count of None gives one run, which is a whole result.

    At full scale it is named as the first of a set, so that a later `runs: 5` keeps it.
    """
    if count is None and scope.scale == "full":
        return _numbered(run, 1, scope, None)
    return repeated(run, count, scope)


def of_phases(writer: Case, reader: Case, scope: Scope) -> list[Case]:
    """The set of a case that only writes and one that only reads, if they make one result."""
    counts = [x.spec.settings.get(key) for x in (writer, reader) for key in ("writes", "reads")]
    if counts != [COUNTS["full"], 0, 0, COUNTS["full"]]:
        return []
    run_set = RunSet(warm_up=None, runs=(writer.spec.folder, reader.spec.folder))
    return [_set(reader, run_set, scope)]


def _numbered(run: Case, count: int, scope: Scope, warm_up: Case | None) -> list[Case]:
    named = {"warmup": warm_up} if warm_up else {}
    named |= {f"run{number}": run for number in range(1, count + 1)}
    cases: list[Case] = []
    for suffix, case in named.items():
        spec = case.spec.model_copy(update={"case": f"{run.spec.case}-{suffix}"})
        needs = (*case.needs, *(before.spec.folder for before in cases[-1:]))
        follows = case.follows or bool(cases)
        cases.append(case.model_copy(update={"spec": spec, "needs": needs, "follows": follows}))
    folders = tuple(case.spec.folder for case in cases)
    run_set = RunSet(warm_up=folders[0] if warm_up else None, runs=folders[-count:])
    return [*cases, _set(run, run_set, scope)]


def _set(run: Case, run_set: RunSet, scope: Scope) -> Case:
    name, cost = f"{run.spec.case}-set", Cost(seconds=0)
    return SET.case(name, run_set, scope, cost=cost, ranks=run.spec.ranks, needs=_folders(run_set))


def _folders(run_set: RunSet) -> tuple[str, ...]:
    return (*filter(None, [run_set.warm_up]), *run_set.runs)

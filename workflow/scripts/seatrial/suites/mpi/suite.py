"""The suite's declaration, and its section of the campaign file expanded into cases."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.errors import SeatrialError, concerning
from seatrial.core.plan import Case
from seatrial.core.suite import Suite
from seatrial.core.system import mpi_install
from seatrial.core.system.mpi_install import Mpi
from seatrial.suites.mpi.costs import links_cost, sweep_cost
from seatrial.suites.mpi.declared import metrics_of
from seatrial.suites.mpi.links.cases import ADAPTERS, LINKS, PAIRS
from seatrial.suites.mpi.options import Request
from seatrial.suites.mpi.recipes import RECIPES, Recipe
from seatrial.suites.mpi.settings import MpiSettings
from seatrial.suites.mpi.specs import BufferKind, Links, Sweep

_SWEEPS = {
    name: Benchmark(
        "mpi",
        name,
        f"{__package__}.measure",
        method=2,
        mpi=True,
        packed=True,
        environment=lambda spec: spec.settings_as(Sweep).environment,
        imports=lambda spec: {"torch": ""} if spec.settings_as(Sweep).buffers == "gpu" else {},
    )
    for name in RECIPES
}
# The thread level of IMB and OSU. Any other makes some libraries take a lock in every call.
_THREADS = {"MPI4PY_RC_THREAD_LEVEL": "single"}


def plan(settings: MpiSettings, scope: Scope) -> list[Case]:
    with concerning("mpi"):
        cases = {case.spec.case: case for case in _sweeps(settings, scope)}
        return [*cases.values(), *(_all_links(settings, scope) if settings.links else ())]


def _sweeps(settings: MpiSettings, scope: Scope) -> Iterator[Case]:
    shared = settings.model_dump(include={"dtype", "max_size", "iterations"})
    for name, count, per_node, engine, mpi, buffers in product(
        settings.benchmarks or (),
        settings.nodes,
        settings.ranks_per_node,
        settings.engines,
        _libraries(tuple(settings.libraries or ())),
        settings.buffers,
    ):
        for chosen, ranks in _placements(RECIPES[name], scope.running(name), count, per_node):
            request = Request(name=name, engine=engine, buffers=buffers, **shared)
            case = sweep_case(request, chosen, ranks, settings.environment, mpi)
            yield case.model_copy(update={"verbose": settings.verbose})


def sweep_case(
    request: Request, scope: Scope, ranks: int, environment: dict[str, str], mpi: Mpi | None = None
) -> Case:
    sweep = request.sweep(ranks, scope.scale).model_copy(
        update={
            "library": mpi.name if mpi else scope.mpi,
            "launcher_flags": scope.launcher_flags,
            "environment": _THREADS | environment,
        }
    )
    nodes = len(scope.nodes)
    group = scope.group_of.get(scope.nodes[0])
    parts = [request.name, *([group] if group else []), f"{nodes}x{-(-ranks // nodes)}"]
    parts += [mpi.kind, mpi.version] if mpi else []
    parts += [part for part in (sweep.engine, sweep.buffers) if part not in ("native", "host")]
    cost = sweep_cost(request.recipe, sweep, scope, ranks)
    case = _SWEEPS[request.name].case("-".join(parts), sweep, scope, cost=cost, ranks=ranks)
    return case.model_copy(update={"mpi": mpi, "gpus": sweep.buffers == "gpu"})


def _placements(
    recipe: Recipe, scope: Scope, count: int | None, per_node: int
) -> list[tuple[Scope, int]]:
    """The nodes and the number of ranks in each group that is large enough."""
    found = []
    for group in scope.holding(count).values():
        chosen = group.first(count)
        if recipe.operation.paired:
            chosen = chosen.first(min(len(chosen.nodes), 2))
        on_each = 2 // len(chosen.nodes) if recipe.needs_two_ranks else per_node
        if len(chosen.nodes) * on_each >= 2:
            found.append((chosen, chosen.ranks(on_each)))
    if scope.nodes and not found:
        raise SeatrialError("one rank on one node has no one to talk to; raise ranks_per_node.")
    return found


@cache
def _libraries(settings: tuple[str, ...]) -> Sequence[Mpi | None]:
    """None stands for the campaign's library, `cluster.mpi`."""
    if not settings:
        return [None]
    found: dict[str, Mpi] = {}
    for setting in settings:
        mpi = mpi_install.find(None if setting.lower() == "wheel" else setting, None, "libraries")
        if found.setdefault(mpi.name, mpi) != mpi:
            raise SeatrialError(
                f"two of the libraries are {mpi.name}, and their results could not be told apart. "
                "Give each a campaign of its own."
            )
    return list(found.values())


def _all_links(settings: MpiSettings, scope: Scope) -> list[Case]:
    groups = scope.running(LINKS.name).each_group()
    cases = [
        _links(settings, buffers, name, group)
        for buffers in dict.fromkeys(settings.link_buffers)
        for name, group in groups.items()
        if len(group.nodes) > 1
    ]
    if groups and not cases:
        where = "one of cluster.groups" if scope.group_of else "cluster.nodes"
        raise SeatrialError(f"links needs two nodes or more; list them in {where}.")
    return cases


def _links(settings: MpiSettings, buffers: BufferKind, group: str, scope: Scope) -> Case:
    nodes = len(scope.nodes)
    links = Links(
        mode=settings.links,
        size_bytes=settings.link_size,
        rails=scope.rail_names if settings.rails is None else settings.rails,
        library=scope.mpi,
        launcher_flags=scope.launcher_flags,
        environment=_THREADS | settings.environment,
        buffers=buffers,
    )
    # Not links-gpu, which is the case of a group of that name.
    name = "-".join(filter(None, ["gpudirect-links" if buffers == "gpu" else "links", group]))
    case = LINKS.case(name, links.for_spec(), scope, cost=links_cost(links, scope), ranks=nodes)
    return case.model_copy(update={"gpus": buffers == "gpu"})


def _links_only(settings: MpiSettings, nodes: int) -> MpiSettings | None:
    has_links = settings.links and nodes > 1
    return settings.model_copy(update={"benchmarks": None}) if has_links else None


SUITE = Suite(
    name="mpi",
    description="MPI benchmarks.",
    settings=MpiSettings,
    benchmarks=(*_SWEEPS.values(), LINKS, ADAPTERS, PAIRS),
    plan=plan,
    shared_storage=False,
    subject="cluster",
    narrow=_links_only,
    report=f"{__package__}.report",
    metrics=metrics_of,
)

"""The suite's declaration, and its section of the campaign file expanded into cases."""

from pathlib import Path

from seatrial.core import owned
from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.document import digest
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import Case, Cost
from seatrial.core.result import Result
from seatrial.core.spec import Spec
from seatrial.core.suite import Suite
from seatrial.suites.vectordb.data import clean
from seatrial.suites.vectordb.declared import metrics_of
from seatrial.suites.vectordb.settings import VectorDb
from seatrial.suites.vectordb.specs import Generate, Index, Load, Place, Search, Vectors

_NAME, MANIFEST = "vectordb", "manifest.json"
_VALUES_PER_SECOND = 200_000  # to insert or to index, on a slow engine


def _database_exists(manifest: Result) -> bool:
    """A server is not asked. If it has lost the collection, the search fails and says so."""
    settings = manifest.spec.settings
    folder = settings.get("load", settings)["place"]["folder"]
    return manifest.status != "measured" or not folder or owned.is_ours(Path(folder))


def _clients(spec: Spec) -> dict[str, str]:
    is_embedded = not spec.settings_as(Search).place.address
    return dict.fromkeys(["pymilvus", *(["milvus_lite"] if is_embedded else [])], "vectordb")


def _step(name: str, module: str, *, is_outside: bool = True) -> Benchmark:
    holds = _database_exists if is_outside else None
    return Benchmark(_NAME, name, f"{__package__}.{module}", 1, output=MANIFEST, still_holds=holds)


GENERATE = _step("generate", "neighbours", is_outside=False)
LOAD, INDEX = _step("load", "load"), _step("index", "build")
SEARCH = Benchmark(_NAME, "vector-search", f"{__package__}.search", method=1, imports=_clients)


def index_of(entry: VectorDb, data_dir: Path, *, is_smoke: bool, name: str = "") -> Index:
    """`name` is the collection's name if the entry gives none."""
    vectors = Vectors(
        count=entry.num_vectors or (4000 if is_smoke else 1_000_000),
        dimension=entry.dimension or (128 if is_smoke else 1536),
        distribution=entry.distribution,
    )
    content = [vectors.model_dump(), entry.num_shards, entry.metric, entry.build_params]
    name = entry.collection or name or f"seatrial_{entry.index_type.lower()}_{digest(content)[:8]}"
    folder = Path(entry.data_dir or data_dir, _NAME, name)
    place = Place(
        collection=name,
        address=None if entry.is_embedded else f"{entry.host or '127.0.0.1'}:{entry.port or 19530}",
        folder=str(folder) if entry.is_embedded else None,
    )
    load = Load(
        place=place,
        vectors=vectors,
        shards=entry.num_shards,
        insert_size=entry.insert_size,
        chunk_size=entry.chunk_size,
        compact=entry.compact,
        index_type=entry.index_type,
        replaces="any" if entry.force else "ours",
    )
    return Index(load=load, type=entry.index_type, metric=entry.metric, params=entry.build_params)


def search_of(entry: VectorDb, place: Place, *, is_smoke: bool) -> Search:
    return Search(
        place=place,
        top_k=entry.top_k,
        widths=tuple(dict.fromkeys(entry.search_widths or ())),
        batch_sizes=tuple(dict.fromkeys(entry.batch_sizes)),
        processes=tuple(dict.fromkeys(entry.processes)),
        runtime_s=None if entry.queries else entry.runtime or (1 if is_smoke else 60),
        queries=entry.queries,
    )


def plan(entries: list[VectorDb], scope: Scope) -> list[Case]:
    cases, places = list[Case](), set[Place]()
    for number, entry in enumerate(entries):
        index = index_of(entry, scope.data_folder, is_smoke=scope.scale == "smoke")
        if index.load.place in places:
            raise SeatrialError(
                f"{_NAME}[{number}]: an earlier entry has the same collection. List all its "
                "searches in that one, or give this one a `collection` of its own."
            )
        places.add(index.load.place)
        folder = (entry.data_dir or str(scope.data_folder)) if entry.is_embedded else None
        own = _cases(entry, index, folder, scope.first(1))
        cases += [case.model_copy(update={"time_limit_s": entry.time_limit}) for case in own]
    return cases


def _cases(entry: VectorDb, index: Index, folder: str | None, scope: Scope) -> list[Case]:
    load, place, vectors = index.load, index.load.place, index.load.vectors
    where = scope.short_digest([place.collection, place.address, entry.data_dir])
    name = f"{index.type.lower()}-{where}"
    generate = Generate(place=place, vectors=vectors, metric=index.metric, top_k=entry.top_k)
    cost = Cost(seconds=5 + vectors.count * vectors.dimension / _VALUES_PER_SECOND)
    cases: list[Case] = []
    for benchmark, step in ((GENERATE, generate), (LOAD, load), (INDEX, index)):
        needs = tuple(case.spec.folder for case in cases[1:])
        label = f"{benchmark.name}-{name}"
        cases.append(benchmark.case(label, step, scope, cost=cost, data_folder=folder, needs=needs))
    steps = tuple(case.spec.folder for case in cases)
    search = search_of(entry, place, is_smoke=scope.scale == "smoke")
    search = search.model_copy(update={"index": index, "steps": steps})
    points = len(search.widths or [0]) * len(search.batch_sizes) * len(search.processes)
    point_s = 10 + (search.runtime_s or 0) + (search.queries or 0) / 10
    cost = Cost(seconds=points * point_s)
    needs = steps[0], steps[2]  # Not the load step, so that a failed search does not repeat it.
    return [*cases, SEARCH.case(name, search, scope, cost=cost, data_folder=folder, needs=needs)]


SUITE = Suite(
    name=_NAME,
    description="Collections to load into Milvus and search, from the first node.",
    settings=VectorDb,
    is_list=True,
    benchmarks=(GENERATE, LOAD, INDEX, SEARCH),
    plan=plan,
    shared_storage=True,
    subject="storage",
    clean=clean,
    report=f"{__package__}.report",
    metrics=metrics_of,
)

"""The settings in the suite's specs."""

import importlib.util

from seatrial.core.document import Record
from seatrial.core.system.install_command import install_advice


class Vectors(Record):
    count: int
    dimension: int
    distribution: str


class Place(Record):
    """Where a collection is."""

    collection: str
    address: str | None  # of a server
    folder: str | None  # of an embedded database

    @property
    def lacking(self) -> str:
        modules = ["pymilvus"] if self.address else ["pymilvus", "milvus_lite"]
        absent = [name for name in modules if not importlib.util.find_spec(name)]
        return f"{absent[0]} is not installed. {install_advice('vectordb')}" if absent else ""


class Generate(Record):
    place: Place
    vectors: Vectors
    metric: str
    top_k: int


class Load(Record):
    place: Place
    vectors: Vectors
    shards: int
    insert_size: int
    chunk_size: int
    compact: bool
    index_type: str  # so that an index that the engine lacks is refused before the load
    replaces: str  # which existing collection may be dropped: "none", "ours" or "any"


class Index(Record):
    load: Load
    type: str
    metric: str
    params: dict[str, int]


class Search(Record):
    place: Place
    top_k: int
    widths: tuple[int, ...]  # none: the index's default
    batch_sizes: tuple[int, ...]
    processes: tuple[int, ...]
    runtime_s: float | None
    queries: int | None
    # In a campaign: the index that it expects, and the folders of the steps that built it.
    index: Index | None = None
    steps: tuple[str, ...] = ()
    # On the command line: batches between two lines of progress. Each batch is then logged too.
    report_count: int | None = None

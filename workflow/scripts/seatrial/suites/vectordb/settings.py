"""An entry of the suite's section in the campaign file."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from seatrial.core.config.settings import (
    Count,
    Folder,
    Seconds,
    Several,
    SuiteSettings,
    choice,
    one_of,
    with_valid_keys,
)
from seatrial.suites.vectordb import configs
from seatrial.suites.vectordb.indexes import INDEXES, METRICS, lacking_embedded

DISTRIBUTIONS = ("uniform", "normal", "zipfian")


def _in_capitals(kind: str, valid: Any) -> BeforeValidator:
    choose = one_of(kind, map(str.lower, valid))
    listed = Annotated[str, Field(json_schema_extra={"enum": [*valid]})]
    return BeforeValidator(lambda value: choose(value).upper(), json_schema_input_type=listed)


def _normalized(key: str) -> str:
    return key.lower().replace("_", "")


def _default_index(*, on_server: bool) -> str:
    return "DISKANN" if on_server else "HNSW"


class VectorDb(SuiteSettings):
    config: str | None = Field(
        None, description="mlpstorage's `default` or `10m`, or such a file. Other keys override it."
    )
    host: str | None = Field(
        None,
        pattern=r"^[\w.-]+$",
        description="A Milvus server. With neither this nor `port`, Milvus Lite is embedded.",
    )
    port: Count | None = Field(None, le=65535, description="The server's port. By default 19530.")
    data_dir: Folder | None = Field(
        None,
        description="The folder of an embedded database. By default the storage suite's folder.",
    )
    collection: str | None = Field(
        None,
        pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,199}$",
        description="The collection's name. By default a generated one.",
    )
    force: bool = Field(False, description="Drop an existing collection, whoever created it.")
    num_vectors: Count | None = Field(
        None,
        le=10**11,
        description="How many vectors to load. By default a million, and 4,000 in a smoke run.",
    )
    dimension: Count | None = Field(
        None,
        ge=2,
        le=32768,
        description="The length of each vector. By default 1536, and 128 in a smoke run.",
    )
    distribution: Annotated[str, choice("distribution", DISTRIBUTIONS)] = Field(
        "uniform", description="The distribution of the vectors' coordinates."
    )
    vector_dtype: Annotated[str, _in_capitals("type", ["FLOAT_VECTOR"])] = Field(
        "FLOAT_VECTOR", description="The only type, as in mlpstorage."
    )
    num_shards: Count = Field(
        1, description="Shards on a server. Use one for each million vectors."
    )
    insert_size: Count = Field(1000, description="Vectors in each insert.")
    chunk_size: Count = Field(10_000, description="The most vectors to generate at a time.")
    compact: bool = Field(True, description="Compact the collection before it is indexed.")
    index: Annotated[str, _in_capitals("index", INDEXES)] | None = Field(
        None, description="The index type. By default DISKANN on a server, and HNSW embedded."
    )
    metric: Annotated[str, _in_capitals("metric", METRICS)] = Field(
        "COSINE", description="The similarity metric."
    )
    index_params: dict[str, Count] = Field({}, description="Like `{M: 16, efConstruction: 100}`.")
    top_k: Count = Field(10, le=1000, description="Neighbours to ask for.")
    search_widths: Several[Count] | None = Field(
        None,
        description="`ef`, `search_list` or `nprobe`, by the index. By default 200, or 16 lists.",
    )
    batch_sizes: Several[Count] = Field([1], description="Queries in each request.")
    processes: Several[Count] = Field([1], description="Concurrent client processes.")
    runtime: Seconds | None = Field(
        None,
        description="How long to search with each combination of width, batch size and processes."
        " By default 60 s, or 1 s in a smoke run.",
    )
    queries: Count | None = Field(
        None, description="How many queries to send with each combination, instead of `runtime`."
    )

    @model_validator(mode="before")
    @classmethod
    def _merge_config(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        own = with_valid_keys(given.items(), cls.model_fields)
        if not isinstance(config := own.get("config"), str):
            return own
        values = configs.values_of(config)
        # mlpstorage's files give HNSW's parameters to DISKANN, which ignores them.
        params, both = values.get("index_params"), values | own
        index = both.get("index") or _default_index(on_server=bool(both.keys() & {"host", "port"}))
        if isinstance(params, dict) and str(index).strip().upper() != "HNSW":
            hnsw = {k for k in params if k != "m" and _normalized(k) in ("m", "efconstruction")}
            values["index_params"] = {k: v for k, v in params.items() if k not in hnsw}
        return values | own

    @property
    def is_embedded(self) -> bool:
        return not (self.host or self.port)

    @property
    def index_type(self) -> str:
        return self.index or _default_index(on_server=not self.is_embedded)

    @property
    def build_params(self) -> dict[str, int]:
        defaults = INDEXES[self.index_type].params
        names = {_normalized(name): name for name in defaults}
        if unknown := [key for key in self.index_params if _normalized(key) not in names]:
            valid = ", ".join(defaults) or "none"
            raise ValueError(f"{self.index_type} has no parameter '{unknown[0]}'; it has {valid}")
        given = {names[_normalized(key)]: value for key, value in self.index_params.items()}
        return defaults | given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.is_embedded and (lack := lacking_embedded(self.index_type)):
            raise ValueError(lack)
        if self.runtime and self.queries:
            raise ValueError("give either runtime or queries")
        if self.data_dir and not self.is_embedded:
            raise ValueError("data_dir is for an embedded database; a server has its own")
        key = INDEXES[self.index_type].width_key
        if self.search_widths and not key:
            raise ValueError(f"{self.index_type} searches every vector, and has no search_widths")
        if key != "nprobe" and min(self.search_widths or [self.top_k]) < self.top_k:
            raise ValueError(f"a search width must be at least top_k, {self.top_k}")
        _ = self.build_params
        return self

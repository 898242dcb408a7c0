"""Create the collection and insert its vectors. Generating them is not timed."""

import time
from pathlib import Path

from seatrial.core import in_use, owned
from seatrial.core.benchmark import Job
from seatrial.core.config.units import MIB
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Check, Conditions, Measurement, Outcome, require
from seatrial.core.system.free_space import check_free_space
from seatrial.suites.vectordb import vectors
from seatrial.suites.vectordb.engine import ID, MARK, VECTOR, Engine, opened
from seatrial.suites.vectordb.indexes import lacking_embedded
from seatrial.suites.vectordb.specs import Load, Vectors

_CHUNK_BYTES = 64 * MIB
_PROGRESS_S = 10


def measure(job: Job) -> Outcome:
    settings = job.spec.settings_as(Load)
    if settings.place.lacking:
        return Outcome.not_run(settings.place.lacking)
    data = settings.vectors
    folder = Path(settings.place.folder) if settings.place.folder else None
    if folder and not owned.is_ours(folder):
        owned.claim(folder, job.campaign_dir)
    if folder:
        in_use.require_unused(folder, job.campaign_dir, "replace the collection in")
    with opened(settings.place, job.campaign_dir) as engine:
        _create(engine, settings)
        if folder:  # Until now the data was that of the campaign that loaded it last.
            owned.claim(folder, job.campaign_dir)
        spent_s = _insert(engine, settings)
        if settings.compact:
            compaction = engine.client.compact(engine.collection)
            while engine.client.get_compaction_state(compaction) == "Executing":
                time.sleep(1)
        check, shards = check_rows(engine, data), engine.describe()["num_shards"]
    conditions: Conditions = {"engine": engine.version, "vectors": data.count}
    conditions.update(dimension=data.dimension, shards=shards, insert_size=settings.insert_size)
    rate = data.count / spent_s
    loaded = Measurement(
        metric="load_rate", value=rate, unit="vectors/s", better="higher", conditions=conditions
    )
    fewer = f"{settings.shards} shards were asked for, and {engine.version} keeps {shards}."
    warnings = () if shards == settings.shards else (fewer,)
    return Outcome(checks=(check,), warnings=warnings, measurements=(loaded,))


def check_rows(engine: Engine, data: Vectors) -> Check:
    rows = engine.rows()
    return require(rows == data.count, "every vector is stored", f"{rows:,} of {data.count:,}")


def _create(engine: Engine, settings: Load) -> None:
    from pymilvus import DataType

    client, name, data = engine.client, engine.collection, settings.vectors
    if client.has_collection(name):
        is_ours = engine.generated_from() is not None
        if not (settings.replaces == "any" or (settings.replaces == "ours" and is_ours)):
            whose = "" if is_ours else ", and Seatrial did not create it"
            raise SeatrialError(
                f"The collection {name} exists{whose}. "
                "Name another, or have it dropped with --force, or `force: true` in a campaign."
            )
    if engine.is_lite and (lack := lacking_embedded(settings.index_type)):
        raise SeatrialError(f"{lack}.")
    if client.has_collection(name):
        client.drop_collection(name)
    if settings.place.folder:  # An index holds a second copy of the vectors.
        check_free_space(Path(settings.place.folder), 1, 2 * 4 * data.count * data.dimension)
    schema = client.create_schema()
    schema.add_field(ID, DataType.INT64, is_primary=True)
    schema.add_field(VECTOR, DataType.FLOAT_VECTOR, dim=data.dimension)
    mark = {MARK: data.model_dump_json()}
    client.create_collection(name, schema=schema, num_shards=settings.shards, properties=mark)


def _insert(engine: Engine, settings: Load) -> float:
    """Returns the time of the inserts, and of the flush that makes them durable."""
    data, size = settings.vectors, settings.insert_size
    spent_s, due = 0.0, time.monotonic() + _PROGRESS_S
    chunk_size = min(settings.chunk_size, _CHUNK_BYTES // (4 * data.dimension))
    for first, chunk in vectors.chunks(data, max(chunk_size // size, 1) * size):
        for at in range(0, len(chunk), size):
            rows = [{ID: n, VECTOR: x} for n, x in enumerate(chunk[at : at + size], first + at)]
            start = time.perf_counter()
            engine.client.insert(engine.collection, rows)
            spent_s += time.perf_counter() - start
        if time.monotonic() > due:
            due += max(_PROGRESS_S, spent_s / 5)
            print(f"{first + len(chunk):,} of {data.count:,} vectors", flush=True)
    start = time.perf_counter()
    engine.client.flush(engine.collection)
    return spent_s + time.perf_counter() - start

"""Build the index. The clock runs until the collection can be searched."""

import time

from seatrial.core.benchmark import Job
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Check, Conditions, Measurement, Outcome, require
from seatrial.suites.vectordb.engine import VECTOR, Engine, opened
from seatrial.suites.vectordb.specs import Index


def measure(job: Job) -> Outcome:
    settings = job.spec.settings_as(Index)
    place, data = settings.load.place, settings.load.vectors
    if place.lacking:
        return Outcome.not_run(place.lacking)
    with opened(place, job.campaign_dir) as engine:
        client, name = engine.client, engine.collection
        if engine.generated_from() != data:
            raise SeatrialError(f"The collection {name} is not the one that was loaded.")
        client.release_collection(name)
        for earlier in client.list_indexes(name):
            client.drop_index(name, earlier)
        wanted = client.prepare_index_params()
        # Milvus Lite reads them only from inside `params`, and otherwise uses its defaults.
        params = {"params": settings.params} if engine.is_lite else settings.params
        wanted.add_index(VECTOR, settings.type, metric_type=settings.metric, params=params)
        start = time.perf_counter()
        client.create_index(name, wanted, sync=False)  # pymilvus' wait sleeps for 0.5 s first.
        while not _is_built(engine):
            time.sleep(min((time.perf_counter() - start) / 100, 1))
        client.load_collection(name)
        spent_s = time.perf_counter() - start
        check = check_index(engine, settings)
    conditions: Conditions = {"engine": engine.version, "index": settings.type, **settings.params}
    conditions |= {"vectors": data.count, "dimension": data.dimension}
    built = Measurement(
        metric="index_time", value=spent_s, unit="s", better="lower", conditions=conditions
    )
    return Outcome(checks=(check,), measurements=(built,))


def _is_built(engine: Engine) -> bool:
    found = engine.index()
    if found["state"] == "Failed":
        raise SeatrialError(f"Milvus could not build the index of {engine.collection}.")
    return found["state"] == "Finished" and not found["pending_index_rows"]


def check_index(engine: Engine, settings: Index) -> Check:
    found = engine.index()
    found |= found.pop("params", None) or {}
    asked = {"index_type": settings.type, "metric_type": settings.metric, **settings.params}
    evidence = ", ".join(f"{key} {found.get(key)}" for key in asked)
    is_same = all(str(found.get(key)) == str(value) for key, value in asked.items())
    return require(is_same, "the index is the one that was asked for", evidence)

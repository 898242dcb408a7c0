"""Connect to Milvus: a server, or Milvus Lite in this process on a loopback port."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seatrial.core import owned
from seatrial.core.errors import SeatrialError
from seatrial.core.system import machine
from seatrial.suites.vectordb.specs import Place, Vectors

ID, VECTOR = "id", "vector"
MARK = "seatrial.vectors"  # a property of the collections that we make
_CONNECT_S = 10


@dataclass(frozen=True)
class Engine:
    client: Any
    address: str
    collection: str
    version: str

    @property
    def is_lite(self) -> bool:
        return self.version.startswith("milvus_lite")

    def describe(self) -> dict[str, Any]:
        if not self.client.has_collection(self.collection):
            raise SeatrialError(f"Milvus has no collection {self.collection}. Load it first.")
        return dict(self.client.describe_collection(self.collection))

    def generated_from(self) -> Vectors | None:
        """None for a collection that we did not make."""
        mark = self.describe().get("properties", {}).get(MARK)
        return Vectors.model_validate_json(mark) if mark else None

    def rows(self) -> int:
        return int(self.client.get_collection_stats(self.collection)["row_count"])

    def index(self, field: str = VECTOR) -> dict[str, Any]:
        if not (names := self.client.list_indexes(self.collection, field_name=field)):
            raise SeatrialError(f"The collection {self.collection} has no index. Load it again.")
        return dict(self.client.describe_index(self.collection, names[0]))


@contextmanager
def connected(address: str) -> Iterator[Any]:
    import grpc
    import pymilvus

    logging.disable(logging.ERROR)  # It would log a traceback for each error that it also raises.
    token = os.environ.get("MILVUS_TOKEN", "")
    try:
        client = pymilvus.MilvusClient(f"http://{address}", token=token, timeout=_CONNECT_S)
    except (pymilvus.MilvusException, grpc.RpcError) as error:
        raise SeatrialError(
            f"No Milvus server answers {machine.node_name()} at {address}: {_cause(error)}. Check "
            "the host and port, and set MILVUS_TOKEN if it asks for a login."
        ) from None
    try:
        yield client
    except (pymilvus.MilvusException, grpc.RpcError) as error:
        raise SeatrialError(f"Milvus at {address} failed: {_cause(error)}.") from None
    finally:
        client.close()


def _cause(error: Any) -> str:
    return str(getattr(error, "message", None) or error.details()).rstrip(".")


@contextmanager
def _embedded(folder: Path) -> Iterator[str]:
    # Snakemake sets this to 1, which would build an index on one core. faiss reads it as it loads.
    os.environ["OMP_NUM_THREADS"] = str(len(machine.usable_cpus()))
    from milvus_lite.adapter.grpc.server import start_server_in_thread
    from milvus_lite.exceptions import MilvusLiteError

    try:
        server, database, port = start_server_in_thread(str(folder / "milvus.db"), "127.0.0.1", 0)
    except MilvusLiteError as error:
        raise SeatrialError(f"Milvus Lite cannot open {folder}: {error}") from None
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait()
        database.close()


@contextmanager
def opened(place: Place, campaign_dir: Path) -> Iterator[Engine]:
    with ExitStack() as held:
        address = place.address or ""
        if place.folder:
            if not owned.is_ours(Path(place.folder)):
                raise SeatrialError(f"{place.folder} holds no embedded database. Load it first.")
            held.enter_context(owned.using(Path(place.folder), campaign_dir))
            address = held.enter_context(_embedded(Path(place.folder)))
        client = held.enter_context(connected(address))
        yield Engine(client, address, place.collection, client.get_server_version())

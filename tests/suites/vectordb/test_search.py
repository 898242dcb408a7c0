import csv
import json
import re
import socket

import numpy as np
import pytest
from milvus_lite.adapter.grpc.server import start_server_in_thread
from pymilvus import MilvusClient

from tests.rigs.site import SEATRIAL, every, value

VECTORDB = [*SEATRIAL, "storage", "vectordb"]
SMALL = ["--num-vectors", "300", "--dimension", "16"]


@pytest.fixture
def server(tmp_path):
    """Its port, with a collection that someone else made."""
    running, database, port = start_server_in_thread(str(tmp_path / "server"), "127.0.0.1", 0)
    client = MilvusClient(f"http://127.0.0.1:{port}")
    client.create_collection("theirs", dimension=24)
    stored = np.random.default_rng(0).standard_normal((200, 24))
    client.insert("theirs", [{"id": 7 * n, "vector": x} for n, x in enumerate(stored.tolist())])
    client.flush("theirs")
    yield port, client
    client.close()
    running.stop(0).wait()
    database.close()


def searched(site, **entry):
    site.data.mkdir(exist_ok=True)
    cases = site.plan({"vectordb": {"data_dir": str(site.data), **entry}})
    return [site.measure(case) for case in cases.values() if case.parent.name == "vectordb"][-1]


def test_a_flat_index_finds_every_neighbour_at_every_batch_size_and_client_count(site):
    result = searched(site, index="FLAT", queries=203, batch_sizes=[1, 16], processes=[1, 2])
    assert [m.value for m in every(result, "recall")] == [1, 1, 1, 1]
    counts = [(x["total_queries"], x["recall_queries"]) for x in result.details["points"]]
    assert counts == [(203, 203)] * 4
    assert [x["batch_count"] for x in result.details["points"]] == [203, 13, 203, 14]
    assert value(result, "load_rate") > 0
    assert {m.role for m in every(result, "p99_latency")} == {"result"}  # so `compare` sees it


@pytest.mark.full
def test_recall_rises_with_the_search_width_of_the_graph_that_was_asked_for(site):
    search = {"search_widths": [10, 40, 400], "queries": 200, "batch_sizes": 50}
    result = searched(site, index="HNSW", index_params={"M": 4, "ef_construction": 20}, **search)
    narrow, middle, wide = (m.value for m in every(result, "recall"))
    assert narrow < 0.2
    assert narrow + 0.1 < middle < wide - 0.1
    assert "M 4, efConstruction 20" in result.checks[-1].evidence


def test_without_its_extra_it_is_not_run(site):
    site.plant("import importlib.util as u; real = u.find_spec")
    site.plant("u.find_spec = lambda name, *x: None if name == 'pymilvus' else real(name, *x)")
    result = searched(site)
    assert result.status == "not run"
    assert result.reason.startswith("pymilvus is not installed. To install: ")
    assert "vectordb" in result.reason


@pytest.mark.full
def test_the_command_line_loads_searches_and_leaves_mlpstorages_files(site):
    site.run(*VECTORDB, "datagen", *SMALL, "--distribution", "zipfian", "-rd", "out")
    assert "--force" in site.run(*VECTORDB, "datagen", *SMALL, "-rd", "out", fails=True)
    words = ("--queries", "30", "--batch-size", "4", "--num-query-processes", "2", "-rd", "out")
    said = site.run(*VECTORDB, "run-search", *words)
    assert "index HNSW, vectors 300, dimension 16, distribution zipfian" in said
    (folder,) = site.folder.glob("out/vector_database/run-search/*")
    found = json.loads((folder / "statistics.json").read_text())
    assert (found["total_queries"], found["batch_count"], found["recall"]) == (30, 8, 1)
    rows = [x for path in folder.glob("*.csv") for x in csv.DictReader(path.read_text().split())]
    slowest_s = max(float(row["batch_time_seconds"]) for row in rows)
    assert 1000 * slowest_s == pytest.approx(found["max_batch_time_ms"], abs=0.001)
    report = site.start(*SEATRIAL, "storage", "reports", "reportgen", "-rd", "out")
    assert "only training and checkpoints are reported" in site.finish(report, fails=True)


@pytest.mark.full
def test_anothers_collection_is_searched_with_recall_and_dropped_only_by_force(site, server):
    port, client = server
    where = ("--port", port, "--collection", "theirs", "-rd", "out")
    said = site.run(*VECTORDB, "run-search", *where, "--queries", "20")
    assert "dimension 24" in said
    assert float(re.search(r"recall +(\S+)", said)[1]) > 0.9
    cases = site.plan({"vectordb": {"port": port, "collection": "theirs"}})
    assert "Seatrial did not create it" in site.refusal(cases["load"])
    assert client.get_collection_stats("theirs")["row_count"] == 200
    said = site.run(*VECTORDB, "datagen", *where, *SMALL, "--force", fails=True)
    assert "Milvus Lite has no DISKANN index" in said
    assert client.get_collection_stats("theirs")["row_count"] == 200
    site.run(*VECTORDB, "datagen", *where, *SMALL, "--force", "--index-type", "FLAT")
    assert client.get_collection_stats("theirs")["row_count"] == 300


@pytest.mark.full
def test_a_search_that_fails_gives_no_figure(site, server):
    site.plant(
        "import pymilvus, itertools\n"
        "def search(*x, real=pymilvus.MilvusClient.search, count=itertools.count(), **y):\n"
        "    if next(count) == 9: raise pymilvus.MilvusException(message='out of luck')\n"
        "    return real(*x, **y)\n"
        "pymilvus.MilvusClient.search = search"
    )
    words = (
        "--port",
        server[0],
        "--collection",
        "theirs",
        "--num-query-processes",
        2,
        "-rd",
        "out",
    )
    assert "failed: out of luck" in site.run(*VECTORDB, "run-search", *words, fails=True)
    assert list(site.folder.rglob("statistics.json")) == []


def test_an_unreachable_server_is_named(site):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        port = unheard.getsockname()[1]
        said = site.run(*VECTORDB, "datagen", "--port", port, "-rd", "out", fails=True)
    assert "No Milvus server answers" in said
    assert f"127.0.0.1:{port}" in said

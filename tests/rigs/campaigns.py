"""One small campaign for every kind of cluster, and what must hold of its results."""

import itertools

from seatrial.core.result import Result
from tests.rigs.site import storage, training

AWKWARD = """a 'b' "c" $(touch made) `touch made` {d} %j"""


def everything(site, cluster):
    (site.folder / AWKWARD).mkdir(exist_ok=True)
    return {
        "cluster": cluster,
        **storage(training(accelerators=3), data_dir=AWKWARD),
        "mpi": {"benchmarks": "imb-allreduce", "max_size": 4, "ranks_per_node": 1},
        "node": {"benchmarks": "gemm-flops"},
    }


def overlap(a, b):
    return (
        a.provenance.started < b.provenance.finished
        and b.provenance.started < a.provenance.finished
    )


def check_everything(site, nodes):
    results = [
        Result.load(x) for x in site.results.glob("*/*/*.json") if x.stem in ("result", "manifest")
    ]
    assert len(results) == 2 * len(nodes) + 3
    for result in results:
        assert result.status == "measured"
        assert result.provenance.hosts == result.spec.nodes
    for node in nodes:
        assert site.result(f"inventory/{node}").details["hostname"] == node
        assert {m.node for m in site.result(f"node/*-{node}").measurements} == {node}
    assert site.result("mpi/*").provenance.hosts == tuple(nodes)
    ranks = [m for m in site.result("storage/*").measurements if m.metric == "rank_au"]
    assert [m.node for m in ranks[:3]] == (nodes * 2)[:3]
    together = [(a.spec, b.spec) for a, b in itertools.combinations(results, 2) if overlap(a, b)]
    assert all(not set(a.nodes) & set(b.nodes) for a, b in together)
    assert any(a.benchmark == b.benchmark == "gemm-flops" for a, b in together)
    assert [path.name[:9] for path in (site.folder / AWKWARD).iterdir()] == ["cosmoflow"]
    assert not list(site.folder.rglob("made"))
    assert "All " in (site.results / "report.html").read_text().split('id="state"')[1][:10]

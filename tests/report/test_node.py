import pytest

from tests.rigs import clusters, needs
from tests.rigs.site import Site

pytestmark = [pytest.mark.full, needs.without_gpu]
SLOW_ON_HOST3 = """
import socket, time
if socket.gethostname() == "host3":
    from torch import distributed
    reduce = distributed.all_reduce
    def slowly(tensor, *more, **named):
        time.sleep(0.1 if tensor.nbytes == 1024 else 0)  # Groups are compared at the largest size.
        return reduce(tensor, *more, **named)
    distributed.all_reduce = slowly
"""


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    figures = [{"metric": "number", "pattern": r"host(\d)", "unit": "<b>", "better": "higher"}]
    node = {
        "benchmarks": "system-info nccl-bw",
        "collectives": {"operations": "allreduce", "nodes": 2, "max_size": 1024, "search": False},
        "commands": [{"name": "own", "run": "hostname", "figures": figures}],
    }
    with clusters.ssh(site, 4):
        site.plant(SLOW_ON_HOST3)
        cluster = clusters.SSH | {"nodes": "host[1-4]"}
        site.snakemake({"cluster": cluster, "node": node, "confirm": "off"})
    return site


def test_crossing_groups_suspect_the_node_that_slows_the_rest(page):
    groups = page.locator("#shared tr", has_text="the other groups of host3 are slow too")
    assert [row.split()[0] for row in groups.all_inner_texts()] == ["host3", "host3"]


def test_each_node_has_its_own_figure_and_a_unit_stays_text(page):
    row = page.locator("tr", has_text="number").first.inner_text()
    assert row.split() == ["number", *(x for n in "1234" for x in (n, "<b>"))]
    assert "The 4 nodes are alike" in page.inner_text("body")

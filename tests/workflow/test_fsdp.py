"""llama-fsdp across hosts, from the steps to the verdict."""

import pytest

from seatrial.analysis.campaign import load_results
from seatrial.analysis.verdict import judge
from tests.rigs import clusters
from tests.rigs.needs import without_gpu

pytestmark = [pytest.mark.full, without_gpu]
# A worker's clock moves only in the four layers' forward passes, so no noise reaches the verdict.
SLOW_HOST = """
import socket, time
if "--multiprocessing-fork" in sys.orig_argv:
    from torch.nn import functional
    silu, delays_s = functional.silu, []
    delay_s = 4 if socket.gethostname().endswith("3") else 1
    functional.silu = lambda x: (delays_s.append(delay_s), silu(x))[1]
    time.perf_counter = lambda: sum(delays_s)
"""


def test_the_host_that_the_others_waited_for_is_named(site):
    site.plant(SLOW_HOST)
    node = {"benchmarks": "llama-fsdp", "fsdp": {"nodes": "all", "length": 16}}
    with clusters.ssh(site, hosts=3):
        cluster = {"nodes": "host[1-3]", **clusters.SSH}
        site.snakemake({"cluster": cluster, "node": node, "confirm": 0})
    result = site.result("node/llama-fsdp-3nodes")
    assert result.one("step_time").value == 4 * 4000
    assert result.one("throughput").value == pytest.approx(3 * 2 * 16 / 16)
    paces = {x.node: x.value for x in result.measurements if x.metric == "pace"}
    assert paces == {"host1": 100, "host2": 100, "host3": 25}
    assert set(judge(load_results(site.results)).suspects) == {"host3"}
    assert (
        'rank 2 (<a href="#node=host3">host3</a> cpu)' in (site.results / "report.html").read_text()
    )

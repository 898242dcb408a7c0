import pytest

from seatrial.core.config.units import GIB
from seatrial.suites.inventory.settings import Expect
from tests.rigs import mounts

EXPECT = {
    "gpus": 8,
    "gpu_model": "h100",
    "memory": "2 TiB",
    "rdma_ports": 2,
    "rdma_rate": "400 Gb/s",
}


def port(name, rate_gbps=400, active=True):
    return {"name": name, "active": active, "rate_gbps": rate_gbps}


H100 = {"model": "NVIDIA H100 80GB HBM3"}
HEALTHY = {
    "gpus": [H100] * 8,
    "memory_bytes": 2015 * GIB,
    "rdma_ports": [port("a/1"), port("b/1"), port("storage/1", 100)],
}


def test_a_healthy_node_lacks_nothing():
    assert Expect.model_validate(EXPECT).shortfall("n1", HEALTHY) == ""


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"gpus": [H100] * 7}, "7 GPUs, not 8"),
        ({"gpus": [H100] * 7 + [{"model": "NVIDIA GH100X"}]}, "NVIDIA GH100X, not h100"),
        ({"memory_bytes": (2015 - 63) * GIB}, "of memory, not 2 TiB"),  # one module of 32
        ({"rdma_ports": [port("a/1"), port("b/1", 200)]}, "b/1 runs at 200 Gb/s"),
        ({"rdma_ports": [port("a/1"), port("b/1", active=False)]}, "b/1 is down"),
    ],
)
def test_each_lack_is_named(change, words):
    assert words in Expect.model_validate(EXPECT).shortfall("n1", HEALTHY | change)


@pytest.mark.parametrize(
    ("model", "matches"), [("AMD Instinct MI300X", True), ("AMD Instinct MI300A", False)]
)
def test_an_amd_model_is_matched_by_its_name(model, matches):
    facts = HEALTHY | {"gpus": [{"model": model}]}
    assert (Expect(gpu_model="MI300X").shortfall("n1", facts) == "") == matches


def test_a_named_rail_that_the_node_lacks_is_named_without_any_expectation():
    facts = HEALTHY | {"interfaces": ["eth1"]}
    assert Expect().shortfall("n1", facts, ["a", "B:1", "eth1"]) == ""
    assert "n1 lacks c, which cluster.rails names" in Expect().shortfall("n1", facts, ["a", "c"])


@pytest.mark.parametrize("expect", [{"gpu_model": "H100"}, {"rdma_rate": 400}])
def test_a_model_or_a_rate_is_not_met_by_having_no_such_part(expect):
    bare = HEALTHY | {"gpus": [], "rdma_ports": []}
    assert "it has 0" in Expect.model_validate(expect).shortfall("n1", bare)


@pytest.mark.full
def test_a_port_that_goes_down_fails_the_node_on_the_next_run(site):
    (port := site.folder / "class/infiniband/mlx5_0/ports/1").mkdir(parents=True)
    (port / "rate").write_text("400 Gb/sec (4X NDR)\n")
    (port / "state").write_text("4: ACTIVE\n")
    site.prefix = mounts.bound(site.folder / "class", "/sys/class")
    site.plant("sys.modules['torch'] = None")
    campaign = {"cluster": {"expect": {"rdma_ports": 1}}, "node": {"benchmarks": "gemm-flops"}}
    site.snakemake(campaign)
    (port / "state").write_text("1: DOWN\n")
    assert "mlx5_0/1 is down" in site.snakemake(campaign, fails=True)
    assert "mlx5_0/1 is down" in (site.results / "report.html").read_text()
    assert [name.split("/")[0] for name in site.stored()] == ["node"]

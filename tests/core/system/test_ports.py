import random

import pytest

from seatrial.campaign.cluster import ClusterSettings
from seatrial.core.config.rails import parse_rails
from seatrial.core.system import ports
from seatrial.core.system.rail_choice import choose, gpu_of_each
from seatrial.suites.inventory.settings import Expect
from tests.rigs import machines


@pytest.fixture(scope="module", params=machines.KINDS)
def built(request, tmp_path_factory):
    return machines.build(request.param, tmp_path_factory.mktemp("machine") / "root")


@pytest.fixture
def machine(built):
    yield built
    built.repair()


def read(machine):
    return ports.rdma_ports(machine.folder / "sys")


def names(found):
    return {port["name"] for port in found}


@pytest.mark.full
def test_the_default_is_the_compute_rails_whatever_their_state(machine):
    rails, draw = {port.name for port in machine.rails}, random.Random(1)
    assert names(ports.rails(read(machine))) == rails
    for rates in ([0], [100], [0, 100, 200, 400], [0, 400]):
        for port in machine.rails:
            machines.ports.set_rate(machine, port, draw.choice(rates))
        assert names((choice := choose(read(machine))).rails) == rails
        assert choice.left_out.keys() == {port.name for port in machine.ports} - rails


@pytest.mark.full
def test_the_ports_that_manage_switches_are_known_without_root_too(machine):
    bridges = {port.name for port in machine.ports if port.role == "switch"}
    assert names(x for x in read(machine) if x["manages_switches"]) == bridges
    for name in (name for name in machine.for_root if name.endswith("/vpd")):
        machine.remove(name)
    assert names(x for x in read(machine) if x["manages_switches"]) == bridges


@pytest.mark.full
def test_each_rail_gets_its_own_gpu(machine):
    per_gpu = len(machine.rails) // len(machine.gpus)
    expected = {x.name: machine.gpus[i // per_gpu].bus_id for i, x in enumerate(machine.rails)}
    assert gpu_of_each(ports.rails(read(machine))) == expected


@pytest.mark.full
def test_no_other_port_makes_up_for_a_rail_and_a_lost_gpu_blames_no_port(machine):
    count, rate = len(machine.rails), max(x["rate_gbps"] for x in ports.rails(read(machine)))

    def shortfall(**expect):
        facts = {"gpus": [], "memory_bytes": 0, "rdma_ports": read(machine)}
        return Expect(**expect).shortfall("n1", facts)

    assert shortfall(rdma_ports=count, rdma_rate=rate) == shortfall(rdma_rate=rate) == ""
    down = machine.plant("port-down").name
    assert f"({down} is down)" in shortfall(rdma_ports=count)
    assert f"({down} is down)" in shortfall(rdma_rate=rate)
    if machine.kind == "dgx-h100":
        machine.repair()
        machine.remove(f"sys/bus/pci/devices/{machine.gpus[0].bus_id}")
        facts = {"gpus": [{"model": ""}] * 7, "memory_bytes": 0, "rdma_ports": read(machine)}
        assert Expect(gpus=8, rdma_ports=8).shortfall("n1", facts).endswith("7 GPUs, not 8.")


@pytest.mark.full
def test_a_count_may_include_the_other_ports_but_hides_no_rail(machine):
    """The first release counted every active port, so campaigns state that number."""
    gpus = [{"model": ""}] * len(machine.gpus)
    facts = {"gpus": gpus, "memory_bytes": 0, "rdma_ports": (found := read(machine))}
    rails, active = len(machine.rails), sum(x["active"] for x in found)
    named = [port.name for port in machine.rails]
    for count in range(rails, active + 1):
        expect = Expect(rdma_ports=count)
        assert expect.shortfall("n1", facts) == expect.shortfall("n1", facts, named) == ""
        assert bool(list(expect.doubts(facts))) == (count > rails)
        down = [x | {"active": False} if x["name"] == named[0] else x for x in found]
        assert f"{named[0]} is down" in expect.shortfall("n1", facts | {"rdma_ports": down})
        for gone in (named[:1], named[: rails // 2]):  # an adapter, or all of one socket's
            left = [x for x in found if x["name"] not in gone]
            assert f"not {count}" in expect.shortfall("n1", facts | {"rdma_ports": left})
    assert f"{active} active" in Expect(rdma_ports=active + 1).shortfall("n1", facts)


def test_roce_takes_a_routed_address_of_version_2_wherever_it_is(tmp_path):
    empty, local, ipv4 = "0000:" * 7 + "0000", "fe80::1", "::ffff:0a00:0001"
    table = [(local, 1), (local, 2), (empty, 2), ("fd00::1", 2), ("::ffff:a9fe:0001", 2)]
    table += [(empty, 1)] * 5 + [(ipv4, 1), (ipv4, 2)]
    folder = tmp_path / "class/infiniband/a/ports/1"
    for name in ("gids", "gid_attrs/types"):
        (folder / name).mkdir(parents=True)
    (folder / "link_layer").write_text("Ethernet\n")
    found = []
    for index, (address, version) in enumerate(table):
        (folder / f"gids/{index}").write_text(address)
        (folder / f"gid_attrs/types/{index}").write_text(["IB/RoCE v1", "RoCE v2"][version - 1])
        found.append(ports.gid_index("a/1", tmp_path))
    assert found == [0, 1, 1, *[3] * 8, 11]
    (folder / "link_layer").write_text("InfiniBand\n")
    assert ports.gid_index("a/1", tmp_path) == 0


def port(name, card, rate=400, model="cx7", layer="InfiniBand", gpus="", function=0, **more):
    return {
        "name": f"{name}/1",
        "active": rate > 0,
        "rate_gbps": rate,
        "link_layer": layer,
        "bus_id": f"0000:{card:02x}:00.{function}",
        "pci_id": model.split()[0],
        "board_id": model,
        "pcie_gt_per_s": 64 if model == "cx4" else 512,
        "gpu_distance": "switch" if gpus else "",
        "near_gpus": list(gpus),
    } | more


ROCE = {"layer": "Ethernet"}
BY_GPUS = [port(f"rail{x}", x, gpus=gpu) for x, gpu in enumerate("abc")]
NODES = {
    "a dead adapter and a live management port": [
        port("rail", 1, 0),
        port("x", 2, 25, "cx4", **ROCE),
    ],
    "the same on RoCE": [port("rail", 1, 0, **ROCE), port("x", 2, 25, "cx4", **ROCE)],
    "one cable for two ports": [port("rail", 1), port("x", 1, 0, function=1)],
    "a second port that waits for its manager": [
        port("rail0", 1),
        port("rail1", 1, 0, function=1, has_link=True),
    ],
    "a second port that is down on one card": [
        port(f"rail{card}{x}", card, 0 if card == x == 1 else 200, function=x)
        for card in range(2)
        for x in range(2)
    ],
    "an adapter with one port on Ethernet": [port("rail", 1), port("x", 1, function=1, **ROCE)],
    "slower storage on another board": [
        *(port(f"rail{x}", x) for x in range(2)),
        port("x", 9, 200, "cx7 other"),
    ],
    "a spare part that is down": [port("rail0", 0), port("rail1", 1, 0, "cx7 other")],
    "a spare part by its GPU": [*BY_GPUS, port("rail", 9, 0, "cx7 other", gpus="d")],
    "a rail that was left on Ethernet": [*BY_GPUS, port("rail", 9, gpus="d", **ROCE)],
    "storage beside a rail": [*BY_GPUS, port("x", 9, model="bf3", gpus="a")],
    "Ethernet beside a rail": [*BY_GPUS, port("x", 9, gpus="a", **ROCE)],
    "management by a GPU that has no rail": [*BY_GPUS, port("x", 9, 25, "cx4", gpus="d", **ROCE)],
    "a virtual function": [port("rail", 1), port("x", 2, function_of="0000:01:00.0")],
    "a plane manager": [port("rail", 1), port("smi0", 1)],
    "one marked function of a bridge": [
        port("x", 1, 100, manages_switches=True),
        port("y", 1, 100, function=1),
    ],
    "an earlier release's inventory": [
        {"name": name, "active": rate > 0, "rate_gbps": rate}
        for name, rate in {"rail0/1": 400, "rail1/1": 200, "rail2/1": 0, "x/1": 100}.items()
    ],
}


@pytest.mark.parametrize("node", NODES)
def test_the_default_on_other_nodes(node):
    for found in (NODES[node], NODES[node][::-1]):
        assert names(ports.rails(found)) == {x for x in names(found) if x.startswith("rail")}


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("mlx5_[0-1, 3]", "mlx5_0 mlx5_1 mlx5_3"),
        ("=mlx5_0:1,mlx5_10:2", "mlx5_0:1 mlx5_10:2"),
        (["rdmap[08-10]s0", "eth1; eth1"], "rdmap08s0 rdmap09s0 rdmap10s0 eth1"),
        ("Auto", ""),
    ],
)
def test_names_are_read_as_people_write_them(text, expanded):
    assert parse_rails(text) == tuple(expanded.split())


@pytest.mark.parametrize(
    "text", ["", 8, True, {"a": 1}, "a[3-1]", "a[0-", "a[]", "^a", "../a", "a*", "a[0-999999]", "7"]
)
def test_wrong_names_are_refused(text):
    with pytest.raises(ValueError, match=r"rail|range|adapters"):
        parse_rails(text)


def test_a_group_has_its_own_rails_or_the_clusters():
    groups = {"a": {}, "b": {"rails": "y"}, "c": {"rails": "auto"}}
    groups["d"] = {"expect": {"rdma_ports": 0}}
    cluster = ClusterSettings.model_validate({"rails": "x", "groups": groups})
    assert [cluster.rails_of_group(x) for x in ("", *groups)] == [("x",), ("x",), ("y",), (), ()]

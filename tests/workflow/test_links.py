"""Four hosts that talk over TCP, with links that the kernel really slows."""

import csv
import re

import pytest

from tests.rigs import clusters, needs, ranks
from tests.rigs.site import SEATRIAL

pytestmark = pytest.mark.full

HOSTS = (1, 2, 3, 4)
SLOW, SLOW_BYTES_PER_S = "200mbit", 25e6
# Otherwise the CPUs set a host's speed, which halves while it shares one with its peer.
HEALTHY = "2gbit"
# It waits until the rank has set its rail's variables, as importing the module starts MPI.
STAND_IN_GPU = """\
from functools import partial
from seatrial.core.system import garbage
def with_a_stand_in(name, load=garbage.import_quickly):
    module = load(name)
    if name.endswith(".pairs"):
        if os.environ["UCX_NET_DEVICES"] == "eth1":
            raise OSError("The rail failed.")
        module.gpu.why_unavailable = module.gpu.why_hidden = lambda *_: ""
        module.gpu.claim_on_bus = lambda _: (partial(module.gpu.tensor, "cpu"), "none")
    return module
garbage.import_quickly = with_a_stand_in"""


@pytest.fixture
def hosts(site):
    needs.program("tc", "/usr/sbin/tc")
    with clusters.ssh(site, len(HOSTS)):
        for host in HOSTS:
            limit(site, f"veth{host}", HEALTHY)
        yield site


def campaign(mpi=None, **settings):
    cluster = {"nodes": "host[1-4]", **clusters.SSH, **({"mpi": mpi} if mpi else {})}
    environment = {"UCX_TLS": "tcp,self", "FI_PROVIDER": "tcp", "OMPI_MCA_btl": "tcp,self"}
    links = {"links": "all-pairs", "link_size": "256 KiB", "environment": environment}
    return {"cluster": cluster, "mpi": links | settings}


def shell(site, *lines):
    site.run("sh", "-ec", "\n".join(lines))


def limit(site, port, rate):
    shell(site, f"tc qdisc replace dev {port} root tbf rate {rate} burst 128k latency 200ms")


def slow_link(site, sender, receiver, device="eth0", network="10.78.0", members=HOSTS):
    """The queue and its filter cost every packet up to 10%, so all the hosts get them."""
    for host in members:
        tc, on = f"tc -n host{host}", f"dev {device}"
        slowed = f"{network}.{receiver if host == sender else host}"
        shell(
            site,
            f"{tc} qdisc add {on} root handle 1: htb",
            f"{tc} class add {on} parent 1: classid 1:1 htb rate {SLOW} burst 64k quantum 60000",
            f"{tc} filter add {on} parent 1: u32 match ip dst {slowed} flowid 1:1",
        )


def add_rail(site, members):
    shell(site, "ip link add rail1 type bridge", "ip link set rail1 up")
    for i in members:
        shell(
            site,
            f"ip link add second{i} type veth peer name eth1 netns host{i}",
            f"ip link set second{i} master rail1 up",
            f"ip -n host{i} address add 10.79.0.{i}/24 dev eth1",
            f"ip -n host{i} link set eth1 up",
        )
        limit(site, f"second{i}", HEALTHY)


def named(site):
    """The culprits in the report. The verdict must warn of them."""
    page = (site.results / "report.html").read_text()
    table = page.partition('id="culprits"')[2].partition("</table>")[0]
    assert bool(table) != ('id="no-culprit"' in page)
    assert bool(table) == ("The network is slower" in page)
    culprits = re.findall(r'<tr><td class="text">(.*?)</td>', table)
    return re.sub(r"</?a\b[^>]*>", "", "; ".join(culprits))


@pytest.mark.alone
def test_a_healthy_network_has_no_culprit_and_its_curves_over_nodes(hosts):
    sweeps = {"benchmarks": "imb-bcast", "nodes": [2, 3], "ranks_per_node": 1, "max_size": 2}
    hosts.snakemake(campaign(**sweeps))
    assert named(hosts) == ""
    assert 'alt="imb-bcast against node count"' in (hosts.results / "report.html").read_text()
    result = hosts.result("mpi/links")
    assert {m.conditions["transport"] for m in result.measurements} == {"TCP"}
    assert result.details["rails"][0]["rounds"] == 3
    assert not any("RDMA" in warning for warning in result.warnings)


@pytest.mark.parametrize("mpi", [None, "openmpi"])
@pytest.mark.alone
def test_a_link_that_is_slow_in_one_direction_is_named(hosts, mpi):
    ranks.library(mpi or "wheel")
    slow_link(hosts, 4, 2)
    hosts.snakemake(campaign(mpi))
    assert named(hosts) == "the link between host2 and host4 is slow"
    rows = csv.DictReader((hosts.results / "mpi/links/table.csv").read_text().splitlines())
    rates = {(row["node"], row["peer"]): float(row["bandwidth (MB/s)"]) for row in rows}
    assert len(rates) == 6
    assert 0.5 < rates["host2", "host4"] * 1e6 / SLOW_BYTES_PER_S < 1.05


@pytest.mark.alone
def test_a_host_with_a_slow_interface_is_named(hosts):
    limit(hosts, "veth3", SLOW)
    hosts.snakemake(campaign())
    assert named(hosts) == "node host3 is slow"


@pytest.mark.alone
def test_each_rail_has_its_own_culprits(hosts):
    add_rail(hosts, (1, 2, 3))
    slow_link(hosts, 1, 3, "eth1", "10.79.0", (1, 2, 3))
    hosts.snakemake(campaign(rails=["eth0", "eth1"]))
    expected = "eth1 of host4 is down; the link between host1 and host3 is slow on eth1"
    assert named(hosts) == expected


def test_a_rail_that_the_library_does_not_keep_to_fails_the_case(hosts):
    add_rail(hosts, HOSTS)
    asked = campaign("openmpi", rails="eth1")
    ranks.library("openmpi")
    hosts.plant(
        "update = os.environ.update\n"
        "os.environ.update = lambda x: update({k: v.replace('eth1', 'eth0') for k, v in x.items()})"
    )
    assert "did not keep to eth1 on host[1-4]; it used TCP on eth0" in hosts.snakemake(
        asked, fails=True
    )


def test_a_link_that_stalls_is_named_long_before_the_time_limit(hosts):
    variables = ranks.plant(hosts, "stall", count=4096)
    del hosts.environment["LD_PRELOAD"]
    asked = campaign(link_size=4096)
    asked["cluster"] |= {
        "nodes": "host[1-2]",
        "launcher_flags": ["env", *map("=".join, variables.items())],
    }
    assert "The link between host1 and host2 stalled" in hosts.snakemake(asked, fails=True)


def test_the_command_flags_tcp_between_hosts_that_have_rdma(hosts):
    hosts.plant(
        "from seatrial.core.system import ports\n"
        "ports.rdma_ports = lambda: [{'name': 'mlx5_0/1', 'active': True, 'rate_gbps': 400}]\n"
        "os.environ['UCX_TLS'] = 'tcp,self'"
    )
    (ssh := hosts.folder / "bin/ssh").parent.mkdir()
    ssh.write_text(
        f'#!/bin/sh\nexec {needs.program("ssh")} {clusters.SSH["ssh_flags"]} -l tester "$@"\n'
    )
    ssh.chmod(0o755)
    hosts.environment["PATH"] = f"{ssh.parent}:{hosts.environment['PATH']}"
    output = hosts.run(
        *SEATRIAL, "mpi", "osu-bw", "-n", 2, "--hosts", "host1,host3", "--max-size", 1
    )
    assert "# transport = TCP" in output
    assert "MPI used TCP between host[1,3], which have active RDMA adapters" in output


def test_links_from_tensors_keep_to_the_clusters_rails_and_outlive_one_that_fails(hosts):
    """The tensors are on the CPU, which shares all but the device's name with a GPU."""
    pytest.importorskip("torch")
    add_rail(hosts, (1, 2))
    hosts.plant(STAND_IN_GPU)
    asked = campaign(link_buffers="gpu")
    asked["cluster"] |= {"nodes": "host[1-2]", "rails": "eth[0-1]"}
    hosts.snakemake(asked)
    result = hosts.result("mpi/gpudirect-links")
    measured = {(m.metric, m.part, m.conditions["buffers"]) for m in result.measurements}
    assert measured == {(f"gpu_median_{x}", "eth0", "gpu") for x in ("bandwidth", "latency")}
    assert named(hosts) == "the links on eth1 could not be measured"

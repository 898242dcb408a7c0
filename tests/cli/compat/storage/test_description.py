from argparse import Namespace
from types import SimpleNamespace

import pytest
import yaml

from seatrial.cli.compat.storage import description
from seatrial.cli.compat.storage.checks.system import faults
from seatrial.core.errors import SeatrialError
from seatrial.core.system.client_facts import client_facts
from seatrial.core.system.fingerprint import fingerprint, hardware

PACKAGE = "sys/devices/system/cpu/cpu{}/topology/physical_package_id"
FILES = {
    "etc/os-release": b'NAME="Rocky Linux"\nVERSION_ID="9.10"\n',
    "sys/class/dmi/id/product_name": b"Serveur \xe9\0\n",
    **{PACKAGE.format(n): b"%d" % (n % 2) for n in range(4)},
    **{f"sys/class/net/{x}/device": b"" for x in ("eth0", "eth1")},
    **{f"sys/class/net/{x}/type": b"1" for x in ("eth0", "eth1", "docker0")},
    **{f"sys/class/net/{x}/operstate": b"up" for x in ("eth0", "docker0")},
    "sys/class/net/eth0/speed": b"100000",
    "sys/block/nvme0n1/size": b"7501476528",
    "sys/block/nvme0n1/device/model": b"Fast  NVMe   ",
    "proc/sys/net/ipv4/tcp_rmem": b"4096\t131072\t6291456\n",
}
PORT = {"active": True, "link_layer": "InfiniBand", "rate_gbps": 400.0}


@pytest.fixture
def host(tmp_path):
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    facts = {"cpu": {"model": "C1", "cores": 64}, "memory_gib": 756, "rdma_ports": [PORT] * 2}
    return facts | {"client": client_facts(tmp_path)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "closed/Acme/systems/fast.yaml"


@pytest.fixture
def before_a_run(tmp_path, monkeypatch):
    monkeypatch.setattr(description.log, "handlers", [])  # An earlier test's are closed.
    options = Namespace(dialect="v3.0", results_dir=tmp_path, division="closed")
    options.organization, options.systemname = "Acme", "fast"

    def check(**hosts):
        answers = {name: SimpleNamespace(hardware=x) for name, x in hosts.items()}
        description.check_or_draft(options, answers, hosts)

    return check


def test_the_draft_groups_like_hosts_and_lacks_only_the_submitters_facts(host, path, before_a_run):
    hosts = {"a": host, "b": host | {"rdma_ports": []}, "c": host}
    before_a_run(**hosts)
    content = yaml.safe_load(path.read_text())
    first, second = content["system_under_test"]["clients"]
    assert (first["quantity"], second["quantity"]) == (2, 1)
    assert list(first["chassis"].values()) == ["Serveur \ufffd", "C1", 2, 64, 756]
    assert first["operating_system"] == {"name": "Rocky Linux", "version": "9.10"}
    ports = [(x["type"], x["speed"], x["unit_count"]) for x in first["networking"]]
    assert ports == [("ethernet", 100, 1), ("infiniband", 400, 2)]
    assert [(x["model_name"], x["capacity_in_GB"]) for x in first["drives"]] == [
        ("Fast NVMe", 3841)
    ]
    assert all("it is blank" in x or "its traffic" in x for x in faults(content))
    before_a_run(**dict(reversed(hosts.items())))


def test_the_submitters_edits_are_kept_and_blanks_may_be_filled(host, path, before_a_run):
    before_a_run(a=host | {"client": {}})
    text = path.read_text().replace("model_name: null", "model_name: R770") + "# reviewed\n"
    text = text.replace("infiniband", "InfiniBand")
    path.write_text(text := text.replace("memory_capacity: 756", "memory_capacity: 755"))
    before_a_run(a=host | {"client": host["client"] | {"model": ""}})
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"memory_gib": 504}, "chassis.memory_capacity: 756 in the file, 504 on b"),
        ({"rdma_ports": [PORT]}, "networking, 400 Gb/s infiniband: 2 in the file, 1 on b"),
        ({"client": {"sysctl": {"net.ipv4.tcp_rmem": "1 2 3"}}}, "6291456 in the file, 1 2 3 on b"),
        (None, "clients: 2 in the file, 1 in this run"),
    ],
)
def test_drift_stops_a_run_and_names_the_fact(host, path, before_a_run, change, difference):
    before_a_run(a=host, b=host)
    text = path.read_text()
    with pytest.raises(SeatrialError, match=f"(?s){difference}\n.*--systemname"):
        before_a_run(a=host, **({"b": host | change} if change else {}))
    assert path.read_text() == text


@pytest.mark.parametrize("text", ["[", "a: 1", "system_under_test: {clients: []}"])
def test_a_description_that_cannot_be_read_is_named_and_kept(host, path, before_a_run, text):
    path.parent.mkdir(parents=True)
    path.write_text(text)
    with pytest.raises(SeatrialError, match=r"fast\.yaml"):
        before_a_run(a=host)
    assert path.read_text() == text


def test_neither_unreadable_facts_nor_an_unwritable_draft_stop_a_run(tmp_path, path, before_a_run):
    assert not any(client_facts(tmp_path).values())
    (tmp_path / "closed").touch()
    before_a_run(a={})
    assert not path.exists()


def test_this_machine_matches_its_own_draft(path, before_a_run):
    for _ in range(2):
        before_a_run(a=hardware(fingerprint()))
    (client,) = yaml.safe_load(path.read_text())["system_under_test"]["clients"]
    assert client["operating_system"]["name"]

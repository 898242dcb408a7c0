"""What a single state shows. Planted faults on whole machines are in test_check_machines.py."""

import pytest

from seatrial.core.check.findings import judge
from seatrial.core.check.options import Options
from seatrial.core.check.output import exit_code
from seatrial.core.check.state_file import carried_on
from tests.core.check.states import healthy, later, link, verdicts


def code(state, **options):
    return exit_code(judge(state, Options(**options)))


def test_a_healthy_node_has_no_finding_and_nothing_unread():
    judgement = judge(healthy(), Options(gpus=4))
    assert (judgement.findings, judgement.unread) == ([], [])


def test_gpus_that_a_job_may_not_use_are_present_and_unread():
    state = healthy()
    for gpu in state["gpus"][1:]:
        gpu["status"] = "hidden"
    judgement = judge(state, Options(gpus=4))
    assert exit_code(judgement) == 0
    assert "gpu1, gpu2, gpu3" in judgement.unread[0]
    state["gpus"][0]["status"] = "hidden"
    assert (code(state), code(state, gpus=4), code(state, gpus=0)) == (3, 3, 0)


@pytest.mark.parametrize(("is_broken", "with_a_count"), [(True, 2), (False, 3)])
def test_gpus_without_nvml_are_never_called_healthy(is_broken, with_a_count):
    state = healthy() | {"driver": {"problem": "no NVML", "is_broken": is_broken}}
    for gpu in state["gpus"]:
        del gpu["status"]
    assert (code(state), code(state, gpus=4)) == (3, with_a_count)


def test_a_fault_outranks_what_cannot_be_told_and_that_outranks_a_warning():
    state = healthy()
    state["gpus"][0]["is_persistent"] = False
    assert code(state) == 1
    state["gpus"][1]["failed"]["remap-pending"] = "Unknown Error"
    assert code(state) == 3
    state["gpus"][2]["pending"] = "row remapping"
    assert code(state) == 2
    assert code(state, skip=("remap-pending",)) == 1


def test_gpus_that_belong_to_virtual_machines_are_no_fault():
    state = healthy() | {"driver": {"problem": "not loaded", "is_broken": True}}
    for gpu in state["gpus"]:
        gpu |= {"kernel_driver": "vfio-pci", "status": None}
    assert code(state, gpus=4) == 0


def test_a_bus_that_hangs_is_not_taken_for_an_empty_one():
    state = healthy(gpus=0) | {"unanswered": [["bus", ""]]}
    assert verdicts(state, gpus=8) == [("hang", "the PCI bus", True)]
    assert code(state, skip=("hang",)) == 3


def test_seven_gpus_warn_unless_the_site_gives_the_count():
    assert verdicts(healthy(gpus=7)) == [("gpu-count", "the node", False)]
    assert verdicts(healthy(gpus=7), gpus=7) == []


def with_nvlinks(counts, *, pci_id="10de:2330", has_switches=False):
    state = healthy(len(counts))
    state["driver"]["has_switches"] = has_switches
    for gpu, up in zip(state["gpus"], counts, strict=True):
        gpu |= {"pci_id": pci_id, "nvlinks": {"up": up, "down": list(range(up, 18))}}
    return [part for _, part, _ in verdicts(state)]


def test_nvlinks_that_are_down_by_design_are_no_fault():
    assert with_nvlinks([12, 12, 0], pci_id="10de:2331") == []  # cards, of which two are bridged
    assert with_nvlinks([0], has_switches=True) == []  # a virtual machine
    assert with_nvlinks([8, 8], pci_id="10de:2324", has_switches=True) == []  # H800


def test_nvlinks_that_a_peer_or_the_board_has_are_missed():
    assert with_nvlinks([12, 12, 8, 8], pci_id="10de:2331") == ["gpu2", "gpu3"]
    assert with_nvlinks([18, 0]) == ["gpu1"]
    assert with_nvlinks([14, 14], has_switches=True) == ["gpu0", "gpu1"]  # a switch has failed


def test_a_fabric_whose_state_nvml_does_not_know_goes_by_its_manager():
    state = healthy()
    state["driver"]["runs_fabric_manager"] = False
    assert verdicts(state) == [("fabric", "Fabric Manager", True)]
    state["driver"]["runs_fabric_manager"] = None
    assert (verdicts(state), len(judge(state, Options()).unread)) == ([], 1)


def with_pcie(numbers, index=0, options=None, **facts):
    state = healthy()
    for gpu in (state["gpus"][x] for x in numbers):
        state["pcie"][gpu["bus_id"]]["links"][index] = link(gpu["bus_id"], **facts)
    return verdicts(state, **options or {})


def test_a_pcie_link_is_at_fault_only_if_its_peers_single_it_out():
    assert with_pcie([1], width=(8, 16)) == [("pcie-width", "gpu1", True)]
    assert with_pcie([1], 1, speed=(3, 5)) == [("pcie-speed", "gpu1", True)]
    assert with_pcie([1], width=(8, 8)) == [("pcie-width", "gpu1", False)]  # a lesser slot
    assert {x[2] for x in with_pcie(range(4), width=(8, 16))} == {False}


def test_pcie_links_that_are_lesser_by_design_are_no_finding():
    assert with_pcie([1], speed=(1, 5)) == []  # idle
    assert with_pcie(range(4), width=(8, 8)) == []
    assert with_pcie(range(4), width=(8, 16), has_bridge=False) == []
    assert with_pcie(range(4), width=(8, 16), options={"limits": {"pcie-width": 8}}) == []


def test_adapters_without_any_cable_do_not_drain_a_node():
    for gpus, expected in ((0, set()), (4, {False})):
        state = healthy(gpus)
        for port in state["ports"]:
            port |= {"active": False, "has_link": False}
        assert {is_fault for _, _, is_fault in verdicts(state)} == expected
        assert verdicts(state, rails=("mlx5_1",)) == [("port-state", "mlx5_1/1", True)]


def test_a_named_rail_must_exist_as_a_port_or_an_interface():
    state = healthy() | {"interfaces": ["eth1"]}
    assert verdicts(state, rails=("mlx5_0", "eth1", "mlx5_9")) == [("port-state", "mlx5_9", True)]


def test_rails_that_are_all_slow_show_against_the_limit():
    assert len(verdicts(healthy(), limits={"port-rate": 800})) == 4


def test_locked_memory_matters_only_with_rdma():
    low = {"locked_bytes": 2**23}
    assert verdicts(healthy(rails=0) | low) == []
    assert verdicts(healthy() | low) == [("locked-memory", "the node", False)]


def with_mount(path, options=None, **facts):
    mount = {"part": path, "point": path, "device": 1, "is_writable": True, "free_files": 9}
    mount |= {"size_bytes": 10**13, "free_bytes": 2 * 10**9} | facts
    return [(x[0], x[2]) for x in verdicts(healthy() | {"mounts": [mount]}, **options or {})]


def test_free_space_is_judged_in_bytes_and_only_where_it_matters():
    assert with_mount("/") == []  # 0.02% of it is free
    assert with_mount("/", free_bytes=10**8) == [("free-space", False)]
    assert with_mount("/", free_bytes=0) == with_mount("/", free_files=0) == [("free-space", True)]
    assert with_mount("/", free_bytes=0, is_writable=False) == []
    assert with_mount("/tmp", size_bytes=2**26, free_bytes=2**25) == []
    assert with_mount("/archive", free_bytes=0) == []


def test_a_named_mount_is_not_just_a_folder_of_the_root():
    named = {"mounts": ("/scratch",)}
    assert with_mount("/scratch", named) == []
    assert with_mount("/scratch", named, point="/") == [("mounts", True)]
    assert with_mount("/home", error="Stale file handle", code="ESTALE") == [("mounts", True)]
    assert with_mount("/scratch", named, error="Permission denied", code="EACCES") == []


def test_the_text_of_a_lasting_state_does_not_follow_the_readings():
    def texts(heat_c):
        state = healthy()
        state["gpus"][0]["temperatures"] = {"core": [heat_c, None]}
        return [x.text for x in judge(state, Options()).findings]

    assert texts(96) == texts(99) != texts(94) == []


def on_ethernet(cards):
    state = healthy(gpus=0, rails=cards)
    for port in state["ports"]:
        port["link_layer"] = "Ethernet"
    return state


@pytest.mark.parametrize("change", [{"active": False, "has_link": False}, {"rate_gbps": 25}])
def test_a_servers_own_ethernet_cards_are_at_fault_only_if_they_were_better(change):
    def levels(cards, before=None, **options):
        state = later(on_ethernet(cards))
        state["ports"][1] |= change
        return [is_fault for _, _, is_fault in verdicts(state, before, **options)]

    assert levels(2) == [False]
    assert levels(2, on_ethernet(2)) == levels(2, rails=("mlx5_0", "mlx5_1")) == [True]
    assert levels(4) == [True]


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("ports", {"active": False, "has_link": False}),
        ("ports", {"rate_gbps": 200}),
        ("gpus", {"nvlinks": {"up": 0, "down": list(range(18))}}),
    ],
)
def test_a_link_with_no_peer_stays_at_fault_until_it_is_as_good_as_it_was(kind, change):
    before, state = carried_on(healthy(1, 1), None), later(healthy(1, 1))
    state[kind][0] |= change
    for _ in range(3):
        state["driver"]["has_switches"] = False
        assert [is_fault for _, _, is_fault in verdicts(state, before)] == [True]
        before = carried_on(state, before)
    assert verdicts(later(healthy(1, 1), 2), before) == []


@pytest.mark.parametrize("code", ["EKEYEXPIRED", "ENOKEY"])
def test_a_mount_that_wants_a_kerberos_ticket_is_no_fault(code):
    assert with_mount("/home", error="Key has expired", code=code) == []

"""States of a healthy node, for tests to spoil."""

from copy import deepcopy

from seatrial.core.check.findings import judge
from seatrial.core.check.options import Options
from seatrial.core.check.reading import Answers, assembled

HOUR_S = 3600


def link(at, *, width=(16, 16), speed=(5, 5), has_bridge=True):
    facts = {"at": at, "pci_id": "1000:c030", "has_bridge": has_bridge}
    return facts | {"width": list(width), "speed": list(speed)}


def healthy(gpus=4, rails=4):
    state = assembled(Answers(waiting=set()))
    state |= {"boot": "first", "uptime_s": 100 * HOUR_S, "locked_bytes": None}
    state["driver"] = {"has_peermem": True, "has_dma_buf": False, "has_switches": True}
    state["log"] = {"first": 0, "last": 100, "entries": []}
    state["memory"] = [{"part": "mc0", "counts": {"memory-corrected": {"errors": 3}}}]
    for x in range(gpus):
        gpu = {"part": f"gpu{x}", "bus_id": f"0000:1{x}:00.0", "serial": f"S{x}", "uuid": f"U{x}"}
        gpu |= {"on_bus": True, "pci_id": "10de:2330", "kernel_driver": "nvidia", "status": "read"}
        gpu |= {"unread": {}, "failed": {}, "nvlinks": {"up": 18, "down": []}, "recovery": 0}
        gpu["counts"] = {"ecc-corrected": {"errors": 40}, "ecc-uncorrected": {"errors": 0}}
        state["gpus"].append(gpu)
    for x in range(rails):
        port = dict.fromkeys(("name", "part"), f"mlx5_{x}/1") | {"bus_id": f"0000:2{x}:00.0"}
        port |= {"active": True, "has_link": True, "rate_gbps": 400, "link_layer": "InfiniBand"}
        port |= {"pci_id": "15b3:1021", "board_id": "MT_0000000838", "function_of": ""}
        port["counts"] = {"port-flaps": {"link_downed": 2}, "port-errors": {"symbol_error": 9}}
        state["ports"].append(port)
    for part in state["gpus"] + state["ports"]:
        links = [link(part["bus_id"]), link(part["bus_id"].replace("0000", "0001"))]
        state["pcie"][part["bus_id"]] = {"links": links, "iommu": "identity", "acs": {}}
    return state


def later(state, hours=1):
    return deepcopy(state) | {"uptime_s": state["uptime_s"] + hours * HOUR_S}


def verdicts(state, before=None, **options):
    """Each finding as its check, its part and whether it is a fault."""
    return [
        (x.check, x.part, x.is_fault) for x in judge(state, Options(**options), before).findings
    ]

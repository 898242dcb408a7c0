"""Judge NVLink and its fabric, XGMI, and PCIe."""

from typing import Any, NamedTuple

from seatrial.core.check.evidence import Evidence, Outcomes, Part
from seatrial.core.check.port_rules import rails_of
from seatrial.core.check.table import Unread, found

# The NVLinks of GPUs that sit on a board: A100, H100, H200, B200, GB200, B300 and GB300.
_NVLINKS = {"10de:20b0": 12, "10de:20b2": 12} | {
    f"10de:{device}": 18 for device in ("2330", "2335", "2901", "2941", "3182", "31c2")
}
# These have an XGMI link to each of the others: MI300X, MI325X, MI350X and MI355X.
_FULL_MESH = ("1002:74a1", "1002:74a5", "1002:75a0", "1002:75a3")
# GH200, GB200 and GB300, should NVML not tell
_ON_C2C = ("10de:2342", "10de:2348", "10de:2941", "10de:31c2")
_COMPLETED = 3
# By the place of its two bits in the fabric's health mask, where 1 means true.
_FABRIC_TROUBLES = {
    0: ("has degraded bandwidth", True),
    2: ("is recovering a route", False),
    4: ("has an unhealthy route", True),
    6: ("is recovering from an access timeout", False),
}


def judge(evidence: Evidence) -> Outcomes:
    state = evidence.state
    gpus = [x for x in state["gpus"] if x.get("status") == "read"]
    yield from _fabric_manager(state["driver"])
    for gpu in gpus:
        peers = [x for x in gpus if x.get("pci_id") == gpu.get("pci_id")]
        yield from _fabric(gpu)
        yield from _nvlinks(evidence, gpu, peers)
        yield from _xgmi(evidence, gpu, peers)
    on_pcie = [x for x in state["gpus"] if x.get("status") != "lost" and not is_on_c2c(x)]
    adapters = {x["bus_id"]: x for x in reversed(rails_of(evidence).rails)}
    for parts, may_idle in ((on_pcie, True), (list(adapters.values())[::-1], False)):
        parts = [x for x in parts if x["bus_id"] in state["pcie"]]
        for part in parts:
            peers = [x for x in parts if x["pci_id"] == part["pci_id"]]
            yield from _pcie(evidence, part, peers, may_idle=may_idle)


def is_on_c2c(gpu: Part) -> bool:
    """Its data reaches a Grace CPU over NVLink-C2C, so one PCIe lane is all that it has."""
    return bool(gpu.get("has_c2c")) or gpu.get("pci_id") in _ON_C2C


def _fabric_manager(driver: dict[str, Any]) -> Outcomes:
    if (is_running := driver.get("runs_fabric_manager", True)) is None:
        yield Unread("fabric", "", "Fabric Manager's process cannot be seen from here")
    elif not is_running:
        yield found("fabric", {"part": "Fabric Manager"}, "is not running")


def _fabric(gpu: Part) -> Outcomes:
    if not (fabric := gpu.get("fabric")) or gpu.get("partitioned"):
        return
    if fabric["state"] != _COMPLETED:
        yield found("fabric", gpu, "has not joined the NVLink fabric: check Fabric Manager")
    elif status := fabric["status"]:
        text = f"failed to join the NVLink fabric, with NVML's error {status}"
        yield found("fabric", gpu, f"{text}: see Fabric Manager's log")
    else:
        for shift, (trouble, is_fault) in _FABRIC_TROUBLES.items():
            if fabric["health"] >> shift & 3 == 1:
                text = f"{trouble} in the NVLink fabric"
                yield found(
                    "fabric", gpu, text, is_fault=is_fault, remedy="reset" if is_fault else "watch"
                )
        if (mistake := fabric["health"] >> 8 & 0xF) > 1:
            yield found("fabric", gpu, f"has a wrong configuration of the fabric (code {mistake})")


def _nvlinks(evidence: Evidence, gpu: Part, peers: list[Part]) -> Outcomes:
    """Links that are down are no fault in themselves: a card may have no bridge."""
    if not (links := gpu.get("nvlinks")) or gpu.get("partitioned"):  # MIG turns them off.
        return
    if "nvlink-state" in gpu["unread"] | gpu["failed"]:
        return
    state = evidence.state
    # A virtual machine with one GPU of a board gets none of its links.
    needs_links = links["up"] or len(state["gpus"]) > 1
    has_switches = needs_links and ("fabric" in gpu or state["driver"].get("has_switches"))
    by_design = _NVLINKS.get(gpu.get("pci_id", ""), 0)
    if has_switches and not (links["up"] or links["down"]):
        yield Unread("nvlink-state", gpu["part"], "the driver lists no NVLink")
    expected = [
        evidence.limit("nvlink-state"),
        by_design if has_switches and (links["up"] or links["down"]) else 0,
        *(x["nvlinks"]["up"] for x in peers if by_design or links["up"] or has_switches),
        evidence.best("gpus", gpu)["nvlinks"],
    ]
    if links["up"] < max(expected):
        text = f"has {links['up']} of {max(expected):g} NVLinks active"
        down = f" (down: {', '.join(map(str, links['down']))})" if links["up"] else ""
        yield found("nvlink-state", gpu, text + (down if links["down"] else ""))


def _xgmi(evidence: Evidence, gpu: Part, peers: list[Part]) -> Outcomes:
    reached, is_meshed = gpu.get("xgmi_peers", 0), gpu.get("pci_id") in _FULL_MESH and peers[1:]
    expected = evidence.best("gpus", gpu)["xgmi_peers"]
    if is_meshed and any("xgmi_peers" in x for x in peers):
        expected = max(expected, len(peers) - 1)
    elif is_meshed:
        yield Unread("xgmi-state", gpu["part"], "amdgpu shows no XGMI hive")
    if reached < expected:
        yield found("xgmi-state", gpu, f"has XGMI links to {reached} of {expected} peers")
    elif is_meshed and (up := gpu.get("xgmi_up", expected)) < expected:
        yield found("xgmi-state", gpu, f"has {up} of {expected} XGMI links active")


class _Hop(NamedTuple):
    """The width or the generation of one link."""

    now: int
    most: int  # that both of its ends can do
    at: str
    has_bridge: bool  # A virtual machine may hide the upper end.


def _pcie(evidence: Evidence, part: Part, peers: list[Part], *, may_idle: bool) -> Outcomes:
    paths = evidence.state["pcie"]
    for key, form in (("width", "x{:g}"), ("speed", "generation {:g}")):
        check = f"pcie-{key}"
        own, *others = (_hops(x, paths[x["bus_id"]], key, may_idle) for x in [part, *peers])
        if not own:
            yield Unread(check, part["part"], "the kernel does not show its link")
        elif shortfall := _shortfall(own, [x for x in others if x], evidence.limit(check)):
            hop, expected, is_fault = shortfall
            which = "link" if hop.at == part["bus_id"] else f"link above it, at {hop.at},"
            text = f"has a PCIe {which} of {form.format(hop.now)} in place of "
            yield found(
                check, evidence.named(part), text + form.format(expected), is_fault=is_fault
            )


def _shortfall(
    own: list[_Hop], peers: list[list[_Hop]], limit: float
) -> tuple[_Hop, float, bool] | None:
    """Only a link that its peers single out is at fault. Any other may be the board's design."""
    for index, hop in enumerate(own):
        alike = [x[index].now for x in peers if len(x) == len(own) and x[index].most == hop.most]
        if hop.now < (expected := min(max(alike), limit)):
            return hop, expected, True
    slowest, best = min(own), min(max(min(x).now for x in peers), limit)
    for hop in sorted(own):
        if hop.has_bridge and hop.now < (expected := min(hop.most, limit)):
            return hop, expected, hop.now < best
    return (slowest, best, False) if slowest.now < best else None


def _hops(part: Part, path: dict[str, Any], key: str, may_idle: bool) -> list[_Hop]:
    hops = []
    for index, link in enumerate(path["links"]):
        now, most = link[key]
        if not (now and most):
            continue
        # An AMD GPU has a switch in its package, whose outer link is the one that idles.
        is_own = index == 0 or (index == 1 and link["pci_id"].startswith(("1002:", "1022:")))
        if key == "speed" and may_idle and is_own:
            now = min(most, part.get("generation") or most)
        hops.append(_Hop(now, most, link["at"], link["has_bridge"]))
    return hops

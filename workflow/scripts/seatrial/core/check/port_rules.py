"""Judge the RDMA ports. Only a compute rail can be at fault."""

from collections.abc import Iterator
from dataclasses import replace

from seatrial.core.check.evidence import Evidence, Outcomes, Part, rises
from seatrial.core.check.rdma import CEILINGS
from seatrial.core.check.table import Finding, Unread, found
from seatrial.core.system.rail_choice import Choice, choose, slot_of

_DAY_S, _FLAPS_A_DAY = 86400, 3
_MOST_OWN_CARDS = 2  # of a server's own Ethernet, whose cards all offer RDMA


def rails_of(evidence: Evidence) -> Choice:
    return choose(evidence.state["ports"], evidence.options.rails)


def judge(evidence: Evidence) -> Outcomes:
    if not evidence.was_read("ports", "interfaces"):
        return
    choice = rails_of(evidence)
    yield from _missing(evidence, choice)
    # A node whose adapters have no cable at all may simply not use RDMA.
    is_used = bool(evidence.options.rails) or any(
        x["has_link"] or x["active"] for x in choice.rails
    )
    are_alike = bool(evidence.options.rails) or not _may_be_plain_ethernet(choice.rails)
    for port in evidence.state["ports"]:
        is_rail, was_active = port in choice.rails, evidence.best("ports", port)["active"]
        if port.get("manages_switches") or not (is_rail or port["active"] or was_active):
            continue
        yield from _counters(evidence, port, is_rail)
        if port["active"]:
            yield from _rate(evidence, port, choice.rails if is_rail else [], are_alike)
        elif is_used or was_active or evidence.state["gpus"]:
            yield _inactive(port, is_fault=is_rail and bool((is_used and are_alike) or was_active))


def _may_be_plain_ethernet(rails: list[Part]) -> bool:
    """Then a port may well have no cable, or a slower switch than the next."""
    is_ethernet = all(x["link_layer"] == "Ethernet" for x in rails)
    return is_ethernet and len(set(map(slot_of, rails))) <= _MOST_OWN_CARDS


def _missing(evidence: Evidence, choice: Choice) -> Iterator[Finding]:
    for name in choice.missing:
        if name not in evidence.state["interfaces"]:
            text = "is named as a rail, and the node has no such port"
            yield found("port-state", {"part": name}, text, remedy="reseat")
    # Named rails that are all there make any other adapter unimportant.
    models = {x["pci_id"] for x in choice.rails}
    for adapter in (x for x in evidence.state["without_driver"] if x["pci_id"] in models):
        is_fault = not evidence.options.rails or bool(choice.missing)
        part, text = adapter | {"part": "an adapter"}, "is of the rails' model, and has no driver"
        yield found("port-state", part, text, is_fault=is_fault, remedy="reboot")
    names = {x["name"] for x in evidence.state["ports"]}
    earlier = [] if evidence.options.rails else (evidence.same_boot or {}).get("ports", [])
    for port in choose(earlier).rails:
        # A container may take a virtual function away with it.
        if port["name"] not in names and not port["function_of"]:
            is_new = not port.get("is_gone")
            yield found("port-state", port, "has vanished", remedy="reboot", is_event=is_new)


def _inactive(port: Part, *, is_fault: bool) -> Finding:
    if port["has_link"] and port.get("state") in ("INIT", "ARMED"):
        text = f"has a link, and waits for the subnet manager in the state {port['state']}"
        return found("port-state", port, text, is_fault=is_fault, remedy="check the set-up")
    return found("port-state", port, "is down", is_fault=is_fault)


def _rate(evidence: Evidence, port: Part, rails: list[Part], are_alike: bool) -> Outcomes:
    if not (rate_gbps := port["rate_gbps"]):
        yield Unread("port-rate", port["part"], "the kernel shows no rate")
        return
    model = ("pci_id", "board_id", "link_layer")
    alike = [x for x in rails if all(x[key] == port[key] for key in model)]
    floor_gbps = evidence.limit("port-rate") if rails else 0
    own_gbps = max(floor_gbps, evidence.best("ports", port)["rate_gbps"])
    if rate_gbps < (expected := max([own_gbps, *(x["rate_gbps"] for x in alike if x["active"])])):
        text = f"runs at {rate_gbps:g} Gb/s in place of {expected:g}"
        is_fault = bool(rails) and (are_alike or rate_gbps < own_gbps)
        yield found("port-rate", port, text, is_fault=is_fault)


def _counters(evidence: Evidence, port: Part, is_rail: bool) -> Outcomes:
    for outcome in evidence.counters("ports", port):
        if isinstance(outcome, Finding) and outcome.check == "port-flaps" and outcome.is_event:
            flaps = sum(count for _, count in recent_flaps(evidence, port))
            if is_rail and flaps >= _FLAPS_A_DAY:
                text = f"{outcome.text} Its link has gone down {flaps} times within a day."
                outcome = replace(outcome, is_fault=True, text=text)
        yield outcome
    for check, counts in port.get("counts", {}).items():
        for name in (name for name, count in counts.items() if count == CEILINGS.get(name)):
            yield Unread(
                check, port["part"], f"{name} is full, and cannot rise until it is cleared"
            )


def recent_flaps(evidence: Evidence, port: Part) -> list[tuple[float, int]]:
    """When its link went down in the last day, and how often. A state file passes them on."""
    old, now_s = evidence.earlier("ports", port), evidence.state["uptime_s"]
    counts = [x.get("counts", {}).get("port-flaps", {}) for x in (port, old)]
    # A rise between readings that lie weeks apart says little about the last day.
    since_s = now_s - evidence.same_boot["uptime_s"] if evidence.same_boot else 0
    new = int(sum(rises(*counts).values()) * _DAY_S / max(since_s, _DAY_S))
    flaps = [*old.get("flaps", ()), (now_s, new)]
    return [(time_s, count) for time_s, count in flaps if count and now_s - time_s < _DAY_S]

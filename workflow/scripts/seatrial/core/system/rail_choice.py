"""Which of a node's RDMA ports are compute rails, and why each other port is not.

The default goes by what an adapter is and where it sits, which a fault does not change. So a rail
that is down or slow stays a rail. An earlier release stored only `name`, `active` and `rate_gbps`.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from statistics import median_low
from typing import Any, NamedTuple

Port = dict[str, Any]
_LeftOut = Iterator[tuple[Port, str]]
_MANY_ADAPTERS = 3  # A node has one or two adapters for storage and management.


class Choice(NamedTuple):
    rails: list[Port]
    left_out: dict[str, str]  # the reason, by the port's name
    missing: list[str]  # names that are no port's

    def summary(self) -> dict[str, Any]:
        """For a result's details."""
        return {"taken": [port["name"] for port in self.rails], "left_out": self.left_out}


def port_name(name: str) -> str:
    """An adapter's name stands for its first port. UCX and NCCL write `mlx5_0:1`."""
    return name.replace(":", "/") if re.search("[:/]", name) else f"{name}/1"


def choose(ports: Sequence[Port], names: Sequence[str] = ()) -> Choice:
    if names:
        wanted = {port_name(name).lower(): name for name in names}
        rails = [port for port in ports if wanted.pop(port["name"].lower(), None)]
        left_out = {x["name"]: "cluster.rails does not name it" for x in ports if x not in rails}
        return Choice(rails, left_out, list(wanted.values()))
    rails, left_out = list(ports), {}
    rules: list[Callable[[list[Port]], _LeftOut]]
    rules = [_without_traffic, _of_other_networks, _without_cables]
    for rule in rules:
        left_out |= {port["name"]: reason for port, reason in (rule(rails) if rails else ())}
        rails = [port for port in rails if port["name"] not in left_out]
    return Choice(rails, left_out, [])


def missing_rails(node: str, choice: Choice, interfaces: Collection[str]) -> str:
    """A message that names them; empty if there are none. A network interface is a rail for TCP."""
    if not (missing := [name for name in choice.missing if name not in interfaces]):
        return ""
    ports = sorted([*(port["name"] for port in choice.rails), *choice.left_out])
    has = f"Its RDMA ports are {', '.join(ports)}." if ports else "It has no RDMA port."
    return f"{node} lacks {', '.join(missing)}, which cluster.rails names. {has}"


def unused(ports: Sequence[Port], names: Sequence[str], count: int | None) -> list[str]:
    """The ports without a link that a campaign does not ask for, by its rails' names or count."""
    rails = choose(ports, names).rails
    if names:
        rest = [port for port in ports if port not in rails]
    else:
        rest = rails if count and count == sum(port["active"] for port in rails) else []
    return [port["name"] for port in rest if not (port["active"] or port.get("has_link"))]


def gpu_of_each(rails: Sequence[Port]) -> dict[str, str]:
    """The bus id of the GPU next to each rail. Rails take turns among GPUs that are as near."""
    used, found = Counter[str](), {}
    for port in sorted(rails, key=lambda port: port["bus_id"]):
        if port["near_gpus"]:
            found[port["name"]] = gpu = min(port["near_gpus"], key=used.__getitem__)
            used[gpu] += 1
    return found


def intended_gbps(port: Port, active: Sequence[Port]) -> float:
    """The port's own rate, or the higher one of most ports that are like it."""
    keys = ("pci_id", "board_id", "link_layer", "gpu_distance")
    twins = [x for x in active if port.get("pci_id") and all(x[key] == port[key] for key in keys)]
    return float(max(port["rate_gbps"], median_low(x["rate_gbps"] for x in twins or [port])))


def slot_of(port: Port) -> str:
    """The card: the ports of a card are functions of one PCI device, or ports of one function."""
    return str(port.get("bus_id", "")[:-2] or port["name"].partition("/")[0])


def _model(port: Port) -> tuple[str, str]:
    return port.get("pci_id", ""), port.get("board_id", "")


def _cards(ports: Iterable[Port]) -> int:
    return len(set(map(slot_of, ports)))


def _fastest_gbps(ports: Iterable[Port]) -> float:
    return max((port["rate_gbps"] for port in ports if port["active"]), default=0.0)


def _is_by_a_gpu(port: Port) -> bool:
    return port.get("gpu_distance") == "switch"


def _is_infiniband(port: Port) -> bool:
    return port.get("link_layer") == "InfiniBand"


def _without_traffic(ports: list[Port]) -> _LeftOut:
    bridges = {slot_of(port) for port in ports if port.get("manages_switches")}
    bus_ids = {port.get("bus_id") for port in ports}
    for port in ports:
        if slot_of(port) in bridges:
            yield port, "it only manages the node's NVLink switches"
        elif re.match(r"smi\d", port["name"]):
            yield port, "it only manages the planes of another port"
        elif port.get("function_of") and port["function_of"] in bus_ids:
            yield port, "it is a virtual function of another port"


def _of_other_networks(ports: list[Port]) -> _LeftOut:
    if not any(port.get("pci_id") for port in ports):
        yield from _far_slower(ports)
        return
    models = [[x for x in ports if _model(x) == model] for model in sorted({*map(_model, ports)})]
    main = max(models, key=_likelihood)
    mixed = {slot_of(port) for port in ports if _is_infiniband(port)}
    widths = Counter(map(slot_of, ports))
    are_by_gpus = 2 * _cards(filter(_is_by_a_gpu, main)) >= _cards(main)
    for port in ports:
        if slot_of(port) in mixed and not _is_infiniband(port):
            yield port, "it is the Ethernet port of an InfiniBand adapter"
        elif are_by_gpus and not _is_by_a_gpu(port):
            yield port, "it shares no PCIe switch with a GPU, as the rails do"
        elif are_by_gpus and not _serves_its_gpus(port, main, widths):
            yield port, "the GPU next to it has a rail on another kind of adapter"
        elif not are_by_gpus and not _belongs_with(port, main, ports, widths):
            yield port, "it is on another kind of adapter than the rails, and is no faster"


def _far_slower(ports: list[Port]) -> _LeftOut:
    """Only rates are known. A link that trains lower mostly keeps half of its rate."""
    fastest_gbps = _fastest_gbps(ports)
    for port in ports:
        if port["active"] and 2 * port["rate_gbps"] < fastest_gbps:
            yield port, "it has less than half the rate of the fastest port"


def _likelihood(model: list[Port]) -> tuple[float, ...]:
    """That the compute network is on adapters of this model."""
    cards = _cards(model)
    return (
        cards if cards >= _MANY_ADAPTERS else 0,
        any(map(_is_infiniband, model)),
        cards * model[0].get("pcie_gt_per_s", 0),
        any(map(_is_by_a_gpu, model)),
        _fastest_gbps(model),
    )


def _usual_layer(main: list[Port]) -> str:
    layers = Counter(port["link_layer"] for port in main if _is_by_a_gpu(port))
    return str(max(layers, key=lambda layer: (layers[layer], layer == "InfiniBand")))


def _is_alike(port: Port, other: Port, widths: Counter[str]) -> bool:
    """A spare part may have another board id, but has the same link layer and number of ports."""
    is_as_wide = widths[slot_of(port)] == widths[slot_of(other)]
    return is_as_wide and port.get("link_layer") == other.get("link_layer")


def _serves_its_gpus(port: Port, main: list[Port], widths: Counter[str]) -> bool:
    """An odd adapter counts where a GPU has no usual one: it is a spare, or is set up wrongly."""
    usual = [x for x in main if _is_by_a_gpu(x) and x["link_layer"] == _usual_layer(main)]
    if port in usual:
        return True
    if port not in main and not _is_alike(port, usual[0], widths):
        return False
    gpus = {gpu for x in usual for gpu in x["near_gpus"]}
    here = [x for x in usual if {*x["near_gpus"]} & {*port["near_gpus"]}]
    # Of the ports that these GPUs would have, were they served like the others, one is lacking.
    return len(here) + 1 <= max(1, round(len(usual) * len(port["near_gpus"]) / len(gpus)))


def _belongs_with(port: Port, main: list[Port], ports: list[Port], widths: Counter[str]) -> bool:
    rate_gbps, main_gbps = _fastest_gbps([port]), _fastest_gbps(main)
    if port in main or (_cards(main) < _MANY_ADAPTERS and rate_gbps > main_gbps > 0):
        return True
    if port.get("pci_id") != main[0].get("pci_id") or not _is_alike(port, main[0], widths):
        return False
    is_outnumbered = _cards(x for x in ports if _model(x) == _model(port)) < _cards(main)
    return not (is_outnumbered and 0 < rate_gbps < main_gbps)


def _without_cables(ports: list[Port]) -> _LeftOut:
    """Cards with two ports often have one cable. Then the same port is unused on every card."""

    def position(port: Port) -> tuple[str, str]:
        return port.get("bus_id", "")[-1:], port["name"].partition("/")[2]

    linked = {position(port) for port in ports if port["active"] or port.get("has_link")}
    cabled = {slot_of(port) for port in ports if position(port) in linked}
    for port in ports:
        if position(port) not in linked and slot_of(port) in cabled:
            yield port, "it is a spare port: no adapter has a link on this one of its ports"

"""What each node is made of, and which nodes differ."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.family import LEAST_PEERS
from seatrial.analysis.findings import Finding
from seatrial.analysis.peers import NodeType
from seatrial.core.document import DamagedFileError
from seatrial.core.groups import grouped
from seatrial.core.plan import RESULT
from seatrial.core.system.mounts import FileSystem
from seatrial.core.system.rail_choice import unused

Fact = tuple[str, str]  # a part, and the name of one of its properties
Facts = dict[Fact, dict[str, list[str]]]  # for each, the nodes that have each value
NODE, _PRESENCE, _DATA, _OTHER_PORTS = "Node", "presence", "data folder", "other RDMA ports"


def unused_ports(results: CampaignResults) -> set[tuple[str, str]]:
    """Nodes and ports. Such a port looks like a rail that is down, and is no fault."""
    found = set()
    for case in results.measured("inventory"):
        expect = case.spec.settings.get("expect", {})
        ports = [x for x in case.details["rdma_ports"] if "name" in x]
        names = expect["rails"].split(",") if "rails" in expect else ()
        if not all(port["active"] for port in ports):
            found |= {
                (case.spec.nodes[0], x) for x in unused(ports, names, expect.get("rdma_ports"))
            }
    return found


def _counted(names: list[str]) -> str:
    return ", ".join(f"{n} × {name}" for name, n in sorted(Counter(names).items())) or "none"


def _of_survey(found: dict[str, Any]) -> dict[str, object]:
    gpus, ports = found["gpus"], found["rdma_ports"]
    more: dict[str, object] = {}
    if ports and (rails := found.get("rails")):  # Earlier releases stored none.
        more["rails"] = ", ".join(rails["taken"]) or "none"
        by_reason = grouped(rails["left_out"], rails["left_out"].get)
        others = (f"{', '.join(names)} ({reason})" for reason, names in by_reason.items())
        more[_OTHER_PORTS] = "; ".join(others) or "none"
    if found.get("file_system"):
        more[_DATA] = _mount(found["file_system"])
    return {
        "CPU": found["cpu"]["model"],
        "cores": f"{found['cpu']['cores']}, with {found['cpu']['threads']} threads",
        "memory": f"{found['memory_gib']:,} GiB",
        "GPUs": _counted([gpu["model"] for gpu in gpus]),
        "GPU driver": ", ".join(sorted({x["driver"] for x in gpus if x.get("driver")})) or "none",
        "active RDMA ports": _counted([f"{x['rate_gbps']:g} Gb/s" for x in ports if x["active"]]),
        "system": found["os"],
        "kernel": found["kernel"],
        "torch": found["tools"].get("torch", "none"),
        "MPI": found["mpi_library"] or "none",
    } | more


def _mount(found: dict[str, Any]) -> str:
    return _in_words(FileSystem.mounted(found["type"], found["source"], found.get("options", "")))


def _in_words(mount: FileSystem) -> str:
    return f"{mount} with {','.join(mount.options)}"


def _has_storage(results: CampaignResults) -> bool:
    return any(case.spec.suite == "storage" for case in results.cases)


def facts(results: CampaignResults) -> Facts:
    """From the inventory, and from system-info. A part that a node lacks is one difference."""
    found: Facts = {}

    def add(node: str, part: str, properties: dict[str, object]) -> None:
        for name, value in properties.items():
            shown = "unknown" if value is None else str(value)
            found.setdefault((part, name), {}).setdefault(shown, []).append(node)

    for case in results.measured("inventory"):
        try:
            add(case.spec.nodes[0], NODE, _of_survey(case.details))
        except (KeyError, TypeError) as error:
            path = results.folder / case.spec.folder / RESULT
            raise DamagedFileError(f"{path} holds no valid inventory: {error!r}") from None
    # With several data folders the inventory describes none, and the preflight has seen them all.
    if not any(survey.get("file_system") for survey in results.surveys.values()):
        for folder, mounts in results.plan.mounts.items() if _has_storage(results) else ():
            for mount in mounts:
                for node in (x for x in mount.nodes if x in results.surveys):
                    add(node, NODE, {f"{_DATA} at {folder}": _in_words(mount.file_system)})
    cases = results.measured("node", "system-info")
    systems = {case.spec.nodes[0]: case.details["system"] for case in cases}
    having = Counter(part for system in systems.values() for part in system)
    for part, count in having.items():
        for node, system in systems.items():
            if count < len(systems):
                add(node, part, {_PRESENCE: "present" if part in system else "absent"})
            properties = system.get(part, {})
            add(
                node,
                part,
                {x: properties[x] for x in properties if (part, x) not in _IN_THE_SURVEY},
            )
    return found


_IN_THE_SURVEY = {
    *(("System", name) for name in ("system", "kernel")),
    *(("CPU", name) for name in ("model", "cores", "threads")),
    ("Memory", "size (GiB)"),
}


def outliers(known: Facts, types: Mapping[str, NodeType]) -> Iterator[Finding]:
    """Values that at most a quarter of a type's nodes have. More would be another type."""
    for (part, name), having in known.items():
        # The facts that make a type are compared among the nodes that are alike but for them.
        depth = {(NODE, "CPU"): 1, (NODE, "GPUs"): 2}.get((part, name), 3)
        by_type: dict[tuple[object, ...], list[tuple[str, str]]] = {}
        for value, nodes in having.items() if len(having) > 1 else ():
            for node in nodes:
                by_type.setdefault(types[node][:depth], []).append((value, node))
        for alike in by_type.values():
            yield from _odd_ones(part, name, alike)


def _odd_ones(part: str, name: str, alike: list[tuple[str, str]]) -> Iterator[Finding]:
    counts = Counter(value for value, _ in alike)
    ((usual, most),) = counts.most_common(1)
    if len(alike) < LEAST_PEERS or 2 * most <= len(alike):
        return
    what = name if part == NODE else part if name == _PRESENCE else f"{part}, {name}"
    for value, node in alike:
        if counts[value] > max(1, len(alike) // 4) or value == usual or _same_memory(value, usual):
            continue
        text = f"{what}: {value}, while {most:,} other nodes have {usual}"
        # Another model is no fault, and the preflight has checked that the data is shared.
        is_another_type = part == NODE and (
            name == "CPU" or (name == "GPUs" and _count(value) >= _count(usual))
        )
        if is_another_type:
            text += "; it is compared only with nodes of its own type"
        case = f"inventory/{node}" if part == NODE else f"node/system-info-{node}"
        yield Finding(
            *("inventory", node, text, case, "check the set-up"),
            is_confirmed=not is_another_type and not name.startswith((_DATA, _OTHER_PORTS)),
            about=what,
        )


def _count(counted: str) -> int:
    return sum(map(int, re.findall(r"(\d+) × ", counted)))


def _same_memory(one: str, other: str) -> bool:
    """Firmware keeps a little back, and not the same on all. One module of 32 is 3%."""
    a, b = (re.fullmatch(r"(\d+) GiB(.*)", x.replace(",", "")) for x in (one, other))
    return bool(a and b and a[2] == b[2] and math.isclose(int(a[1]), int(b[1]), rel_tol=0.015))


def changes(old: Facts, new: Facts) -> dict[tuple[str, str, str], list[str]]:
    """For each fact with its old and new value, the nodes on which it changed so."""
    found: dict[tuple[str, str, str], list[str]] = {}
    for part, name in (fact for fact in new if fact in old):
        was = {node: value for value, nodes in old[part, name].items() for node in nodes}
        for value, nodes in new[part, name].items():
            for node in (node for node in nodes if was.get(node, value) != value):
                what = name if part == NODE else f"{part}, {name}"
                found.setdefault((what, was[node], value), []).append(node)
    return found

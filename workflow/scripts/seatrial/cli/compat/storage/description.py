"""`systems/<system>.yaml`: a draft from the hosts' facts, and whether they still match it.

The file is written once. From then on it is the submitter's, and is only read.
"""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from seatrial.cli.compat.storage.layout import description_path, has_tree
from seatrial.cli.compat.storage.log import STATUS, CommandError, Exit, log
from seatrial.core.config.hosts import fold
from seatrial.core.config.user_files import read_settings
from seatrial.core.errors import SeatrialError, explain
from seatrial.core.files import write_whole
from seatrial.core.groups import grouped
from seatrial.core.system.probe import Answer

Client = dict[str, Any]
_GB = 10**9
_MOST_DIFFERENCES_SHOWN = 20
_HEADING = """\
# A draft of the system description. `clients` comes from the hosts. Fill in the blanks:
# `seatrial storage validate` lists what is missing, and the values that a key may have.
# An onprem system also needs rack_units and power in each chassis, total_rack_units and,
# unless its storage is local, product_nodes. This file is never written again.
"""
_ARCHITECTURE = ("storage_location", "product_API", "client_footprint", "client_installation")
_CAPABILITIES = ("multi_host", "simultaneous_write", "simultaneous_read", "remap_time_in_seconds")


def check_or_draft(options: Namespace, answers: Mapping[str, Answer], nodes: Iterable[str]) -> None:
    """Before a run: refuse hosts that differ from the description, or draft the first one."""
    if not has_tree(options):
        return
    path, hosts = description_path(options), {x: answers[x].hardware for x in nodes}
    if not path.exists():
        try:
            draft(path, hosts)
        except OSError as error:
            log.warning(f"Warning: the run goes on without a system description: {explain(error)}")
    elif differences := drift(path, hosts):
        raise CommandError(
            f"{differences}\nOne system name stands for one set of hardware. Give this one another "
            "--systemname, correct the file, or remove it to get a new draft.",
            Exit.AGAINST_THE_RULES,
        )


def draft(path: Path, hosts: Mapping[str, Mapping[str, Any]]) -> None:
    """`hosts` has each one's inventory, or the hardware that it told the preflight."""
    alike = grouped(map(_client, hosts.values()), repr).values()
    solution = {
        "submission_name": path.stem,
        "friendly_description": None,
        "architecture": {"benchmark_API": "file"} | dict.fromkeys(_ARCHITECTURE),
        "capabilities": dict.fromkeys(_CAPABILITIES),
        "usable_capacity_tib": None,
        "availability": None,
    }
    clients = [{"friendly_description": None, "quantity": len(x)} | x[0] for x in alike]
    content = {"system_under_test": {"solution": solution, "deployment": None, "clients": clients}}
    write_whole(path, _HEADING + yaml.safe_dump(content, sort_keys=False))
    log.log(STATUS, f"A draft of the system description is in {path}. Fill in its blanks.")


def _client(hardware: Mapping[str, Any]) -> Client:
    """An inventory of an earlier release has no `client`, so those facts stay blank."""
    more, cpu = hardware.get("client", {}), hardware.get("cpu", {})
    ports = [("ethernet", speed) for speed in more.get("ethernet_gbps", ())]
    ports += [
        ("infiniband", round(x["rate_gbps"]))
        for x in hardware.get("rdma_ports", ())
        if x["active"] and x.get("link_layer") == "InfiniBand" and not x.get("manages_switches")
    ]
    drives = Counter(
        (x["vendor"], x["model"], x["is_nvme"], round(x["size_bytes"] / _GB))
        for x in more.get("drives", ())
    )
    return {
        "chassis": {
            "model_name": more.get("model") or None,
            "cpu_model": cpu.get("model") or None,
            "cpu_qty": more.get("sockets") or None,
            "cpu_cores": cpu.get("cores") or None,
            "memory_capacity": hardware.get("memory_gib") or None,
        },
        "networking": [
            {"type": kind, "speed": speed or None, "state": "up", "unit_count": count}
            | {"traffic": []}
            for (kind, speed), count in sorted(Counter(ports).items())
        ],
        "drives": [
            {"vendor_name": vendor or None, "model_name": model or None}
            | {"interface": "nvme" if is_nvme else None, "media_type": None}
            | {"capacity_in_GB": size_gb, "unit_count": count}
            for (vendor, model, is_nvme, size_gb), count in sorted(drives.items())
            if size_gb
        ],
        "operating_system": {
            "name": more.get("os_name") or None,
            "version": more.get("os_version") or None,
        },
        "sysctl": [{"name": k, "value": v} for k, v in more.get("sysctl", {}).items()],
    }


def drift(path: Path, hosts: Mapping[str, Mapping[str, Any]]) -> str:
    """How the hosts differ from the description's clients. Empty if they do not."""
    try:
        stated = read_settings(path)["system_under_test"]["clients"]
        lines = list(_unmatched(stated, {name: _client(x) for name, x in hosts.items()}))
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError):
        raise SeatrialError(
            f"{path} must list `clients` under `system_under_test`, each with a quantity. "
            "Correct the file, or remove it to get a new draft."
        ) from None
    shown = "".join(f"\n  {line}" for line in lines[:_MOST_DIFFERENCES_SHOWN])
    return f"The hosts differ from {path}:{shown}" if lines else ""


def _unmatched(stated: Sequence[Client], hosts: Mapping[str, Client]) -> Iterator[str]:
    places = [int(x["quantity"]) for x in stated]
    if sum(places) != len(hosts):
        yield f"clients: {sum(places)} in the file, {len(hosts)} in this run"
    strays: dict[str, list[str]] = {}
    for name, client in hosts.items():
        compared = [list(_comparisons(x, client)) for x in stated]
        # Of the entries that fit, the fullest, which may fit no other host.
        best = min(
            range(len(stated)),
            key=lambda x: (any(compared[x]), places[x] <= 0, -compared[x].count("")),
        )
        places[best] -= 1
        for difference in filter(None, compared[best]):
            strays.setdefault(f"clients[{best}].{difference}", []).append(name)
    yield from (f"{difference} on {fold(names)}" for difference, names in strays.items())
    if not strays and sum(places) == 0:
        for index, left in enumerate(places):
            if left:
                count = int(stated[index]["quantity"])
                yield f"clients[{index}].quantity: {count} in the file, {count - left} in this run"


def _comparisons(stated: Client, found: Client) -> Iterator[str]:
    """A difference, or "", for each fact that both sides know. So a blank may be filled in."""
    for section in ("chassis", "operating_system"):
        for key, value in found[section].items():
            if value and (given := (stated.get(section) or {}).get(key)) not in (None, "", "0"):
                # mlpstorage rounds the memory, and Seatrial rounds it up.
                is_rounded = key == "memory_capacity" and given == str(value - 1)
                yield "" if is_rounded else _compared(f"{section}.{key}", given, value)
    settings = {x["name"]: x["value"] for x in found["sysctl"]}
    for entry in stated.get("sysctl") or ():
        if value := settings.get(entry["name"]):
            yield _compared(f"sysctl {entry['name']}", entry["value"], value)
    for section, label in (("networking", _port), ("drives", _drive)):
        # Only the kinds that the file lists: a submitter may leave out a boot disk.
        listed, present = (_counts(x.get(section) or (), label) for x in (stated, found))
        if present and None not in present:
            for kind in filter(None, listed):
                yield _compared(f"{section}, {kind}", listed[kind], present[kind])


def _compared(what: str, given: object, found: object) -> str:
    is_same = str(given).split() == str(found).split()
    return "" if is_same else f"{what}: {given} in the file, {found}"


def _port(entry: Client) -> str | None:
    speed, is_up = entry.get("speed"), str(entry.get("state")).lower() == "up"
    return f"{speed} Gb/s {entry['type'].lower()}" if speed and is_up else None


def _drive(entry: Client) -> str | None:
    return f"{size} GB" if (size := entry.get("capacity_in_GB")) else None


def _counts(
    entries: Iterable[Client], label: Callable[[Client], str | None]
) -> Counter[str | None]:
    counts: Counter[str | None] = Counter()
    for entry in entries:
        counts[label(entry)] += int(entry.get("unit_count") or 1)
    return counts

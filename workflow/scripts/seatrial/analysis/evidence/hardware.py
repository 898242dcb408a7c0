"""What a node and its parts were when a finding was made. A part may have been swapped since."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.evidence.earlier_results import earlier_results
from seatrial.analysis.evidence.origin import Origins
from seatrial.core.attempts import read_attempts
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import RESULT, inventory_folder
from seatrial.core.result import Result

BUS_ID = r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
# By the key in `as_json` and in the inventory, in the order in which they are shown.
LABELS = {
    "maker": "maker",
    "model": "model",
    "serial": "serial number",
    "uuid": "UUID",
    "guid": "GUID",
    "bus_id": "bus id",
    "device": "device",
    "type": "type",
    "mount_point": "mounted at",
    "adapter": "adapter",
    "port": "port",
    "board_id": "board id",
    "part_number": "part number",
    "firmware": "firmware",
    "driver": "driver",
}
# The health check before a run comes just before that run's inventory.
_SAME_RUN = timedelta(hours=1)
_ASK_THE_NODE = (
    "The serial number was not recorded. As root, `dmidecode -s system-serial-number` gives it."
)
_NO_INVENTORY = "No inventory from that time is stored."


@dataclass(frozen=True)
class Identity:
    node: str
    part: str  # empty for the node itself
    facts: dict[str, str]
    note: str = ""

    @property
    def label(self) -> str:
        return f"{self.node} {self.part}".strip()

    @property
    def text(self) -> str:
        facts = (f"{LABELS[key]} {value}" for key, value in self.facts.items())
        return ". ".join(filter(None, [", ".join(facts), self.note]))

    @property
    def brief(self) -> str:
        """Enough to find the part."""
        unique = next((x for x in ("serial", "uuid", "guid") if x in self.facts), "")
        shown = (x for x in self.facts if x in ("model", unique, "bus_id", "device"))
        return ", ".join(f"{LABELS[key]} {self.facts[key]}" for key in shown) or self.note

    def as_json(self) -> dict[str, Any]:
        return {"node": self.node, "part": self.part, **self.facts, "note": self.note}


@dataclass(frozen=True)
class Inventory:
    time: datetime
    details: Mapping[str, Any]

    def known(self, kind: str) -> Mapping[str, Any]:
        """Serial numbers and firmware, which earlier releases did not record."""
        known = (self.details.get("identity") or {}).get(kind) or {}
        return {name: facts for name, facts in known.items() if facts is not None}

    @cached_property
    def gpus(self) -> list[dict[str, Any]]:
        """In the order of the PCI bus, by which the health check numbers them."""
        known = self.known("gpus")
        gpus = [x | known.get(x.get("bus_id"), {}) for x in self.details.get("gpus", ())]
        return sorted(gpus, key=lambda gpu: gpu.get("bus_id", ""))

    @cached_property
    def bus_ids(self) -> dict[str, str]:
        """By the name that the health check gives each GPU."""
        return {f"gpu{index}": x["bus_id"] for index, x in enumerate(self.gpus) if "bus_id" in x}

    @cached_property
    def ports(self) -> list[dict[str, Any]]:
        known, named = self.known("adapters"), []
        for port in (x for x in self.details.get("rdma_ports", ()) if "name" in x):
            adapter, _, number = port["name"].partition("/")
            named.append(port | {"adapter": adapter, "port": number} | known.get(adapter, {}))
        return named


def _identity(node: str, part: str, facts: Mapping[str, Any], note: str = "") -> Identity:
    known = {key: str(facts[key]) for key in LABELS if facts.get(key)}
    if "serial" not in known and not note:
        note = "The serial number was not recorded."
    return Identity(node, part, known, note)


def of_file_systems(result: Result) -> list[Identity]:
    """The one that a storage case measured, if its result names it."""
    if not (found := result.details.get("file_system")):
        return []
    facts = {"device": found.get("source")} | {x: found.get(x) for x in ("type", "mount_point")}
    return [Identity("", "file system", {key: str(x) for key, x in facts.items() if x})]


class Hardware:
    def __init__(self, results: CampaignResults, origins: Origins) -> None:
        self._results, self._origins = results, origins
        self._inventories: dict[str, list[Inventory]] = {}
        self._at: dict[tuple[str, datetime | None], Inventory | None] = {}
        self._repairs: dict[str, list[datetime]] = {}
        for decision in (x for x in results.record.decisions if x.entry == "retest"):
            for node in decision.nodes:
                self._repairs.setdefault(node, []).append(decision.time)

    def inventory(self, node: str, time: datetime | None) -> Inventory | None:
        """The one that describes the node as it was then. Without a time, the latest."""
        if (node, time) not in self._at:
            self._at[node, time] = self._inventory_at(node, time)
        return self._at[node, time]

    def _inventory_at(self, node: str, time: datetime | None) -> Inventory | None:
        if node not in self._inventories:
            self._inventories[node] = sorted(self._stored(node), key=lambda x: x.time)
        stored, repairs = self._inventories[node], self._repairs.get(node, ())
        if time is None:
            return stored[-1] if stored else None
        alike = [x for x in stored if not any((x.time < y) != (time < y) for y in repairs)]
        if earlier := [x for x in alike if x.time <= time]:
            return earlier[-1]
        if not alike or alike[0].time - time > _SAME_RUN:
            return None
        attempts = read_attempts(self._results.folder / inventory_folder(node))
        return None if any(time <= x.started < alike[0].time for x in attempts) else alike[0]

    def _stored(self, node: str) -> Iterator[Inventory]:
        case = self._results.by_folder.get(inventory_folder(node))
        path = self._results.folder / inventory_folder(node) / RESULT
        results = list(earlier_results(path))
        with suppress(OSError, SeatrialError):  # That of an excluded node is not in the plan.
            results.append(case.result if case and case.result else Result.load(path))
        return (Inventory(x.provenance.started, x.details) for x in results if x.details)

    def node(self, node: str, time: datetime | None) -> Identity:
        if not (inventory := self.inventory(node, time)):
            return Identity(node, "", {}, _NO_INVENTORY)
        known = inventory.known("node")
        return _identity(node, "", known, "" if "serial" in known else _ASK_THE_NODE)

    def parts(self, node: str, time: datetime | None) -> list[Identity]:
        """All that the inventory lists."""
        if not (inventory := self.inventory(node, time)):
            return []
        gpus = (self.gpu(node, part, x, "", time) for part, x in inventory.bus_ids.items())
        names = [*(port["name"] for port in inventory.ports), *inventory.known("disks")]
        return [*gpus, *filter(None, (self.other(node, name, "", time) for name in names))]

    def gpu(
        self, node: str, part: str, bus_id: str, serial: str, time: datetime | None
    ) -> Identity:
        """`serial` is the one that the finding itself gives, if it does."""
        inventory = self.inventory(node, time)
        listed = (x for x in (inventory.gpus if inventory else ()) if x.get("bus_id") == bus_id)
        checked = (x for x in self._checked(node, "gpus") if x["bus_id"] == bus_id)
        facts, note = self._then(node, next(listed, {}), next(checked, {}), serial, time)
        return _identity(node, part, facts | {"bus_id": bus_id}, note)

    def other(self, node: str, part: str, serial: str, time: datetime | None) -> Identity | None:
        """A port, a disk or the CPU. None for a part that is no piece of hardware."""
        if not (inventory := self.inventory(node, time)):
            return _identity(node, part, {"serial": serial}) if serial else None
        name = part.split()[-1]  # system-info writes "RDMA mlx5_0/1" and "Disk nvme0n1".
        for port in (x for x in inventory.ports if name in (x["name"], x["adapter"])):
            checked = (x for x in self._checked(node, "ports") if x["name"] == port["name"])
            listed = port | {"uuid": port.get("guid")}
            facts, note = self._then(node, listed, next(checked, {}), serial, time)
            return _identity(node, part, facts | {"guid": facts.get("uuid"), "uuid": ""}, note)
        if disk := inventory.known("disks").get(device := name.removeprefix("/dev/")):
            return _identity(node, part, disk | {"device": f"/dev/{device}"})
        if re.fullmatch(r"cpu\d*|numa\d+", name.lower()) and (cpu := inventory.details.get("cpu")):
            return Identity(node, part, {"model": cpu["model"]})
        return _identity(node, part, {"serial": serial}) if serial else None

    def _checked(self, node: str, kind: str) -> list[dict[str, Any]]:
        return list(self._origins.last_check(node).get(kind, ()))

    def _then(
        self,
        node: str,
        listed: dict[str, Any],
        checked: dict[str, Any],
        serial: str,
        time: datetime | None,
    ) -> tuple[dict[str, Any], str]:
        """From the inventory of that time. The latest health check adds only to the same part."""
        if serial:
            same = [x for x in (checked, listed) if x.get("serial") == serial]
            if not listed.get("serial") and same and _is_same(listed, checked):
                same.append(listed)
            facts = {key: value for x in same for key, value in x.items() if value}
            return facts | {"serial": serial}, ""
        checked_at = self._origins.last_check(node).get("time")
        if time and checked_at == time and not _is_same(listed, checked):
            return checked, ""
        if not listed:
            return {}, "No inventory from that time lists this part."
        if (is_same := _is_same(listed, checked)) or is_same is None:
            return {"serial": checked.get("serial") if is_same else None} | listed, ""
        if time and checked_at and checked_at < time:
            inventory = self.inventory(node, time)
            return (checked if inventory and inventory.time < checked_at else listed), ""
        if time and checked_at and any(time < x < checked_at for x in self._repairs.get(node, ())):
            return listed, "Another part has taken its place since."
        return listed, (
            "This is the part that the inventory found. A later health check found another in its "
            "place, and when it was swapped is not recorded."
        )


def _is_same(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool | None:
    """None if nothing tells."""
    shared = [key for key in ("uuid", "serial") if one.get(key) and other.get(key)]
    return all(one[key] == other[key] for key in shared) if shared else None

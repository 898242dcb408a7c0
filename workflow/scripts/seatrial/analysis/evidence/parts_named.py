"""Which piece of hardware a finding means by a name such as gpu3.

The health check numbers GPUs along the PCI bus. A benchmark numbers those that CUDA or ROCm shows
it, in their order. So the two can mean different GPUs by one name, and only a bus id settles it.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.evidence.hardware import BUS_ID, Hardware, Identity
from seatrial.analysis.evidence.origin import Origin
from seatrial.analysis.findings import Finding
from seatrial.core.burn_in import SUITE as BURN_IN
from seatrial.core.health import MEANWHILE
from seatrial.core.result import Result

_GPU = re.compile(r"(?<![a-z0-9])gpu\d+(?![a-z0-9])")
_DISK = re.compile(r"(?:(nvme\d+n\d+)(?:p\d+)?|([sv]d[a-z]+)\d*)_(?:seq|rand)_")
_CHOOSES_GPUS = re.compile(r"\w+_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|GPU_DEVICE_ORDINAL")
_HIDDEN = "hides the others"  # as `gpu_access` warns
_MOST_PARTS = 16


class NamedParts:
    def __init__(self, results: CampaignResults, hardware: Hardware) -> None:
        self._results, self._hardware = results, hardware
        self._gpus: dict[tuple[object, ...], Identity] = {}  # Findings of one attempt share them.

    def of(self, finding: Finding, node: str, origin: Origin) -> Iterator[Identity]:
        """The parts of this node that the finding is about."""
        worst = x.part if (x := finding.evidence or finding.measured) else ""
        # A difference in the inventory is about "PART, PROPERTY".
        differing = finding.about.partition(", ")[0] if finding.kind == "inventory" else ""
        names = filter(None, [finding.part, worst, *finding.parts, differing])
        # A copy between two GPUs has both in its name.
        parts = dict.fromkeys(x for name in names for x in _gpus_in(name) or [name])
        for part in list(parts)[:_MOST_PARTS]:
            bus_id, serial = _in_text(finding, part) if node == finding.node else ("", "")
            if _GPU.fullmatch(part):
                key = node, part, bus_id, serial, origin.case, origin.time
                if key not in self._gpus:
                    self._gpus[key] = self._gpu(node, part, bus_id, serial, origin)
                yield self._gpus[key]
            elif disk := self._disk(finding, node, part, origin):
                yield disk
            elif other := self._hardware.other(node, part, serial, origin.time):
                yield other
            elif bus_id := bus_id or next(iter(re.findall(BUS_ID, part)), ""):
                yield self._hardware.gpu(node, part, bus_id, serial, origin.time)

    def _disk(self, finding: Finding, node: str, part: str, origin: Origin) -> Identity | None:
        """The disk benchmark's part may be a folder. Its metrics start with that one's device."""
        if not (origin.spec and origin.spec.benchmark == "disk-benchmark" and finding.evidence):
            return None
        if not (found := _DISK.match(finding.evidence.name)):
            return None
        disk = self._hardware.other(node, found[1] or found[2], "", origin.time)
        return disk and replace(disk, part=part)

    def _gpu(self, node: str, part: str, bus_id: str, serial: str, origin: Origin) -> Identity:
        inventory, note = self._hardware.inventory(node, origin.time), ""
        gpus = inventory.gpus if inventory else []
        on_bus = inventory.bus_ids if inventory else {}
        if not (bus_id := bus_id or _bus_id(origin.result, node, part)):
            bus_id, note = self._inferred(node, part, origin, on_bus)
        if not bus_id:
            models = {gpu["model"] for gpu in gpus}
            facts = {"model": models.pop()} if len(models) == 1 else {}
            note = f"Which GPU was called {part} is not recorded, so no serial number is given."
            return Identity(node, part, facts, note)
        identity = self._hardware.gpu(node, part, bus_id, serial, origin.time)
        if (name := next((x for x in on_bus if on_bus[x] == bus_id), part)) != part:
            note = f"{note} In the order of the PCI bus, which `seatrial check` uses, it is {name}."
        return replace(identity, note=f"{identity.note} {note.strip()}".strip())

    def _inferred(
        self, node: str, part: str, origin: Origin, on_bus: dict[str, str]
    ) -> tuple[str, str]:
        """A bus id, and how it is known. It is empty if the number could mean another GPU."""
        inventory, spec = self._hardware.inventory(node, origin.time), origin.spec
        counted = f"No bus id was recorded, so {part} is counted along the PCI bus, from gpu0."
        if origin.is_health_check:
            return on_bus.get(part, ""), counted
        if not (spec and inventory and on_bus) or spec.suite not in ("node", "commands", BURN_IN):
            return "", ""
        choice, is_ours = _choice(spec.env), {"run", "program"}.isdisjoint(spec.settings)
        seen = {
            bus_id
            for result in self._with_bus_ids.get(node, ())
            if _choice(result.spec.env) == choice
            if self._hardware.inventory(node, result.provenance.started) is inventory
            if (bus_id := _bus_id(result, node, part))
        }
        if len(seen) == 1 and is_ours:
            return seen.pop(), f"The bus id is the one that this node's other cases gave {part}."
        models = {gpu["model"] for gpu in inventory.gpus}
        is_hidden = origin.result and any(_HIDDEN in x for x in origin.result.warnings)
        # CUDA numbers GPUs of one model along the bus. ROCm has an order of its own.
        is_in_order = len(models) == 1 and not (len(on_bus) > 1 and min(models).startswith("AMD"))
        if choice or is_hidden or not is_in_order or seen - {on_bus.get(part)}:
            return "", ""
        return on_bus.get(part, ""), counted

    @cached_property
    def _with_bus_ids(self) -> dict[str, list[Result]]:
        found: dict[str, list[Result]] = {}
        for case in self._results.measured("node"):
            if case.result and not case.spec.nodes[1:] and case.details.get("parts"):
                found.setdefault(case.spec.nodes[0], []).append(case.result)
        return found


def _gpus_in(name: str) -> list[str]:
    return [] if "/" in name else _GPU.findall(name)


def _choice(env: dict[str, str]) -> dict[str, str]:
    chosen = {name: value for name, value in env.items() if _CHOOSES_GPUS.fullmatch(name)}
    return {name: value for name, value in chosen.items() if value != "PCI_BUS_ID"}


def _bus_id(result: Result | None, node: str, part: str) -> str:
    parts = result.details.get("parts") if result else None
    own = parts.get(f"{node} {part}") if isinstance(parts, dict) else None
    return str(own.get("bus_id", "")) if isinstance(own, dict) else ""  # A plugin's may differ.


def _in_text(finding: Finding, part: str) -> tuple[str, str]:
    """The bus id and the serial number that were read along with the fault."""
    # What the health check saw meanwhile may be of other nodes, and has its own numbering.
    text, node = finding.text.partition(MEANWHILE)[0], re.escape(finding.node)
    serial = r"(?:, serial ([^\s);]*[^\s);.]))?"
    pattern = rf"(?<![\w/]){re.escape(part)}(?: of {node})? (?:\(|is )({BUS_ID}){serial}"
    found = re.findall(pattern, text) or re.findall(rf"The GPU is at ({BUS_ID})()", text)
    return found[-1] if found else ("", "")

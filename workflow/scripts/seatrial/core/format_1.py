"""What the first release's files leave unsaid, filled in as they load. These lists never grow."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from seatrial.core.health import HealthWarning, Remedy, throttling

SECTIONS = ("storage", "mpi", "node", "inference", "time_to_train", "vectordb")
_SUBJECTS = {"node": "node", "inference": "node", "storage": "storage", "vectordb": "storage"}
_OF_THE_HARNESS = re.compile(r"^(client_|cache_|oversleep)|_harness$")
_DETAIL = re.compile(
    r"^(rank|epoch|trial|open)_|_wait$|^(min|max)_time$|(^|_)p?(9\d[.\d]*|max)(_time)?$"
)
_OF_HARDWARE: dict[str, Remedy] = {
    r"(?P<part>.+) has \d+ of its \d+ PCIe lanes": "reseat",
    r"(?P<part>\S+) of \S+ ended \d+% slower than it began": "check cooling and power",
    r"(?P<part>)The GPUs talked over TCP": "check the set-up",
}


def role(suite: str, benchmark: str, metric: str) -> Literal["result", "detail", "context"]:
    if benchmark == "command":  # The user chose these names.
        return "result"
    if _OF_THE_HARNESS.search(metric):  # Outside storage, such a name may be a disk's or a cache's.
        return "context" if suite == "storage" else "detail"
    if metric == "load_time":
        return "context"
    return "detail" if _DETAIL.search(metric) else "result"


def case_fields(suite: str) -> dict[str, Any]:
    shared_storage = suite in ("storage", "time_to_train", "vectordb")
    return {"subject": _SUBJECTS.get(suite, "cluster"), "shared_storage": shared_storage}


def health(
    nodes: Sequence[str], warnings: Sequence[str], details: Mapping[str, Any]
) -> Iterator[HealthWarning]:
    """Warnings about hardware were text like any other."""
    for label, part in parts.items() if isinstance(parts := details.get("parts"), dict) else ():
        if isinstance(part, dict) and part.get("sensors"):
            node, _, gpu = label.partition(" ")
            yield from throttling(node, gpu, part["sensors"])
    node = nodes[0] if len(nodes) == 1 else ""
    for text in warnings:
        for pattern, remedy in _OF_HARDWARE.items():
            if match := re.match(pattern, text):
                yield HealthWarning(node=node, part=match["part"], text=text, remedy=remedy)

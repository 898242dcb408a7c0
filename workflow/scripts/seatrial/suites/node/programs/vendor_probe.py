"""What a node has for a vendor's program: `python -m ...vendor_probe SCRATCH PROGRAM`."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from seatrial.core.document import Record
from seatrial.core.execution.handover import Handover
from seatrial.core.execution.launch import Launch
from seatrial.core.files import write_whole
from seatrial.core.plan import LAUNCH
from seatrial.core.system import nvml
from seatrial.core.system.gpu_access import listed
from seatrial.core.system.gpus import gpus, maker_of

ANSWER = "probed-"  # and the node's name
_NARROWING = {
    "NVIDIA": ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES"),
    "AMD": ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
}


class Probed(Record):
    node: str
    is_installed: bool
    maker: str  # empty without a GPU
    gpus: int  # that the node has
    listed: int  # of those, how many a scheduler or a container runtime leaves to this job
    in_driver: int
    identities: tuple[str, ...] = ()  # the bus id and serial number of gpu0, gpu1, ...


def probe(node: str, program: str) -> Probed:
    every = gpus()
    nvidia = [gpu for gpu in every if maker_of(gpu) == "NVIDIA"]
    maker, own = ("NVIDIA", nvidia) if nvidia else ("AMD" if every else "", every)
    lists = (os.environ.get(name, "all") for name in _NARROWING.get(maker, ()))
    counts = (len(listed(x, len(own))) for x in lists if x not in ("all", "void"))
    return Probed(
        node=node,
        is_installed=bool(shutil.which(program)),
        maker=maker,
        gpus=len(own),
        listed=min([len(own), *counts]),
        in_driver=sum("uuid" in gpu for gpu in nvidia) if nvidia else len(own),
        identities=_identities(nvidia),
    )


def _identities(nvidia: list[dict[str, Any]]) -> tuple[str, ...]:
    """In the driver's order, which is DCGM's. A job that sees only some has other numbers."""
    by_index = {}
    for gpu in nvidia:
        if handle := nvml.handle(gpu["bus_id"]):
            serial = nvml.ask(handle, "Serial")
            text = gpu["bus_id"] + (f", serial {serial}" if serial else "")
            by_index[nvml.ask(handle, "Index")] = text
    indices = range(len(nvidia))
    return tuple(by_index[x] for x in indices) if by_index.keys() == {*indices} else ()


def main(scratch: str, program: str) -> None:
    handover = Handover(Path(scratch))
    handover.entries()  # This host may remember the folder of an earlier attempt.
    found = probe(Launch.load(handover.folder / LAUNCH).this_node(), program)
    write_whole(handover.folder / f"{ANSWER}{found.node}", found.model_dump_json(), durable=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
